//! A workspace with the file tools and one plugin behind its door.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use remit_plugins::{Plugin, PluginConfig, Source};
use remit_protocol::{EventKind, ToolCall, ToolOutcome};
use remit_sandbox::workspace::Policy;
use remit_sandbox::{Grant, Limit, Workspace};
use remit_tools::journal::Journal;
use remit_tools::{Approver, Caller, Consent, Tool, Tools, files};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::runtime;

pub struct Door {
    pub tools: Arc<Tools>,
    pub caller: Caller,
    pub plugin: Arc<Plugin>,
    pub events: Arc<Mutex<Vec<EventKind>>>,
    root: TempDir,
}

impl Door {
    /// `grant` is the plugin's, and `allow` is what the session does unasked. Both are comma lists.
    pub async fn new(source: Source, grant: &str, allow: &str) -> Self {
        let grant: Vec<_> = grant.split_terminator(',').collect();
        Self::with(source, json!({"grant": grant}), allow, None).await
    }

    pub async fn with(source: Source, config: Value, allow: &str, approver: Option<Arc<dyn Approver>>) -> Self {
        let config: PluginConfig = serde_json::from_value(config).unwrap();
        let plugin = runtime().plugin(source, &config).await.unwrap();
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("work")).unwrap();
        let workspace = Workspace::open(&root.path().join("work"), Policy::default()).unwrap();
        let allowed = allow.split_terminator(',').map(|permission| permission.parse().unwrap()).collect();
        let tools = Tools::new(Arc::new(workspace), Consent::new(allowed, approver, None), Journal::default());
        for tool in files::all().into_iter().chain([plugin.clone() as Arc<dyn Tool>]) {
            tools.register(tool).unwrap();
        }
        let events = Arc::<Mutex<Vec<_>>>::default();
        let log = events.clone();
        let caller =
            Caller::new(Grant::new(Limit::new("session"))).logging_to(Arc::new(move |event| log.lock().push(event)));
        Self { tools, caller, plugin, events, root }
    }

    pub async fn call(&self, arguments: Value) -> ToolOutcome {
        self.call_tool(self.plugin.name(), arguments).await
    }

    pub async fn call_tool(&self, name: &str, arguments: impl ToString) -> ToolOutcome {
        self.tools.execute(&self.caller, &ToolCall::new("call", name, arguments)).await
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("work").join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }
}
