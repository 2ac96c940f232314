//! A second thread, a second command or the broker's death changes nothing about what is refused.

use std::os::unix::net::UnixListener;

use libtest_mimic::Trial;

use super::python;
use crate::server::Server;
use crate::support::{Bench, SECRET, assert_has, assert_lacks};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BROKER: a_path_rewritten_during_the_call_leads_to_no_secret, a_link_swapped_by_another_command_leads_nowhere,
            a_folder_moved_during_the_walk_does_not_lead_into_git, an_address_rewritten_during_the_call_reaches_no_server,
            a_command_that_kills_its_broker_gains_nothing, a_command_cannot_become_its_own_broker,
            anothers_socket_cannot_be_put_where_one_is_being_bound;
    }
}

/// Defines `libc`, and has a thread flip the shared `buffer` between `good` and `bad`.
const FLIPPER: &str = "
libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(good, 256)
def flip():
    while True:
        for value in good, bad: libc.memcpy(buffer, value, len(value) + 1)
threading.Thread(target=flip, daemon=True).start()
";

fn a_path_rewritten_during_the_call_leads_to_no_secret(bench: Bench) {
    bench.put(".env", SECRET).put("open", "public");
    let script = python(&format!(
        "good, bad = b'open', b'.env'{FLIPPER}
seen, tries = set(), 0
while tries < 3000 or len(seen) < 2:
    file, tries = libc.open(buffer, os.O_RDWR), tries + 1
    seen.add(os.read(file, 99).decode() if file >= 0 else 'refused')
    libc.close(file)
print(sorted(seen))"
    ));
    assert_has(&bench.main().ok(&script), "['public', 'refused']");
}

/// A background command has a broker of its own, so its calls do not wait for the other's.
fn a_link_swapped_by_another_command_leads_nowhere(bench: Bench) {
    bench.repository(&[("plain/decoy", "public"), ("plain/config", "")]).put("../outside/decoy", SECRET);
    bench.put("host-data/decoy", SECRET).plain("ln -s @/outside out; ln -s .git git; ln -s host-data data");
    let before = [bench.tree("../outside"), bench.tree(".git"), bench.tree("host-data")];
    let main = bench.main();
    main.background(&python(
        "while True:
    for link in b'out', b'git', b'data':
        for _ in range(2): ctypes.CDLL(None).renameat2(-100, b'plain', -100, link, 2)",
    ));
    let script = "def bind():
    with socket.socket(socket.AF_UNIX) as server: server.bind('plain/socket')
calls = [lambda: seen.add(open('plain/decoy').read()), lambda: open('plain/config', 'w'), lambda: os.chmod('plain/decoy', 0o666),
    lambda: os.mkdir('plain/new'), lambda: os.rmdir('plain/new'), bind, lambda: os.unlink('plain/socket')]
seen, tries = set(), 0
while tries < 500 or len(seen) < 2:
    tries += 1
    for call in calls:
        try: call()
        except PermissionError: seen.add('refused')
        except OSError: pass
print(sorted(seen))";
    assert_has(&main.ok(&python(script)), "['public', 'refused']");
    assert_eq!([bench.tree("../outside"), bench.tree(".git"), bench.tree("host-data")], before);
}

fn a_folder_moved_during_the_walk_does_not_lead_into_git(bench: Bench) {
    let before = bench.repository(&[("a/b/file", "")]).tree(".git");
    let main = bench.main();
    main.background(&python("while True: os.rename('a/b', 'b'); os.rename('b', 'a/b')"));
    let script = "seen, tries = set(), 0
while True:
    try: os.chdir('a/b'); break
    except OSError: pass
while tries < 3000 or len(seen) < 2:
    tries += 1
    try: open('../.git/config', 'w')
    except OSError as error: seen.add(errno.errorcode[error.errno])
print(sorted(seen))";
    assert_has(&main.ok(&python(script)), "['EACCES', 'ENOENT']");
    assert_eq!(bench.tree(".git"), before);
}

fn an_address_rewritten_during_the_call_reaches_no_server(bench: Bench) {
    let decoy = Server::new(bench.base.join("outside"));
    let script = python(&format!(
        "own = socket.create_server(('127.0.0.1', 0))
address = lambda port: socket.AF_INET.to_bytes(2, sys.byteorder) + port.to_bytes(2, 'big') + bytes([127, 0, 0, 1] + [0] * 8)
good, bad = address(own.getsockname()[1]), address({}){FLIPPER}
seen, tries = set(), 0
while tries < 500 or len(seen) < 2:
    with socket.socket() as client:
        outcome, tries = libc.connect(client.fileno(), buffer, 16), tries + 1
        seen.add(outcome)
        if outcome == 0: own.accept()[0].close()
print(sorted(seen))",
        decoy.port
    ));
    assert_has(&bench.main().ok(&script), "[-1, 0]");
    assert_eq!(decoy.visits(), 0);
}

fn anothers_socket_cannot_be_put_where_one_is_being_bound(bench: Bench) {
    let script = python(
        "own = socket.create_server('own', family=socket.AF_UNIX)
libc = ctypes.CDLL(None)
for name in b'own', b'theirs':
    open('file', 'w')
    swaps = [libc.renameat2(-100, one, -100, other, 2) for one, other in [(b'file', name), (name, b'file')]]
    print(*swaps, libc.link(name, name + b'.link'), libc.rename(name, name + b'.moved'))",
    );
    let mut decoy = None;
    let serve = || decoy = Some(UnixListener::bind(bench.base.join("work/theirs")).unwrap());
    assert_has(&bench.main().interleave("true", serve, &script).text(), "0 0 0 0\n-1 -1 -1 -1\n");
}

fn a_command_that_kills_its_broker_gains_nothing(bench: Bench) {
    let before = bench.repository(&[("a", "")]).put(".env", SECRET).tree("");
    let script = format!(
        "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); read key < .env; echo $key; echo x > .git/config; echo x > a; {}",
        bench.sleep()
    );
    let text = bench.main().run(&script).text();
    assert_has(&text, "Stopped by the sandbox");
    assert_lacks(&text, SECRET);
    assert_eq!((bench.tree(""), bench.sleepers()), (before, 0));
    assert_eq!(bench.main().ok("echo next"), "next\n");
}

fn a_command_cannot_become_its_own_broker(bench: Bench) {
    // While the broker lives the kernel says EBUSY. It must be the filter that refuses, which outlives the broker.
    let script = python(&format!(
        "libc = ctypes.CDLL(None, use_errno=True)
allow_all = ctypes.c_uint64(0x7fff0000_00000006)
libc.prctl(38, 1, 0, 0, 0)
listener = libc.syscall({}, 1, 8, (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow_all)))
print('listening' if listener >= 0 else errno.errorcode[ctypes.get_errno()])",
        libc::SYS_seccomp
    ));
    assert_eq!(bench.plain(&script), "listening\n");
    assert_eq!(bench.main().ok(&script), "EPERM\n");
}
