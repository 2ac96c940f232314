//! Which failures are retried, how often and after how long.

use std::time::Duration;

use remit_protocol::{ErrorKind, Progress};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn only_passing_failures_are_retried() {
    let quota = r#"{"error":{"code":"insufficient_quota","message":"pay"}}"#;
    for (response, kind, requests) in [
        (Response::new(500, "oops"), ErrorKind::Server, 17),
        (Response::new(429, "slow down"), ErrorKind::RateLimit, 17),
        (Response::new(529, ""), ErrorKind::Overloaded, 17),
        (Response::new(500, "oops").header("x-should-retry", "false"), ErrorKind::Server, 1),
        (Response::ok(sse([delta(json!({"content": "billed, and cut"}))])), ErrorKind::Network, 4),
        (Response::ok("<html>Not an API</html>"), ErrorKind::Network, 2),
        (Response::new(500, "Jinja Exception: roles must alternate"), ErrorKind::InvalidRequest, 1),
        (Response::new(400, "no"), ErrorKind::InvalidRequest, 1),
        (Response::new(401, "no"), ErrorKind::Auth, 1),
        (Response::new(429, quota), ErrorKind::Quota, 1),
        (Response::new(429, "Request too large for m"), ErrorKind::ContextOverflow, 1),
    ] {
        let server = Server::start([response]).await;
        let error = ask(&mut *channel(&server, json!({})), "hi").await.unwrap_err();
        assert_eq!((error.kind, server.received().len()), (kind, requests), "{error}");
    }
}

#[tokio::test]
async fn the_number_of_retries_is_a_setting_and_a_retry_sends_the_same_bytes() {
    let server =
        Server::start([Response::new(503, ""), Response::new(503, ""), Response::new(503, ""), says("ok")]).await;
    assert_eq!(ask(&mut *channel(&server, json!({"retries": 3})), "hi").await.unwrap(), "ok");
    assert!(server.received().iter().all(|request| request.body == server.received()[0].body));
}

/// The wait before the first retry, or else the error.
async fn first_wait(response: Response, settings: Value) -> Result<Duration, String> {
    let server = Server::start([response]).await;
    let mut channel = channel(&server, settings);
    let (sender, mut delays) = tokio::sync::mpsc::unbounded_channel();
    let on_retry = |progress: Progress| {
        if let Progress::Retrying { delay, .. } = progress {
            sender.send(delay).unwrap();
        }
    };
    tokio::select! {
        ended = converse(&mut *channel, "hi", on_retry) => Err(ended.unwrap_err().message),
        delay = delays.recv() => Ok(delay.unwrap()),
    }
}

fn limited(seconds: &str) -> Response {
    Response::new(429, "").header("retry-after", seconds)
}

#[tokio::test]
async fn the_servers_delay_is_obeyed_unless_it_is_beyond_all_patience_or_the_users_limit() {
    let google = r#"{"error":{"details":[{"retryDelay":"48s"}]}}"#;
    let usual = || json!({"max-retry-delay": null});
    for (response, expected) in [
        (limited("20"), 20_000),
        (limited("3").header("retry-after-ms", "2700"), 2700),
        (limited("1").header("retry-after-ms", "0"), 1000),
        (Response::new(429, google), 48_000),
    ] {
        assert_eq!(first_wait(response, usual()).await, Ok(Duration::from_millis(expected)));
    }
    assert!(first_wait(limited("0"), usual()).await.unwrap() >= Duration::from_millis(375));
    assert_has(first_wait(limited("3600"), usual()).await.unwrap_err(), "asks for a wait of 3600 s");
    assert_has(first_wait(limited("Fri, 01 Jan 2100 00:00:00 GMT"), usual()).await.unwrap_err(), "asks for a wait");
    assert_eq!(first_wait(limited("3600"), json!({"max-retry-delay": 8})).await, Ok(Duration::from_secs(8)));
}

#[tokio::test]
async fn by_default_an_overload_is_waited_out_for_about_five_minutes() {
    let server = Server::start([Response::new(529, "")]).await;
    let mut channel = channel(&server, json!({"max-retry-delay": null}));
    let mut delays = Vec::new();
    // The clock skips each wait, and runs as usual while a request is on the wire.
    let skip_the_wait = |progress: Progress| {
        if let Progress::Retrying { delay, .. } = progress {
            delays.push(delay.as_secs_f64());
            tokio::spawn(async move {
                tokio::time::pause();
                tokio::time::advance(delay).await;
                tokio::time::resume();
            });
        }
    };
    converse(&mut *channel, "hi", skip_the_wait).await.unwrap_err();
    assert!((240.0..=330.0).contains(&delays.iter().sum::<f64>()), "{delays:?}");
    assert!(delays[0] <= 0.5 && delays.iter().all(|delay| *delay <= 30.0) && delays[8] != delays[9], "{delays:?}");
}

#[tokio::test]
async fn a_lost_connection_is_waited_out_only_if_the_server_has_answered_before() {
    let retries_after = async |responses: Vec<Response>, answers: usize| {
        let server = Server::start(responses).await;
        let (mut channel, mut retries) = (channel(&server, json!({})), 0);
        for _ in 0..answers {
            ask(&mut *channel, "hi").await.unwrap();
        }
        let count = |progress: Progress| retries += u32::from(matches!(progress, Progress::Retrying { .. }));
        assert_eq!(converse(&mut *channel, "hi", count).await.unwrap_err().kind, ErrorKind::Network);
        retries
    };
    let lost = || Response::ok("").ending(Ending::Cut);
    assert_eq!(retries_after(vec![lost()], 0).await, 1);
    assert_eq!(retries_after(vec![says("ok"), lost()], 1).await, 16);
}

#[tokio::test]
async fn a_rate_limit_pauses_the_other_agents_on_that_provider_only() {
    let server = Server::start([Response::new(429, "").header("retry-after", "600"), says("ok")]).await;
    let settings = json!({"retries": 0, "max-retry-delay": 600});
    let provider = runtime().provider("test", &config(&server, settings.clone()), None).unwrap();
    ask(&mut *provider.model("a").unwrap().open(), "hi").await.unwrap_err();

    let mut other = provider.model("b").unwrap().open();
    let paused = tokio::sync::Notify::new();
    let on_pause = |progress: Progress| {
        if matches!(progress, Progress::Paused(_)) {
            paused.notify_one();
        }
    };
    tokio::select! {
        ended = converse(&mut *other, "hi", on_pause) => panic!("it did not pause: {ended:?}"),
        () = paused.notified() => assert_eq!(server.received().len(), 1),
    }
    assert_eq!(ask(&mut *channel(&server, settings), "hi").await.unwrap(), "ok");
}
