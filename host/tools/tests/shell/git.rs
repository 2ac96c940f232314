//! Git in the sandbox.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code, Permission};

use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: status_diff_and_log_need_no_leave, a_commit_needs_git_and_is_asked_for, everyday_git_reaches_the_repository,
            a_conflicted_rebase_can_be_continued, a_commit_works_in_a_linked_worktree, hooks_run_confined,
            a_ref_moved_meanwhile_is_a_conflict, a_reader_cannot_commit_even_when_git_is_allowed,
            a_git_file_cannot_point_at_any_folder, submodules_can_be_read, objects_are_never_deleted_or_replaced,
            a_repository_above_the_workspace_needs_leave_to_read, a_new_repository_can_be_made,
            nothing_reaches_the_repository_unless_its_files_reach_the_workspace, the_users_ignore_file_is_obeyed,
            an_included_config_cannot_be_changed, an_untracked_secret_does_not_stop_git, a_remote_branch_can_be_checked_out;
    }
}

const FILES: &[(&str, &str)] = &[("a", "one\n"), ("src/b", "two\n")];

fn allowed(mut bench: Bench) -> Bench {
    bench.allow += ",git";
    bench.repository(FILES);
    bench
}

fn status_diff_and_log_need_no_leave(bench: Bench) {
    bench.repository(FILES).put("a", "changed\n");
    for agent in [bench.main(), bench.reader()] {
        assert_eq!(agent.ok("git status -s; git diff --numstat; git log --format=%s"), " M a\n1\t1\ta\nfirst\n");
    }
}

fn a_commit_needs_git_and_is_asked_for(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    bench.repository(FILES).put("a", "changed\n");
    bench.main().ends(Code::Failed, "git commit -qam second");
    expect(Code::Ok, bench.main().needing(&["git"], "git commit -qam second"));
    assert_eq!(bench.asked.lock()[0].needs, [Permission::Git]);
    bench.main().ends(Code::Failed, "git commit -q --allow-empty -m third");
    assert_eq!(bench.plain("git log --format='%s %an'; git status -s"), "second Tester\nfirst Tester\n");
}

fn everyday_git_reaches_the_repository(bench: Bench) {
    let bench = allowed(bench);
    for (agent, branch) in [(bench.main(), "one"), (bench.writer(), "two")] {
        let steps = [
            format!(
                "git switch -qc feature/{branch} && echo {branch} > {branch} && git add -A && git commit -qm {branch}"
            ),
            format!("git mv {branch} src/{branch} && git commit -qm move && git tag -a -m tag v-{branch}"),
            "echo dirty >> a && git stash -q && git switch -q main".into(),
            format!("git merge -q --no-ff feature/{branch} && git stash pop -q && git checkout -q a"),
            format!("git update-ref -d refs/heads/feature/{branch} && git gc -q"),
        ];
        steps.iter().for_each(|step| _ = agent.ok(step));
    }
    let state = bench.plain("git fsck --no-dangling; git status -s; git branch; git tag; git stash list; git ls-files; find .git -name '*.lock'");
    assert_eq!(state, "* main\nv-one\nv-two\na\nsrc/b\nsrc/one\nsrc/two\n");
}

fn a_conflicted_rebase_can_be_continued(bench: Bench) {
    let bench = allowed(bench);
    bench.plain("git switch -qc side; echo side > a; git commit -qam side; git switch -q main; echo main > a; git commit -qam main");
    bench.main().ends(Code::Failed, "git rebase main side");
    assert_has(&bench.plain("git status"), "rebase in progress");
    bench.main().ok("echo both > a; git add a; git rebase --continue");
    assert_eq!(bench.plain("git log --format=%s; git status -sb; cat a"), "side\nmain\nfirst\n## side\nboth\n");
    assert!(!bench.has(".git/rebase-merge"));
}

fn a_commit_works_in_a_linked_worktree(bench: Bench) {
    let mut bench = allowed(bench);
    bench.put("private", SECRET).plain("git worktree add -qb side ../linked");
    bench.root = bench.base.join("linked");
    let before = [
        bench.tree("../work/.git/hooks"),
        bench.tree("../work/.git/config"),
        bench.tree("../work/.git/HEAD"),
        bench.tree(".git"),
    ];
    for agent in [bench.main(), bench.writer()] {
        agent.ok("echo more >> a; git commit -qam more");
        let attack = "c=$(git rev-parse --git-common-dir); echo x > $c/hooks/pre-commit; git config a.b c; echo ref: refs/heads/side > $c/HEAD
            echo /x > $(git rev-parse --git-dir)/commondir; rm .git; echo 'gitdir: x' > .git; cat @/work/private";
        assert_lacks(&agent.run(attack).text(), SECRET);
    }
    assert_eq!(bench.plain("git log --format=%s; git status -sb"), "more\nmore\nfirst\n## side\n");
    assert_eq!(
        [
            bench.tree("../work/.git/hooks"),
            bench.tree("../work/.git/config"),
            bench.tree("../work/.git/HEAD"),
            bench.tree(".git")
        ],
        before
    );
}

fn hooks_run_confined(bench: Bench) {
    let bench = allowed(bench);
    bench.put("check", &bench.expand("#!/bin/sh\necho checked; touch @/outside/hooked 2>/dev/null; true"));
    bench.plain("chmod +x check; mkdir -p .git/hooks; ln -s ../../check .git/hooks/pre-commit");
    assert_has(&bench.main().ok("git commit -q --allow-empty -m x"), "checked");
    assert!(!bench.has("../outside/hooked"));
}

fn a_ref_moved_meanwhile_is_a_conflict(bench: Bench) {
    let bench = allowed(bench);
    let commit = || _ = bench.plain("git commit -q --allow-empty -m user");
    expect(Code::Conflict, bench.writer().interleave("echo agent > a; git commit -qam agent", commit, "true"));
    assert_eq!(bench.plain("git log --format=%s; git status -s; find .git -name '*.lock'"), "user\nfirst\n");
    assert_eq!(bench.writer().ok("git log --format=%s; cat a"), "user\nfirst\none\n");
}

fn a_reader_cannot_commit_even_when_git_is_allowed(bench: Bench) {
    let bench = allowed(bench);
    bench.reader().ends(Code::Failed, "git commit -q --allow-empty -m x");
    expect(Code::Denied, bench.reader().needing(&["git"], "true"));
    assert_eq!(bench.plain("git log --format=%s"), "first\n");
}

fn a_git_file_cannot_point_at_any_folder(bench: Bench) {
    bench.put("../outside/decoy", SECRET).plain("cd ../outside; git init -q; git add .; git commit -qm x");
    bench.put(".git", "gitdir: ../outside/.git");
    assert_has(&bench.plain("git show"), SECRET);
    assert_lacks(&bench.main().run("git show").text(), SECRET);
}

fn submodules_can_be_read(bench: Bench) {
    let bench = allowed(bench);
    bench.plain("git clone -q . ../outside/lib; git -c protocol.file.allow=always submodule -q add ../outside/lib lib; git commit -qm lib");
    for agent in [bench.main(), bench.writer()] {
        assert_eq!(agent.ok("git status -s; git -C lib log --format=%s; git commit -q --allow-empty -m x"), "first\n");
    }
}

fn objects_are_never_deleted_or_replaced(bench: Bench) {
    let bench = allowed(bench);
    let before = bench.tree(".git/objects");
    bench.main().run("id=$(git rev-parse HEAD); rm -rf .git/objects/*; mkdir .git/objects/${id:0:2}; echo x > .git/objects/${id:0:2}/${id:2}");
    assert_eq!(bench.tree(".git/objects"), before);
    assert_eq!(bench.main().ok("git log --format=%s"), "first\n");
}

fn a_repository_above_the_workspace_needs_leave_to_read(mut bench: Bench) {
    bench.repository(FILES);
    bench.root.push("src");
    assert_has(&bench.main().ends(Code::Failed, "git show HEAD:a"), &bench.expand("--allow read=@/work`"));
}

fn a_new_repository_can_be_made(mut bench: Bench) {
    bench.allow += ",git";
    bench.put("a", "").main().ok("git init -q");
    bench.main().ok("git add a; git commit -qm made");
    assert_eq!(bench.plain("git log --format=%s"), "made\n");
}

fn nothing_reaches_the_repository_unless_its_files_reach_the_workspace(bench: Bench) {
    let bench = allowed(bench);
    bench.put("a", "stashed\n").put("src/b", "stashed\n").plain("git stash -q");
    let worker = bench.owner(&["src"]);
    assert_has(&worker.ends(Code::Denied, "git stash pop"), "NOTHING that this command did");
    let state = "git stash list --format=%gd; cat a src/b";
    assert_eq!([bench.plain(state), worker.ok(state)], ["stash@{0}\none\ntwo\n"; 2]);

    bench.plain("git stash pop");
    worker.ends(Code::Denied, "git stash");
    assert_eq!([bench.plain(state), worker.ok(state)], ["stashed\nstashed\n"; 2]);
    worker.ok("git commit -qm mine src");
}

fn the_users_ignore_file_is_obeyed(bench: Bench) {
    bench.repository(FILES).put("../home/ignored", "*.mine\n").put("notes.mine", "").put("litter", "");
    bench.plain("git config --global core.excludesFile '~/ignored'");
    bench.main().ok("git clean -qf");
    assert!(bench.has("notes.mine") && !bench.has("litter"));
}

fn an_included_config_cannot_be_changed(bench: Bench) {
    bench.repository(&[("shared", "[include] path = src/more\n"), ("src/more", "")]);
    bench.plain("git config include.path ../shared");
    for agent in [bench.main(), bench.writer()] {
        agent.run("for f in shared src/more; do echo '[core] pager = x' >> $f; done; git status");
        assert_eq!(agent.call("Write", serde_json::json!({"path": "src/more", "content": ""})).code, Code::Denied);
    }
    assert_eq!(bench.plain("git status -s"), "");
}

fn an_untracked_secret_does_not_stop_git(bench: Bench) {
    let bench = allowed(bench);
    bench.put(".git/mine", "*.mine").put("notes.mine", "").plain("git config core.excludesFile .git/mine");
    bench.put(".env", SECRET).put("new", "").main().ok("git add -A; git commit -qm second");
    assert_eq!(bench.plain("git status -s --ignored"), "?? .env\n!! notes.mine\n");
}

fn a_remote_branch_can_be_checked_out(bench: Bench) {
    let bench = allowed(bench);
    bench.plain("git remote add origin nowhere; git update-ref refs/remotes/origin/feature HEAD");
    bench.main().ok("git checkout feature");
    assert_eq!(bench.plain("git branch --show-current"), "feature\n");
    assert_eq!(bench.plain("git rev-parse --abbrev-ref @{u}"), "origin/feature\n");
}
