//! `deny` on the session builder, as the file tools and the offer of tools show it.

use remit_agent::SessionBuilder;
use remit_protocol::{Answer, Code, Permission};
use serde_json::json;

use crate::support::*;

/// Everything is allowed, and the user would approve the rest.
fn denying(bench: &Bench, list: &str) -> SessionBuilder {
    let builder = bench.asking().allow(Permission::everything()).approver(user(|_| (0, Answer::Session)));
    builder.deny(list.split(',').map(|item| item.parse().unwrap()))
}

#[tokio::test]
async fn a_denied_path_is_closed_however_it_is_spelled_and_its_neighbours_are_not() {
    let cases = [
        ("read=private", "private/a", "private/../link/a", "private2/a"),
        ("read=./private/**", "private/deep/a", "PRIVATE/deep/a", "other/private/a"),
        ("read=link", "private/a", "link/a", "other/a"),
        ("read=**/*.sql", "private/dump.sql", "./private//dump.sql", "private/dump.sql.md"),
        ("read=private/[id]", "private/[id]/a", "link/[id]/a", "private/x/a"),
        ("read=private/[id", "private/[id", "link/[id", "private/id"),
    ];
    for (deny, closed, replaced, open) in cases {
        let bench = Bench::new();
        bench.file(closed, "HIDDEN").file(open, "shown");
        std::os::unix::fs::symlink("private", bench.folder.path().join("link")).unwrap();
        let read = |path: &str| call("Read", json!({"path": path}));
        bench
            .on("go", [read(closed), read(replaced), read(open), write(closed), call("Grep", json!({"pattern": "."}))]);
        go(denying(&bench, deny)).await;
        assert_eq!(bench.codes("Read"), [Code::Denied, Code::Denied, Code::Ok], "{deny}");
        assert_eq!(bench.codes("Write"), [Code::Denied], "{deny}");
        assert!(!format!("{:?}", bench.last("go")).contains("HIDDEN"), "{deny}");
    }
}

#[tokio::test]
async fn a_path_that_must_not_change_can_still_be_read_and_binds_delegates_too() {
    for deny in ["edit=kept", "write=kept", "edit"] {
        let bench = Bench::new();
        bench.file("kept/a", "old").on("go", [call("Read", json!({"path": "kept/a"})), task("worker", "job")]);
        go(denying(bench.on("job", [write("kept/new")]), deny)).await;
        assert_eq!((bench.codes("Read"), bench.codes("Write")), (vec![Code::Ok], vec![Code::Denied]), "{deny}");
        assert_has(&bench.last("job").results()[0], &format!("denied by `{deny}` in the session's settings"));
    }
}

#[tokio::test]
async fn a_denied_tool_is_not_offered_and_a_denied_need_is_not_asked_about() {
    let bench = Bench::new();
    let needing = |need: &str| call("Probe", json!({"needs": need}));
    let needs =
        ["net=a.example.com", "net=b.example.org:443", "git", "tool=x", "net=example.com", "net=c.example.org:80"];
    bench.on("go", needs.map(needing));
    go(denying(&bench, "bash,tool=gr*,net=*.example.com,net=b.example.org,net=c.example.org:81,git,tool=any")).await;
    assert_eq!(bench.codes("Probe"), [Code::Denied, Code::Denied, Code::Denied, Code::Denied, Code::Ok, Code::Ok]);
    let request = bench.last("go");
    assert_eq!(["Bash", "Grep", "Glob"].map(|tool| request.tool_names().contains(&tool)), [false, false, true]);
}

#[test]
fn a_workspace_inside_a_denied_folder_is_refused() {
    let error = denying(&Bench::new(), "read=..").build().err().unwrap();
    assert_has(&error.to_string(), "is denied by `read=..`");
}

#[test]
fn a_denied_command_is_found_wherever_a_line_runs_it() {
    let named = [
        "git push",
        "ls && git  push -f",
        "/usr/bin/git push",
        "A=b git 'push'",
        "sudo -u x timeout 5 git push",
        "echo $(git push)",
        "for a in b; do git push; done",
        "sh -c \"git push\"",
        "git \\\n push",
        "git -C . push",
        "git -c a.b=c --no-pager push origin",
        "env git --git-dir=.git push",
        r#"git -C "$(pwd)" push"#,
        "git -C ${PWD} push",
        r#"git -C "my dir" push"#,
        r#"git -c user.name="A B" push"#,
    ];
    let not_named = [
        "git pushed",
        "git status",
        "echo git push",
        "git commit -m 'fix; git push'",
        "git -C . log push",
        "git --no-pager stash push",
    ];
    for line in named.iter().chain(&not_named) {
        assert_eq!(remit_tools::bash::names_command(line, "git push"), named.contains(line), "{line}");
    }
}
