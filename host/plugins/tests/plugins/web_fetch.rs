//! The bundled WebFetch.

use std::path::Path;

use remit_plugins::{Components, Runtime, Source};
use remit_protocol::{Code, ToolOutcome};
use serde_json::json;

use crate::support::*;

const SOURCE: Source = Source::Bundled("web-fetch");

fn page(content_type: &str, body: impl Into<Vec<u8>>) -> Response {
    Response::ok(body).header("content-type", content_type)
}

/// With leave to reach this server's port and no other.
async fn fetch(server: &Server, offset: usize) -> ToolOutcome {
    let door = Door::new(SOURCE, "net=any", &server.origin.replace("http://", "net=")).await;
    door.call(json!({"url": format!("{}/docs/page", server.origin), "offset": offset})).await
}

async fn text_of(response: Response) -> String {
    let outcome = fetch(&Server::start([response]).await, 0).await;
    assert!(outcome.is_ok(), "{outcome:?}");
    outcome.text().split_once("\n\n").unwrap().1.into()
}

#[tokio::test]
async fn it_is_offered_without_being_loaded_and_as_it_defines_itself() {
    let cache = tempfile::tempdir().unwrap();
    let configs = serde_json::from_value(json!({"WebFetch": {}})).unwrap();
    let plugins =
        Runtime::new(Some(cache.path().into())).plugins(&configs, Path::new("/nonexistent"), &|_| None).unwrap();
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);
    assert_eq!(*plugins[0].definition(), runtime().examine_tool(&SOURCE, &mut |_| {}).await.unwrap().definition);
    assert_eq!(Components::default().tools().unwrap().len(), 1);
}

#[tokio::test]
async fn a_page_becomes_markdown_with_whole_links_and_no_scripts() {
    let html = r##"<!doctype html><title>Guide</title><base href="https://site.invalid/docs/"><style>p {}</style>
        <script>run()</script><h1>Start <a href="#start">here</a></h1>
        <p>Fish &#97;nd <b>chips</b>, see <a href="next">the next page</a> <img alt="a cod" src="data:,x">.</p>
        <ul><li>one<li>two</ul><pre><code class="language-sh">ls *</code></pre>
        <table><tr><th>a<th>b<tr><td>1<td>2</table>"##;
    let expected = "Guide\n\n# Start here\n\nFish and **chips**, see [the next page](https://site.invalid/docs/next) \
        (image: a cod).\n\n- one\n- two\n\n```sh\nls *\n```\n\n| a | b |\n| - | - |\n| 1 | 2 |";
    assert_eq!(text_of(page("text/html", html)).await, expected);
}

#[tokio::test]
async fn the_encoding_is_taken_from_the_header_the_page_or_its_mark() {
    for (content_type, body, expected) in [
        ("Text/HTML; Charset=\"ISO-8859-1\"", &b"<p>caf\xe9"[..], "café"),
        ("text/html", b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b", "日本"),
        ("text/html", b"<p>caf\xe9", "café"),
        ("text/plain", b"\xff\xfeo\0k\0", "ok"),
        ("application/json", br#"{"a": "<b>"}"#, r#"{"a": "<b>"}"#),
    ] {
        assert_eq!(text_of(page(content_type, body)).await, expected);
    }
}

#[tokio::test]
async fn a_long_page_comes_in_windows() {
    let server = Server::start([page("text/plain", "é".repeat(20_000) + "end")]).await;
    assert_has(fetch(&server, 0).await.text(), "é\n\n[Cut at character 20000 of 20003. Continue with offset=20000.]");
    assert!(fetch(&server, 20_000).await.text().ends_with("\n\nend"));
    assert_eq!(fetch(&server, 20_003).await.code, Code::InvalidArguments);
}

#[tokio::test]
async fn each_redirect_is_checked_as_a_request_of_its_own() {
    let moved = |location: &str| Response::new(302, "").header("location", location);
    let server = Server::start([moved("../moved"), page("text/plain", "here")]).await;
    assert_eq!(fetch(&server, 0).await.text(), format!("{}/moved\n\nhere", server.origin));

    let elsewhere = Server::start([page("text/plain", "private")]).await;
    assert_eq!(fetch(&Server::start([moved(&elsewhere.origin)]).await, 0).await.code, Code::NeedsApproval);
    assert_eq!(elsewhere.connections(), 0);
    assert_has(fetch(&Server::start([moved("/again")]).await, 0).await.text(), "after 10 redirects");
}

#[tokio::test]
async fn what_cannot_be_shown_is_an_error_that_says_why() {
    for (response, reason) in [
        (Response::new(404, "No such page"), "answered HTTP 404.\nNo such page"),
        (page("image/png", &b"\x89PNG\r\n\x1a\n\0\0"[..]), "is not text (image/png, 10 bytes)"),
        (page("text/html", "<div>".repeat(1000)), "cannot be converted"),
    ] {
        let outcome = fetch(&Server::start([response]).await, 0).await;
        assert!(outcome.code == Code::Failed && outcome.text().contains(reason), "{outcome:?}");
    }
}
