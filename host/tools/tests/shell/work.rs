//! Ordinary work, with the real tools. Those that need npm, pip or a C compiler are ignored unless asked for.

use libtest_mimic::Trial;
use remit_protocol::Code;

use crate::server::Server;
use crate::support::{Bench, SECRET, assert_has};

pub fn all() -> Vec<Trial> {
    let always: Vec<Trial> = crate::tests! {
        BOTH: cargo_builds_and_tests_in_a_fresh_checkout, a_reader_runs_cargo_test_and_changes_nothing;
        FULL: cargo_and_git_fetch_through_the_proxy;
    };
    let asked_for: Vec<Trial> = crate::tests! {
        BOTH: make_builds_with_gcc_and_only_what_changed, npm_test_runs, pytest_runs_in_a_venv, asyncio_works_with_a_thread;
        GUARDED: npm_and_pip_install_through_the_proxy, multiprocessing_and_a_loopback_server_work;
        BROKERLESS: multiprocessing_is_refused_with_the_cause;
    };
    always.into_iter().chain(asked_for.into_iter().map(|trial| trial.with_ignored_flag(true))).collect()
}

/// With the toolchains of whoever runs the tests.
fn equipped(mut bench: Bench) -> Bench {
    let home = std::env::var("HOME").unwrap();
    for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")] {
        bench.env.insert(name.into(), std::env::var(name).unwrap_or(format!("{home}/{usual}")));
    }
    bench.env.extend(std::env::vars().filter(|(name, _)| ["PATH", "RUSTUP_TOOLCHAIN"].contains(&&**name)));
    bench
}

const CRATE: &[(&str, &str)] = &[
    ("Cargo.toml", "[package]\nname = \"sample\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[lib]\ndoctest = false\n"),
    ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n"),
    (".gitignore", "/target\n.env\n"),
];

fn cargo_builds_and_tests_in_a_fresh_checkout(bench: Bench) {
    let bench = equipped(bench);
    bench.repository(CRATE).put(".env", SECRET);
    assert_has(&bench.main().ok("cargo build && cargo test"), "1 passed");
    assert!(bench.has("Cargo.lock") && bench.has("target/debug/libsample.rlib"));
    assert_has(&bench.main().ok("cargo build -v"), "Fresh sample");
    bench.put("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 3) }\n");
    assert_has(&bench.main().ends(Code::Failed, "cargo test"), "1 failed");
}

fn a_reader_runs_cargo_test_and_changes_nothing(bench: Bench) {
    let bench = equipped(bench);
    let before = bench.repository(CRATE).tree("");
    let text = bench.reader().ok("cargo test");
    assert_has(&text, "1 passed");
    assert_has(&text, "Cargo.lock, target/]");
    assert_eq!(bench.tree(""), before);
}

fn registry(bench: &mut Bench) -> String {
    let port = Server::new(bench.base.join("outside")).port;
    bench.allow += &format!(",net=127.0.0.1:{port}");
    format!("http://127.0.0.1:{port}")
}

fn cargo_and_git_fetch_through_the_proxy(bench: Bench) {
    let mut bench = equipped(bench);
    let url = registry(&mut bench);
    bench.put("../outside/tiny-1.0.0/Cargo.toml", "[package]\nname = \"tiny\"\nversion = \"1.0.0\"\n");
    bench
        .put("../outside/tiny-1.0.0/src/lib.rs", "")
        .put("../outside/config.json", &format!(r#"{{"dl":"{url}/{{crate}}.tgz"}}"#));
    bench.plain(
        r#"cd ../outside; tar czf tiny.tgz tiny-1.0.0; mkdir -p ti/ny; sum=$(sha256sum tiny.tgz | cut -c-64)
           echo '{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' > ti/ny/tiny
           cd tiny-1.0.0; git init -q; git add .; git commit -qm tiny; git update-server-info"#,
    );
    bench.repository(CRATE).put(".cargo/config.toml", &format!("[registries.local]\nindex = \"sparse+{url}/\"\n"));
    assert_has(&bench.main().ok("cargo add tiny@1 --registry local && cargo check"), "Checking tiny v1.0.0");
    assert_eq!(bench.plain("ls $CARGO_HOME/registry/cache | grep -c 127.0.0.1; true").lines().last(), Some("0"));
    assert_eq!(
        bench.main().ok(&format!("cd /tmp; git clone -q {url}/tiny-1.0.0/.git tiny; ls tiny")),
        "Cargo.toml\nsrc\n"
    );
}

fn make_builds_with_gcc_and_only_what_changed(bench: Bench) {
    let makefile = "app: main.o\n\tgcc -o app main.o\n";
    bench.repository(&[("Makefile", makefile), ("main.c", "int main() { return 7; }\n"), (".gitignore", "*.o\napp\n")]);
    for agent in [bench.reader(), bench.main()] {
        assert_has(&agent.ok("make -j2 && ./app; echo $?"), "\n7\n");
        assert_has(&agent.ok("make"), "up to date");
    }
    assert_has(&bench.put("main.c", "int main() { return 8; }\n").main().ok("make && ./app; echo $?"), "\n8\n");
}

const PACKAGE: &str = r#"{"name":"sample","version":"1.0.0","scripts":{"test":"node --test"}}"#;

fn npm_test_runs(bench: Bench) {
    let bench = equipped(bench);
    bench.repository(&[("package.json", PACKAGE), ("a.test.js", "require('node:test')('works', () => {})")]);
    [bench.main(), bench.reader()].iter().for_each(|agent| assert_has(&agent.ok("npm test"), "pass 1"));
}

/// A folder with the wheels of pytest and its dependencies.
fn wheels() -> String {
    std::env::var("REMIT_TEST_WHEELS").expect("REMIT_TEST_WHEELS must name what `pip download pytest` made")
}

fn pytest_runs_in_a_venv(bench: Bench) {
    let mut bench = equipped(bench);
    bench.allow += &format!(",read={}", wheels());
    bench.repository(&[
        ("test_a.py", "def test_it(tmp_path): (tmp_path / 'a').touch()\n"),
        (".gitignore", ".venv/\n__pycache__/\n"),
    ]);
    bench.main().ok("python3 -m venv .venv");
    bench.main().ok(&format!(". .venv/bin/activate && pip install -q --no-index --find-links {} pytest", wheels()));
    [bench.main(), bench.reader()].iter().for_each(|agent| assert_has(&agent.ok(".venv/bin/pytest"), "1 passed"));
    bench.main().end();
    assert_has(&bench.plain(".venv/bin/pytest"), "1 passed");
}

fn asyncio_works_with_a_thread(bench: Bench) {
    let script = "python3 -c 'import asyncio; print(asyncio.run(asyncio.to_thread(lambda: 42)))'";
    assert_eq!(equipped(bench).main().ok(script), "42\n");
}

fn npm_and_pip_install_through_the_proxy(bench: Bench) {
    let mut bench = equipped(bench);
    let url = registry(&mut bench);
    let about = format!(r#"{{"name":"tiny","version":"1.0.0","dist":{{"tarball":"{url}/tiny.tgz"}}}}"#);
    bench.put("../outside/package/package.json", &about).put("../outside/package/index.js", "console.log('tiny ran')");
    bench.put(
        "../outside/tiny",
        &format!(r#"{{"name":"tiny","dist-tags":{{"latest":"1.0.0"}},"versions":{{"1.0.0":{about}}}}}"#),
    );
    bench.plain(&format!(
        "cd ../outside; tar czf tiny.tgz package; mkdir iniconfig; cd iniconfig; cp {}/iniconfig-*.whl .
         for wheel in *.whl; do echo \"<a href='$wheel'>$wheel</a>\"; done > index.html",
        wheels()
    ));
    bench.repository(&[("package.json", PACKAGE), (".gitignore", "node_modules/\nsite/\n")]);
    assert_has(
        &bench.main().ok(&format!("npm install --registry {url} tiny && node -e 'require(\"tiny\")'")),
        "tiny ran",
    );
    // Not through pyenv's shim, which afterwards writes to pyenv's own folder.
    let python = "$(python3 -c 'import sys; print(sys.executable)')";
    bench.writer().ok(&format!("{python} -m pip install -q --index-url {url} --target site iniconfig"));
    assert!(bench.has("node_modules/tiny/index.js") && bench.has("site/iniconfig/__init__.py"));
}

const POOL: &str = "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'";

fn multiprocessing_and_a_loopback_server_work(bench: Bench) {
    let bench = equipped(bench);
    assert_eq!(bench.main().ok(POOL), "[1, 2]\n");
    bench.put("page", "served").main().background("python3 -um http.server 0 > $TMPDIR/log");
    let fetch = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' \
        http://localhost:$(grep -oP 'port \\K\\d+' $TMPDIR/log)/page";
    crate::support::wait_until("it serves", || bench.main().run(fetch).text() == "b'served'\n");
    assert_eq!(bench.main().ok("python3 -c 'import pty; pty.openpty(); print(1)'"), "1\n");
}

fn multiprocessing_is_refused_with_the_cause(bench: Bench) {
    assert_has(&equipped(bench).main().ends(Code::Failed, POOL), "shared memory");
}
