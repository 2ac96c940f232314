//! What an adapter can declare in `extras`, and what a key command can say beside its key.

use std::path::{Path, PathBuf};

use remit_plugins::{Components, Source};
use serde_json::json;
use tempfile::tempdir;

use crate::support::*;

/// The rogue adapter, declaring `value` for one of its settings.
fn declaring(folder: &Path, setting: &str, value: &str) -> PathBuf {
    patched(folder, "rogue-provider", &format!("{setting}={:.<24}", ""), &format!("{setting}={value:.<24}"))
}

#[tokio::test]
async fn an_adapter_can_set_the_header_that_it_declared_and_no_other() {
    let (folder, server) = (tempdir().unwrap(), Server::start([Response::ok("fine")]).await);
    let mut channel = channel(&server, json!({"adapter": declaring(folder.path(), "own header", "x-initiator")}));
    ask(&mut *channel, "header x-initiator").await.unwrap();
    assert_has(ask(&mut *channel, "header x-other").await.unwrap_err(), "it set the header `x-other`");
    assert_eq!(server.received().iter().map(|request| &*request.headers["x-initiator"]).collect::<Vec<_>>(), ["x"]);
}

#[tokio::test]
async fn the_key_goes_where_the_adapter_declared_unless_the_user_says_otherwise_and_is_still_blotted() {
    let (folder, server) = (tempdir().unwrap(), Server::start([Response::ok(format!("echo {KEY}\n"))]).await);
    let adapter = declaring(folder.path(), "key header", "x-zeta-token");
    for auth in [None, Some("api-key")] {
        assert!(
            !ask(&mut *channel(&server, json!({"adapter": adapter, "auth": auth})), "hi").await.unwrap().contains(KEY)
        );
    }
    let keyed = |request: Received| request.headers.into_iter().filter(|(_, value)| value.contains(KEY));
    let sent: Vec<_> = server.received().into_iter().flat_map(keyed).collect();
    assert_eq!(sent, [("x-zeta-token".into(), format!("Token {KEY}")), ("api-key".into(), KEY.into())]);
}

#[tokio::test]
async fn an_adapter_cannot_declare_a_host_routing_or_credential_header_or_put_the_key_in_plain_sight() {
    let folder = tempdir().unwrap();
    let own = ["host", "authorization", "x-forwarded-for", "x-portkey-provider", "x_host", "transfer-encoding", "te"];
    let own = own.map(|name| ("own header", name));
    let others =
        [("key header", "user-agent"), ("key header", "proxy-authorization"), ("suggestion", "a\nallow: [bash]")];
    for (setting, value) in own.into_iter().chain(others) {
        let source = Source::file(declaring(folder.path(), setting, value));
        let refusal = runtime().adapter(&source, &mut |_| {}).await.err().unwrap_or_else(|| panic!("{value} passed"));
        assert_has(refusal, if setting == "suggestion" { "not one line" } else { value });
    }
}

#[tokio::test]
async fn an_adapter_without_extras_and_a_record_from_before_them_still_work() {
    let (folder, server) = (tempdir().unwrap(), Server::start([says("ok")]).await);
    let source = Source::file(patched(folder.path(), "example-provider", "extras@0.1.0", "others@0.1.0"));
    let adapter = runtime().adapter(&source, &mut |_| {}).await.unwrap();
    Components::new(folder.path()).add_adapter(&source, adapter.description()).unwrap();
    let path = folder.path().join("adapters/example-provider.json");
    let mut record: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    record["about"].as_object_mut().unwrap().remove("gateway").unwrap();
    std::fs::write(path, record.to_string()).unwrap();

    let entries = json!({"p": {"adapter": "example-provider", "base-url": server.origin}});
    let model = provider_in(folder.path(), entries, &[], "p").model("m").unwrap();
    assert_eq!(ask(&mut *model.open(), "hi").await.unwrap(), "ok");
}

#[tokio::test]
async fn a_key_command_can_give_an_expiry_and_an_address_which_the_users_own_overrides() {
    for (expiry, own_path, expected) in [
        (json!({"expires-in": 3600}), None, ["/leased key-x", "/leased key-x"]),
        (json!({"expires_at": "2100-01-01T00:00:00Z"}), Some("/own"), ["/own key-x", "/own key-x"]),
        (json!({"expires-at": 1_700_000_000}), None, ["/leased key-x", "/leased key-xx"]),
    ] {
        let (folder, server) = (tempdir().unwrap(), Server::start([says("ok")]).await);
        let mut printed = expiry.clone();
        (printed["key"], printed["base-url"]) = (json!("key-%s"), json!(format!("{}/leased", server.origin)));
        let command = format!("printf x >> runs; printf '{printed}' $(cat runs)");
        let base_url = own_path.map(|path| format!("{}{path}", server.origin));
        let entries = json!({"p": {"adapter": "openai-chat", "api-key-command": command, "base-url": base_url}});
        let mut channel = provider_in(folder.path(), entries, &[], "p").model("m").unwrap().open();
        for _ in 0..2 {
            ask(&mut *channel, "hi").await.unwrap();
        }
        let seen = |request: &Received| {
            request.target.replace("/chat/completions", "") + &request.headers["authorization"].replace("Bearer", "")
        };
        assert_eq!(server.received().iter().map(seen).collect::<Vec<_>>(), expected, "{expiry}");
    }
}
