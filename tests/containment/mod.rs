//! The sandbox, as users meet it.
