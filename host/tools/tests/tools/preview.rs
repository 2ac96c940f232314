use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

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

/// Opens `url` in Chromium, and returns its log once the page has tried to leave and had time to.
fn visit(url: &str, profile: &Path) -> String {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --enable-logging=stderr --remote-debugging-pipe";
    let mut command = Command::new("sh");
    // The browser ends when its debugging pipe, here our stdin, is closed.
    command.args(["-c", "exec timeout 60 chromium \"$@\" 3<&0 4>/dev/null", "-"]).args(flags.split_whitespace());
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", profile.display())).arg(url);
    let mut browser = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(browser.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok)
        .filter(|line| line.contains("CONSOLE"));
    let log: Vec<_> = lines.by_ref().take_while(|line| !line.contains("\"leaving\"")).collect();
    std::thread::sleep(Duration::from_secs(2));
    drop(browser.stdin.take());
    lines.for_each(drop);
    browser.wait().unwrap();
    log.join("\n")
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_real_browser_a_page_works_and_reaches_no_other_server() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    let (other, stun) = (format!("//{}/", tcp.local_addr().unwrap()), udp.local_addr().unwrap());
    let page = |markup: &str, attempts: &str| {
        let leave = format!("console.log('leaving'); [{attempts}].forEach(async attempt => attempt())");
        format!("{markup}<script type=module src=/app.js></script><script>function leave() {{ {leave} }}</script>")
    };
    let by_web = page(
        &format!("<link rel=preconnect href=http:{other}><img src=http:{other}><form action=http:{other}></form>"),
        &format!(
            "() => fetch('http:{other}'), () => new WebSocket('ws:{other}'), () => open('http:{other}'), \
             () => document.forms[0].submit(), () => top.location = 'http:{other}', () => location = 'http:{other}'"
        ),
    );
    let peer = format!("window.peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{stun}'}}]}})");
    let by_call =
        page("", &format!("() => {peer}, () => peer.createDataChannel('x'), () => peer.setLocalDescription()"));
    let script = "localStorage.word = await (await fetch('../word.txt')).text(); console.log('it ' + localStorage.word); leave()";
    let session = Session::new(&[("site/app.js", script), ("word.txt", "works")]);
    let is_reached = || tcp.accept().is_ok() || udp.recv(&mut [0; 512]).is_ok();

    for page in [by_web, by_call] {
        session.put("site/index.html", &page);
        let url = session.call("BrowserPreview", json!({"path": "site"})).details.url.unwrap();
        assert_holds(&visit(&url, &session.base.join("profile")), "it works");
        assert!(!is_reached(), "{page}");

        session.put("plain.html", page + "<script>leave()</script>");
        visit(&format!("file://{}", session.path("plain.html").display()), &session.base.join("profile"));
        assert!(is_reached(), "without the preview's policy, the same page gets out");
        while is_reached() {}
    }
}
