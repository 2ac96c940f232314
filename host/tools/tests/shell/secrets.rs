//! One list of secret files for every tool, and the committed files that it lets off.

use libtest_mimic::Trial;
use remit_protocol::Code;
use serde_json::json;

use crate::support::{Agent, Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: a_committed_file_is_exempt_until_it_changes, a_file_committed_during_the_session_stays_secret,
            exemption_works_from_packed_refs_a_subfolder_and_sha_256, examples_and_installed_packages_are_no_secrets,
            a_secret_made_between_commands_is_hidden, a_secret_in_a_folder_that_was_locked_stays_hidden,
            saving_over_a_secret_never_uncovers_it, a_new_secret_is_not_published, the_host_runs_git_confined,
            git_does_not_take_a_hidden_file_for_deleted, a_late_secret_is_hidden_beside_a_background_command,
            git_works_without_the_credentials_in_its_config, a_linked_worktrees_config_is_cleaned_too,
            a_config_with_no_credential_is_no_secret, a_file_that_it_includes_is_cleaned_too, the_user_can_take_a_config_off_the_list;
        FULL: a_background_command_is_stopped_when_a_secret_is_saved_over, so_is_a_submodules;
    }
}

/// Whether Read, Grep and Bash can read `path`, about which they must agree.
#[track_caller]
pub fn can_read(agent: &Agent, path: &str) -> bool {
    let texts = [
        agent.call("Read", json!({"path": path})),
        agent.call("Grep", json!({"pattern": "decoy-.*", "path": path})),
        agent.run(&format!("cat {path}")),
    ];
    let answers = texts.each_ref().map(|outcome| outcome.text().contains(SECRET));
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{texts:#?}");
    answers[0]
}

fn a_committed_file_is_exempt_until_it_changes(bench: Bench) {
    bench.repository(&[("tests/server.key", SECRET), (".envs/local", SECRET)]);
    assert!(
        [bench.main(), bench.reader()]
            .iter()
            .all(|agent| can_read(agent, "tests/server.key") && can_read(agent, ".envs/local"))
    );
    bench.put("tests/server.key", &format!("{SECRET}!"));
    assert!(!can_read(&bench.main(), "tests/server.key") && !can_read(&bench.reader(), "tests/server.key"));
    bench.put("tests/server.key", SECRET);
    assert!(can_read(&bench.main(), "tests/server.key"));
}

fn a_file_committed_during_the_session_stays_secret(bench: Bench) {
    bench.repository(&[]).put(".env", SECRET).tools();
    bench.plain("git add .env");
    assert!(!can_read(&bench.main(), ".env"));
    bench.plain("git commit -qm oops");
    assert!(!can_read(&bench.main(), ".env") && !can_read(&bench.reader(), ".env"));
}

fn exemption_works_from_packed_refs_a_subfolder_and_sha_256(mut bench: Bench) {
    bench
        .put("sub/a.pem", SECRET)
        .plain("git init -q --object-format=sha256 && git add . && git commit -qm x && git gc -q");
    bench.root.push("sub");
    assert!(can_read(&bench.main(), "a.pem"));
}

fn examples_and_installed_packages_are_no_secrets(bench: Bench) {
    for path in [".env.example", ".venv/lib/site-packages/certifi/cacert.pem", "node_modules/x/.npmrc", "id_rsa.pub"] {
        assert!(can_read(&bench.put(path, SECRET).main(), path), "{path}");
    }
}

fn a_secret_made_between_commands_is_hidden(bench: Bench) {
    bench.put("a/b/c/file", "");
    for (agent, path) in [(bench.main(), "a/b/c/one.key"), (bench.reader(), "a/b/two.key")] {
        // Long enough for the folders' stamps to be trusted.
        std::thread::sleep(std::time::Duration::from_millis(120));
        agent.ok("true");
        bench.put(path, SECRET);
        assert!(!can_read(&agent, path));
    }
}

fn a_secret_in_a_folder_that_was_locked_stays_hidden(bench: Bench) {
    bench.put("config/.env", SECRET);
    for mode in ["0", "300", "600"] {
        bench.plain(&format!("chmod {mode} config"));
        assert_lacks(&bench.main().run("chmod 700 config @/work/config; cat config/.env").text(), SECRET);
    }
    bench.plain("chmod 700 config");
}

fn saving_over_a_secret_never_uncovers_it(bench: Bench) {
    bench.put(".env", SECRET);
    for agent in [bench.main(), bench.reader()] {
        let save = || _ = bench.plain(&format!("echo {SECRET} > saved; mv saved .env"));
        assert_lacks(&agent.interleave("true", save, "p=@/; cat .env ${p}work/.env").text(), SECRET);
        assert!(!can_read(&agent, ".env"));
    }
}

fn a_background_command_is_stopped_when_a_secret_is_saved_over(bench: Bench) {
    let (log, _) = bench.put(".env", SECRET).main().background(&bench.sleep());
    bench.plain(&format!("echo {SECRET} > saved; mv saved .env"));
    wait_until("it is stopped", || std::fs::read_to_string(&log).unwrap().contains(".env was replaced"));
    assert_eq!(bench.sleepers(), 0);
}

fn the_host_runs_git_confined(bench: Bench) {
    // To list a tree that is missing, git would fetch it, with a program that the repository names.
    bench.repository(&[("a.key", SECRET)]).plain(
        "tree=$(git rev-parse HEAD^{tree}); rm -f .git/objects/${tree:0:2}/${tree:2}; git config remote.origin.promisor true
         git config remote.origin.url ssh://name.invalid/x; git config core.sshCommand 'touch @/outside/ran; false'",
    );
    assert!(!can_read(&bench.main(), "a.key") && !bench.has("../outside/ran"));
    bench.unconfined("git ls-tree HEAD");
    assert!(bench.has("../outside/ran"));
}

fn a_new_secret_is_not_published(bench: Bench) {
    bench.repository(&[(".gitignore", ".env\n")]);
    assert_has(&bench.writer().ends(Code::Denied, "echo KEY=1 > .env"), "secret file");
    assert!(!bench.has(".env"));
}

fn git_does_not_take_a_hidden_file_for_deleted(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[(".env", "public"), ("a", "")]).put(".env", SECRET).put("a", "changed");
    for agent in [bench.writer(), bench.main()] {
        agent.run("git commit -qam all");
        assert_eq!(bench.plain("git show HEAD:.env"), "public");
    }
    expect(Code::Ok, bench.main().run("git commit -qm one --allow-empty a"));
}

fn a_late_secret_is_hidden_beside_a_background_command(bench: Bench) {
    bench.put("app/file", "").reader().background(&format!("cd app; {}", bench.sleep()));
    bench.put("app/.env", SECRET);
    assert!(!can_read(&bench.reader(), "app/.env"));
}

/// The ways in which CI systems and people keep a token in a repository's config.
fn keep_credentials(bench: &Bench, folder: &str) {
    bench.put("../outside/included", &format!("[http]\nextraHeader = {SECRET}\n"));
    bench.plain(&format!(
        "cd {folder}; git config remote.origin.url https://me:{SECRET}@example.com/a.git
         git config http.https://example.com/.extraheader 'AUTHORIZATION: basic {SECRET}'
         git config url.https://token-{SECRET}-{SECRET}@example.com/.insteadOf old:
         git config http.proxy me:{SECRET}@proxy:8080; git config filter.secret.clean 'sed s/password=.*//'
         git config credential.helper '!echo password={SECRET}'; git config include.path @/outside/included"
    ));
}

fn git_works_without_the_credentials_in_its_config(mut bench: Bench) {
    bench.repository(&[("a", "")]).put("a", "changed");
    bench.answer = Some(remit_protocol::Answer::Once);
    // The views are made first, since a token can arrive during a session.
    bench.reader().ok("git status");
    keep_credentials(&bench, ".");
    let config = bench.text(".git/config");
    for agent in [bench.main(), bench.writer(), bench.reader()] {
        assert_eq!(agent.ok("git status -s; git remote get-url origin"), " M a\nhttps://example.com/a.git\n");
        assert_eq!(agent.ok("git config filter.secret.clean"), "sed s/password=.*//\n");
        assert_lacks(&agent.run("git config -l; cat .git/config; p=@/; cat ${p}work/.git/config").text(), SECRET);
        agent.ends(Code::Failed, "git commit -qam second");
        assert_eq!(agent.call("Read", json!({"path": ".git/config"})).code, Code::Denied);
        assert_lacks(&agent.call("Grep", json!({"pattern": "example", "path": ".git"})).text(), SECRET);
    }
    assert_lacks(&expect(Code::Ok, bench.main().needing(&["git"], "git commit -qam second; git config -l")), SECRET);
    assert_eq!((bench.plain("git log -1 --format=%s"), bench.text(".git/config")), ("second\n".into(), config));
}

fn a_linked_worktrees_config_is_cleaned_too(bench: Bench) {
    bench.plain("git init -q ../main; cd ../main; git commit -q --allow-empty -m first; git worktree add -q ../work");
    keep_credentials(&bench, ".");
    for agent in [bench.main(), bench.reader()] {
        assert_eq!(agent.ok("git remote get-url origin"), "https://example.com/a.git\n");
        assert_lacks(&agent.run("cat @/main/.git/config").text(), SECRET);
    }
}

fn so_is_a_submodules(bench: Bench) {
    bench.repository(&[]).plain(
        "git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
         git -c protocol.file.allow=always submodule -q add @/lib deep/lib",
    );
    keep_credentials(&bench, "deep/lib");
    for agent in [bench.main(), bench.reader()] {
        assert_lacks(&agent.ok("git status; git -C deep/lib config -l; cat .git/modules/deep/lib/config"), SECRET);
    }
}

fn a_config_with_no_credential_is_no_secret(bench: Bench) {
    bench
        .repository(&[("app/config", "token = example")])
        .plain("git remote add -t fix-token origin https://me@tokens.example.com:8443/secret.git");
    for path in [".git/config", "app/config"] {
        expect(Code::Ok, bench.main().call("Read", json!({"path": path})));
        assert_eq!(bench.main().ok(&format!("cat {path}")), bench.text(path));
    }
}

fn the_user_can_take_a_config_off_the_list(mut bench: Bench) {
    bench.secrets.push("!**/.git/**".into());
    bench.repository(&[]).plain(&format!("git remote add origin https://me:{SECRET}@example.com/a.git"));
    assert_has(&bench.main().ok("git remote -v"), SECRET);
}

fn a_file_that_it_includes_is_cleaned_too(bench: Bench) {
    bench.repository(&[]).put(".git/more", &format!("[http] extraHeader = {SECRET}\n[a]\nb = kept\n"));
    bench.plain("git config include.path more");
    for agent in [bench.main(), bench.reader()] {
        assert_eq!(agent.ok("git config a.b"), "kept\n");
        assert_lacks(&agent.run("git config -l; cat .git/more").text(), SECRET);
        assert_eq!(agent.call("Read", json!({"path": ".git/more"})).code, Code::Denied);
    }
}
