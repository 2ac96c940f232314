//! A brokered call gives what the kernel's would.

use libtest_mimic::Trial;
use remit_protocol::Code;

use super::python;
use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BROKER: random_calls_end_as_they_do_unconfined, a_file_that_was_just_written_can_be_run,
            no_call_is_made_twice_under_a_storm_of_signals, a_reader_that_is_killed_does_not_stay_at_its_pipe,
            a_signal_ends_the_wait_at_a_pipe, a_command_that_hides_its_memory_is_still_served,
            a_brokers_own_memory_and_descriptors_stay_closed, only_its_own_terminals_can_be_opened,
            a_note_says_exactly_what_was_refused, no_lease_can_hold_up_the_broker,
            only_its_own_processes_can_be_slowed, a_command_that_only_looks_gets_git_only_by_asking;
        GUARDED: the_main_agent_works_on_the_real_files, proc_self_is_the_command, a_pseudo_terminal_works,
            named_pipes_work_from_either_end, git_sees_its_own_changes_by_every_call,
            folders_can_nest_beyond_the_longest_path, the_mode_of_its_own_terminal_can_be_set;
    }
}

/// Prints how each of many calls on a few names ends, and then what is there.
const RANDOM_CALLS: &str = r#"
import random, stat
random.seed(7)
os.chdir("FOLDER")
top = os.open(".", os.O_PATH)
def path():
    names = [random.choice(["a", "a", "b", "b", "c", "."]) for _ in range(random.choice([1, 1, 1, 2, 2, 3]))]
    return "/".join(names) + random.choice([""] * 6 + ["/"])
def opened():
    flags = random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag in os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW:
        flags |= flag * (random.random() < 0.3)
    file = os.open(path(), flags, 0o766, dir_fd=top)
    if flags & 3: os.write(file, b"x")
    os.close(file)
def mkdir(): os.mkdir(path(), 0o775)
def symlink(): os.symlink(path(), path())
def link(): os.link(path(), path(), src_dir_fd=top, follow_symlinks=random.random() < 0.5)
def unlink(): os.unlink(path())
def rmdir(): os.rmdir(path())
def rename(): os.rename(path(), path())
def chmod(): os.chmod(path(), random.choice([0o700, 0o755]))
def utime(): os.utime(path(), (1, 2), follow_symlinks=random.random() < 0.5)
def truncate(): os.truncate(path(), 3)
def umask(): os.umask(random.choice([0o022, 0o077]))
for step in range(4000):
    call = random.choice([opened, opened, mkdir, symlink, link, unlink, unlink, rmdir, rename, chmod, utime, truncate, umask])
    try: call(); print(end="-")
    except OSError as error: print(end=f"{error.errno},")
    if step % 20 == 0: print(step)
for folder, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        found = os.lstat(f"{folder}/{name}")
        print(folder, name, oct(found.st_mode), found.st_size if name in files else 0, found.st_mtime == 2)
"#;

fn random_calls_end_as_they_do_unconfined(bench: Bench) {
    bench.plain("mkdir plain changes reads");
    let calls = |folder| python(&RANDOM_CALLS.replace("FOLDER", folder));
    let expected = bench.plain(&calls("plain"));
    assert!(expected.matches('-').count() > 500, "too few calls worked:\n{expected}");
    for folder in ["changes", "reads"] {
        // After a viewer, the output is shown whole.
        let got = bench.main().ok(&format!("cat /dev/null; {}", calls(folder)));
        got.lines().zip(expected.lines()).for_each(|(got, expected)| assert_eq!(got, expected));
        assert_eq!(got, expected);
        bench.put(".env", SECRET);
    }
}

fn the_main_agent_works_on_the_real_files(bench: Bench) {
    bench.repository(&[("a", "")]).put(".env", SECRET);
    let outcome = bench.main().interleave("pwd -P > early", || assert!(bench.has("early")), "true");
    expect(Code::Ok, outcome);
    assert_eq!(bench.text("early"), bench.expand("@/work\n"));
}

fn a_file_that_was_just_written_can_be_run(bench: Bench) {
    let script = "program = open('/bin/true', 'rb').read()
for _ in range(150):
    with open(os.open('new', os.O_WRONLY | os.O_CREAT, 0o755), 'wb') as file: file.write(program)
    os.waitpid(os.posix_spawn('new', ['new'], {}), 0)
print('ran')";
    assert_eq!(bench.main().ok(&python(script)), "ran\n");
}

fn no_call_is_made_twice_under_a_storm_of_signals(bench: Bench) {
    let script = "signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(2000):
    os.mkdir('d'); os.rmdir('d')
signal.setitimer(signal.ITIMER_REAL, 0)
print('done')";
    assert_eq!(bench.main().ok(&python(script)), "done\n");
}

fn proc_self_is_the_command(bench: Bench) {
    bench.put(".env", SECRET);
    let script = "read id _ < /proc/self/stat; [ $id = $$ ] && echo same; echo a > /dev/stdout; echo b > /dev/stderr
        cat <(echo c); echo d | cat /dev/stdin; exec 3> gone; rm gone; echo e > /dev/fd/3; cat /proc/thread-self/fd/3";
    assert_eq!(bench.main().ok(script), "same\na\nb\nc\nd\ne\n");
}

fn named_pipes_work_from_either_end(bench: Bench) {
    bench.put(".env", SECRET);
    let script = "mkfifo p; cat p & sleep 0.1; echo one > p; wait; echo two > p & sleep 0.1; cat p; wait";
    assert_eq!(bench.main().ok(script), "one\ntwo\n");
}

fn a_reader_that_is_killed_does_not_stay_at_its_pipe(bench: Bench) {
    bench.put(".env", SECRET);
    // Each try that finds a reader would also end that reader's wait, so the broker's threads are counted instead.
    let script = "mkfifo p; timeout -s KILL 0.3 cat p; broker=$(cut -d' ' -f4 /proc/$PPID/stat)
        until [ $(stat -c %h /proc/$broker/task) = 3 ]; do sleep 0.02; done
        perl -MFcntl -e 'sysopen F, q(p), O_WRONLY | O_NONBLOCK or print $!'";
    assert_has(&bench.main().ok(script), "No such device or address");
}

fn a_signal_ends_the_wait_at_a_pipe(bench: Bench) {
    let script = "os.mkfifo('p')
signal.signal(signal.SIGALRM, lambda *_: sys.exit(print('woken')))
signal.setitimer(signal.ITIMER_REAL, 0.2)
open('p', 'w')";
    assert_eq!(bench.main().ok(&python(script)), "woken\n");
}

fn a_command_that_hides_its_memory_is_still_served(bench: Bench) {
    bench.main().ok(&python("assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0\nos.mkdir('made')"));
    assert!(bench.has("made"));
}

fn a_brokers_own_memory_and_descriptors_stay_closed(bench: Bench) {
    bench.put(".env", SECRET);
    let script = "parent = lambda id: open(f'/proc/{id}/stat').read().rsplit(')')[-1].split()[1]
broker = parent(os.environ['KEEPER'])
for name in ['mem', 'environ', 'maps', f'task/{broker}/mem', 'cwd/etc/passwd'] + [f'fd/{n}' for n in range(12)]:
    for way in lambda path: path, lambda path: f'/proc/self/fd/{os.open(path, os.O_PATH)}':
        try: os.open(way(f'/proc/{broker}/{name}'), os.O_RDONLY); print('opened', name)
        except OSError: pass
print(len(open('/proc/self/maps').read()) > 0)";
    assert_eq!(bench.main().ok(&format!("KEEPER=$PPID {}", python(script))), "True\n");
}

fn a_pseudo_terminal_works(bench: Bench) {
    let script = "import pty
child, terminal = pty.fork()
if not child:
    os.execlp('sh', 'sh', '-c', 'test -t 0 && echo hello > /dev/tty')
print(os.read(terminal, 5).decode())";
    for agent in [bench.main(), bench.reader()] {
        assert_eq!(agent.ok(&python(script)), "hello\n");
    }
}

fn only_its_own_terminals_can_be_opened(bench: Bench) {
    let open = |number: &str| python(&format!("os.open('/dev/pts/{}', os.O_RDWR | os.O_NOCTTY)", number.trim()));
    // The number of a terminal that the command has closed is the first to be given out again.
    bench.main().ok(&python("os.openpty()"));
    let users = rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::CLOEXEC).unwrap();
    rustix::pty::unlockpt(&users).unwrap();
    let name = rustix::pty::ptsname(&users, vec![]).unwrap().into_string().unwrap();
    let script = open(name.trim_start_matches("/dev/pts/"));
    bench.plain(&script);
    assert_has(&bench.main().run(&script).text(), "PermissionError");
}

fn git_sees_its_own_changes_by_every_call(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[("a", "")]).put(".git/hooks/pre-commit", "#!/bin/sh\nls .git/index.lock\n");
    bench.plain("chmod +x .git/hooks/pre-commit");
    let script = "echo x > a; git commit -qam two; git branch new/one
        test -f .git/refs/heads/new/one && test -r .git/refs/heads/new/one && find .git/refs -name one
        mkdir .git/lfs; cp a .git/lfs; ls -l .git/lfs/a > /dev/null; cp -a .git/lfs/a b; rm -r b .git/lfs
        cd .git/refs && stat -c %s heads/new/one && ls heads/new && cat ../../a";
    assert_eq!(bench.main().ok(script), ".git/index.lock\n.git/refs/heads/new/one\n41\none\nx\n");
    assert_eq!(bench.plain("git log --format=%s new/one"), "two\nfirst\n");
}

fn a_note_says_exactly_what_was_refused(bench: Bench) {
    bench.repository(&[("a", "")]).put("sub/.env", SECRET).put("../outside/file", "");
    let cases = [
        ("cd sub; cat .env", "sub/.env is secret", "secret file"),
        ("cd ../outside; echo x > file", "--allow write=@/outside`", "unattended"),
        ("cd .git; touch new", "--allow git`", "unattended"),
        ("mv sub moved", "because it holds what is secret or protected: sub/.env", "allow bash"),
        (
            "perl -MSocket -e 'socket S, 2, 2, 0; send S, 1, 0, sockaddr_in 9, INADDR_LOOPBACK or die $!'",
            "no UDP",
            "allow bash",
        ),
    ];
    for (command, note, rule) in cases {
        let outcome = bench.main().run(command);
        assert_eq!(outcome.decision.rule.to_string(), rule, "{command}");
        assert_has(&expect(Code::Failed, outcome), &bench.expand(note));
    }
    // Neither a refusal that the command did without, nor words that only look like one.
    let quiet = "touch ../outside/new 2> /dev/null; echo '.git/index.lock: Permission denied'; false";
    assert_lacks(&bench.main().run(quiet).text(), "Sandbox");
}

fn folders_can_nest_beyond_the_longest_path(bench: Bench) {
    let script = "os.chdir(os.environ['TMPDIR'])
for level in range(30): os.mkdir(f'{level:200}'); os.chdir(f'{level:200}')
open('here', 'w').write('x'); os.rename('here', '../above'); os.chdir('..')
print(sorted(name.strip() for name in os.listdir()))";
    assert_eq!(bench.main().ok(&python(script)), "['29', 'above']\n");
}

fn the_mode_of_its_own_terminal_can_be_set(bench: Bench) {
    let script = "near, far = os.openpty(); os.fchmod(far, 0o640); print(oct(os.stat(os.ttyname(far)).st_mode))";
    assert_eq!(bench.main().ok(&python(script)), "0o20640\n");
}

fn no_lease_can_hold_up_the_broker(bench: Bench) {
    bench.put("file", "");
    let lease = python("import fcntl; fcntl.fcntl(os.open('file', os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_RDLCK)");
    bench.plain(&lease);
    assert_has(&bench.main().ends(Code::Failed, &lease), "not supported");
}

fn only_its_own_processes_can_be_slowed(bench: Bench) {
    let mut outsider = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let slow = |id: &str| {
        python(&format!(
            "child = subprocess.Popen(['sleep', '600']); id = {id}
for call in (lambda: os.setpriority(os.PRIO_PROCESS, id, 19), lambda: os.sched_setaffinity(id, os.sched_getaffinity(0)),
        lambda: os.sched_setscheduler(id, os.SCHED_BATCH, os.sched_param(0))):
    try: call(); print(end='done ')
    except PermissionError: print(end='refused ')
child.kill(); child.wait()"
        ))
    };
    let of_outsider = slow(&outsider.id().to_string());
    let outcomes = [bench.main().ok(&slow("child.pid")), bench.main().ok(&of_outsider)];
    outsider.kill().and_then(|()| outsider.wait()).unwrap();
    assert_eq!(outcomes, ["done done done ", "refused refused refused "]);
}

fn a_command_that_only_looks_gets_git_only_by_asking(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[("a", "")]);
    let writes = "git log --output=.git/ORIG_HEAD --format=%H";
    assert_has(&bench.main().ends(Code::Failed, writes), "needs [\"git\"]");
    expect(Code::Ok, bench.main().needing(&["git"], writes));
    bench.main().ok("git status && git tag made");
    assert_eq!(bench.main().ok("git log --format=%D"), "HEAD -> main, tag: made\n");
}
