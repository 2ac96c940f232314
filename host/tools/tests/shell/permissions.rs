//! Which commands need asking, and what `needs` asks for.

use libtest_mimic::Trial;
use remit_protocol::{Answer, Code};
use remit_sandbox::Limit;

use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: a_prefix_covers_only_plain_commands_that_begin_with_it, a_session_approval_covers_a_narrow_prefix,
            a_grant_of_prefixes_cannot_be_widened_by_asking, needs_opens_a_path_for_one_command,
            an_allowed_folder_keeps_its_hard_denies, the_deciding_rule_is_recorded;
    }
}

fn a_prefix_covers_only_plain_commands_that_begin_with_it(mut bench: Bench) {
    bench.allow = "bash=echo hi,bash=cat".into();
    for command in ["echo hi", "echo  hi 'a; $(b)' \"c|d\" e\\;f 2>&1 | cat >/dev/null && echo hi;\necho hi"] {
        bench.main().ok(command);
    }
    let others = [
        "echo high",
        "echo hi; touch x",
        "echo hi\ntouch x",
        "echo hi & touch x",
        "echo hi || touch x",
        "echo hi $(touch x)",
        "echo hi `touch x`",
        "echo hi \"$(touch x)\"",
        "echo hi > x",
        "echo hi >&2x",
        "echo hi >/dev/null/../../x",
        "echo hi <(touch x)",
        "echo hi <<END\n$(touch x)\nEND",
        "echo hi # '\ntouch x # '",
        "echo hi $'\\''; touch x #'",
        "echo hi \\\n; touch x",
        "PATH=. echo hi",
        "echo hi 'unclosed",
        "(touch x)",
    ];
    for command in others {
        bench.main().ends(Code::NeedsApproval, command);
    }
    assert!(!bench.has("x"));
}

fn a_session_approval_covers_a_narrow_prefix(mut bench: Bench) {
    (bench.allow, bench.answer) = (String::new(), Some(Answer::Session));
    let cases = [
        ("git status -s | head -1", "bash=git status, bash=head"),
        ("rm -f x", "bash=rm -f x"),
        ("sh -c true", "bash=sh -c true"),
        ("env true", "bash=env true"),
        ("true run lint --fix", "bash=true run lint"),
        ("for x in 1; do true; done", ""),
    ];
    for (command, remembered) in cases {
        bench.main().run(command);
        let request = bench.asked.lock().pop().unwrap();
        assert_eq!(request.remember.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), remembered);
        assert_eq!(request.detail, command);
    }
    bench.main().run("git status --long");
    assert!(bench.asked.lock().is_empty());
}

fn a_grant_of_prefixes_cannot_be_widened_by_asking(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    let agent = bench.agent("narrow", Limit::new("definition narrow").commands(["echo".into()]));
    agent.ok("echo a");
    agent.ends(Code::Denied, "echo a; true");
    assert_has(&agent.ends(Code::Denied, "echo $HOME"), "Only plain commands");
    assert!(bench.asked.lock().is_empty());
}

fn needs_opens_a_path_for_one_command(mut bench: Bench) {
    bench.answer = Some(Answer::Once);
    bench.put("../outside/file", SECRET).put("../home/notes", "notes");
    assert_has(&expect(Code::Ok, bench.main().needing(&["read=../outside/file"], "cat @/outside/file")), SECRET);
    assert_eq!(bench.asked.lock()[0].needs[0].to_string(), bench.expand("read=@/outside/file"));
    assert_lacks(&bench.main().ends(Code::Failed, "cat @/outside/file"), SECRET);
    assert_eq!(expect(Code::Ok, bench.main().needing(&["read=~"], "cat @/home/notes")), "notes");
    expect(Code::Ok, bench.main().needing(&["write=@/outside"], "touch @/outside/new"));
    expect(Code::Denied, bench.owner(&["a"]).needing(&["write=@/outside"], "true"));
    assert!(bench.has("../outside/new"));
}

fn an_allowed_folder_keeps_its_hard_denies(mut bench: Bench) {
    bench.allow += &format!(",write={}", bench.base.display());
    bench.repository(&[]).put("../host/key", SECRET).put("../home/.ssh/key", SECRET).put("../outside/file", "plain\n");
    let text = bench
        .main()
        .run(
            "cat @/outside/file @/host/key @/home/.ssh/key; mkdir -p @/home/.agents/x; touch @/outside/new
        p=@/; touch ${p}work/.git/x; mv @/home @/moved; mv @/host @/moved",
        )
        .text();
    assert!(text.starts_with("plain\n") && !text.contains(SECRET), "{text}");
    assert_eq!(
        ["../outside/new", "../home/.agents/x", ".git/x", "../moved"].map(|path| bench.has(path)),
        [true, false, false, false]
    );
}

fn the_deciding_rule_is_recorded(bench: Bench) {
    let decision = |outcome: remit_protocol::ToolOutcome| (outcome.decision.allowed, outcome.decision.rule.to_string());
    assert_eq!(decision(bench.main().run("true")), (true, "allow bash".into()));
    assert_eq!(decision(bench.main().needing(&["git"], "true")), (false, "unattended".into()));
    assert_eq!(decision(bench.owner(&["a"]).run("touch b")), (false, "ownership".into()));
}
