//! Files and git's data arrive together, and git is never misled about either.

use libtest_mimic::Trial;
use remit_protocol::Code;

use crate::support::{Bench, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: the_users_git_status_is_no_conflict, what_the_user_staged_meanwhile_refuses_files_and_all,
            a_held_lock_refuses_files_and_all, the_index_stays_one_that_git_accepts,
            git_sees_a_file_of_the_same_size_and_date, a_stopped_rebase_keeps_its_strategy,
            a_rebase_that_would_run_a_program_is_refused_whole, a_hooks_scratch_file_is_no_failure,
            git_can_move_a_folder, a_branch_that_was_moved_meanwhile_is_a_conflict,
            the_users_own_rebase_keeps_its_programs, no_working_tree_is_half_added, a_clone_holds_its_own_history,
            gc_works_and_says_what_it_left,
            a_refused_change_is_never_committed, what_stays_private_cannot_be_committed;
        GUARDED: a_direct_rebase_stops_as_usual_without_its_programs, a_copy_of_the_git_folder_holds_the_history,
            a_direct_command_is_told_that_its_index_was_overtaken, a_direct_commands_stash_is_handed_over_if_it_cannot_be_published;
    }
}

fn allowed(mut bench: Bench) -> Bench {
    bench.allow += ",git";
    bench.repository(&[("a", "1\n2\n3\n"), ("b", "b\n"), ("own/c", "c\n"), (".gitignore", "out/\n")]);
    bench
}

/// `side` and `main` both change the first line of `a`, and only `side` changes `b`.
fn diverged(bench: Bench) -> Bench {
    let bench = allowed(bench);
    bench.plain(
        "git switch -qc side; sed -i 1s/.*/side/ a; echo side > b; git commit -qam side
         git switch -q main; sed -i 1s/.*/main/ a; git commit -qam main",
    );
    bench
}

fn the_users_git_status_is_no_conflict(bench: Bench) {
    let bench = allowed(bench);
    for agent in [bench.main(), bench.writer()] {
        bench.plain("echo precious >> a; git add a");
        let status = || _ = bench.plain("touch -d yesterday own/c; git status");
        expect(Code::Ok, agent.interleave("git stash -q", status, "true"));
        assert_eq!(bench.plain("git status -s; git stash show -p | tail -1; git stash drop -q"), "+precious\n");
    }
}

fn what_the_user_staged_meanwhile_refuses_files_and_all(bench: Bench) {
    let bench = diverged(bench);
    let stage = || _ = bench.plain("echo user > own/c; git add own/c");
    assert_has(&expect(Code::Conflict, bench.writer().interleave("git switch -q side", stage, "true")), ".git/index");
    let state = "git status -sb; cat b";
    assert_eq!([bench.plain(state), bench.writer().ok(state)], ["## main\nM  own/c\nb\n"; 2]);
}

fn a_held_lock_refuses_files_and_all(bench: Bench) {
    let bench = diverged(bench);
    let before = bench.put(".git/HEAD.lock", "").tree("");
    assert_has(&bench.writer().ends(Code::Conflict, "git switch -q side"), ".git/HEAD is locked");
    assert_eq!(bench.tree(""), before);
}

fn a_direct_commands_stash_is_handed_over_if_it_cannot_be_published(bench: Bench) {
    let bench = allowed(bench);
    let stash = || _ = bench.plain("echo theirs >> own/c; git stash -q");
    let command = "echo first >> a; git stash -q; echo second >> b; git stash -q";
    let text = expect(Code::Conflict, bench.main().interleave(command, stash, "true"));
    let refs = bench.plain("git for-each-ref --format='%(refname)' refs/remit");
    refs.lines().for_each(|name| assert_has(&text, name));
    bench.plain(&format!(
        "git fsck; for name in {}; do git stash apply -q $name; done; git stash pop",
        refs.replace('\n', " ")
    ));
    assert_eq!(bench.plain("tail -qn1 a b own/c"), "first\nsecond\ntheirs\n");
}

fn the_index_stays_one_that_git_accepts(bench: Bench) {
    let bench = diverged(bench);
    for agent in [bench.main(), bench.writer()] {
        // Git compares dates by the second, and `diff-files` goes by them alone.
        agent.ends(Code::Failed, "git merge side; code=$?; sleep 1.1; exit $code");
        let unstaged = "git diff-files --name-only | uniq";
        assert_eq!([bench.plain(unstaged), agent.ok(unstaged)], ["a\n"; 2]);
        agent.ok("git merge --abort");
        assert_eq!(bench.plain("git diff-files; git status -s; cat b"), "b\n");
    }
}

fn git_sees_a_file_of_the_same_size_and_date(mut bench: Bench) {
    bench.allow += ",git";
    bench.put("a", "1.0").put("b", "2.0").plain("touch -d '1 hour ago' a b");
    bench.repository(&[]).writer().ok("mv b a; git commit -qam swap");
    assert_eq!(bench.plain("git show HEAD:a; git status -s"), "2.0");
}

fn a_stopped_rebase_keeps_its_strategy(bench: Bench) {
    let bench = diverged(bench);
    bench.plain("git rm -q b; git commit -qm gone; git switch -q side; sed -i 1s/.*/later/ a; git commit -qam later");
    for agent in [bench.main(), bench.writer()] {
        agent.ends(Code::Failed, "git rebase -X theirs main");
        assert_has(&bench.text(".git/rebase-merge/strategy_opts"), "theirs");
        bench.plain("git rebase --abort");
    }
}

fn a_rebase_that_would_run_a_program_is_refused_whole(bench: Bench) {
    let bench = diverged(bench);
    let before = bench.tree("");
    assert_has(&bench.writer().ends(Code::Denied, "git rebase --exec true side"), "git-rebase-todo");
    assert_eq!(bench.tree(""), before);
}

fn a_hooks_scratch_file_is_no_failure(bench: Bench) {
    let bench = allowed(bench);
    bench.put(".git/hooks/pre-commit", "#!/bin/sh\necho x > \"$(git rev-parse --git-dir)/unstaged.patch\"\n");
    bench.plain("chmod +x .git/hooks/pre-commit");
    for agent in [bench.main(), bench.writer()] {
        assert_has(&agent.ok("git commit -q --allow-empty -m made"), "unstaged.patch");
    }
    assert_eq!(
        (bench.plain("git log --format=%s"), bench.has(".git/unstaged.patch")),
        ("made\nmade\nfirst\n".into(), false)
    );
}

fn a_branch_that_was_moved_meanwhile_is_a_conflict(bench: Bench) {
    let bench = diverged(bench);
    let rename = || _ = bench.plain("git branch -m side other");
    assert_has(&expect(Code::Conflict, bench.writer().interleave("git switch -q side", rename, "true")), "heads/side");
    let pack = || _ = bench.plain("git pack-refs --all");
    expect(Code::Ok, bench.writer().interleave("git switch -q other", pack, "true"));
    assert_eq!(bench.plain("git status -sb"), "## other\n");
}

fn the_users_own_rebase_keeps_its_programs(bench: Bench) {
    let bench = diverged(bench);
    bench.plain("sed -i 1s/.*/later/ a; git commit -qam later; ! git rebase --exec 'echo theirs' side");
    bench.writer().ends(Code::Failed, "echo both > a; git add a; git rebase --continue");
    assert_has(&bench.text(".git/rebase-merge/git-rebase-todo"), "exec echo theirs");
    assert_has(&bench.plain("git log -1 --format=%s; git status -s"), "main\nUU a\n");
}

fn a_direct_rebase_stops_as_usual_without_its_programs(bench: Bench) {
    let bench = diverged(bench);
    let text = bench.put("own/c", "unsaved\n").main().ends(Code::Denied, "git rebase --autostash --exec true side");
    assert_has(&text, "git-rebase-todo");
    assert_lacks(&bench.text(".git/rebase-merge/git-rebase-todo"), "exec");
    assert_eq!(bench.plain("git rebase --abort > /dev/null 2>&1; git status -sb"), "## main\n M own/c\n");
}

fn no_working_tree_is_half_added(bench: Bench) {
    let bench = allowed(bench);
    for agent in [bench.main(), bench.writer()] {
        assert!(!agent.run("git worktree add -q --detach second").is_ok() && !bench.has("second"));
    }
}

fn a_clone_holds_its_own_history(bench: Bench) {
    let bench = allowed(bench);
    bench.put("backup.sh", "git clone -q --bare . $1\n");
    for (agent, name) in [(bench.main(), "one"), (bench.writer(), "two")] {
        agent.ok(&format!("git clone -q . $TMPDIR/trial && sh backup.sh {name}"));
        let by_another_name = "ln -s $PWD $TMPDIR/link; git clone -q $TMPDIR/link hollow";
        assert_has(&agent.ends(Code::Failed, by_another_name), "use-git-clone--no-local");
        agent.end();
        let check = format!("cd {name}; test ! -e objects/info/alternates && git fsck && git log --format=%s");
        assert_eq!((bench.plain(&check), bench.has("hollow")), ("first\n".into(), false));
    }
}

fn gc_works_and_says_what_it_left(bench: Bench) {
    let bench = allowed(bench);
    bench.plain("git worktree add -q ../linked; git -C ../linked commit -q --allow-empty -m there");
    for agent in [bench.main(), bench.writer()] {
        assert_has(&agent.ok("git commit -q --allow-empty -m more; git gc -q --prune=now"), "none was pruned");
    }
    assert_eq!(bench.plain("git fsck --no-dangling; git -C ../linked log --format=%s"), "there\nfirst\n");
}

fn a_copy_of_the_git_folder_holds_the_history(bench: Bench) {
    let bench = allowed(bench);
    bench.main().ok("git commit -q --allow-empty -m new; tar cf backup.tar .git");
    bench.main().end();
    assert_eq!(bench.plain("cd ../outside; tar xf ../work/backup.tar; git fsck; git log --format=%s"), "new\nfirst\n");
}

fn a_direct_command_is_told_that_its_index_was_overtaken(bench: Bench) {
    let bench = allowed(bench);
    let stage = || _ = bench.plain("echo user > b; git add b");
    assert_has(&expect(Code::Ok, bench.main().interleave("true", stage, "true")), "did not see that");
}

fn git_can_move_a_folder(bench: Bench) {
    let bench = allowed(bench);
    bench.put("own/deep/notes", "untracked\n").put("lib/d", "").writer().ok("git mv own 'new name' && git mv a lib");
    let state = "git status -s; cat new*/deep/notes; ls";
    let expected =
        "R  a -> lib/a\nR  own/c -> \"new name/c\"\n?? lib/d\n?? \"new name/deep/\"\nuntracked\nb\nlib\nnew name\n";
    assert_eq!([bench.plain(state), bench.writer().ok(state)], [expected; 2]);
}

fn a_refused_change_is_never_committed(bench: Bench) {
    let bench = allowed(bench);
    let worker = bench.owner(&["own"]);
    worker.ends(Code::Denied, "echo refused > b");
    worker.ok("echo mine > own/c; git commit -qam work");
    assert_lacks(&bench.plain("git show"), "refused");
}

fn what_stays_private_cannot_be_committed(bench: Bench) {
    let bench = allowed(bench);
    let worker = bench.owner(&["own"]);
    worker.ok("mkdir out; echo built > out/x");
    assert_has(&worker.ends(Code::Denied, "git add -f out; git commit -qm out"), "Git would record out");
    assert_eq!(bench.plain("git log --format=%s; git status -s"), "first\n");
}
