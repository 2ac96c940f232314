//! The library's hooks: what they are told, and what their reactions do.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use remit_protocol::{Answer, Code, Permission, Rule, RunStatus};
use remit_tools::{Hook, Moment, Occasion, Reaction};
use serde_json::json;

use crate::support::*;

struct Scripted<F>(F);

#[async_trait]
impl<F: Fn(Occasion) -> Reaction + Send + Sync> Hook for Scripted<F> {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn react(&self, occasion: Occasion<'_>) -> Reaction {
        (self.0)(occasion)
    }
}

fn hook(react: impl Fn(Occasion) -> Reaction + Send + Sync + 'static) -> Arc<dyn Hook> {
    Arc::new(Scripted(react))
}

/// Reacts to calls whose arguments hold `part`.
fn before(part: &'static str, reaction: Reaction) -> Arc<dyn Hook> {
    hook(move |occasion| match occasion.moment {
        Moment::BeforeTool { call } if call.arguments.contains(part) => reaction.clone(),
        _ => Reaction::default(),
    })
}

fn rewriting_to(path: &str) -> Reaction {
    Reaction { arguments: Some(json!({"path": path, "content": ""}).to_string()), ..Reaction::default() }
}

#[tokio::test]
async fn a_hook_hears_of_every_moment_of_the_main_agent_and_its_delegates() {
    let (bench, heard) = (Bench::new(), Arc::new(Mutex::new(Vec::new())));
    let log = heard.clone();
    let listener = hook(move |Occasion { moment, caller, .. }| {
        let what = match moment {
            Moment::SessionStart { is_resumed } => format!("start {is_resumed}"),
            Moment::Prompt { text } => format!("prompt {text}"),
            Moment::BeforeTool { call } => format!("before {}", call.name),
            Moment::AfterTool { call, .. } => format!("after {}", call.name),
            Moment::Stop { .. } => "stop".into(),
        };
        log.lock().push(format!("{} {what}", caller.name()));
        Reaction::default()
    });
    bench.on("go", [task("worker", "job")]).on("job", [call("write", json!({"path": "a", "content": ""}))]);
    let id = go(bench.builder().hook(listener.clone())).await.session_id;
    let expected = "main start false, main prompt go, main before Task, worker before Write, worker after Write, \
                    worker stop, main after Task, main stop";
    assert_eq!(std::mem::take(&mut *heard.lock()).join(", "), expected);
    go(bench.builder().hook(listener).resume(id)).await;
    assert_eq!(heard.lock()[0], "main start true");
}

#[tokio::test]
async fn a_blocked_call_is_not_run_and_the_model_is_told_why() {
    let bench = Bench::new();
    bench.on("go", [write("guarded"), write("free")]);
    go(bench.builder().hook(before("guarded", Reaction::block("Not that one.")))).await;
    assert_eq!([bench.exists("guarded"), bench.exists("free")], [false, true]);
    assert_eq!(bench.outcomes("Write")[0].decision.rule, Rule::Hook("scripted".into()));
    assert_has(&bench.last("go").results()[0], "Not that one.");
}

#[tokio::test]
async fn a_rewritten_call_is_checked_again_by_the_denies_and_by_earlier_hooks() {
    for (path, is_written) in [("fine", true), ("denied", false), ("guarded", false), (".env", false)] {
        let bench = Bench::new();
        bench.on("go", [write("original")]);
        let builder = bench.builder().deny(["edit=denied".parse().unwrap()]);
        go(builder.hook(before("guarded", Reaction::block("No."))).hook(before("original", rewriting_to(path)))).await;
        assert_eq!([bench.exists("original"), bench.exists(path)], [false, is_written], "{path}");
    }
}

#[tokio::test]
async fn an_approval_spares_the_question_but_lifts_no_deny_and_ends_with_a_rewrite() {
    let bench = Bench::new();
    bench.on("go", [write("plain"), write("denied"), write("moved")]);
    let approving = Reaction { approve: true, ..Reaction::default() };
    let builder = bench.asking().deny(["edit=denied".parse().unwrap()]);
    let builder =
        ["plain", "denied", "moved"].iter().fold(builder, |it, path| it.hook(before(path, approving.clone())));
    go(builder.hook(before("moved", rewriting_to("elsewhere")))).await;
    assert_eq!(bench.codes("Write"), [Code::Ok, Code::Denied, Code::NeedsApproval]);
}

#[tokio::test]
async fn a_hook_can_have_the_user_asked_about_what_is_allowed() {
    let (bench, user) = (Bench::new(), user(|_| (0, Answer::Deny(String::new()))));
    bench.on("go", [write("a")]);
    let asking = before("a", Reaction { ask: Some("It is Friday.".into()), ..Reaction::default() });
    go(bench.builder().allow([Permission::Tool(None)]).approver(user.clone()).hook(asking.clone())).await;
    assert_has(&user.asked.lock()[0].detail, "It is Friday.");
    bench.on("go", [write("a")]);
    assert_eq!(go(bench.builder().hook(asking)).await.status, RunStatus::NeedsApproval);
    assert!(!bench.exists("a"));
}

#[tokio::test]
async fn a_blocked_prompt_never_reaches_the_model_and_context_does() {
    let bench = Bench::new();
    let guard = hook(|occasion| match occasion.moment {
        Moment::SessionStart { .. } => Reaction::context("FROM THE START"),
        Moment::Prompt { text } if text.contains("hunter2") => Reaction::block("That is a password."),
        Moment::Prompt { .. } => Reaction::context("WITH THE PROMPT"),
        Moment::AfterTool { .. } => Reaction::context("AFTER THE CALL"),
        _ => Reaction::default(),
    });
    let session = bench.on("go", [glob()]).builder().hook(guard).build().unwrap();
    assert_has(&session.prompt("go hunter2").await.error.unwrap(), "That is a password.");
    session.steer(vec![remit_protocol::Content::text("also hunter2")]);
    session.prompt("go").await;
    let sent = format!("{:?}", bench.last("go"));
    assert!(!sent.contains("hunter2"));
    ["FROM THE START", "WITH THE PROMPT", "AFTER THE CALL"].iter().for_each(|context| assert_has(&sent, context));
}

#[tokio::test]
async fn an_agent_that_is_kept_from_stopping_goes_on_but_not_for_ever() {
    for (gives_way, requests) in [(true, 2), (false, 9)] {
        let bench = Bench::new();
        let insisting = hook(move |occasion| match occasion.moment {
            Moment::Stop { is_repeat, .. } if !(gives_way && is_repeat) => Reaction::block("Run the tests."),
            _ => Reaction::default(),
        });
        assert_eq!(go(bench.on("go", []).builder().hook(insisting)).await.status, RunStatus::Completed);
        assert_eq!(bench.requests("go").len(), requests);
        assert_has(&format!("{:?}", bench.last("go")), "Run the tests.");
    }
}
