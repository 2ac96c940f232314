//! Working in a draft, and applying one.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code};
use serde_json::json;

use crate::support::*;

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: every_tool_sees_what_the_others_did_and_the_workspace_nothing, a_delegate_works_in_its_parents_draft,
            a_background_command_does_not_hide_later_edits, dependencies_work_and_build_output_stays_private,
            secrets_stay_hidden, a_patch_carries_binary_files_modes_links_renames_and_odd_names,
            a_save_during_a_command_is_not_taken_for_its_base, leave_to_write_above_the_workspace_does_not_open_it,
            a_read_only_checkout_can_be_edited;
        REDUCED: a_link_back_to_the_workspace_fails_every_later_command;
        BROKERLESS: applying_merges_or_names_the_conflict_and_changes_nothing, merging_agrees_with_git,
            an_ignored_file_that_may_be_work_is_a_conflict,
            applying_needs_the_callers_grant_and_approval, a_patch_is_made_for_the_repository_around_the_workspace,
            a_draft_is_previewed_by_a_server_of_its_own, a_torn_record_is_no_part_of_the_draft, a_large_file_can_be_moved_and_not_deleted;
    }
}

fn edit(agent: &Agent, path: &str, old: &str, new: &str) {
    expect(Code::Ok, agent.call("Edit", json!({"path": path, "old_string": old, "new_string": new})));
}

fn every_tool_sees_what_the_others_did_and_the_workspace_nothing(mut bench: Bench) {
    bench.allow = "bash".into();
    bench.repository(&[("src/a", "one\n"), ("src/b", "one\n"), ("old/c", "one\n")]).put("unsaved", "one\n");
    let (before, drafter) = (bench.tree(""), bench.drafter("draft"));
    edit(&drafter, "src/a", "one", "two");
    expect(Code::Ok, drafter.call("Write", json!({"path": "new/deep/d", "content": "two\n"})));
    assert_eq!(
        drafter.ok("cat src/a new/deep/d unsaved; rm -r old; echo two > src/b; ln -s new/deep link"),
        "two\ntwo\none\n"
    );

    assert_eq!(expect(Code::Ok, drafter.call("Glob", json!({"pattern": "*/**"}))).lines().count(), 3);
    let found = expect(Code::Ok, drafter.call("Grep", json!({"pattern": "two", "output": "files"})));
    assert_eq!(Vec::from_iter(found.lines()), ["new/deep/d", "src/a", "src/b"]);
    expect(Code::NotFound, drafter.call("Read", json!({"path": "old/c"})));
    edit(&drafter, "link/d", "two", "three");
    assert_has(
        &expect(Code::Failed, drafter.call("Write", json!({"path": "new/deep/d/e", "content": ""}))),
        "Not a dir",
    );
    assert_eq!(
        drafter.ok("cat new/deep/d; git status --short"),
        "three\n D old/c\n M src/a\n M src/b\n?? link\n?? new/\n?? unsaved\n"
    );

    assert_eq!(bench.tree(""), before);
    assert_eq!(bench.drafter("other").ok("cat src/a old/c"), "one\none\n");
    assert_eq!(bench.draft("draft").files().unwrap(), ["link", "new/deep/d", "old/c", "src/a", "src/b"]);
}

fn a_delegate_works_in_its_parents_draft(bench: Bench) {
    let parent = bench.put("a", "one\n").drafter("draft");
    parent.ok("echo two > a");
    bench.delegate_of(&parent, "child").ok("cp a b; rm a");
    assert_eq!(parent.ok("ls; cat b"), "b\ntwo\n");
    assert_eq!(bench.plain("ls; cat a"), "a\none\n");
}

fn a_background_command_does_not_hide_later_edits(bench: Bench) {
    bench.put("web/page", "one\n").put("vendor/lib/code", "one\n").plain("git init -q vendor/lib");
    let drafter = bench.drafter("draft");
    drafter.ok("true");
    edit(&drafter, "vendor/lib/code", "one", "two");
    assert_eq!(drafter.ok("cat vendor/lib/code"), "two\n");
    drafter.background(&format!("cd web; {}", bench.sleep()));
    edit(&drafter, "web/page", "one", "two");
    assert_eq!(drafter.ok("cat web/page"), "two\n");
}

fn dependencies_work_and_build_output_stays_private(bench: Bench) {
    const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";
    bench.repository(&[(".gitignore", "target\nnode_modules\n*.log\n"), ("a", "one\n")]);
    bench.put("target/CACHEDIR.TAG", TAG).put("target/built", "old\n").put("node_modules/x/index.js", "x\n");
    let drafter = bench.drafter("draft");
    let said =
        drafter.ok("cat target/built node_modules/x/index.js; echo new | tee target/built node_modules/x/index.js a run.log > /dev/null");
    assert_has(&said, "old\nx\n");
    assert_has(&said, "(no part of a draft): node_modules/");
    assert_eq!(drafter.ok("cat target/built"), "new\n");
    let patch = bench.draft("draft").patch().unwrap();
    assert_eq!(
        (String::from_utf8(patch.bytes).unwrap().matches("diff --git").count(), patch.left_out),
        (1, vec!["run.log".into()])
    );

    bench.put("run.log", "the user's\n");
    assert_has(&expect(Code::Ok, bench.main().apply("draft")), "left as they are there: run.log");
    assert_eq!(bench.plain("cat a target/built run.log"), "new\nold\nthe user's\n");
}

fn secrets_stay_hidden(bench: Bench) {
    bench.repository(&[(".npmrc", "plain\n")]).put("config/.env", SECRET);
    let drafter = bench.drafter("draft");
    drafter.ok("rm .npmrc; echo new > config/a; ln -s config/.env link");
    bench.put(".npmrc", SECRET);
    assert_lacks(&drafter.run("cat link config/.env .npmrc @/work/.npmrc @/work/config/.env").text(), SECRET);
    expect(Code::Denied, drafter.call("Read", json!({"path": "link"})));
    expect(Code::Denied, drafter.call("Write", json!({"path": ".env", "content": ""})));
    assert_lacks(&String::from_utf8(bench.draft("draft").readable_diff().unwrap()).unwrap(), SECRET);
    expect(Code::Denied, bench.main().apply("draft"));
    assert_eq!(bench.text(".npmrc"), SECRET);
}

fn a_save_during_a_command_is_not_taken_for_its_base(bench: Bench) {
    let drafter = bench.put("a", "one\n").drafter("draft");
    expect(Code::Conflict, drafter.interleave("echo mine >> a", || _ = bench.put("a", "saved\n"), "true"));
    assert_eq!(bench.draft("draft").files().unwrap(), [""; 0]);
}

fn leave_to_write_above_the_workspace_does_not_open_it(mut bench: Bench) {
    bench.root = bench.base.join("outside/work");
    bench.allow += ",write=@/outside";
    bench.put("a", "one\n").drafter("draft").run("echo two > @/outside/work/a; echo two > @/outside/work/b");
    assert_eq!(bench.plain("cat *"), "one\n");
}

fn a_read_only_checkout_can_be_edited(bench: Bench) {
    bench.put("src/a", "one\n").plain("chmod -R a-w .");
    let drafter = bench.drafter("draft");
    edit(&drafter, "src/a", "one", "two");
    expect(Code::Ok, drafter.call("Write", json!({"path": "src/b", "content": "three\n"})));
    assert_eq!(drafter.ok("cat src/*"), "two\nthree\n");
    assert_eq!(bench.plain("cat src/*; chmod -R u+w ."), "one\n");
}

fn a_draft_is_previewed_by_a_server_of_its_own(bench: Bench) {
    let drafter = bench.put("page.html", "one").drafter("draft");
    edit(&drafter, "page.html", "one", "two");
    let port = |agent: &Agent| {
        let url = agent.call("BrowserPreview", json!({"path": "page.html"})).details.url.unwrap();
        url.split('/').nth(2).unwrap().to_owned()
    };
    assert_ne!(port(&drafter), port(&bench.main()));
}

fn a_link_back_to_the_workspace_fails_every_later_command(bench: Bench) {
    bench.put("lib/code", "one\n").plain("ln -s $PWD/lib back");
    let drafter = bench.drafter("draft");
    edit(&drafter, "lib/code", "one", "two");
    assert_has(&drafter.ends(Code::Failed, "cat back/code"), "back leads out of this copy");
}

const ODD_START: &str = r#"printf 'a\0b' > binary; printf 'c\0d' > gone.bin; seq 50 > moved; printf 'x\r\ny\r\n' > crlf
    printf 'no end' > open; echo run > script; echo file > to-link; ln -s moved to-file; ln -s a retargeted; : > empty
    mkdir to-leaf; echo in > to-leaf/in; echo file > to-folder; echo old > 'a space'; printf '\xe9\n' > latin"#;
const ODD_CHANGES: &str = r#"seq 3000 | gzip -n > binary; rm gone.bin empty; mkdir d; mv moved 'd/mo ved'; chmod +x script d/*
    printf 'x\r\nz\r\n' > crlf; printf 'no end\nstill' > open; ln -sf script to-link; rm to-file; echo file > to-file
    ln -sfn b retargeted; : > 'new empty'; rm -r to-leaf to-folder; echo leaf > to-leaf; mkdir to-folder; echo in > to-folder/in
    echo new > 'a space'; printf '\xe8\n' > latin; echo x > $'tab\t"quote"\\\xff'; echo x > é; printf '\0' > 'new b.bin'"#;

fn a_patch_carries_binary_files_modes_links_renames_and_odd_names(bench: Bench) {
    let plain = Bench::new(bench.setting);
    plain.plain(&format!("{ODD_START}; {ODD_CHANGES}"));
    bench.plain(ODD_START);
    let before = bench.tree("");
    bench.drafter("draft").ok(ODD_CHANGES);
    let patch = bench.draft("draft").patch().unwrap().bytes;
    assert_has(&String::from_utf8_lossy(&patch), "rename from moved\nrename to d/mo ved\n");
    std::fs::write(bench.base.join("patch"), patch).unwrap();
    assert_eq!(bench.tree(""), before);
    bench.plain("git apply @/patch");
    assert_eq!(bench.tree(""), plain.tree(""));
}

fn a_patch_is_made_for_the_repository_around_the_workspace(mut bench: Bench) {
    bench.plain("git init -q --object-format=sha256; mkdir package; printf 'a\\0' > package/binary");
    bench.root.push("package");
    bench.drafter("draft").ok("printf 'b\\0' > binary");
    std::fs::write(bench.base.join("patch"), bench.draft("draft").patch().unwrap().bytes).unwrap();
    bench.plain("git apply @/patch");
    assert_eq!(bench.text("binary"), "b\0");
    bench.plain("cd ..; git apply -R @/patch");
    assert_eq!(bench.text("binary"), "a\0");
}

fn applying_merges_or_names_the_conflict_and_changes_nothing(like: Bench) {
    // What the draft does, what the user does meanwhile, and whether both can be had.
    let cases = [
        ("sed -i s/2/two/ d/a", "sed -i s/8/eight/ d/a", true),
        ("sed -i s/2/two/ d/a", "sed -i s/2/two/ d/a", true),
        ("sed -i s/2/two/ d/a", "chmod +x d/a", true),
        ("chmod +x d/a", "sed -i s/2/two/ d/a", true),
        ("rm -f d/a", "rm -f d/a", true),
        ("[ -e d/b ] || mv d/a d/b", "mv d/a d/b", true),
        ("mkdir -p e; echo mine > e/mine", "mkdir -p e; echo theirs > e/theirs", true),
        ("mkdir -p d; echo mine > d/mine", "rm d/a; rmdir d || true", true),
        ("rm d/a; rmdir d || true", "mkdir -p d; echo theirs > d/theirs", true),
        ("sed -i s/2/two/ d/a", "sed -i s/2/deux/ d/a", false),
        ("sed -i s/2/two/ d/a", "rm d/a", false),
        ("sed -i s/2/two/ d/a", "mv d e; ln -s e d", false),
        ("rm -r d", "echo more >> d/a", false),
        ("mv d/a d/b", "echo more >> d/a", false),
        ("mv d/a d/b", "mv d/a d/c", false),
        ("mv d/a d/b", "rm d/a", false),
        ("mv d e", "mv d f", false),
        ("echo mine > d/new", "echo theirs > d/new", false),
        ("rm -r d; echo file > d", "echo theirs > d/theirs", false),
        ("printf '\\0' >> d/a", "sed -i s/2/two/ d/a", false),
        ("chmod 600 d/a", "chmod 755 d/a", false),
    ];
    for (drafted, meanwhile, merges) in cases {
        let [bench, plain] = [0; 2].map(|_| Bench::new(like.setting));
        [&bench, &plain].iter().for_each(|bench| _ = bench.plain("mkdir d; seq 9 > d/a"));
        bench.drafter("draft").ok(&format!("{drafted}; echo x > beside"));
        bench.plain(meanwhile);
        plain.plain(meanwhile);
        let said = expect(if merges { Code::Ok } else { Code::Conflict }, bench.main().apply("draft"));
        if merges {
            plain.plain(&format!("{drafted}; echo x > beside"));
        } else {
            assert!(said.contains(": d") || said.starts_with('d'), "{said}");
        }
        assert_eq!(bench.tree(""), plain.tree(""), "{drafted}, and {meanwhile}: {said}");
        assert_eq!(bench.draft("draft").files().unwrap().is_empty(), merges);
    }
}

/// No line occurs twice, so there is only one right diff.
fn merging_agrees_with_git(bench: Bench) {
    let (mut random, mut merged) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..150 {
        let mut side = |name: &str| {
            let line = |number: u8| match random.u8(..24) {
                0 => String::new(),
                1 => format!("{name} {number}\n"),
                2 => format!("{number}\n{name} after {number}\n"),
                3 if number == 11 => number.to_string(),
                _ => format!("{number}\n"),
            };
            (0..12).map(line).collect::<String>()
        };
        let [base, ours, theirs] =
            [(0..12).map(|number| format!("{number}\n")).collect(), side("ours"), side("theirs")];
        bench.put("base", &base).put("ours", &ours).put("theirs", &theirs);
        let (is_clean, by_git) = bench.unconfined("git merge-file -p ours base theirs");
        let by_us = remit_changes::draft::merge(base.as_bytes(), ours.as_bytes(), theirs.as_bytes());
        assert_eq!(by_us.ok(), is_clean.then(|| by_git.into_bytes()), "{ours}\n--\n{theirs}");
        merged += usize::from(is_clean);
    }
    assert!((40..140).contains(&merged), "{merged} of 150 merged");
}

fn applying_needs_the_callers_grant_and_approval(like: Bench) {
    for (answer, code) in
        [(None, Code::NeedsApproval), (Some(Answer::Deny("".into())), Code::Rejected), (Some(Answer::Once), Code::Ok)]
    {
        let mut bench = Bench::new(like.setting);
        (bench.allow, bench.answer) = ("edit=a".into(), answer);
        let drafter = bench.put("a", "one\n").put("b", "one\n").drafter("draft");
        ["a", "b"].iter().for_each(|path| edit(&drafter, path, "one", "two"));
        expect(Code::Denied, bench.owner(&["a"]).apply("draft"));
        assert!(bench.asked.lock().is_empty());
        expect(code, bench.main().apply("draft"));
        assert_eq!(bench.plain("cat a b"), if code == Code::Ok { "two\ntwo\n" } else { "one\none\n" });
        bench.asked.lock().iter().for_each(|request| assert_has(&request.detail, "+two"));
    }
}

fn a_torn_record_is_no_part_of_the_draft(bench: Bench) {
    bench.drafter("draft").ok("echo one > a");
    bench.drafter("draft").ok("echo two > b; echo two > c");
    bench.plain("truncate -s -9 @/host/drafts/draft/log.jsonl");
    bench.drafter("draft").ok("echo three > d");
    assert_eq!(bench.draft("draft").files().unwrap(), ["a", "d"]);
}

fn a_large_file_can_be_moved_and_not_deleted(bench: Bench) {
    bench.plain("truncate -s 70M large");
    bench.drafter("deleting").ok("rm large");
    assert_has(&expect(Code::Failed, bench.main().apply("deleting")), "gone for good");
    bench.drafter("moving").ok("mv large moved");
    expect(Code::Ok, bench.main().apply("moving"));
    assert_eq!(bench.plain("stat -c '%n %s' *"), "moved 73400320\n");
}

fn an_ignored_file_that_may_be_work_is_a_conflict(bench: Bench) {
    let drafter = bench.repository(&[(".gitignore", "local.json\n")]).drafter("draft");
    expect(Code::Ok, drafter.call("Write", json!({"path": "local.json", "content": "the draft's\n"})));
    assert_has(&expect(Code::Conflict, bench.put("local.json", "the user's\n").main().apply("draft")), "local.json");
    bench.plain("rm local.json");
    expect(Code::Ok, bench.main().apply("draft"));
    assert_eq!(bench.text("local.json"), "the draft's\n");
}
