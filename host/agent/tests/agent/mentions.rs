//! `@path` in a prompt.

use remit_protocol::{Content, EventKind, Permission};

use crate::support::*;

#[tokio::test]
async fn a_mention_can_have_a_range_quotes_or_the_form_of_a_link() {
    let bench = Bench::new();
    let session = bench.file("a.txt", "a\nb\nc\nd\n").file("my é.txt", "a\nb\nc\nd\n").builder().build().unwrap();
    let link = format!("[@name](file://{}/my%20%C3%A9.txt#L2:3)", bench.folder.path().display());
    for written in ["@a.txt:2-3.", "(@a.txt#L2-L3)", "@\"my é.txt\"#L2-3,", "@my\\ é.txt:2-3", &link] {
        let content = session.with_mentions(&format!("see {written} now")).await;
        assert_eq!(
            Content::joined(&content[2..]),
            "2\tb\n3\tc\n[Lines 2-3 of 4. Continue with offset=4.]",
            "{written}"
        );
    }
}

#[tokio::test]
async fn an_outside_file_is_attached_if_allowed_and_the_user_hears_why_another_is_not() {
    let (bench, outside) = (Bench::new(), Bench::new());
    let top = outside.file("allowed", "yes").file("other", "hush").folder.path().canonicalize().unwrap();
    let session = bench.builder().allow([Permission::Read(top.join("allowed"))]).build().unwrap();
    let prompt = format!("@{0}/allowed @{0}/other @missing.txt @property @types/node a@b.com", top.display());
    let text = Content::joined(&session.with_mentions(&prompt).await);
    assert!(text.contains("1\tyes") && !text.contains("hush"), "{text}");
    let notice = |event: &remit_protocol::Event| match &event.kind {
        EventKind::Notice { text } => Some(text.clone()),
        _ => None,
    };
    let notices = Vec::from_iter(bench.events.lock().iter().filter_map(notice));
    assert_eq!(notices.len(), 2, "{notices:?}");
    assert_eq!(notices[0], "@missing.txt was not attached: there is no such file.");
    assert_has(&notices[1], "other was not attached: it is outside the workspace; allow it with `read=");
}
