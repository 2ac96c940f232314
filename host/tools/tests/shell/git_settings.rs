//! Git in the sandbox goes by the user's own settings.

use libtest_mimic::Trial;
use remit_protocol::Code;

use crate::support::{Bench, SECRET, assert_has, assert_lacks};

pub fn all() -> Vec<Trial> {
    let always: Vec<Trial> = crate::tests! {
        BOTH: each_include_resolves_as_the_users_git_resolves_it, the_users_filters_and_hooks_run_confined,
            a_filter_that_cannot_run_stops_the_commit, a_commit_that_would_be_signed_says_so,
            upstreams_and_renames_are_kept, no_other_setting_is_kept, a_sparse_checkout_is_kept,
            hooks_that_only_the_repository_names_are_not_let_in;
    };
    let asked_for: Vec<Trial> = crate::tests! { BOTH: lfs_commits_pointers_and_checks_out_from_its_store, a_patch_changes_files_that_lfs_keeps; };
    always.into_iter().chain(asked_for.into_iter().map(|trial| trial.with_ignored_flag(true))).collect()
}

fn with_git(mut bench: Bench) -> Bench {
    bench.allow += ",git";
    bench.repository(&[("a/file", ""), ("b/file", "")]);
    bench
}

fn each_include_resolves_as_the_users_git_resolves_it(bench: Bench) {
    let bench = with_git(bench);
    bench.put("../home/work.inc", &format!("[include]\npath = deeper/inc\n[http]\nextraHeader = {SECRET}\n"));
    bench.put("../home/deeper/inc", "\u{feff}[User]\r\nEmail = \"work@example.com\" ; comment\r\n");
    bench.plain("git remote add origin https://example.com/team/a.git; git switch -qc topic/one");
    let conditions = [
        "gitdir:@/work/",
        "gitdir:@/work",
        "gitdir:work/",
        "gitdir:WORK/",
        "gitdir/i:WORK/",
        "gitdir:~/",
        "gitdir:./",
        "gitdir:@/*/.git",
        "gitdir:/*/.git",
        "onbranch:topic/",
        "onbranch:topic",
        "onbranch:t*",
        "hasconfig:remote.*.url:https://example.com/**",
        "hasconfig:remote.*.url:https://example.com/*",
        "unknown:x",
    ];
    let mut answers = std::collections::BTreeSet::new();
    for condition in conditions {
        let config =
            format!("[user]\nname = T\nemail = home@example.com\n[includeIf \"{condition}\"]\npath = work.inc\n");
        let expected = bench.put("../home/.gitconfig", &bench.expand(&config)).plain("git config user.email");
        assert_eq!(bench.main().ok("git config user.email").lines().next(), expected.lines().next(), "{condition}");
        answers.insert(expected);
    }
    assert_eq!(answers.len(), 2);

    bench.plain("git config user.email local@example.com; git config include.path '~/work.inc'");
    for agent in [bench.main(), bench.writer()] {
        assert_lacks(&agent.ok("git commit -q --allow-empty -m next; git config -l"), SECRET);
        assert_eq!(bench.plain("git log -1 --format=%ae"), "work@example.com\n");
    }
}

fn the_users_filters_and_hooks_run_confined(bench: Bench) {
    let bench = with_git(bench);
    bench.put("../home/hooks/commit-msg", &bench.expand("#!/bin/sh\necho Checked >> $1; touch @/outside/ran; true\n"));
    bench.put("../home/.config/git/attributes", "*.txt filter=upper\n").plain(
        "chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'; git config --global filter.upper.clean 'tr a-z A-Z'",
    );
    for (agent, name) in [(bench.main(), "one"), (bench.writer(), "two")] {
        agent.ok(&format!("echo {name} > n.txt; git add n.txt; git commit -qm next"));
        assert_eq!(
            bench.plain("git show HEAD:n.txt; git log -1 --format=%s"),
            name.to_uppercase() + "\nnext Checked\n"
        );
    }
    assert!(!bench.has("../outside/ran"));
}

fn a_filter_that_cannot_run_stops_the_commit(bench: Bench) {
    let bench = with_git(bench);
    bench
        .put("../outside/filter", "#!/bin/sh\nrev\n")
        .put(".gitattributes", "*.one filter=one\n*.two filter=two\n")
        .plain(&format!(
            "chmod +x ../outside/filter; git config --global filter.one.clean @/outside/filter
         git config --global filter.two.clean 'TOKEN={SECRET} rev'"
        ));
    assert_has(&bench.main().ends(Code::Failed, "echo x > n.one; git add n.one"), "filter 'one' failed");
    let text = bench.main().ends(Code::Failed, "git config -l; echo x > n.two; git add n.two");
    assert_has(&text, "withheld");
    assert_lacks(&text, SECRET);
}

fn a_commit_that_would_be_signed_says_so(bench: Bench) {
    let bench = with_git(bench);
    bench.plain("git config --global commit.gpgSign true; git config gpg.format ssh");
    for agent in [bench.main(), bench.writer()] {
        assert_has(&agent.ends(Code::Failed, "git commit --allow-empty -m next"), "the user has git sign this");
    }
    assert_eq!(bench.plain("git log --format=%s"), "first\n");
}

fn hooks_that_only_the_repository_names_are_not_let_in(bench: Bench) {
    let bench = with_git(bench);
    bench.put("../outside/file", SECRET).plain("git config core.hooksPath @/outside");
    let text = bench.main().ok("cat @/outside/file; git commit -q --allow-empty -m next");
    assert_lacks(&text, SECRET);
    assert_has(&text, "here it runs none");
}

fn upstreams_and_renames_are_kept(bench: Bench) {
    let bench = with_git(bench);
    bench.plain(&format!(
        "git remote add origin https://me:{SECRET}@example.com/a.git; git update-ref refs/remotes/origin/topic HEAD
         echo '# mine' >> .git/config"
    ));
    let original = bench.text(".git/config");
    for agent in [bench.main(), bench.writer()] {
        agent.ok("git switch -q topic");
        assert_eq!(bench.plain("git rev-parse --abbrev-ref topic@{u}"), "origin/topic\n");
        agent.ok("git branch -m 'new#\"name'");
        assert_eq!(bench.plain("git rev-parse --abbrev-ref @{u}; grep -c branch .git/config"), "origin/topic\n1\n");
        agent.ok("git switch -q main; git branch -qD 'new#\"name'");
        assert_eq!(bench.text(".git/config"), original);
    }
}

fn no_other_setting_is_kept(bench: Bench) {
    let bench = with_git(bench);
    let original = bench.put(".git/config.worktree", "[core]\npager = dormant\n").text(".git/config");
    let changes = [
        "core.fsmonitor program",
        "branch.main.remote ext::program",
        "branch.main.merge --option",
        "remote.new.url elsewhere",
        "core.sparseCheckout program",
        "extensions.worktreeConfig true",
        "-f .git/config.worktree core.editor program",
    ];
    for agent in [bench.main(), bench.writer()] {
        for change in changes {
            assert_has(
                &agent.ends(Code::Denied, &format!("git config -- {change}").replace("-- -f", "-f")),
                "was not kept",
            );
        }
        agent.ends(Code::Denied, "git remote add new elsewhere; git config branch.main.remote new");
    }
    assert_eq!(
        (bench.text(".git/config"), bench.text(".git/config.worktree")),
        (original, "[core]\npager = dormant\n".into())
    );
}

fn a_sparse_checkout_is_kept(bench: Bench) {
    let bench = with_git(bench);
    for agent in [bench.main(), bench.writer()] {
        agent.ok("git sparse-checkout set a");
        assert_eq!(bench.plain("git sparse-checkout list; git status --short; ls"), "a\na\n");
        agent.ok("git sparse-checkout disable");
        assert_eq!(bench.plain("git config core.sparseCheckout; git status --short; ls"), "false\na\nb\n");
    }
}

fn lfs_commits_pointers_and_checks_out_from_its_store(mut bench: Bench) {
    bench.answer = Some(remit_protocol::Answer::Once);
    bench
        .repository(&[])
        .plain("git lfs install; git lfs track '*.bin'; seq 9000 > old.bin; git add .; git commit -qm one");
    for (agent, length) in [(bench.main(), 7000), (bench.writer(), 8000)] {
        bench.plain("touch -d '1 minute ago' old.bin");
        assert!(agent.ok("git status --short; echo end").starts_with("end\n"));
        let with_git = |command: &str| crate::support::expect(Code::Ok, agent.needing(&["git"], command));
        with_git(&format!("seq {length} > new.bin; rm old.bin; git add -A; git commit -qm two"));
        assert_has(&bench.plain("git show HEAD:new.bin; git lfs fsck"), "oid sha256:");
        with_git("git checkout -q HEAD~ old.bin; git commit -qm three");
        assert_eq!(bench.text("old.bin"), bench.plain("seq 9000"));
    }
}

fn a_patch_changes_files_that_lfs_keeps(bench: Bench) {
    bench.plain(
        r"git init -q; git lfs install --local; git lfs track '*.big'
        printf 'a\0' > binary.big; printf 'b\0' > gone.big; echo c > text.big; echo d > moved.big; git add .",
    );
    bench
        .drafter("draft")
        .ok(r"printf 'e\0' | tee binary.big new.big; echo f >> text.big; rm gone.big; mv moved.big to.big");
    std::fs::write(bench.base.join("patch"), bench.draft("draft").patch().unwrap().bytes).unwrap();
    bench.plain("git apply @/patch");
    assert_eq!(bench.plain("echo *; cat *"), "binary.big new.big text.big to.big\ne\0e\0c\nf\nd\n");
}
