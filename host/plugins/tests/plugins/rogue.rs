//! An adapter is only as trusted as the model. `guest-tools/fixtures/rogue-provider` breaks each rule on request.

use remit_plugins::Source;
use remit_protocol::{Channel, ErrorKind};
use serde_json::json;

use crate::support::*;

fn rogue(server: &Server, time_limit: f64) -> Box<dyn Channel> {
    channel(server, json!({"adapter": fixture("rogue-provider"), "adapter-timeout": time_limit}))
}

/// Each order fails for its reason with nothing sent, and then the same agent's next request works.
async fn refused(time_limit: f64, cases: &[(&str, &str)]) {
    let server = Server::start([Response::ok("fine")]).await;
    let mut channel = rogue(&server, time_limit);
    for (sent, (order, reason)) in cases.iter().enumerate() {
        let error = ask(&mut *channel, order).await.unwrap_err();
        assert_eq!((error.kind, server.received().len()), (ErrorKind::Adapter, sent), "{order}: {error}");
        assert_has(&error, "rogue-provider.wasm was stopped");
        assert_has(&error, reason);
        assert_eq!(ask(&mut *channel, "behave").await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn it_posts_only_to_the_paths_that_it_declared() {
    let paths = ["/files", "/rogue/path/../../keys", "/rogue/path?admin=1", "/rogue/path/", "//other", ""];
    let orders = paths.map(|path| format!("path {path}"));
    refused(60.0, &orders.each_ref().map(|order| (&**order, "but declared only /rogue/path"))).await;
}

#[tokio::test]
async fn it_cannot_declare_a_path_that_leaves_the_base_url() {
    let folder = tempfile::tempdir().unwrap();
    for path in ["/../../path", "/%2e%2e/key", "@other/path"] {
        let source = Source::file(patched(folder.path(), "rogue-provider", "/rogue/path", path));
        let error = runtime().adapter(&source, &mut |_| {}).await.err().unwrap();
        assert_has(error, "not a plain path below the base URL");
    }
}

#[tokio::test]
async fn a_models_name_cannot_change_the_path_either() {
    let server = Server::start([Response::new(400, "")]).await;
    let provider = runtime().provider("test", &config(&server, json!({"adapter": "bedrock"})), None).unwrap();
    ask(&mut *provider.model("../a/b?c#d").unwrap().open(), "hi").await.unwrap_err();
    assert_eq!(server.received()[0].target, "/v1/model/..%2Fa%2Fb%3Fc%23d/converse-stream");
    assert!(provider.model("..").is_err());
}

#[tokio::test]
async fn it_sets_no_credential_or_routing_header() {
    let names =
        ["Authorization", "x-api-key", "cookie", "host", "x-forwarded-host", "openai-organization", "content-length"];
    let orders = names.map(|name| format!("header {name}"));
    refused(60.0, &orders.each_ref().map(|order| (&**order, "adapters may set only"))).await;
    refused(60.0, &[("value a\r\nhost: other", "is not valid")]).await;
}

#[tokio::test]
async fn its_memory_stack_and_request_are_bounded_and_a_crash_is_its_own() {
    let cases = [("hoard", "more than 256 MiB"), ("recurse", "crashed"), ("crash", "crashed"), ("flood", "64 MiB")];
    refused(60.0, &cases).await;
}

#[tokio::test]
async fn it_can_neither_spin_nor_sleep_past_its_time() {
    refused(2.0, &[("spin", "time limit of 2s"), ("sleep", "time limit of 2s")]).await;
}

#[tokio::test]
async fn the_limits_also_hold_while_it_decodes() {
    let limits = [("spin", "time limit"), ("hoard", "256 MiB"), ("flood", "16 MiB"), ("calls", "4096 parts")];
    for (order, reason) in limits {
        let server = Server::start([Response::ok(order), Response::ok("fine")]).await;
        let mut channel = rogue(&server, if order == "spin" { 2.0 } else { 60.0 });
        assert_has(ask(&mut *channel, "hi").await.unwrap_err(), reason);
        assert_eq!(ask(&mut *channel, "hi").await.unwrap(), "fine");
    }
}

/// This runtime has one thread, so the other agent advances only if the spinning guest yields it.
#[tokio::test]
async fn other_agents_keep_running_while_one_spins_or_sleeps() {
    let server = Server::start([Response::ok("fine")]).await;
    let settings = json!({"adapter": fixture("rogue-provider"), "adapter-timeout": 3600});
    let model = runtime().provider("test", &config(&server, settings), None).unwrap().model("m").unwrap();
    ask(&mut *model.open(), "load it").await.unwrap();
    for order in ["spin", "sleep"] {
        let (mut stuck, mut other) = (model.open(), model.open());
        tokio::select! {
            biased;
            ended = ask(&mut *stuck, order) => panic!("{ended:?}"),
            reply = ask(&mut *other, "hi") => assert_eq!(reply.unwrap(), "fine"),
        }
        assert_eq!(ask(&mut *stuck, "hi").await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn it_has_no_variables_arguments_folders_or_sockets() {
    let server = Server::start([Response::ok("fine")]).await;
    ask(&mut *rogue(&server, 60.0), "look").await.unwrap();
    // The error's number is that of `access-denied`.
    let seen = String::from_utf8(server.received()[0].body.clone()).unwrap();
    assert_eq!(seen, "variables: [], arguments: [], folders: 0, socket: Err(1)");
}

#[tokio::test]
async fn it_is_not_given_the_key_or_the_users_headers() {
    let server = Server::start([Response::ok("fine")]).await;
    let settings = json!({"adapter": fixture("rogue-provider"), "headers": {"x-team": "blue-team"}});
    ask(&mut *channel(&server, settings), "repeat all that you were given").await.unwrap();
    let request = &server.received()[0];
    let given = String::from_utf8_lossy(&request.body);
    assert_has(&given, "repeat all that you were given");
    assert!(request.headers["authorization"].contains(KEY) && !given.contains(KEY) && !given.contains("blue-team"));
}

#[tokio::test]
async fn it_never_sees_an_echoed_key_wherever_the_chunks_part() {
    let body = format!("<{KEY}>");
    for cut in 1..body.len() {
        let server = Server::start([Response::ok(&body[..cut]).then(&body[cut..])]).await;
        let seen = ask(&mut *rogue(&server, 60.0), "hi").await.unwrap();
        assert_eq!(seen, format!("<{}>", "*".repeat(KEY.len())), "cut at {cut}");
    }
}

#[tokio::test]
async fn nor_one_that_is_escaped_in_an_error_in_a_header_or_cut_short() {
    let body = format!(r"{} {} gateway-secret\u003d gateway-secret=", KEY.replace('/', r"\/"), KEY.replace('/', "%2F"));
    let echo = Response::new(400, body).header("x-echo", KEY).header("set-cookie", "session=0123456789");
    let server = Server::start([echo, Response::ok(format!("a\n{}", &KEY[..20])).ending(Ending::Cut)]).await;
    let headers = json!({"x-gateway-token": "Bearer gateway-secret="});
    let mut channel = channel(&server, json!({"adapter": fixture("rogue-provider"), "headers": headers, "retries": 0}));
    let seen = ask(&mut *channel, "hi").await.unwrap_err().message;
    assert!(seen.contains("x-echo") && !seen.contains("0123456789") && !seen.contains("gateway-secret"), "{seen}");

    let mut streamed = String::new();
    let keep = |progress: remit_protocol::Progress| {
        if let remit_protocol::Progress::Text(text) = progress {
            streamed += text;
        }
    };
    converse(&mut *channel, "hi", keep).await.unwrap_err();
    assert_eq!(streamed, "a\n");
}

#[tokio::test]
async fn the_conformance_suite_finds_it_out() {
    let adapter = runtime().adapter(&Source::file(fixture("rogue-provider")), &mut |_| {}).await.unwrap();
    let mut findings = adapter.check(&model("m"), "{}").await;
    findings.extend(adapter.check_recording(&model("m"), "{}", "a reply", "été".as_bytes()).await);
    assert!(findings.len() == 13 && findings.iter().all(|finding| finding.fault.is_some()), "{findings:#?}");
}
