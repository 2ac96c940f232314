//! Remit's tools and the one door that every tool call passes through.
