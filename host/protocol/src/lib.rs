//! Remit's plain data and the traits that a model provider implements.
