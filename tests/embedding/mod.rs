//! Remit inside something else: a program, a container, an editor or another agent.
//! `sdk/` holds the tests that use the protocols' official TypeScript clients.

mod home;
mod library;
mod mcp_client;
mod mcp_login;
mod mcp_versions;
mod published;
mod spans;
mod wire;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use remit::scripted::{MODEL, Server};
use remit::{Runtime, Session, SessionBuilder};

use crate::support::World;

static RUNTIME: LazyLock<Arc<Runtime>> =
    LazyLock::new(|| Runtime::new(Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("components"))));

/// A session that has a model, and nothing else.
fn builder(world: &World, model: &Server) -> SessionBuilder {
    Session::builder(&world.workspace).provider(model.provider(&RUNTIME).unwrap()).model(MODEL)
}
