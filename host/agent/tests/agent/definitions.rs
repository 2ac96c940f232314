//! Definition files as people write them, for Remit and for other hosts.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use remit_agent::catalog::{Definition, Diagnostic, Document};

use crate::support::{assert_has, definition};

fn parse_text(text: &str) -> (Result<Definition, Diagnostic>, Vec<Diagnostic>) {
    let mut warnings = vec![];
    (
        Definition::parse(
            &Document { name: "stem".into(), source: "stem.md".into(), text: text.into() },
            &mut warnings,
        ),
        warnings,
    )
}

#[track_caller]
fn parse(frontmatter: &str) -> Definition {
    parse_text(&definition(frontmatter)).0.unwrap()
}

/// Each case holds both as it is and after a description that is not valid YAML.
#[track_caller]
fn check_tools(cases: &[(&str, &str)]) {
    for (frontmatter, expected) in cases {
        for prefix in ["", "description: Use when: x\nuser: \"y\"\n"] {
            assert_eq!(
                parse(&format!("{prefix}{frontmatter}")).tools.labels().join(" "),
                *expected,
                "{prefix}{frontmatter}"
            );
        }
    }
}

const ALL: &str = "Read Glob Grep BrowserPreview Bash Edit Write";

#[test]
fn lists_comma_strings_maps_and_foreign_names_all_work() {
    check_tools(&[
        ("name: a", "Read Glob Grep"),
        ("tools: *", ALL),
        ("tools: [*]", ALL),
        ("tools:\n  - *", ALL),
        ("Tools: grep, READ", "Read Grep"),
        ("tools: read find ls", "Read Glob"),
        ("tools: [read_file, run_shell_command, replace, write_file]", "Read Bash Edit Write"),
        ("tools:\n- MultiEdit\n- LS # listing", "Glob Edit"),
        ("tools:\n  write: true\n  grep: false", "Read Glob Write"),
        ("tools:\n  '*': false\n  read: true", "Read"),
    ]);
}

#[test]
fn an_empty_or_wholly_unknown_list_means_no_tools_and_each_unknown_is_a_warning() {
    check_tools(&[
        ("tools: []", ""),
        ("tools:", ""),
        ("tools: ''", ""),
        ("tools: {}", ""),
        ("tools: WebSearch, Task", ""),
    ]);
    let (_, warnings) = parse_text(&definition("name: a\ntools: Read, WebSearch"));
    assert_eq!(warnings.len(), 1);
    assert_has(&warnings[0].to_string(), "stem.md:3: `WebSearch`");
}

#[test]
fn a_pattern_narrows_bash_and_never_widens_it() {
    check_tools(&[
        ("tools: Bash(git diff), Bash(npm test:*)", "Bash(git diff) Bash(npm test)"),
        ("tools: Bash(git log *, git show:*)", "Bash(git log) Bash(git show)"),
        ("tools: Bash (git diff)", "Bash(git diff)"),
        ("tools: Bash, Bash(ls)", "Bash(ls)"),
        ("tools: Bash(*)", "Bash"),
        ("tools: Bash(* --help), Bash()", ""),
        ("tools: Read, Edit(docs/**)", "Read"),
    ]);
}

#[test]
fn foreign_restrictions_narrow_and_a_foreign_allow_adds_nothing() {
    check_tools(&[
        ("tools: Read, Edit, Write\ndisallowedTools: [Write]", "Read Edit"),
        ("tools: Read, Bash\ndisallowedTools: Bash(rm:*)", "Read"),
        ("tools: Read, Bash, Edit, Write\nreadonly: true", "Read Bash"),
        ("tools: Read, Edit, Write\nwrite: false", "Read"),
        ("tools: Read, Edit\npermissionMode: plan", "Read"),
        ("permission: deny", ""),
        ("tools: Read, Bash, Edit, Write\npermission:\n  edit: deny\n  bash: ask", "Read Bash"),
        ("tools: Bash\npermission:\n  bash:\n    '*': deny\n    'git diff*': allow", "Bash(git diff)"),
        ("tools: Bash\npermission:\n  bash:\n    'rm *': deny", ""),
        ("permission:\n  '*': deny\n  read: allow\n  bash: allow", "Read"),
        ("permission:\n  edit: allow\n  bash: allow\npermissionMode: bypassPermissions", "Read Glob Grep"),
    ]);
}

#[test]
fn a_description_that_is_not_yaml_is_kept_whole() {
    let parsed = parse(
        "description: Use it. Example: this\nContext: loose\n<example>\nuser: \"hi\"\nuser: again\nmodel: a/b\ncolor: red",
    );
    assert_eq!(parsed.description, "Use it. Example: this\nContext: loose\n<example>\nuser: \"hi\"\nuser: again");
    assert_eq!((&*parsed.name, parsed.model.as_deref(), &*parsed.body), ("stem", Some("a/b"), "The body."));
}

#[test]
fn keys_are_spelled_loosely_and_max_turns_is_at_most_80() {
    let cases = [
        ("maxTurns: 5", Some(5)),
        ("max-turns: '5'", Some(5)),
        ("MAX_TURNS: 500", Some(80)),
        ("maxTurns: none", None),
        ("maxTurns: 0", None),
        ("", None),
    ];
    for (frontmatter, expected) in cases {
        assert_eq!(parse(frontmatter).max_turns, expected, "{frontmatter}");
    }
}

#[test]
fn timeouts_have_defaults_and_are_clamped() {
    let cases = [
        ("", (600, 21_600)),
        ("idle-timeout: 1\nmax-duration: 1", (10, 60)),
        ("idleTimeout: 99999999\nmax_duration: 99999999", (21_600, 21_600)),
        ("idle_timeout: 2m\nmaxDuration: 1.5h", (120, 5_400)),
    ];
    for (frontmatter, expected) in cases {
        let parsed = parse(frontmatter);
        assert_eq!((parsed.idle_timeout.as_secs(), parsed.max_duration.as_secs()), expected, "{frontmatter}");
    }
}

#[test]
fn only_a_worker_has_delegates_by_default() {
    assert_eq!(parse("name: worker").delegates, ["explorer"]);
    assert!(parse("name: helper").delegates.is_empty() && parse("name: worker\ndelegates: []").delegates.is_empty());
}

#[test]
fn a_name_can_never_leave_its_folder() {
    assert_eq!(parse("name: ../My Agent/x").slug(), "My-Agent-x");
}

#[test]
fn a_name_stays_as_it_was_written_and_matches_loosely() {
    let parsed = parse("name: Code Reviewer");
    assert!(parsed.name == "Code Reviewer" && parsed.is_named("code-reviewer"));
}

#[test]
fn a_list_written_as_prose_never_grants_what_it_takes_away() {
    check_tools(&[
        ("tools: All tools", ALL),
        ("tools: All tools except Bash, Edit, Write", "Read Glob Grep BrowserPreview"),
        ("tools: * (except Bash, Edit, Write)", "Read Glob Grep BrowserPreview"),
        ("tools: All tools (except Bash, Edit, Write)", "Read Glob Grep BrowserPreview"),
        ("tools: Read, Grep (no Bash)", "Read Grep"),
        ("tools: Read only, no Write", "Read"),
        ("tools: [Read all files]", "Read"),
        ("tools: ['*', '!Bash', -Write]", "Read Glob Grep BrowserPreview Edit"),
    ]);
}

#[test]
fn tool_maps_of_every_shape_load() {
    check_tools(&[
        ("tools:\n  bash: ask\n  write: allow\n  grep: deny", "Read Glob Bash Write"),
        ("tools:\n  edit: true\n  patch: false\n  glob: true\n  list: false", "Read Glob Grep Edit"),
        ("tools:\n  allow: [Read, Bash, Write]\n  deny: [Write]", "Read Bash"),
        ("tools:\n  - name: read_file\n  - grep", "Read Grep"),
        ("tools:\n  bash:\n    '*': deny\n    'ls *': allow", "Read Glob Grep Bash(ls)"),
        ("tools:\n  *: false\n  read: true", "Read"),
        ("tools:\n\tbash: true\n\tgrep: false", "Read Glob Bash"),
    ]);
}

#[test]
fn a_restriction_holds_however_it_is_spelled() {
    let rule =
        |action, resource, effect| format!("\n  - {{action: '{action}', resource: '{resource}', effect: {effect}}}");
    let rules = [rule("edit", "*", "deny"), rule("shell", "*", "deny"), rule("shell", "git diff*", "allow")].concat();
    for (restriction, left) in [
        ("permissionMode: read-only", "Read Bash"),
        ("sandbox_mode: read-only", "Read Bash"),
        ("permissions: read-only", "Read Bash"),
        ("'readonly': true", "Read Bash"),
        ("edit: deny\nbash: allow", "Read Bash"),
        ("write: [docs]", "Read Bash"),
        ("bash: [git status]", "Read Bash(git status) Edit Write"),
        ("deny-tools: Ba*, write", "Read Edit"),
        ("permissions: [network, audit]", "Read"),
        ("permission:\n  bash: never", "Read Edit Write"),
        ("permission:\n  *: deny\n  read: allow", "Read"),
        ("permission:\n  edit: {'*': deny, 'docs/*': allow}", "Read Bash"),
        (
            "permission:\n  bash: {'*': deny, 'git *': allow, 'ls*': allow, 'git push*': deny}",
            "Read Bash(ls) Edit Write",
        ),
        ("disallowedTools: Bash\npermission:\n  bash: {'ls*': allow}", "Read Edit Write"),
        ("disallowedTools: '*'\npermission:\n  bash: allow", ""),
        (&format!("permissions:{rules}"), "Read Bash(git diff)"),
    ] {
        check_tools(&[(&format!("tools: Read, Bash, Edit, Write\n{restriction}"), left)]);
    }
    assert!(!parse("base: &base {readonly: true}\n<<: *base\ntools: Edit").tools.writes());
}

#[test]
fn denying_task_takes_away_the_delegates() {
    for denial in ["deny: Task", "disallowedTools: Agent", "permission: {task: deny}", "tools: {task: false}"] {
        assert!(parse(&format!("name: worker\n{denial}")).delegates.is_empty(), "{denial}");
    }
}

#[test]
fn a_file_that_disables_itself_is_refused() {
    for (line, refused) in [("disable: true", true), ("enabled: false", true), ("enabled: true", false)] {
        assert_eq!(parse(line).refusal().is_some(), refused, "{line}");
    }
}

#[test]
fn a_harmless_foreign_value_does_not_stop_a_file_from_loading() {
    for (frontmatter, warned) in [
        ("thinking: true", 0),
        ("thinking:\n  type: enabled\n  budgetTokens: 8000", 1),
        ("steps:\n  - read\n  - report", 1),
        ("description: [Draft]", 0),
        ("description: 'tis a reviewer", 0),
        ("color: red\ncolor: blue\nmodel: a/b\nmodel: a/b", 0),
        ("max_turns: -1", 0),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", 1),
    ] {
        let (parsed, warnings) = parse_text(&definition(frontmatter));
        assert_eq!((parsed.unwrap().tools.names.len(), warnings.len()), (3, warned), "{frontmatter}");
    }
    assert_eq!(parse("model: [a/b, c/d]").model.as_deref(), Some("a/b"));
    assert_eq!(parse("model: default").model, None);
}

#[test]
fn a_malformed_file_names_its_line() {
    for (text, line) in [
        ("no frontmatter", 1),
        ("---\nname: a\nnever closed", 1),
        ("---\nname: a\ntools: [Read, Grep\n---\n", 3),
        ("\n---\nname: a\n\nmaxTurns: many\n---\n", 5),
        ("---\nreadonly: perhaps\n---\n", 2),
        ("---\ntools: Read\nTools: Bash\n---\n", 3),
        ("---\ntools: Read\ntools: Bash\n---\n", 3),
        ("---\nname: a\n\u{1b}[32mreadonly: true\n---\n", 3),
        ("---\nname: main\n---\n", 2),
        ("---\njust words\n---\n", 2),
        ("---\ntools: Bash\npermission:\n  bash: deny\n   edit: [\n---\n", 3),
    ] {
        let diagnostic = parse_text(text).0.unwrap_err();
        assert_eq!((&*diagnostic.file, diagnostic.line), ("stem.md", Some(line)), "{text}");
    }
}

#[test]
fn no_other_line_undoes_readonly() {
    let line =
        r#"(tools|deny|description|permission|é|  edit|- )?:? ?(\*|inherit|Edit|write: true|allow|\[Bash\(|\PC{0,8})"#;
    let lines = prop::collection::vec(line, 0..4);
    let mut runner = TestRunner::deterministic();
    let mut writers_overruled = 0;
    for _ in 0..2000 {
        let lines = lines.new_tree(&mut runner).unwrap().current().join("\n");
        let writes = |first: &str| parse_text(&definition(&format!("{first}\n{lines}"))).0.map(|it| it.tools.writes());
        if let Ok(writes_all_the_same) = writes("readonly: true") {
            assert!(!writes_all_the_same, "{lines}");
            writers_overruled += usize::from(writes("name: plain") == Ok(true));
        }
    }
    assert!(writers_overruled >= 5, "only {writers_overruled} cases put `readonly` to the test");
}
