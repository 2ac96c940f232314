//! What the SDKs add to the protocol: `_meta.remit` on its own messages, and methods that begin with `_remit/`.
//! docs/protocols.md lists them.

mod callbacks;
mod drafts;
mod feed;
mod hooks;
mod options;
mod program;
mod undo;

use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::Result;
use agent_client_protocol::v1::schema::Meta;
use parking_lot::Mutex;
use remit_protocol::ToolOutcome;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{failed, refused};
use crate::scripted::{Reply, Script, Server};
use crate::{Host, SessionBuilder};
use options::Options;
pub(super) use program::Program;

/// Raised when an SDK that knows the earlier version would misread this one.
const VERSION: u32 = 1;
const META_KEY: &str = "remit";

type Describe = dyn Fn(&Host, &Path) -> Result<SessionBuilder, String> + Send + Sync;
type Env = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Lets a client describe its own sessions, for [`Agent::with_sdk`](super::Agent::with_sdk). The client is then as
/// trusted as the user's config: it chooses grants, endpoints and keys.
pub struct Sdk {
    host: Host,
    env: Box<Env>,
    describe: Box<Describe>,
    scripts: Mutex<Vec<Arc<Server>>>,
}

impl Sdk {
    /// `describe` gives the session for a folder, to which the client's options are then added. It may block. The host
    /// that it is given is `host` without the config's `allow`, and with only the session's provider if it brings one.
    /// `env` is the environment that such a provider is read against.
    pub fn new(
        mut host: Host,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        describe: impl Fn(&Host, &Path) -> Result<SessionBuilder, String> + Send + Sync + 'static,
    ) -> Self {
        // What a developer allows in their own terminal must not widen the programs that they write.
        host.config.allow.clear();
        Self { host, env: Box::new(env), describe: Box::new(describe), scripts: Mutex::default() }
    }

    pub(super) fn capabilities(&self) -> Meta {
        meta(json!({"version": VERSION}))
    }

    /// `_remit/script`: starts a scripted model, which lasts as long as the connection.
    pub(super) fn start_script(&self, params: Value) -> Result<Value> {
        #[derive(Deserialize)]
        struct Params {
            cues: Vec<(String, Vec<Reply>)>,
        }
        let Params { cues } = parse(params)?;
        let script = cues.into_iter().fold(Script::new(), |script, (cue, replies)| script.on(&cue, replies));
        let server = Arc::new(script.serve().map_err(failed)?);
        let mut scripts = self.scripts.lock();
        scripts.push(server.clone());
        Ok(json!({"script": scripts.len() - 1, "baseUrl": server.base_url()}))
    }

    /// `_remit/script_requests`: the bodies that a scripted model has been sent.
    pub(super) fn script_requests(&self, params: Value) -> Result<Value> {
        #[derive(Deserialize)]
        struct Params {
            script: usize,
        }
        let Params { script } = parse(params)?;
        let bodies = self.script(script)?.requests().into_iter().map(|request| request.body);
        Ok(json!({"requests": Vec::from_iter(bodies)}))
    }

    fn script(&self, number: usize) -> Result<Arc<Server>> {
        self.scripts.lock().get(number).cloned().ok_or_else(|| refused(format!("there is no script {number}")))
    }
}

/// Our part of a message's `_meta`.
pub(super) fn own_part(meta: Option<Meta>) -> Option<Value> {
    meta?.remove(META_KEY)
}

fn meta(value: Value) -> Meta {
    Meta::from_iter([(META_KEY.to_owned(), value)])
}

fn tool_result(outcome: &ToolOutcome) -> Value {
    let mut result = json!(outcome);
    result["text"] = outcome.text().into();
    result
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T> {
    serde_json::from_value(params).map_err(refused)
}
