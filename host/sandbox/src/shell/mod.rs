//! Running programs so that the kernel holds them to a grant.
//!
//! A [`Reach`] says, as plain data, what a program may see and change. A [`Sandbox`] turns that into mounts, Landlock
//! rules and seccomp filters, as its [`Tier`] allows, and starts a [`Process`] under them.

mod brokerage;
mod caches;
mod cell;
mod config;
mod environment;
mod file_tools;
mod git;
mod launcher;
mod memory;
mod mirrors;
mod plan;
mod ports;
mod process;
mod reach;
mod sandbox;
mod service;
mod shared;
mod spelling;
mod system_secrets;
mod tier;
mod toolchains;

pub use cell::Program;
pub use config::{ShellConfig, ShellSettings};
pub use git::{GitNeeds, GitSetup};
pub use launcher::{Bar, HeldChange, Refusal, Ruling, Streams, share_one_helper};
pub use process::{Cause, End, Process};
pub use reach::Reach;
pub use sandbox::Sandbox;
pub(crate) use service::capture;
pub use service::{Service, ServiceHandle};
pub use tier::{Support, Tier};
pub use toolchains::Toolchains;
