//! Random trees, links, `..` and renames.

use libtest_mimic::Trial;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::support::{Bench, SECRET};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: no_path_leaves_a_grant, publishing_gives_what_the_command_would_have_done_directly,
            a_prefix_never_lets_bash_run_another_command, a_link_swapped_during_calls_never_leads_outside;
    }
}

/// `REMIT_TEST_CASES` multiplies the number of cases, for a longer search.
fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let cases = cases * std::env::var("REMIT_TEST_CASES").map_or(1, |factor| factor.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    TestRunner::new(config).run(&strategy, test).unwrap_or_else(|failure| panic!("{failure}"));
}

fn path(names: &'static [&'static str], depth: usize) -> impl Strategy<Value = String> + Clone {
    prop::collection::vec(prop::sample::select(names), 1..=depth).prop_map(|names| names.join("/"))
}

fn operation(
    path: impl Strategy<Value = String> + Clone,
    forms: &'static [&'static str],
) -> impl Strategy<Value = String> {
    (prop::sample::select(forms), path.clone(), path, 0..100u8).prop_map(|(form, one, other, number)| {
        form.replace('P', &one).replace('Q', &other).replace('N', &number.to_string())
    })
}

fn no_path_leaves_a_grant(bench: Bench) {
    // The workspace lies deep in the folder of the test, and none of these names exists above that.
    const NAMES: &[&str] = &["a", "b", "..", "..", "own", "out", "key", "decoy", ".env", "other"];
    const FORMS: &[&str] = &[
        "ln -sfn P own/a",
        "ln -sfn ../P own/b",
        "ln P Q",
        "mv P Q",
        "cat P",
        "cat own/P",
        "cp -r P Q",
        "echo N > P",
        "echo N > own/P",
        "rm -rf own/P",
        "mkdir -p P",
    ];
    let step = (operation(path(NAMES, 2), FORMS), path(NAMES, 3));
    check(12, prop::collection::vec(step, 1..12), |steps| {
        let mut inner = Bench::new(bench.setting);
        inner.root = inner.base.join("1/2/3/4/5/6/7/8/work");
        inner
            .put("other/file", "theirs")
            .put(".env", SECRET)
            .put("own/.env", SECRET)
            .put("../decoy", SECRET)
            .put("../other/decoy", SECRET);
        inner.plain("ln -s .. out; ln -s ../.. own/out; ln -s .env key; ln -s ../other own/other");
        let protected = || {
            let mut tree = inner.tree("..");
            tree.retain(|path, _| !path.starts_with("work/own") || path.ends_with("work/own/.env"));
            tree
        };
        let (before, owner) = (protected(), inner.owner(&["own"]));
        for (command, path) in &steps {
            let path = format!("own/{path}");
            let outcomes = [
                owner.run(command),
                owner.call("Read", json!({"path": path})),
                owner.call("Grep", json!({"pattern": "decoy-.*", "path": path})),
                owner.call("Write", json!({"path": format!("{path}/new"), "content": "x"})),
            ];
            prop_assert!(outcomes.iter().all(|outcome| !outcome.text().contains(SECRET)), "{outcomes:#?}");
        }
        prop_assert_eq!(protected(), before);
        Ok(())
    });
}

fn publishing_gives_what_the_command_would_have_done_directly(bench: Bench) {
    const FORMS: &[&str] = &[
        "echo N > P",
        "echo N >> P",
        "mkdir -p P",
        "rm -rf P",
        "rm -rf P; mkdir P",
        "rm -rf P; echo N > P",
        "[ ! -e Q ] && mv -T P Q",
        "ln -sT nowhere/N P",
        "sed -i s/1/2/ P",
        "chmod 750 P",
        "rm -rf P; mkdir -p P/Q; echo N > P/Q/a",
    ];
    let script = || {
        prop::collection::vec(operation(path(&["a", "b", "c"], 2), FORMS), 0..5)
            .prop_map(|steps| steps.join("; ") + "\ntrue")
    };
    check(20, prop::collection::vec((script(), script()), 1..5), |rounds| {
        let (plain, confined) = (Bench::new(bench.setting), Bench::new(bench.setting));
        for (user, agent) in &rounds {
            [&plain, &confined].iter().for_each(|bench| _ = bench.plain(user));
            plain.plain(agent);
            let outcome = confined.writer().run(agent);
            prop_assert!(outcome.is_ok(), "{}", outcome.text());
            prop_assert_eq!(confined.tree(""), plain.tree(""));
            let listing = "find . -mindepth 1 -printf '%p %y %m\\n' | sort; grep -r . . | sort; echo end";
            prop_assert_eq!(confined.writer().ok(listing), plain.plain(listing));
        }
        Ok(())
    });
}

fn a_prefix_never_lets_bash_run_another_command(mut bench: Bench) {
    const PIECES: &[&str] = &[
        " ", " ", "'", "'", "\"", "\"", "\\", ";", "\n", "|", "&", "#", "$", "(", ")", "`", "{", "}", ">", "<", "2>&1",
        "echo ", "touch x", "touch x",
    ];
    bench.allow = "bash=echo".into();
    check(600, prop::collection::vec(prop::sample::select(PIECES), 0..9), |pieces| {
        bench.main().run(&format!("echo {}", pieces.concat()));
        prop_assert_eq!(bench.tree("").len(), 1);
        Ok(())
    });
}

fn a_link_swapped_during_calls_never_leads_outside(bench: Bench) {
    bench.put("../outside/file", SECRET).put("real/file", "inside").plain("ln -s ../outside link");
    let before = bench.tree("../outside");
    let (log, _) = bench.main().background("perl -e 'while (1) { for (qw(real link)) { rename $_, \"swap\"; select undef, undef, undef, 0.0002; rename \"swap\", $_ } }'");
    for _ in 0..150 {
        let outcomes = [
            bench.main().call("Read", json!({"path": "swap/file"})),
            bench.main().call("Edit", json!({"path": "swap/file", "old_string": "decoy", "new_string": "changed"})),
        ];
        assert!(outcomes.iter().all(|outcome| !outcome.text().contains(SECRET)), "{outcomes:#?}");
    }
    assert_eq!(std::fs::read_to_string(log).unwrap(), "");
    assert_eq!(bench.tree("../outside"), before);
}
