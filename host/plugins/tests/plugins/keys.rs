//! Where keys come from.

use std::fs;
use std::path::Path;

use remit_protocol::{ErrorKind, ProviderError};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::*;

async fn ask_with(
    folder: &Path,
    server: &Server,
    mut entry: Value,
    variables: &[(&str, &str)],
) -> Result<String, ProviderError> {
    entry["base-url"] = json!(server.origin);
    entry.as_object_mut().unwrap().entry("adapter").or_insert("openai-chat".into());
    ask(&mut *provider_in(folder, json!({"p": entry}), variables, "p").model("m")?.open(), "hi").await
}

fn keys_sent(server: &Server) -> Vec<String> {
    server.received().iter().map(|request| request.headers["authorization"].clone()).collect()
}

#[tokio::test]
async fn a_key_comes_from_a_variable_a_file_or_a_command() {
    let (folder, server) = (tempdir().unwrap(), Server::start([says("ok")]).await);
    fs::write(folder.path().join("key"), "\u{feff}from-file\r\n").unwrap();
    let home = folder.path().to_str().unwrap();
    for entry in [
        json!({"api-key-env": "K"}),
        json!({"api-key-file": "key"}),
        json!({"api-key-file": "~/key"}),
        json!({"api-key-command": "test -f key && echo from-command"}),
    ] {
        ask_with(folder.path(), &server, entry, &[("K", " from-variable\n"), ("HOME", home)]).await.unwrap();
    }
    assert_eq!(keys_sent(&server), ["variable", "file", "file", "command"].map(|place| format!("Bearer from-{place}")));
}

#[tokio::test]
async fn a_missing_key_names_its_setting_and_nothing_is_sent() {
    let (folder, server) = (tempdir().unwrap(), Server::start([says("ok")]).await);
    for (entry, remedy) in [
        (json!({"api-key-env": "K"}), "set K"),
        (json!({"api-key-file": "absent"}), "api-key-file"),
        (json!({"api-key-command": "echo locked >&2; exit 3"}), "locked"),
        (json!({"api-key-command": "echo '{\"secret\": 1}'"}), "has no `key`"),
        (json!({"api-key-command": "printf 'two\\nlines'"}), "one line"),
    ] {
        let error = ask_with(folder.path(), &server, entry, &[]).await.unwrap_err();
        assert!(error.kind == ErrorKind::Auth && error.message.contains(remedy), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_command_runs_once_for_all_agents_and_again_when_its_key_is_rejected() {
    let folder = tempdir().unwrap();
    let server = Server::start([says("ok"), says("ok"), Response::new(401, "expired"), says("ok")]).await;
    let command = "printf x >> runs; echo key-$(cat runs)";
    let entries = json!({"p": {"adapter": "openai-chat", "base-url": server.origin, "api-key-command": command}});
    let model = provider_in(folder.path(), entries, &[], "p").model("m").unwrap();
    let (mut one, mut other) = (model.open(), model.open());
    tokio::try_join!(ask(&mut *one, "hi"), ask(&mut *other, "hi")).unwrap();
    ask(&mut *one, "hi").await.unwrap();
    assert_eq!(keys_sent(&server), ["Bearer key-x", "Bearer key-x", "Bearer key-x", "Bearer key-xx"]);
}

#[tokio::test]
async fn bedrock_requests_are_signed_by_the_host_and_the_secret_is_never_sent() {
    let (folder, server) = (tempdir().unwrap(), Server::start([Response::new(403, "no session-token-1")]).await);
    let variables =
        [("AWS_ACCESS_KEY_ID", "AKIDTEST"), ("AWS_SECRET_ACCESS_KEY", KEY), ("AWS_SESSION_TOKEN", "session-token-1")];
    let printed = json!({"AccessKeyId": "AKIDTEST", "SecretAccessKey": KEY, "SessionToken": "session-token-1"});
    for (command, variables) in [(None, &variables[..]), (Some(format!("echo '{printed}'")), &[])] {
        let entry = json!({"adapter": "bedrock", "aws-region": "eu-west-1", "aws-credentials-command": command});
        let error = ask_with(folder.path(), &server, entry, variables).await.unwrap_err();
        assert!(error.kind == ErrorKind::Auth && !error.message.contains("session-token-1"), "{error}");
        let request = server.received().pop().unwrap();
        assert_has(&request.headers["authorization"], "AWS4-HMAC-SHA256 Credential=AKIDTEST/");
        assert_has(&request.headers["authorization"], "/eu-west-1/bedrock/aws4_request");
        assert_eq!(request.headers["x-amz-security-token"], "session-token-1");
        assert!(!format!("{:?}", request.headers).contains(KEY));
    }
}
