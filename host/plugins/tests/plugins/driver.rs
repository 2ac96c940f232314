//! Requests on the wire: keys, pooling, deadlines.

use remit_protocol::{ErrorKind, Part, Progress, Stop};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_reply_streams_in_and_the_key_goes_in_the_adapters_header() {
    let first = sse([delta(json!({"content": "Hel"}))]);
    let rest = sse([delta(json!({"content": "lo"})), json!({"usage": {"prompt_tokens": 7, "completion_tokens": 2}})]);
    let server = Server::start([Response::ok(first).then(rest + "data: [DONE]\n\n")]).await;
    let mut streamed = String::new();
    let on_text =
        |progress: Progress| streamed.extend(if let Progress::Text(text) = progress { Some(text) } else { None });
    let reply = converse(&mut *channel(&server, json!({})), "hi", on_text).await.unwrap();

    assert_eq!((&*streamed, reply.parts, reply.stop), ("Hello", vec![Part::text("Hello")], Stop::End));
    assert_eq!(reply.usage.map(|usage| (usage.input_tokens, usage.output_tokens)), Some((7, 2)));
    let request = &server.received()[0];
    assert_eq!((&*request.method, &*request.target), ("POST", "/v1/chat/completions"));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.json()["messages"], json!([{"role": "user", "content": "hi"}]));
}

#[tokio::test]
async fn anthropic_gets_its_own_headers_and_the_users() {
    let text = json!({"type": "content_block_delta", "index": 0, "delta": {"text": "ok"}});
    let server = Server::start([Response::ok(sse([text, json!({"type": "message_stop"})]))]).await;
    let base_url = format!("{}/v1/?api-version=1", server.origin);
    let settings = json!({"adapter": "anthropic", "base-url": base_url, "headers": {"X-Team": "a"}});
    assert_eq!(ask(&mut *channel(&server, settings), "hi").await.unwrap(), "ok");

    let request = &server.received()[0];
    assert_eq!(request.target, "/v1/messages?api-version=1");
    assert_eq!(
        ["x-api-key", "anthropic-version", "x-team"].map(|name| &*request.headers[name]),
        [KEY, "2023-06-01", "a"]
    );
    assert!(!request.headers.contains_key("authorization"));
}

#[tokio::test]
async fn rounds_share_a_connection() {
    let server = Server::start([says("ok")]).await;
    let mut channel = channel(&server, json!({}));
    for _ in 0..20 {
        ask(&mut *channel, "hi").await.unwrap();
    }
    assert!(server.connections() < 10, "{} connections", server.connections());
}

#[tokio::test]
async fn a_stream_that_is_cut_or_stalls_is_an_error_even_after_a_whole_call() {
    let call = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "Bash", "arguments": "{}"}}]});
    for (ending, words) in [(Ending::Whole, "cut off"), (Ending::Cut, "cut off"), (Ending::Stall, "idle-timeout")] {
        let events = sse([delta(json!({"content": "a"})), delta(call.clone())]);
        let server = Server::start([Response::ok(events).ending(ending)]).await;
        let idle_timeout = if ending == Ending::Stall { 0.3 } else { 60.0 };
        let settings = json!({"idle-timeout": idle_timeout, "retries": 0});
        let error = ask(&mut *channel(&server, settings), "hi").await.unwrap_err();
        assert!(error.kind == ErrorKind::Network && error.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_never_answers_meets_the_idle_deadline_too() {
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = json!({"base-url": format!("http://{}", mute.local_addr().unwrap()), "idle-timeout": 0.3});
    let error = ask(&mut *channel(&Server::start([]).await, settings), "hi").await.unwrap_err();
    assert!(error.kind == ErrorKind::Network && error.message.contains("idle-timeout"), "{error}");
}

#[tokio::test]
async fn a_finished_reply_does_not_wait_for_a_server_that_keeps_the_stream_open() {
    let server = Server::start([says("ok").ending(Ending::Stall)]).await;
    assert_eq!(ask(&mut *channel(&server, json!({})), "hi").await.unwrap(), "ok");
}

#[tokio::test]
async fn an_abandoned_request_leaves_nothing_for_the_next() {
    let half =
        Response::ok("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\ndata: {\"cho").ending(Ending::Stall);
    let server = Server::start([half, says("ok")]).await;
    let mut channel = channel(&server, json!({"retries": 0}));
    let began = tokio::sync::Notify::new();
    let on_text = |progress: Progress| {
        if matches!(progress, Progress::Text(_)) {
            began.notify_one();
        }
    };
    tokio::select! {
        ended = converse(&mut *channel, "hi", on_text) => panic!("{ended:?}"),
        () = began.notified() => {}
    }
    assert_eq!(ask(&mut *channel, "hi").await.unwrap(), "ok");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([says("ok")]).await;
    let server = Server::start([Response::new(307, "").header("location", &elsewhere.origin)]).await;
    let error = ask(&mut *channel(&server, json!({})), "hi").await.unwrap_err();
    assert!(error.message.contains("follows no redirect"), "{error}");
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_web_page_in_place_of_a_reply_is_quoted_as_text() {
    let server = Server::start([Response::ok("<html>\x1b[2JSign in</html>")]).await;
    let error = ask(&mut *channel(&server, json!({})), "hi").await.unwrap_err();
    assert!(error.message.contains("check base-url") && error.message.contains(r"\u{1b}[2JSign in"), "{error}");
}

#[tokio::test]
async fn every_call_gets_an_id_of_its_own() {
    let call = |index, id| json!({"index": index, "id": id, "function": {"name": "Read", "arguments": ""}});
    let calls = json!({"tool_calls": [call(0, ""), call(1, "same"), call(2, "same")]});
    let server = Server::start([Response::ok(sse([delta(calls)]) + "data: [DONE]\n\n")]).await;
    let reply = converse(&mut *channel(&server, json!({})), "hi", |_| {}).await.unwrap();

    let ids: std::collections::BTreeSet<_> = Part::calls(&reply.parts).map(|call| &*call.id).collect();
    assert!(ids.len() == 3 && ids.contains("same") && !ids.contains(""), "{ids:?}");
    assert!(reply.stop == Stop::ToolUse && Part::calls(&reply.parts).all(|call| call.arguments == "{}"));
}
