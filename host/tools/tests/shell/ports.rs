//! Plain TCP, SOCKS, the user's own proxy, and servers that others may reach. Every server is the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use libtest_mimic::Trial;
use remit_protocol::Code;
use serde_json::json;

use crate::server::Server;
use crate::support::{Agent, Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        GUARDED: a_granted_port_is_reached_by_plain_tcp_for_as_long_as_it_is_held, socks_reaches_what_http_does,
            connections_go_on_through_the_users_proxy, a_delegate_reaches_its_parents_server_and_not_its_proxy,
            the_user_can_open_a_background_server;
    }
}

fn serve(bench: &Bench) -> Server {
    bench.put("../outside/file", SECRET);
    Server::new(bench.base.join("outside"))
}

fn exchange(port: impl std::fmt::Display, bytes: &str) -> String {
    format!("exec 3<>/dev/tcp/127.0.0.1/{port} && env printf '{bytes}' >&3 && tr -d '\\0' <&3")
}

const GET: &str = r"GET /file HTTP/1.1\r\n\r\n";
const PROXY: &str = "${HTTP_PROXY##*:}";

fn a_granted_port_is_reached_by_plain_tcp_for_as_long_as_it_is_held(mut bench: Bench) {
    bench.answer = Some(remit_protocol::Answer::Once);
    let (server, other) = (serve(&bench), serve(&bench));
    for (agent, host) in [(bench.main(), "localhost"), (bench.writer(), "127.0.0.1")] {
        let need = format!("net={host}:{}", server.port);
        assert_has(&expect(Code::Ok, agent.needing(&[&need], &exchange(server.port, GET))), SECRET);
        expect(Code::Failed, agent.needing(&[&need], &exchange(other.port, GET)));
        agent.ends(Code::Failed, &exchange(server.port, GET));
    }
    assert_eq!((server.visits(), other.visits()), (2, 0));
}

fn socks_reaches_what_http_does(mut bench: Bench) {
    let (server, other) = (serve(&bench), serve(&bench));
    bench.allow += &format!(",net=localhost:{}", server.port);
    let fetch = |port| format!("curl -sS --noproxy '' -x $SOCKS_PROXY http://localhost:{port}/file");
    assert_eq!(bench.main().ok(&fetch(server.port)), SECRET);
    assert_has(&bench.main().ends(Code::NeedsApproval, &fetch(other.port)), "net=localhost");
    assert_eq!(other.visits(), 0);
}

/// A proxy that answers by itself. Gives all that each client has sent.
fn users_proxy() -> (u16, mpsc::Receiver<String>) {
    let (listener, (sender, sent)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut reader, mut text) = (BufReader::new(client.try_clone().unwrap()), String::new());
            while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text).unwrap() > 0 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\nfrom the proxy").unwrap();
            client.shutdown(std::net::Shutdown::Write).unwrap();
            let _ = reader.read_to_string(&mut text);
            sender.send(text).unwrap();
        }
    });
    (port, sent)
}

fn connections_go_on_through_the_users_proxy(mut bench: Bench) {
    let ((port, sent), server) = (users_proxy(), serve(&bench));
    let proxy = format!("http://me:{SECRET}%21@127.0.0.1:{port}");
    bench.env.extend([("HTTPS_PROXY".into(), proxy.clone()), ("http_proxy".into(), proxy)]);
    // No loopback address by its name, and still only the test's own server if the proxy were passed by.
    let far = format!("0.0.0.0:{}", server.port);
    bench.allow += &format!(",net={far},net=localhost:{}", server.port);
    let login = "Proxy-Authorization: Basic bWU6ZGVjb3ktN2YzYSE=\r\n";

    let text = bench.main().ok(&format!("env; {}", exchange(PROXY, &format!(r"CONNECT {far} HTTP/1.1\r\n\r\n"))));
    assert_has(&text, "from the proxy");
    assert_lacks(&text, SECRET);
    assert_eq!(sent.recv().unwrap(), format!("CONNECT {far} HTTP/1.1\r\nHost: {far}\r\n{login}\r\n"));

    let two =
        format!(r"POST http://{far}/a HTTP/1.1\r\nContent-Length: 4\r\n\r\nbodyGET http://{far}/b HTTP/1.1\r\n\r\n");
    assert_has(&bench.main().run(&exchange(PROXY, &two)).text(), "from the proxy");
    let head = format!("POST http://{far}/a HTTP/1.1\r\nHost: {far}\r\n{login}Connection: close\r\n");
    assert_eq!(sent.recv().unwrap(), head + "Content-Length: 4\r\n\r\nbody");

    assert_has(&bench.main().ok(&exchange(server.port, GET)), SECRET);
    assert_has(&bench.main().ok(&exchange(PROXY, &format!(r"CONNECT 0.0.0.0:{port} HTTP/1.1\r\n\r\n"))), "403");
    assert!(sent.try_recv().is_err());
}

/// Returns its port, and that of its proxy.
fn start_server(agent: &Agent) -> (u16, u16) {
    let (log, _) = agent.background(
        r#"perl -MIO::Socket::INET -e '$| = 1; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 5);
           print $s->sockport, " ", $ENV{HTTP_PROXY} =~ /(\d+)$/, "\n"; print {$s->accept} "served" while 1'"#,
    );
    let text = || std::fs::read_to_string(&log).unwrap();
    wait_until("it listens", || text().ends_with('\n'));
    text().trim().split_once(' ').map(|(port, proxy)| (port.parse().unwrap(), proxy.parse().unwrap())).unwrap()
}

fn a_delegate_reaches_its_parents_server_and_not_its_proxy(bench: Bench) {
    let (port, proxy) = start_server(&bench.main());
    let (child, sibling) = (bench.delegate_of(&bench.main(), "child"), bench.delegate_of(&bench.main(), "sibling"));
    let read = |port| format!("cat < /dev/tcp/127.0.0.1/{port}");
    assert_has(&child.ok(&read(port)), "served");
    child.ends(Code::Failed, &format!(": < /dev/tcp/127.0.0.1/{proxy}"));
    let (childs, _) = start_server(&child);
    sibling.ends(Code::Failed, &read(childs));
    bench.main().ends(Code::Failed, &read(childs));
}

fn the_user_can_open_a_background_server(bench: Bench) {
    let (machines, (port, proxy)) = (serve(&bench), start_server(&bench.main()));
    let preview =
        |port| bench.main().call("BrowserPreview", json!({"url": format!("http://localhost:{port}/page?a=1")}));
    let url = preview(port).details.url.unwrap();
    let place = url.strip_prefix("http://").and_then(|rest| rest.strip_suffix("/page?a=1")).unwrap();
    assert_eq!(std::io::read_to_string(TcpStream::connect(place).unwrap()).unwrap(), "served");
    assert_eq!([proxy, machines.port].map(|port| preview(port).code), [Code::NotFound; 2]);
    bench.main().end();
    wait_until("it is closed", || TcpStream::connect(place).is_err());
}
