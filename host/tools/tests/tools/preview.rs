use std::io::{Read, Write};
use std::net::TcpStream;

use remit_protocol::Code;
use serde_json::json;

use crate::support::{Session, assert_holds};

fn site() -> (Session, String) {
    let files = [
        ("site/my page.html", "<h1>é</h1>"),
        ("site/a.css", "h1{}"),
        ("docs/index.html", "docs"),
        (".env", "KEY"),
        (".git/config", "KEY"),
        ("../out", "KEY"),
    ];
    let session = Session::new(&files);
    let url = session.call("BrowserPreview", json!({"path": "site/my page.html"})).details.url.unwrap();
    (session, url)
}

fn split(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").unwrap();
    rest.split_at(rest.find('/').unwrap())
}

fn get(host: &str, path: &str, headers: &str) -> String {
    let mut socket = TcpStream::connect(host).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_page_and_its_assets_are_served_as_they_are_now_under_a_policy() {
    let (session, url) = site();
    let (host, path) = split(&url);
    assert!(host.starts_with("127.0.0.1:") && path.len() == 33 + "/site/my%20page.html".len());
    let page = get(host, path, "");
    assert!(page.ends_with("<h1>é</h1>"));
    assert_holds(&page, "content-type: text/html; charset=utf-8");
    assert_holds(&page, "content-security-policy: default-src 'self'");
    session.put("site/a.css", "p{}");
    assert!(get(host, &format!("{}/site/a.css?v=2", &path[..33]), "").ends_with("p{}"));
    assert_holds(&get(host, &format!("{}/docs", &path[..33]), ""), "/docs/index.html\r\n");
}

#[test]
fn nothing_is_served_without_the_token_or_past_the_hard_denies() {
    let (session, url) = site();
    let (host, path) = split(&url);
    session.link("site/link.html", "../../out");
    let token = &path[..33];
    let outside = format!("{token}/{}/out", session.base.display());
    let inside =
        ["../out", "%2e%2e/out", ".env", ".git/config", "site/link.html"].map(|rest| format!("{token}/{rest}"));
    for path in inside.iter().chain(&[outside, "/site/a.css".into(), format!("/{}/site/a.css", "0".repeat(32))]) {
        assert!(get(host, path, "").starts_with("HTTP/1.1 404"), "{path}");
    }
    session.ends(Code::Denied, "BrowserPreview", json!({"path": "../out"}));
    session.ends(Code::NotFound, "BrowserPreview", json!({"path": "none.html"}));
}

#[test]
fn a_browsers_tab_gets_the_page_in_a_frame_of_another_origin() {
    let (_session, url) = site();
    let (host, path) = split(&url);
    let frame = get(host, path, "Sec-Fetch-Dest: document\r\n");
    let source = frame.split("src=\"").nth(1).unwrap().split('"').next().unwrap();
    let inner = split(source).0;
    assert_ne!(inner, host);
    assert_holds(&frame, &format!("frame-src http://{inner}\r\n"));
    assert!(get(inner, path, "Sec-Fetch-Dest: iframe\r\n").ends_with("</h1>"));
    assert_holds(&get(inner, path, "Sec-Fetch-Dest: document\r\n"), &format!("location: {url}\r\n"));
    assert_holds(
        &get(inner, "/a.css", &format!("Referer: {source}\r\n")),
        &format!("location: {}/site/a.css", &path[..33]),
    );
}
