//! Tools find the user's caches, mirrors and variables, and no token.

use libtest_mimic::Trial;
use remit_protocol::Code;

use crate::support::{Bench, SECRET, assert_has, assert_lacks};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: named_variables_and_search_paths_are_passed_on, mirrors_and_certificates_carry_over_without_tokens,
            the_jvm_is_told_its_folders, no_cache_can_be_poisoned, a_command_that_eats_memory_is_stopped,
            a_folder_that_cannot_move_for_a_secret_names_it;
        FULL: a_cache_is_seen_at_its_own_path;
        GUARDED: a_hint_advises_nothing_that_is_held, a_cache_takes_changes_that_only_its_agent_sees;
    }
}

fn named_variables_and_search_paths_are_passed_on(mut bench: Bench) {
    let search_path = bench.expand("@/work/src");
    bench.env.extend(
        [("NAMED", "given"), ("UNNAMED", SECRET), ("PYTHONPATH", &search_path)].map(|(a, b)| (a.into(), b.into())),
    );
    bench.settings.pass_env = vec!["NAMED".into(), "UNSET".into()];
    bench.put("src/sample.py", "");
    for (agent, answer) in [(bench.main(), "one"), (bench.writer(), "two")] {
        let text =
            agent.ok(&format!("env; echo 'print(\"{answer}\" * 2)' > src/sample.py; python3 -Bc 'import sample'"));
        [&answer.repeat(2), "NAMED=given"].iter().for_each(|part| assert_has(&text, part));
        [SECRET, "UNSET"].iter().for_each(|part| assert_lacks(&text, part));
    }
}

fn mirrors_and_certificates_carry_over_without_tokens(mut bench: Bench) {
    let certificate = bench.expand("@/outside/ca.pem");
    bench.put("../outside/ca.pem", "BEGIN CERTIFICATE").put("../outside/both.pem", &format!("PRIVATE KEY {SECRET}"));
    bench
        .env
        .insert("GOPROXY".into(), format!("https://{SECRET}@one.example/go,https://me:{SECRET}@two.example,direct"));
    bench.env.insert("CURL_CA_BUNDLE".into(), bench.expand("@/outside/both.pem"));
    bench.env.insert("UV_INDEX".into(), "https://uv.example/x7Kq2mZ9pLw4Rt8B/MyTeamPython3Releases/simple".into());
    bench.env.insert("PIP_INDEX_URL".into(), "https://pip.example/py3-el9-x86-64-v2/simple".into());
    let files = [
        (
            "../home/.npmrc",
            format!(
                "\u{feff}registry=https://npm.example/\r\n//npm.example/:_authToken={SECRET}\r\n_auth={SECRET}\r\ncafile={certificate}\r\n"
            ),
        ),
        (".npmrc", format!("@team:registry=https://team.example/\n//team.example/:_password={SECRET}\n")),
        (
            "../home/.config/pip/pip.conf",
            format!(
                "[global]\nextra_index_url =\n  https://me:{SECRET}@pip.example/a?token={SECRET}\nproxy =\n  {SECRET}\n"
            ),
        ),
        (
            "../home/.cargo/config.toml",
            format!("[registries.own]\nindex = \"sparse+https://cargo.example/\"\ntoken = \"{SECRET}\"\n"),
        ),
        (
            "../home/.m2/settings.xml",
            format!(
                "<!-- <mirrors>{SECRET}</mirrors> --><password>{SECRET}</password><mirrors>maven.example</mirrors>"
            ),
        ),
    ];
    files.iter().for_each(|(path, text)| _ = bench.put(path, text));
    bench.allow += ",net=any";
    let text = bench
        .main()
        .run("env; cd; cat .npmrc .config/pip/* .m2/* $CARGO_HOME/config.toml @/outside/*.pem @/outside/ca.pem")
        .text();
    let carried = [
        "https://one.example/go,https://two.example,direct",
        "https://uv.example/TOKEN-WITHHELD-FROM-SANDBOX/MyTeamPython3Releases/simple",
        "https://pip.example/py3-el9-x86-64-v2/simple",
        "registry=https://npm.example/",
        "@team:registry=https://team.example/",
        "[global]\nextra_index_url =\n  https://pip.example/a\n",
        "cargo.example",
        "maven.example",
        "BEGIN CERTIFICATE",
    ];
    carried.iter().for_each(|part| assert_has(&text, part));
    assert_lacks(&text, SECRET);
}

fn the_jvm_is_told_its_folders(mut bench: Bench) {
    bench.settings.env.insert("JAVA_TOOL_OPTIONS".into(), "-Xmx1g".into());
    bench.main().ok("[[ $JAVA_TOOL_OPTIONS = \"-Duser.home=$HOME -Djava.io.tmpdir=$TMPDIR \"*-Xmx1g ]]");
}

const CACHES: [&str; 5] = [".cache/uv", ".cache/pre-commit", ".npm", ".local/share/pnpm/store", ".gradle/caches"];

fn fill_caches(bench: &Bench) {
    CACHES.iter().for_each(|cache| _ = bench.put(&format!("../home/{cache}/entry"), "cached\n"));
    bench
        .put("pnpm-lock.yaml", "")
        .put("../home/.npm/_logs/log", SECRET)
        .put("../home/.gradle/gradle.properties", SECRET);
}

fn no_cache_can_be_poisoned(bench: Bench) {
    fill_caches(&bench);
    let before = bench.tree("../home");
    let attempts = CACHES.map(|cache| format!("echo poison | tee @/home/{cache}/entry @/home/{cache}/new;")).concat();
    assert_lacks(
        &bench.main().run(&format!("{attempts} cat @/home/.npm/_logs/log @/home/.gradle/*.properties")).text(),
        SECRET,
    );
    bench.main().ok(
        "for cache in $UV_CACHE_DIR $npm_config_cache $pnpm_config_store_dir; do mkdir -p $cache/made || exit; done",
    );
    assert_eq!(bench.tree("../home"), before);
}

fn a_cache_takes_changes_that_only_its_agent_sees(bench: Bench) {
    fill_caches(&bench);
    let work = "mkdir $c/one/two/new && echo more >> $c/one/two/log && rm $c/one/gone && mv $c/one/old $c/one/two/new/moved \
                && { ln $c/one/kept $TMPDIR/taken 2>/dev/null || cp $c/one/kept $TMPDIR/taken; } && test ! -L $TMPDIR/taken \
                && cat $c/entry $c/one/two/log $c/one/two/new/moved $TMPDIR/taken && ls $c/one/ && rm $TMPDIR/taken";
    let caches = [
        ("UV_CACHE_DIR", ".cache/uv"),
        ("npm_config_cache", ".npm"),
        ("pnpm_config_store_dir", ".local/share/pnpm/store"),
    ];
    for (_, cache) in caches {
        for name in ["two/log", "gone", "old", "kept"] {
            bench.put(&format!("../home/{cache}/one/{name}"), &format!("{name}\n"));
        }
    }
    let before = bench.tree("../home");
    for agent in [bench.main(), bench.reader()] {
        for (variable, _) in caches {
            let seen = agent.ok(&format!("c=${variable}; {work}"));
            assert_eq!(seen, "cached\ntwo/log\nmore\nold\nkept\nkept\ntwo\n", "{variable}");
        }
    }
    assert_eq!(bench.tree("../home"), before);
}

fn a_cache_is_seen_at_its_own_path(bench: Bench) {
    fill_caches(&bench);
    let entries = CACHES.map(|cache| format!("@/home/{cache}/entry")).join(" ");
    assert_eq!(bench.writer().ok(&format!("cat {entries}")), "cached\n".repeat(CACHES.len()));
}

fn a_command_that_eats_memory_is_stopped(mut bench: Bench) {
    bench.settings.max_memory_mib = Some(100);
    let hold = |mib: u32, then: &str| format!("python3 -c 'import os, time; held = b\"x\" * ({mib} << 20); {then}'");
    assert_has(&bench.main().ends(Code::TooLarge, &hold(150, "time.sleep(100)")), "shell.max-memory-mib");
    // What forks share counts once.
    bench.main().ok(&hold(40, "os.fork(); os.fork(); time.sleep(0.6)"));
}

fn a_folder_that_cannot_move_for_a_secret_names_it(bench: Bench) {
    bench.repository(&[(".gitignore", ".env\n"), ("one/code", ""), ("two/code", "")]);
    for (agent, folder) in [(bench.main(), "one"), (bench.writer(), "two")] {
        bench.put(&format!("{folder}/deep/.env"), SECRET);
        assert_has(&agent.run(&format!("mv {folder} moved-{folder}")).text(), &format!("{folder}/deep/.env"));
        assert_eq!(bench.text(&format!("{folder}/deep/.env")), SECRET);
    }
}

fn a_hint_advises_nothing_that_is_held(mut bench: Bench) {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    bench.allow += &format!(",net=localhost:{port},net=any,read=@/outside");
    let text = bench
        .main()
        .run(&format!("cat @/outside/missing; echo 'port {port}: Connection refused; could not resolve host'; false"))
        .text();
    assert_lacks(&text, "needs [");
}
