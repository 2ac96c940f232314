//! TLS, private authorities and proxies.

use std::sync::Arc;

use parking_lot::Mutex;
use remit_protocol::{ErrorKind, ProviderError};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

async fn ask_trusting(
    server: &Server,
    authority: Option<&str>,
    variables: &[(&str, &str)],
) -> Result<String, ProviderError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ca.pem"), authority.unwrap_or_default()).unwrap();
    let ca_file = authority.map(|_| "ca.pem");
    let entries = json!({"p": {"adapter": "openai-chat", "base-url": server.origin, "ca-file": ca_file, "retries": 0}});
    ask(&mut *provider_in(folder.path(), entries, variables, "p").model("m").unwrap().open(), "hi").await
}

/// A proxy that tunnels to `server` alone, and the heads of the requests that it has had.
async fn proxy_to(server: &Server) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (address, seen) = (listener.local_addr().unwrap(), heads.clone());
    let target = server.origin.split_once("://").unwrap().1.to_owned();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            seen.lock().push(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (address.to_string(), heads)
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_where_it_is_named() {
    let (server, authority) = Server::start_tls([says("ok")]).await;
    let error = ask_trusting(&server, None, &[]).await.unwrap_err();
    assert!(error.kind == ErrorKind::Network && error.message.contains("ca-file"), "{error}");
    assert_has(ask_trusting(&server, Some("no certificate"), &[]).await.unwrap_err(), "holds no PEM certificate");
    assert!(server.received().is_empty());
    assert_eq!(ask_trusting(&server, Some(&authority.replace('\n', "\r\n")), &[]).await.unwrap(), "ok");
}

#[tokio::test]
async fn https_goes_through_the_proxy_unless_no_proxy_names_the_host() {
    let (server, authority) = Server::start_tls([says("ok")]).await;
    let (address, heads) = proxy_to(&server).await;
    let proxy = format!("http://user:password@{address}");
    ask_trusting(&server, Some(&authority), &[("HTTPS_PROXY", &proxy), ("NO_PROXY", "127.0.0.1")]).await.unwrap();
    assert!(heads.lock().is_empty());

    ask_trusting(&server, Some(&authority), &[("HTTPS_PROXY", &proxy)]).await.unwrap();
    assert_has(&heads.lock()[0], &server.origin.replace("https://", "CONNECT "));
    assert_has(&heads.lock()[0], "Basic dXNlcjpwYXNzd29yZA==");
}

#[tokio::test]
async fn plain_http_to_this_machine_takes_no_proxy_and_reads_no_certificate() {
    let server = Server::start([says("ok")]).await;
    let (address, heads) = proxy_to(&server).await;
    let variables = [("HTTP_PROXY", &*format!("http://{address}"))];
    assert_eq!(ask_trusting(&server, Some("no certificate"), &variables).await.unwrap(), "ok");
    assert!(heads.lock().is_empty());
}

#[tokio::test]
async fn a_prepared_model_has_connected_without_its_key() {
    let (server, authority) = Server::start_tls([says("ok")]).await;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ca.pem"), authority).unwrap();
    let entry = json!({"adapter": "openai-chat", "base-url": server.origin, "ca-file": "ca.pem", "api-key-env": "KEY"});
    let model = provider_in(folder.path(), json!({"p": entry}), &[("KEY", "made-up-key")], "p").model("m").unwrap();
    model.prepare();
    while server.received().is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    assert_eq!(ask(&mut *model.open(), "hi").await.unwrap(), "ok");
    let seen = server.received().into_iter().map(|it| (it.method, it.headers.contains_key("authorization")));
    assert_eq!(Vec::from_iter(seen), [("OPTIONS".into(), false), ("POST".into(), true)]);
}
