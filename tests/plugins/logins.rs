//! Signing in through a cloud's own program. Each program here is a script, and each service a loopback listener.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Ran, World, assert_has};

/// Runs a prompt with `program` on the path, and the address of a service that refuses all in `address_variable`.
/// Returns what Remit said, and the head of the request if there was one.
fn sign_in(
    model: &str,
    (program, script): (&str, &str),
    address_variable: &str,
    variables: &[(&str, &str)],
) -> (String, String) {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let path = world.home.join(program);
    world.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = world.command(&["run", "--model", model, "hi"]);
    command.env("PATH", &world.home).envs(variables.iter().copied());
    command.env(address_variable, format!("http://{}", listener.local_addr().unwrap()));

    let (sender, heads) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut socket = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> = socket.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        std::io::read_to_string(socket.by_ref().take(length)).unwrap();
        sender.send(head.join("\n")).unwrap();
        write!(socket.get_mut(), "HTTP/1.1 404 No\r\nconnection: close\r\n\r\n").unwrap();
    });
    (Ran::from(command.output().unwrap()).exits(1).stderr, heads.try_iter().collect())
}

#[test]
fn vertex_takes_its_token_from_gcloud_for_gemini_and_for_claude() {
    let gcloud = ("gcloud", r#"[ "$*" = "auth application-default print-access-token" ] && echo google-token"#);
    let place = [("GOOGLE_CLOUD_PROJECT", "mine"), ("CLOUD_ML_REGION", "us-east5")];
    let (_, head) = sign_in("vertex/gemini-3.8-flash", gcloud, "GOOGLE_VERTEX_BASE_URL", &place);
    assert_has(
        &head,
        "/v1/projects/mine/locations/global/publishers/google/models/gemini-3.8-flash:streamGenerateContent",
    );
    assert_has(&head, "authorization: Bearer google-token");

    let (_, head) = sign_in("vertex-claude/claude-opus-5-5", gcloud, "ANTHROPIC_VERTEX_BASE_URL", &place);
    assert_has(
        &head,
        "/v1/projects/mine/locations/us-east5/publishers/anthropic/models/claude-opus-5-5:streamRawPredict",
    );
    assert_has(&head, "authorization: Bearer google-token");
}

#[test]
fn azure_without_a_key_takes_an_entra_token_from_az() {
    let az = (
        "az",
        r#"echo '{"accessToken": "entra-token", "expiresOn": "2100-01-01 00:00:00", "expires_on": 4102444800}'"#,
    );
    let (_, head) = sign_in("azure/mine", az, "AZURE_OPENAI_ENDPOINT", &[]);
    assert_has(&head, "POST /openai/v1/responses");
    assert_has(&head, "authorization: Bearer entra-token");
}

#[test]
fn an_aws_profile_gives_the_credentials_and_the_region_whatever_its_name() {
    let script = r#"case "$*" in
        "configure get region --profile=it's \$mine") echo eu-north-1 ;;
        "configure export-credentials --profile=it's \$mine") echo '{"AccessKeyId": "AKID", "SecretAccessKey": "secret"}' ;;
    esac"#;
    let (_, head) =
        sign_in("bedrock/m", ("aws", script), "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &[("AWS_PROFILE", "it's $mine")]);
    assert_has(&head, "Credential=AKID/");
    assert_has(&head, "/eu-north-1/bedrock/aws4_request");
}

#[test]
fn whoever_is_not_signed_in_is_told_the_command_and_nothing_is_sent() {
    let variables = [("GOOGLE_CLOUD_PROJECT", "mine"), ("AWS_PROFILE", "work")];
    for (model, program, address, remedy) in [
        ("vertex/m", "gcloud", "GOOGLE_VERTEX_BASE_URL", "`gcloud auth application-default login`"),
        ("azure/m", "not-installed", "AZURE_OPENAI_ENDPOINT", "`az login`"),
        ("bedrock/m", "aws", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "`aws sso login --profile work`"),
    ] {
        let (said, head) = sign_in(model, (program, "echo expired >&2; exit 1"), address, &variables);
        assert!(said.contains(remedy) && head.is_empty(), "{said}");
    }
}
