//! Which addresses an agent may reach.

mod address;

pub use address::{Destination, is_public};
