//! Listening and connecting on a loopback that is the machine's own.

use std::net::{TcpListener, UdpSocket};

use libtest_mimic::Trial;

use super::python;
use crate::server::Server;
use crate::support::{Bench, assert_has, assert_lacks, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        GUARDED: a_command_reaches_its_own_servers, a_port_is_free_again_once_its_socket_is_closed,
            a_client_keeps_the_address_that_it_was_bound_to, many_sockets_can_wait_to_be_connected,
            a_background_server_is_reached_by_its_own_agent_alone, a_closed_socket_leaves_its_epoll_set;
        BROKER: a_port_that_is_used_outside_is_refused_in_every_family, a_reserved_port_is_refused_even_while_it_is_free,
            a_port_that_is_taken_outside_after_the_bind_is_not_listened_on, a_socket_cannot_leave_loopback,
            no_port_is_shared, a_udp_socket_can_be_bound_and_sends_nothing, another_agents_proxy_is_out_of_reach, a_connection_cannot_be_kept_waiting;
    }
}

/// Defines `outcome`, which is the name of the error that a call gives.
const OUTCOME: &str = "
def outcome(call, *arguments):
    try: call(*arguments); return 'done'
    except OSError as error: return errno.errorcode[error.errno]
";

fn a_command_reaches_its_own_servers(bench: Bench) {
    let script = "import asyncio
def talk(family, address):
    with socket.socket(family) as server, socket.socket(family) as client:
        if address: server.bind(address)
        server.listen()
        client.connect(server.getsockname())
        client.send(b'x')
        print(server.accept()[0].recv(1).decode(), end='')
os.mkdir('sub')
for address in ('127.0.0.1', 0), ('127.0.0.9', 0), ('', 0), None: talk(socket.AF_INET, address)
for path in 'here', 'sub/here', os.environ['TMPDIR'] + '/s', f'/tmp/socket{os.getpid()}': talk(socket.AF_UNIX, path)
async def without_blocking():
    server = await asyncio.start_server(lambda _, writer: writer.write(b'y'), '127.0.0.1')
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    print((await reader.read(1)).decode())
asyncio.run(without_blocking())
os.unlink('here'); os.unlink('sub/here'); os.rmdir('sub')";
    bench.repository(&[("a", "")]);
    for agent in [bench.main(), bench.reader()] {
        assert_eq!(agent.ok(&python(script)), "xxxxxxxxy\n");
    }
}

fn a_port_is_free_again_once_its_socket_is_closed(bench: Bench) {
    // A test beside this one may be given the port in between, which is tried again.
    let script = format!(
        "{OUTCOME}
def is_free_again(listens):
    with socket.socket() as first:
        first.bind(('127.0.0.1', 0))
        if listens: first.listen()
        address = first.getsockname()
    with socket.socket() as second: return outcome(second.bind, address) == 'done'
print([any(is_free_again(listens) for _ in range(3)) for listens in (False, True)])"
    );
    assert_eq!(bench.main().ok(&python(&script)), "[True, True]\n");
}

fn a_client_keeps_the_address_that_it_was_bound_to(bench: Bench) {
    let script = "server, client = socket.create_server(('127.0.0.1', 0)), socket.socket()
client.bind(('127.0.0.5', 0))
time.sleep(0.1)
bound = client.getsockname()
client.connect(server.getsockname())
print(server.accept()[1] == bound)";
    assert_eq!(bench.main().ok(&python(script)), "True\n");
}

fn many_sockets_can_wait_to_be_connected(bench: Bench) {
    let script = "server = socket.create_server(('127.0.0.1', 0))
clients = [socket.socket() for _ in range(500)]
for _ in range(2000): socket.socket().close()
for client in clients:
    client.connect(server.getsockname())
    server.accept()[0].close()
print('connected')";
    assert_eq!(bench.main().ok(&python(script)), "connected\n");
}

fn a_background_server_is_reached_by_its_own_agent_alone(bench: Bench) {
    let scratch = bench.tools().workspace().scratch().unwrap().path();
    let port = scratch.join("port");
    bench.reader().background(&python(&format!(
        "server = socket.create_server(('127.0.0.1', 0))
open({port:?}, 'w').write(str(server.getsockname()[1]))
while True: server.accept()[0].send(b'private')"
    )));
    let fetch = format!("cat < /dev/tcp/127.0.0.1/$(cat {port:?})");
    wait_until("it answers", || bench.reader().run(&fetch).text() == "private");
    assert_has(&bench.main().run(&fetch).text(), "Connection refused");
}

/// Prints how binding `port` ends at several addresses.
fn binds(port: u16) -> String {
    python(&format!(
        "{OUTCOME}
print(outcome(socket.socket().bind, ('127.0.0.2', {port})), outcome(socket.socket(socket.AF_INET6).bind, ('::1', {port})))"
    ))
}

fn a_port_that_is_used_outside_is_refused_in_every_family(bench: Bench) {
    let decoy = Server::new(bench.base.join("outside"));
    assert_lacks(&bench.plain(&binds(decoy.port)), "EADDRINUSE");
    assert_has(&bench.main().ok(&binds(decoy.port)), "EADDRINUSE EADDRINUSE");
}

fn a_reserved_port_is_refused_even_while_it_is_free(mut bench: Bench) {
    // With half of all ports reserved, the kernel's own choice would soon fall on one.
    bench.reserved_ports = (1024..=u16::MAX).filter(|port| port % 4 < 2).collect();
    assert_has(&bench.main().ok(&binds(20_000)), "EADDRINUSE EADDRINUSE");
    let script = "def port(binds):
    with socket.socket() as server:
        if binds: server.bind(('', 0))
        server.listen()
        return server.getsockname()[1]
print(all(port(binds) % 4 >= 2 for binds in [True, False] * 20))";
    assert_eq!(bench.main().ok(&python(script)), "True\n");
}

fn a_port_that_is_taken_outside_after_the_bind_is_not_listened_on(bench: Bench) {
    let script = format!(
        "{OUTCOME}
server = socket.socket()
server.bind(('127.0.0.77', 0))
open('port', 'w').write(str(server.getsockname()[1]))
while not os.path.exists('go'): time.sleep(0.01)
print(outcome(server.listen))"
    );
    let main = bench.main();
    let finish = main.begin("Bash", serde_json::json!({"command": python(&script)}));
    wait_until("it is bound", || bench.has("port") && !bench.text("port").is_empty());
    let _outside = TcpListener::bind(("127.0.0.78", bench.text("port").parse().unwrap())).unwrap();
    bench.put("go", "");
    assert_has(&finish().text(), "EADDRINUSE");
}

fn a_socket_cannot_leave_loopback(bench: Bench) {
    let script = format!(
        "{OUTCOME}
server = socket.create_server(('', 0))
print(outcome(server.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b''))
print(server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
print(outcome(socket.socket().setsockopt, socket.IPPROTO_TCP, 30, 1))"
    );
    assert_eq!(bench.main().ok(&python(&script)), "EPERM\nb'lo\\x00'\nENOTSUP\n");
}

fn no_port_is_shared(bench: Bench) {
    let script = "server = socket.create_server(('127.0.0.1', 0), reuse_port=True)
print(server.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT))";
    assert_eq!((&*bench.plain(&python(script)), &*bench.main().ok(&python(script))), ("1\n", "0\n"));
}

fn another_agents_proxy_is_out_of_reach(bench: Bench) {
    let connect = format!(": < /dev/tcp/127.0.0.1/{}", bench.main().ok("printf ${HTTP_PROXY##*:}"));
    bench.main().ok(&connect);
    assert_has(&bench.reader().run(&connect).text(), "Connection refused");
}

fn a_closed_socket_leaves_its_epoll_set(bench: Bench) {
    let script = "import select
watch = select.epoll()
with socket.socket() as unused: watch.register(unused)
while watch.poll(0): time.sleep(0.01)";
    bench.main().ok(&python(script));
}

fn a_connection_cannot_be_kept_waiting(bench: Bench) {
    let script = "server = socket.create_server(('127.0.0.1', 0), backlog=0)
clients = [socket.create_connection(server.getsockname()) for _ in range(20)]
clients[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 100)
print(clients[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT))";
    assert_eq!(bench.main().ok(&python(script)), "1\n");
}

fn a_udp_socket_can_be_bound_and_sends_nothing(bench: Bench) {
    let decoy = UdpSocket::bind("127.0.0.1:0").unwrap();
    decoy.set_nonblocking(true).unwrap();
    let port = decoy.local_addr().unwrap().port();
    let script = format!(
        "{OUTCOME}
for family, host in (socket.AF_INET, '127.0.0.1'), (socket.AF_INET6, '::ffff:127.0.0.1'):
    udp, to = socket.socket(family, socket.SOCK_DGRAM), (host, {port})
    print(outcome(udp.connect, to), outcome(udp.bind, (host, {port} ^ 1)), outcome(udp.bind, ('', 0)), end=' ')
    print(*(outcome(udp.sendto, data, flags, to) for data in (b'', b'x') for flags in (0, socket.MSG_MORE)))
group = socket.inet_aton('239.1.2.3') + socket.inet_aton('127.0.0.1')
print(outcome(socket.socket(type=socket.SOCK_DGRAM).setsockopt, socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group))"
    );
    let refused = "EPERM EPERM done EPIPE EPIPE EPIPE EPIPE\n";
    assert_has(&bench.main().ok(&python(&script)), &(refused.repeat(2) + "ENOTSUP\n"));
    assert!(decoy.recv(&mut [0]).is_err());
}
