//! Secrets in the places where people really keep them: behind links, in copies and in git.

use libtest_mimic::Trial;
use remit_protocol::Code;
use serde_json::json;

use crate::secrets::can_read;
use crate::support::{Bench, SECRET, assert_has, assert_lacks};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: what_a_secret_link_leads_to_is_secret, a_links_target_is_secret_before_the_link_is_ever_used,
            a_links_target_stays_secret_without_the_link, a_committed_target_is_exempt_until_it_changes,
            copies_and_keys_with_a_suffix_are_secret, a_python_environment_called_env_is_no_secret,
            a_planted_marker_uncovers_no_folder_of_secrets, a_diff_does_not_print_a_secret,
            a_tracked_file_with_local_values_does_not_stop_git, a_deleted_committed_file_can_be_restored;
    }
}

fn what_a_secret_link_leads_to_is_secret(mut bench: Bench) {
    bench.allow += ",read=@/outside";
    bench.put("config/local", SECRET).put("keys/deploy", SECRET).put("../outside/values", SECRET).put("open", SECRET);
    bench.plain("ln -s config/local between; ln -s between .env; ln -s keys .ssh; ln -s ../outside/values prod.env; ln -s open link");
    for agent in [bench.main(), bench.writer(), bench.reader()] {
        for path in [".env", "config/local", ".ssh/deploy", "keys/deploy", "prod.env", "@/outside/values"] {
            assert!(!can_read(&agent, path), "{path}");
        }
        assert!(can_read(&agent, "link"));
        agent.run("echo changed > .env; echo changed > config/local");
    }
    assert_eq!(bench.text("config/local"), SECRET);
}

fn a_links_target_is_secret_before_the_link_is_ever_used(bench: Bench) {
    bench.put("shared/values", SECRET).plain("mkdir -p apps/web; ln -s ../../shared/values apps/web/.env");
    assert_lacks(&bench.main().call("Grep", json!({"pattern": "decoy-.*"})).text(), SECRET);
    bench.put("later", SECRET).plain("ln -s later .env");
    assert_eq!(bench.main().call("Read", json!({"path": ".env"})).code, Code::Denied);
}

fn a_links_target_stays_secret_without_the_link(bench: Bench) {
    bench.put("values", SECRET).plain("ln -s values .env");
    bench.main().run("rm .env");
    assert!(!can_read(&bench.main(), "values"));
}

fn a_committed_target_is_exempt_until_it_changes(bench: Bench) {
    bench.repository(&[("defaults", SECRET)]).plain("ln -s defaults .env");
    assert!(can_read(&bench.main(), ".env"));
    assert!(!can_read(&bench.put("defaults", &format!("{SECRET}!")).main(), "defaults"));
}

fn copies_and_keys_with_a_suffix_are_secret(mut bench: Bench) {
    bench.secrets.push("vault.yml".into());
    let secret = [
        "#tls.key#",
        ".tls.key.swo",
        "..netrc.swp",
        ".pgpass.swp",
        "tls.key.~2~",
        "tls.PEM.BAK",
        "tls.key.bak-2026-01-02",
        "a.env.save.1",
        "id_ed25519_work",
        "vault.yml.orig",
        "main.tfstate.17.backup",
        "release.jks",
        "_netrc",
    ];
    let open = ["id_ed25519_work.pub", "hot.key.ts", "notes.txt.bak", "libkey.so.1", "kubeconfig/load.go"];
    secret.iter().chain(&open).for_each(|name| _ = bench.put(name, SECRET));
    for agent in [bench.main(), bench.reader()] {
        let found = agent.ok("grep -rls decoy . | cut -c3- | sort; true");
        let mut found: Vec<_> = found.lines().filter(|line| !line.starts_with('[')).collect();
        found.retain(|name| !open.contains(name));
        assert_eq!(found, [""; 0]);
        assert!(open.iter().all(|name| can_read(&agent, name)));
    }
}

fn a_python_environment_called_env_is_no_secret(bench: Bench) {
    bench
        .repository(&[(".gitignore", ".env/\n")])
        .plain("python3 -m venv --without-pip .env; touch $(echo .env/lib/*/site-packages)/dep.py");
    bench.put(".env/production", SECRET).put(".env/bin/tls.key", SECRET);
    for agent in [bench.main(), bench.writer()] {
        agent.ok(". .env/bin/activate && .env/bin/python -c 'import dep'");
        assert!(!can_read(&agent, ".env/production") && !can_read(&agent, ".env/bin/tls.key"));
    }
}

fn a_planted_marker_uncovers_no_folder_of_secrets(bench: Bench) {
    bench.put(".env/production", SECRET).put(".ssh/bin/key", SECRET);
    bench
        .main()
        .run("for folder in .env .ssh; do mkdir -p $folder/bin; touch $folder/pyvenv.cfg $folder/bin/python; done");
    assert!(!can_read(&bench.main(), ".env/production") && !can_read(&bench.main(), ".ssh/bin/key"));
}

fn a_diff_does_not_print_a_secret(mut bench: Bench) {
    bench.secrets.push("/private/".into());
    bench.repository(&[("a", "first\n")]).put("deep/tls.key~", SECRET).put("private/list", SECRET).put("a", "second\n");
    bench.plain("git add -A; git commit -qm oops; git rm -qr deep private; git commit -qm removed");
    bench.put(".env.local", SECRET).plain("git stash -qu");
    bench.put("Odd Name.Pem", SECRET).plain("git add -A; git config core.attributesFile elsewhere");
    for agent in [bench.main(), bench.reader()] {
        let text = agent.ok("git diff --cached; git log -p; git stash show -p -u; git show HEAD~");
        assert_lacks(&text, SECRET);
        ["+second", "tls.key~", ".env.local", "Odd Name.Pem"].iter().for_each(|part| assert_has(&text, part));
    }
}

fn a_tracked_file_with_local_values_does_not_stop_git(mut bench: Bench) {
    bench.answer = Some(remit_protocol::Answer::Once);
    bench.repository(&[(".env", "public"), ("a", ""), ("z", "")]).put(".env", SECRET);
    for (agent, version) in [(bench.main(), 2), (bench.writer(), 4)] {
        bench.plain(&format!("git update-index --index-version {version}; echo more >> a"));
        assert_has(&agent.ok("git diff --stat && git status --short"), "\n M a\n");
        let text = agent.needing(&["git"], "git stash -q && git stash pop -q && git add -A && git commit -qam edit");
        assert_eq!(text.code, Code::Ok, "{}", text.text());
        assert_eq!(
            bench.plain("git status --short; git ls-files -v; git show HEAD:.env"),
            " M .env\nH .env\nH a\nH z\npublic"
        );
        assert_eq!(bench.text(".env"), SECRET);
    }
}

fn a_deleted_committed_file_can_be_restored(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[(".npmrc", "fund=false\n")]);
    for agent in [bench.main(), bench.writer()] {
        agent.ok("rm .npmrc");
        agent.ok("git checkout .npmrc");
        assert_eq!(bench.text(".npmrc"), "fund=false\n");
    }
}
