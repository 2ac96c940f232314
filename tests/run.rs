//! `remit run`, `remit tool` and `remit demo`, as a script sees them.
