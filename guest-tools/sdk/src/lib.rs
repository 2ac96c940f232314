//! Write Remit plugins in Rust: implement [`provider::Adapter`] or [`tool::Tool`], and export it.
#![warn(missing_docs)]

pub mod provider;
pub mod tool;
