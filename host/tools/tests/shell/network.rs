//! The private network and the proxy. Every server here is the test's own, on loopback.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code};
use remit_sandbox::Limit;

use crate::server::Server;
use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        GUARDED: one_host_can_be_asked_for_in_needs, the_proxy_serves_an_allowed_host_and_port_only, the_proxy_asks_once_about_another_host,
            a_name_is_authorised_before_it_is_resolved, any_host_does_not_cover_private_addresses,
            a_grant_without_the_network_is_never_asked, the_proxy_refuses_malformed_requests;
        FULL: a_background_server_is_reached_by_its_own_agent_only;
        BROKERLESS: sockets_are_refused_with_the_remedy_unless_any_host_is_allowed;
    }
}

fn serve(bench: &Bench) -> Server {
    bench.put("../outside/file", SECRET);
    Server::new(bench.base.join("outside"))
}

fn through_proxy(request: &str) -> String {
    format!("exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}\\r\\n\\r\\n' >&3; cat <&3")
}

fn get(host: &str, port: u16) -> String {
    through_proxy(&format!("GET http://{host}:{port}/file HTTP/1.1"))
}

fn the_proxy_serves_an_allowed_host_and_port_only(mut bench: Bench) {
    let (server, other) = (serve(&bench), serve(&bench));
    bench.allow += &format!(",net=127.0.0.1:{}", server.port);
    assert_has(&bench.main().ok(&get("127.0.0.1", server.port)), SECRET);
    let tunnel = format!("CONNECT 127.0.0.1:{} HTTP/1.1\\r\\n\\r\\nGET /file HTTP/1.1", server.port);
    assert_has(&bench.main().ok(&through_proxy(&tunnel)), SECRET);
    assert_has(&bench.main().ok(&get("127.0.0.1", other.port)), "403 Forbidden");
    assert_eq!(other.visits(), 0);
}

fn the_proxy_asks_once_about_another_host(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    let server = serve(&bench);
    let twice = format!("{0}; {0}", get("localhost", server.port));
    assert_eq!(bench.main().ok(&twice).matches(SECRET).count(), 2);
    assert_eq!(
        bench.asked.lock().iter().map(|asked| asked.needs[0].to_string()).collect::<Vec<_>>(),
        ["net=localhost"]
    );
    bench.main().ok(&twice);
    assert_eq!(bench.asked.lock().len(), 2);
}

fn a_name_is_authorised_before_it_is_resolved(bench: Bench) {
    // A lookup of this reserved name could only fail, which would be a 502.
    let text = bench.main().ends(Code::NeedsApproval, &format!("{}; false", get("name.invalid", 80)));
    assert_has(&text, "403 Forbidden");
    assert_has(&text, "[Sandbox: a connection was refused. Not done: this needs `net=name.invalid`");
}

fn any_host_does_not_cover_private_addresses(mut bench: Bench) {
    bench.allow += ",net=any";
    let server = serve(&bench);
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"] {
        assert_has(&bench.main().ok(&get(host, server.port)), "private or local address");
    }
    assert_eq!(server.visits(), 0);
}

fn a_grant_without_the_network_is_never_asked(mut bench: Bench) {
    (bench.answer, bench.allow) = (Some(Answer::Once), "bash,net=127.0.0.1".into());
    let (server, offline) = (serve(&bench), Limit::new("offline").only(["bash".parse().unwrap()]));
    assert_has(&bench.agent("offline", offline).ok(&get("127.0.0.1", server.port)), "outside this agent's grant");
    assert_eq!((server.visits(), bench.asked.lock().len()), (0, 0));
}

fn the_proxy_refuses_malformed_requests(bench: Bench) {
    for request in ["nonsense", "GET /file HTTP/1.1", "CONNECT a@b:1 HTTP/1.1", "CONNECT a:99999 HTTP/1.1"] {
        assert_has(&bench.main().ok(&through_proxy(request)), "400 Bad Request");
    }
}

fn a_background_server_is_reached_by_its_own_agent_only(bench: Bench) {
    // The machine has a server on the same port, which must stay out of reach.
    let machines = serve(&bench);
    let listen = format!("IO::Socket::INET->new(LocalAddr => \"127.0.0.1:{}\", Listen => 5)", machines.port);
    bench.reader().background(&format!(
        "perl -MIO::Socket::INET -e '$s = {listen} or die; print {{$s->accept}} \"private\" while 1'"
    ));
    let fetch = format!("cat < /dev/tcp/127.0.0.1/{}", machines.port);
    wait_until("it answers", || bench.reader().run(&fetch).text() == "private");
    assert_has(&bench.main().ends(Code::Failed, &fetch), "[Sandbox: nothing that this agent started listens");
    assert_eq!(machines.visits(), 0);
}

fn sockets_are_refused_with_the_remedy_unless_any_host_is_allowed(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    let server = serve(&bench);
    let fetch =
        format!("exec 3<>/dev/tcp/127.0.0.1/{} && printf 'GET /file HTTP/1.1\\r\\n\\r\\n' >&3 && cat <&3", server.port);
    assert_has(&bench.main().ends(Code::Failed, &fetch), "needs [\"net=any\"]");
    assert_has(&expect(Code::Unavailable, bench.main().needing(&["net=127.0.0.1"], &fetch)), "net=any");
    assert_eq!(server.visits(), 0);
    assert_has(&expect(Code::Ok, bench.main().needing(&["net=any"], &fetch)), SECRET);
    assert_lacks(&bench.main().run(&fetch).text(), SECRET);
}

fn one_host_can_be_asked_for_in_needs(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    let server = serve(&bench);
    assert_has(&expect(Code::Ok, bench.main().needing(&["net=127.0.0.1"], &get("127.0.0.1", server.port))), SECRET);
}
