//! Turn caps and timers. None of them ends the parent's turn.

use remit_protocol::DelegateStatus::{self, *};
use remit_protocol::{Answer, DelegateResult, RunStatus, Stop};
use serde_json::json;

use crate::support::*;

/// How a delegate with this frontmatter and these turns ends, and after how many seconds.
async fn ending(frontmatter: &str, turns: impl IntoIterator<Item = Turn>) -> (DelegateResult, u64, Bench) {
    let bench = Bench::new();
    bench.file("a", "text").on("go", [task("custom", "job")]).on("job", turns).on("look", [say("seen").after(500)]);
    let builder = bench.builder().definition("custom", definition(frontmatter)).approver(user(|_| (500, Answer::Once)));
    assert_eq!(go(builder).await.status, RunStatus::Completed);
    (bench.delegates().pop().unwrap(), bench.last("go").second, bench)
}

fn cause(result: &DelegateResult) -> (DelegateStatus, &str) {
    (result.status, result.code.as_deref().unwrap_or_default())
}

#[tokio::test]
async fn the_turn_cap_gives_one_last_tool_free_turn_and_the_status_truncated() {
    let (result, _, bench) =
        ending("maxTurns: 2", [glob(), glob(), say("so far").and("Glob", json!({"pattern": "*"}))]).await;
    assert_eq!(
        (cause(&result), &*result.report, result.turns, result.tool_calls),
        ((Truncated, "max_turns"), "so far", 3, 2)
    );
    assert_eq!(
        bench.requests("job").iter().map(|request| request.forbid_calls).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[tokio::test]
async fn answering_on_the_last_allowed_turn_is_completing() {
    assert_eq!(ending("maxTurns: 2", [glob(), say("all")]).await.0.status, Completed);
}

#[tokio::test]
async fn without_a_cap_turns_are_unlimited() {
    let (result, ..) = ending("maxTurns: none", globs(100)).await;
    assert_eq!((result.status, result.turns), (Completed, 101));
}

#[tokio::test]
async fn an_empty_final_message_fails_and_returns_earlier_text() {
    let (result, ..) = ending("", [say("found a clue").and("Glob", json!({"pattern": "*"})), say(" ")]).await;
    assert_eq!((cause(&result), &*result.report), ((Failed, "empty_report"), "found a clue"));
}

#[tokio::test]
async fn a_report_cut_by_the_output_limit_is_truncated() {
    let (result, ..) = ending("", vec![Turn { stop: Some(Stop::Length), ..say("a piece") }; 4]).await;
    assert_eq!(cause(&result), (Truncated, "max_output"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_model_times_out_after_600_seconds_with_its_partial_text() {
    let (result, seconds, _) = ending("", [say("begun").after(FOR_EVER)]).await;
    assert_eq!((cause(&result), seconds, &*result.report), ((TimedOut, "idle_timeout"), 600, "begun"));
}

#[tokio::test(start_paused = true)]
async fn streaming_tools_approvals_back_off_and_its_own_explorer_are_not_idleness() {
    let turns = [
        Turn { trickle: 500, ..glob() },
        call("Probe", json!({"seconds": 500})),
        call("Probe", json!({"needs": "net=example.com"})),
        Turn { back_off: 500, ..glob() },
        task("explorer", "look"),
    ];
    let (result, seconds, _) = ending("tools: inherit\nidle-timeout: 10\ndelegates: explorer", turns).await;
    assert_eq!((result.status, seconds), (Completed, 2500));
}

#[tokio::test(start_paused = true)]
async fn the_total_duration_ends_even_a_busy_delegate() {
    let (result, seconds, _) = ending("tools: inherit", [call("Probe", json!({"seconds": FOR_EVER}))]).await;
    assert_eq!((cause(&result), seconds), ((TimedOut, "max_duration"), 21_600));
}

#[tokio::test(start_paused = true)]
async fn queue_time_counts_toward_neither_timer() {
    let bench = Bench::new();
    bench.on("go", [task("explorer", "slow").and_task("custom", "job")]);
    bench.on("slow", [say("done").after(500)]).on("job", [say("done").after(9)]);
    go(bench.builder().lanes(1).definition("custom", definition("idle-timeout: 10\nmax-duration: 60"))).await;
    assert_eq!(bench.statuses(), [Completed, Completed]);
}

fn edit(path: &str, old: &str) -> Turn {
    call("Edit", json!({"path": path, "old_string": old, "new_string": format!("{old}!")}))
}

#[tokio::test]
async fn three_failed_edits_of_one_path_end_the_prompt() {
    let (result, ..) =
        ending("tools: Edit", [edit("a", "nope"), edit("./a", "nope"), edit("a", "nope"), say("unreached")]).await;
    assert_eq!((cause(&result), result.turns), ((Failed, "edit_failures"), 3));
}

#[tokio::test]
async fn a_successful_edit_clears_the_count() {
    let (result, ..) = ending("tools: Edit", ["nope", "nope", "text", "nope", "nope"].map(|old| edit("a", old))).await;
    assert_eq!(result.status, Completed);
}

#[tokio::test]
async fn the_main_agents_edit_failures_end_one_prompt_and_not_the_next() {
    let bench = Bench::new();
    bench.file("a", "text").on("go", vec![edit("a", "nope"); 4]);
    let session = bench.builder().build().unwrap();
    assert_eq!(session.prompt("go").await.status, RunStatus::Failed);
    assert_eq!(session.prompt("go").await.status, RunStatus::Completed);
}
