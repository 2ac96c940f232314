//! In a tree that is large enough to be watched, every answer is that of a fresh scan, whatever an outside writer does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use libtest_mimic::Trial;
use remit_protocol::Code;
use remit_tools::journal::{Selection, Unconfirmed};
use serde_json::json;

use crate::differential::seeds;
use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        FULL: a_search_finds_what_a_fresh_one_does, undo_restores_what_each_prompt_began_with,
            a_write_through_a_memory_map_is_seen, a_step_that_was_never_ended_has_its_amended_baseline,
            a_search_obeys_rules_that_were_changed_by_another_name;
        GUARDED: a_command_cannot_give_a_file_a_name_that_is_not_watched;
        BOTH: a_worker_sees_and_publishes_what_bash_would, a_new_secret_is_hidden_from_the_next_command,
            a_write_by_a_new_name_is_seen, a_worker_can_change_a_file_that_it_has_linked;
    }
}

const STEPS: usize = 15;
const START: &str =
    "git init -qb main; mkdir -p filler/{1..4} src/deep out; (cd filler; for d in *; do seq 520 | split -l1 -a3 - $d/; done)
    echo out/ > .gitignore; for f in a b src/a src/deep/b out/a; do echo \"mark $f\" > $f; done; git add .; git commit -qm one
    echo 'mark linked' > ../outside/linked; ln ../outside/linked src/linked; touch ../outside/rules; ln -s ../../outside/rules src/.ignore";
const NAMES: &[&str] =
    &["a", "b", "src", "out", "new", "src/a", "src/deep", "src/deep/b", "out/a", "new/er", "filler/1/aaa"];
/// `P` and `Q` stand for paths, and `N` for a number.
const CHANGES: &[&str] = &[
    "echo mark N > P",
    "echo mark N >> P",
    "[ -f P ] && sed -i s/mark/mark-N/ P",
    "[ -f P ] && touch -r P $t/date && printf mark | dd of=P conv=notrunc && touch -r $t/date P",
    "mkdir -p P/deep/er; echo mark N > P/deep/er/a",
    "rm -rf P",
    "rm -rf P; mkdir P",
    "rm -rf P; echo mark N > P",
    "[ -e Q ] || mv -T P Q",
    "mv -T P swap && { mv -T Q P; mv -T swap Q || mv -T swap P; }",
    "chmod 700 P",
    "echo P >> .gitignore",
    ": > .gitignore",
];
/// Only the user can make these.
const OUTSIDE_CHANGES: &[&str] = &[
    "echo mark N >> ../outside/linked",
    "[ -f P ] && ln P Q && echo mark N >> Q",
    "mv -T P ../outside/N; echo mark N > ../outside/N/a",
    "mkdir -p $t/in/ner; echo mark N > $t/in/ner/a; mv $t/in P",
    "echo P > .git/info/exclude",
    "echo deep > ../outside/rules",
    ": > ../outside/rules",
];

fn large(bench: Bench) -> Bench {
    bench.plain(START);
    assert!(bench.tools().workspace().start_watching(), "inotify is not to be had");
    bench
}

fn script(random: &mut fastrand::Rng, lists: &[&[&str]]) -> String {
    let forms = lists.concat();
    let mut line = || {
        let [p, q] = [0; 2].map(|_| NAMES[random.usize(..NAMES.len())]);
        forms[random.usize(..forms.len())].replace('P', p).replace('Q', q).replace('N', &random.u16(..).to_string())
    };
    format!("t=$(mktemp -d); {{ {}; {}; }} > /dev/null 2>&1; rm -r $t", line(), line())
}

/// Runs `step` on a new large tree for each seed.
fn for_each_step(like: &Bench, step: impl Fn(&Bench, &mut fastrand::Rng)) {
    for seed in seeds() {
        let (bench, mut random) = (large(Bench::new(like.setting)), fastrand::Rng::with_seed(seed));
        (0..STEPS).for_each(|_| step(&bench, &mut random));
    }
}

fn grep(bench: &Bench, pattern: &str) -> String {
    expect(Code::Ok, bench.main().call("Grep", json!({"pattern": pattern, "output": "count"})))
}

fn a_search_finds_what_a_fresh_one_does(like: Bench) {
    for_each_step(&like, |bench, random| {
        let change = script(random, &[CHANGES, OUTSIDE_CHANGES]);
        bench.plain(&change);
        // No file can be ruled out for the second pattern, so that is a plain scan.
        assert_eq!(grep(bench, "mark"), grep(bench, "m[a-z]r[a-z]"), "after {change}");
    });
}

fn undo_restores_what_each_prompt_began_with(like: Bench) {
    for_each_step(&like, |bench, random| {
        let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
        let (between, command) = (script(random, &[CHANGES, OUTSIDE_CHANGES]), script(random, &[CHANGES]));
        bench.plain(&between);
        let before = bench.tree("");
        bench.main().ok(&format!("echo x >> certain; {command}"));
        journal.end_prompt(workspace);
        let plan = journal.preview(workspace, &Selection::Last).unwrap();
        journal.undo(workspace, plan, Unconfirmed::Include).unwrap();
        assert!(bench.tree("") == before, "after {between}\nand {command}");
    });
}

fn a_step_that_was_never_ended_has_its_amended_baseline(bench: Bench) {
    let bench = large(bench);
    let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
    bench.main().ok("echo first > a");
    journal.end_prompt(workspace);
    bench.plain("echo user > b; rm src/a; echo user > new");
    let before = bench.tree("");
    bench.main().ok("rm a b new; echo second > src/a");
    journal.begin_prompt("as after a crash");
    journal.undo(workspace, journal.preview(workspace, &Selection::Last).unwrap(), Unconfirmed::Include).unwrap();
    assert!(bench.tree("") == before);
}

fn a_worker_sees_and_publishes_what_bash_would(like: Bench) {
    let state = "find . -name .git -prune -o -path './filler/[2-4]' -prune -o -printf '%p %y %m %l\\n' | sort | cksum
        grep -r --exclude-dir=.git mark . | sort";
    for_each_step(&like, |bench, random| {
        let (between, command) = (script(random, &[CHANGES, &OUTSIDE_CHANGES[..1]]), script(random, &[CHANGES]));
        bench.plain(&between);
        assert_eq!(bench.writer().ok(state), bench.plain(state), "after {between}");
        let seen = bench.writer().ok(&format!("{command}; {state}"));
        let published = bench.plain(state);
        assert!(seen.starts_with(&published), "after {command}\n{seen}\n{published}");
    });
}

fn a_new_secret_is_hidden_from_the_next_command(bench: Bench) {
    let bench = large(bench);
    let ways = [
        "echo $s > src/deep/.env",
        "mkdir -p made/deep/er; echo $s > made/deep/er/server.key",
        "mkdir -p ../outside/in/ner; echo $s > ../outside/in/ner/id_rsa; mv ../outside/in filler/2",
        "mv filler/2 moved; echo $s > moved/in/.npmrc",
        "mkdir plain; mv plain .ssh; echo $s > .ssh/any",
        "echo $s > b; ln -s b linked.env",
    ];
    let read_all = "grep -rs decoy .; echo looked";
    for way in ["true", "true"].into_iter().chain(ways) {
        bench.plain(&format!("s={SECRET}; {way}"));
        for agent in [bench.main(), bench.writer()] {
            let output = agent.ok(read_all);
            assert_has(&output, "looked");
            assert_lacks(&output, SECRET);
        }
    }
    assert_eq!(bench.plain(read_all).matches(SECRET).count(), ways.len());
}

fn a_write_through_a_memory_map_is_seen(bench: Bench) {
    let bench = large(bench);
    let writer = "import mmap, sys
with open('src/a', 'r+b') as file: mapped = mmap.mmap(file.fileno(), 0)
for line in sys.stdin:
    mapped[:4] = line[:4].encode()
    print(flush=True)";
    let mut python = Command::new("python3");
    python.args(["-c", writer]).current_dir(&bench.root).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    let (mut input, mut output) = (python.stdin.take().unwrap(), BufReader::new(python.stdout.take().unwrap()));
    // Only the first write to a page gives the file a new date.
    for word in ["wren", "lark", "kite"] {
        // Files are summarised only once they have stood for a moment.
        std::thread::sleep(std::time::Duration::from_millis(120));
        (0..3).for_each(|_| assert_has(&grep(&bench, word), "No matches"));
        writeln!(input, "{word}").and_then(|()| output.read_line(&mut String::new())).unwrap();
        assert_has(&grep(&bench, word), "src/a");
    }
    drop(input);
    python.wait().unwrap();
}

/// Each gives `a` a name that no search or baseline finds, and writes to it.
const LINKED_WRITES: &[&str] = &[
    "ln a other; echo WORD >> other; rm other",
    "ln a other; echo WORD >> other; rm other; : > other",
    "ln a node_modules/other; echo WORD >> node_modules/other",
    "mkdir -p node_modules/in/ner; ln a node_modules/in/ner; echo WORD >> node_modules/in/ner/a",
    "mkdir made; ln a made; echo WORD >> made/a; rm -r made",
];

fn a_write_by_a_new_name_is_seen(bench: Bench) {
    let bench = large(bench);
    let (journal, workspace) = (bench.tools().journal(), bench.tools().workspace());
    let reset = || {
        bench.plain("rm -rf a other node_modules; echo old > a; mkdir node_modules; echo node_modules >> .gitignore");
        // Files are summarised only once they have stood for a moment.
        std::thread::sleep(std::time::Duration::from_millis(120));
        (0..3).for_each(|_| assert_has(&grep(&bench, "wren"), "No matches"));
    };
    for write in LINKED_WRITES.iter().map(|write| write.replace("WORD", "wren")) {
        reset();
        bench.main().ok("true");
        bench.main().ok(&write);
        assert_has(&grep(&bench, "wren"), "a:1");
        journal.end_prompt(workspace);
        journal.undo(workspace, journal.preview(workspace, &Selection::Last).unwrap(), Unconfirmed::Include).unwrap();
        assert_eq!(bench.text("a"), "old\n", "{write}");
    }
    reset();
    let worker = bench.writer();
    worker.ok("true");
    worker.ok(&LINKED_WRITES[0].replace("WORD", "wren"));
    assert_eq!(bench.text("a"), "old\nwren\n");
}

fn a_worker_can_change_a_file_that_it_has_linked(bench: Bench) {
    let bench = large(bench);
    let worker = bench.writer();
    ["true", "ln a other", "rm a; echo new > a"].iter().for_each(|command| _ = worker.ok(command));
    assert_eq!(bench.plain("cat a other"), "new\nmark a\n");
}

fn a_search_obeys_rules_that_were_changed_by_another_name(bench: Bench) {
    let bench = large(bench);
    bench.plain("echo wren > b; echo b > ../outside/shared; ln ../outside/shared .ignore");
    std::thread::sleep(std::time::Duration::from_millis(120));
    (0..3).for_each(|_| assert_has(&grep(&bench, "wren"), "No matches"));
    bench.plain(": > ../outside/shared");
    assert_has(&grep(&bench, "wren"), "b:1");
}

fn a_command_cannot_give_a_file_a_name_that_is_not_watched(bench: Bench) {
    for agent in [bench.repository(&[("a", "")]).main(), bench.writer()] {
        assert_has(&agent.ends(Code::Failed, "ln a $TMPDIR/other"), "cross-device");
    }
}
