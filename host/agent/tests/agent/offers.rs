//! The tools that are offered only sometimes: `Ask`, and those that are loaded on demand.

use std::sync::Arc;

use async_trait::async_trait;
use remit_agent::{Found, ToolSource};
use remit_protocol::{Answer, Code, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::Workspace;
use remit_tools::{Approver, Call, Caller, Question, Tool};
use serde_json::json;

use crate::support::*;

/// Takes the last choice, whatever is asked.
struct Chooser;

#[async_trait]
impl Approver for Chooser {
    async fn approve(&self, mut question: Question) -> Answer {
        Answer::Reply(question.choices.pop().unwrap_or_default())
    }

    fn takes_choices(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn only_a_main_agent_with_someone_to_answer_can_ask_and_a_reply_approves_nothing() {
    let bench = Bench::new();
    let ask = call("Ask", json!({"question": "Which?", "choices": ["this", "that"]}));
    bench.on("go", [ask, write("a"), task("custom", "job")]).on("job", []);
    go(bench.asking().approver(Arc::new(Chooser)).definition("custom", definition("tools: inherit"))).await;
    assert_eq!(bench.last("go").results()[0], "The user answered: that");
    assert_eq!(bench.codes("Write"), [Code::Rejected]);
    assert!(!bench.last("job").tool_names().contains(&"Ask"));
    for builder in [bench.asking(), bench.asking().approver(user(|_| (0, Answer::Once)))] {
        go(builder).await;
        assert!(!bench.last("go").tool_names().contains(&"Ask"));
    }
}

/// So many tools, each with a long description.
struct Server(usize);
struct Remote(String);

#[async_trait]
impl ToolSource for Server {
    async fn load(&self, _: &Arc<Workspace>) -> Found {
        let tools = (0..self.0).map(|number| Arc::new(Remote(format!("mcp__s__t{number}"))) as _).collect();
        Found { tools, warnings: vec![] }
    }
}

#[async_trait]
impl Tool for Remote {
    fn name(&self) -> &str {
        &self.0
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(&self.0, "long ".repeat(200), "{}")
    }

    async fn run(&self, _: &Call) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::ok("ran"))
    }
}

#[tokio::test]
async fn many_server_tools_are_listed_by_name_and_stay_loaded_once_asked_for() {
    let bench = Bench::new();
    let remote =
        |seen: &Seen| Vec::from_iter(seen.tools.iter().map(|it| it.name.clone()).filter(|it| it.contains("__")));
    go(bench.on("go", []).builder().tool_source(Arc::new(Server(2)))).await;
    assert_eq!(remote(&bench.last("go")), ["mcp__s__t0", "mcp__s__t1"]);

    let load = |name: &str| call("LoadTools", json!({"names": ["mcp__s__t7", name]}));
    bench.on("many", [load("mcp__s__none"), load("mcp__s__t9"), call("mcp__s__t7", json!({}))]).on("again", []);
    let builder = || bench.builder().tool_source(Arc::new(Server(40)));
    let session = builder().build().unwrap();
    session.prompt("many").await;
    session.close().await;
    let requests = bench.requests("many");
    assert_has(&requests[0].tools.last().unwrap().description, "mcp__s__t39");
    assert_eq!(Vec::from_iter(requests.iter().map(|request| remote(request).len())), [0, 0, 2, 2]);
    assert_eq!(requests[3].results()[2], "ran");
    builder().resume(session.id()).build().unwrap().prompt("again").await;
    assert_eq!(bench.last("again").tools, requests[3].tools);
}
