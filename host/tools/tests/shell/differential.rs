//! Seeded commands on files and git, beside a user who is also at work, compared with plain bash.

use libtest_mimic::Trial;
use remit_protocol::Code;
use remit_tools::journal::{Selection, Unconfirmed};

use crate::support::{Agent, Bench, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: the_main_agent_does_what_bash_does, a_worker_does_what_bash_does_or_nothing, undo_and_redo_are_exact,
            a_draft_does_what_bash_does_and_so_do_its_patch_and_applying_it, a_draft_outlasts_its_process;
    }
}

const STEPS: usize = 12;
/// With fixed dates, both sides make the same commits.
const DATES: &str = "export GIT_{AUTHOR,COMMITTER}_DATE=2020-02-02T00:00:00Z GIT_EDITOR=true";
const START: &str =
    "git init -qb main; mkdir -p src/deep out; printf '*.log\\nout/\\n' > .gitignore; echo src/ > .ignore
    for f in a b src/a src/deep/b out/a old.log; do seq 9 | sed \"s|^|$f |\" > $f; done; ln -s src/a link
    git add .; git commit -qm one; git switch -qc side; sed -i 1s/^/side/ a; git rm -q b; git commit -qam side
    git switch -q main; sed -i 1s/^/main/ a; git commit -qam two; echo unsaved >> b";
const NAMES: &[&str] = &["a", "b", "src", "out", "x.log", "src/a", "src/deep", "src/new", "out/a", "out/deep"];
/// `P` and `Q` stand for paths, and `N` for a number.
const COMMANDS: &[&str] = &[
    "echo N > P",
    "echo N >> P",
    "sed -i s/1/N/ P",
    "mkdir -p P; echo N > P/a",
    "rm -rf P",
    "rm -rf P; mkdir P",
    "rm -rf P; echo N > P",
    "[ -e Q ] || mv -T P Q",
    "[ -e Q ] || cp -aT P Q",
    "chmod 755 P",
    "tar cf $TMPDIR/t P && rm -rf P && tar xf $TMPDIR/t",
    "git add -A",
    "git add -f P",
    "git add -A && git commit -qm N",
    "git commit -qam N",
    "git stash -qu",
    "git stash pop -q",
    "git checkout -qf side",
    "git checkout -qf main",
    "git merge -q --no-edit side",
    "git merge --abort",
    "git reset -q --hard",
    "git clean -fdxq",
    "git pack-refs --all",
];
const STATE: &str = "export GIT_OPTIONAL_LOCKS=0; git status --porcelain=2 -b; git ls-files -s; git for-each-ref
    git stash list; ls .git | grep -e MERGE_HEAD -e lock; find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
    grep -r --exclude-dir=.git '' . | sort";

fn command(random: &mut fastrand::Rng) -> String {
    let mut line = || {
        let [p, q] = [0; 2].map(|_| NAMES[random.usize(..NAMES.len())]);
        let form = COMMANDS[random.usize(..COMMANDS.len())].replace("$TMPDIR", "${t}");
        // How far `cp` gets with copying a folder into itself depends on the numbers of the inodes.
        let form = if form.contains("cp -aT") && q.starts_with(&format!("{p}/")) { "true".into() } else { form };
        form.replace('P', p).replace('Q', q).replace('N', &random.u8(..).to_string())
    };
    format!("t=$(mktemp -d); {DATES}; {{ {}; {}; }} > /dev/null 2>&1; rm -r $t", line(), line())
}

/// `REMIT_TEST_CASES` multiplies the number of seeds, for a longer search.
pub fn seeds() -> std::ops::Range<u64> {
    0..2 * std::env::var("REMIT_TEST_CASES").map_or(1, |factor| factor.parse().unwrap())
}

fn started(like: &Bench) -> Bench {
    let mut bench = Bench::new(like.setting);
    bench.allow += ",git";
    bench.plain(&format!("set -e; {DATES}; {START}"));
    bench
}

/// Returns how many commands landed, and how many were refused.
fn compare(like: &Bench, agent: fn(&Bench) -> Agent) -> [usize; 2] {
    let mut counts = [0, 0];
    for seed in seeds() {
        let (plain, confined, mut random) = (started(like), started(like), fastrand::Rng::with_seed(seed));
        for _ in 0..STEPS {
            let command = command(&mut random);
            let files = plain.plain("find . -name .git -prune -o -type f -not -name '.*' -print | sort");
            let named = files.lines().find(|file| command.contains(&format!(" {}", &file[2..])));
            let file = named.or_else(|| random.choice(Vec::from_iter(files.lines()))).unwrap_or("new");
            // The user acts after the agent's command has, and before it ends.
            let user = match random.u8(..3) {
                0 => "true".to_owned(),
                1 => "git status".to_owned(),
                _ => format!("{{ echo user >> {file}; }} 2> /dev/null; true"),
            };
            let outcome = agent(&confined).interleave(&command, || _ = confined.plain(&user), "true");
            let is_refused = outcome.code == Code::Conflict && user.contains("user");
            assert!(is_refused || outcome.is_ok(), "seed {seed}: {command}\n{}", outcome.text());
            counts[usize::from(is_refused)] += 1;
            if !is_refused {
                plain.plain(&command);
            }
            plain.plain(&user);
            let expected = plain.unconfined(STATE).1;
            assert_eq!(
                confined.unconfined(STATE).1,
                expected,
                "seed {seed}: {command}\nuser: {user}\n{}",
                outcome.text()
            );
            assert_eq!(agent(&confined).ok(&format!("{STATE}; true")), expected, "seed {seed}, in the view: {command}");
        }
        confined.plain("git fsck --no-dangling");
    }
    counts
}

fn the_main_agent_does_what_bash_does(bench: Bench) {
    let [landed, refused] = compare(&bench, Bench::main);
    assert!(landed > 2 * refused, "{landed} landed and {refused} were refused");
}

fn a_worker_does_what_bash_does_or_nothing(bench: Bench) {
    let [landed, refused] = compare(&bench, Bench::writer);
    assert!(landed > 2 * refused && refused > 0, "{landed} landed and {refused} were refused");
}

fn undo_and_redo_are_exact(like: Bench) {
    for seed in seeds() {
        let (bench, mut random) = (started(&like), fastrand::Rng::with_seed(seed));
        let files = || files(&bench);
        let before = files();
        for _ in 0..STEPS {
            if random.bool() { bench.main() } else { bench.writer() }.ok(&command(&mut random));
        }
        let (after, journal, workspace) = (files(), bench.tools().journal(), bench.tools().workspace());
        journal.end_prompt(workspace);
        for (selection, expected) in [(Selection::Last, before), (Selection::Redo, after)] {
            let plan = journal.preview(workspace, &selection).unwrap();
            let done = journal.undo(workspace, plan, Unconfirmed::Include).unwrap();
            assert_eq!((files(), done.is_complete()), (expected, true), "seed {seed}:\n{done}");
        }
    }
}

/// Every path but git's data, with its type, mode and content.
fn files(bench: &Bench) -> Vec<(std::path::PathBuf, String)> {
    bench.tree("").into_iter().filter(|(path, _)| !path.starts_with(".git")).collect()
}

fn a_draft_does_what_bash_does_and_so_do_its_patch_and_applying_it(like: Bench) {
    /// Only what a patch can carry: the files that git tracked at first or does not ignore, and whether they can be run.
    const PROJECT: &str = "export GIT_INDEX_FILE=@/index; git read-tree $(cat @/start); git add -A; git ls-files -s";
    for seed in seeds() {
        let ([plain, patched, confined], mut random) = ([0; 3].map(|_| started(&like)), fastrand::Rng::with_seed(seed));
        [&plain, &patched].iter().for_each(|bench| _ = bench.plain("git rev-parse HEAD > @/start"));
        let (before, drafter) = (confined.tree(""), confined.drafter("draft"));
        for _ in 0..STEPS {
            let command = command(&mut random);
            drafter.ok(&command);
            plain.plain(&command);
            let seen = drafter.ok(&format!("{STATE}; true"));
            let seen = seen.split("[Sandbox: a draft holds only files").next().unwrap();
            assert_eq!(seen, plain.unconfined(STATE).1, "seed {seed}: {command}");
        }
        drafter.end();
        assert_eq!(confined.tree(""), before, "seed {seed}");

        std::fs::write(patched.base.join("patch"), confined.draft("draft").patch().unwrap().bytes).unwrap();
        patched.plain("git apply --allow-empty @/patch");
        assert_eq!(patched.plain(PROJECT), plain.plain(PROJECT), "seed {seed}");
        expect(Code::Ok, confined.main().apply("draft"));
        assert_eq!(files(&confined), files(&plain), "seed {seed}");
    }
}

/// Each command is a new agent's, which reads the draft from disk, while the user works on a file of their own.
fn a_draft_outlasts_its_process(like: Bench) {
    for seed in seeds() {
        let (plain, confined, mut random) = (started(&like), started(&like), fastrand::Rng::with_seed(seed));
        for command in std::iter::repeat_with(|| command(&mut random)).filter(|it| !it.contains("git ")).take(STEPS) {
            let drafter = confined.drafter("draft");
            expect(Code::Ok, drafter.interleave(&command, || _ = confined.plain("echo more >> users"), "true"));
            drafter.end();
            plain.plain(&format!("{command}; echo more >> users"));
        }
        let (before, journal, workspace) = (files(&confined), confined.tools().journal(), confined.tools().workspace());
        expect(Code::Ok, confined.main().apply("draft"));
        assert_eq!(files(&confined), files(&plain), "seed {seed}");

        journal.end_prompt(workspace);
        journal.undo(workspace, journal.preview(workspace, &Selection::Last).unwrap(), Unconfirmed::Include).unwrap();
        assert_eq!(files(&confined), before, "seed {seed}");
    }
}
