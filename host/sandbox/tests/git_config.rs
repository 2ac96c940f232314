//! Git's config and its pointers to its data, read as git itself reads them.

#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files and run git")]

use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Policy;

/// What git prints, if it succeeds.
fn git(folder: &Path, arguments: &str) -> Option<String> {
    let mut command = Command::new("git");
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.current_dir(folder).args(arguments.split(' ')).output().expect("these tests need git");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// Versions of git differ in whether a tab inside a value becomes a space.
fn with_plain_spaces(listing: String) -> String {
    listing.replace(['\t', '\r'], " ")
}

fn listed_by_git(folder: &Path, config: &str) -> Option<String> {
    fs::write(folder.join("listed"), config).unwrap();
    git(folder, "config --file listed --list -z").map(with_plain_spaces)
}

fn with_config(folder: &Path, config: &str) -> Workspace {
    fs::create_dir_all(folder.join(".git")).unwrap();
    fs::write(folder.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    fs::write(folder.join(".git/config"), config).unwrap();
    Workspace::open(folder, Policy::default()).unwrap()
}

fn cleaned(config: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let workspace = with_config(folder.path(), config);
    workspace.cleaned_git_config(&workspace.locate(".git/config").unwrap()).unwrap_or(config.into())
}

#[test]
fn generated_configs_are_read_as_git_reads_them() {
    let header = r##"\[(Core|a\.B|x-1|url +"(a|\\"|\\\\|\\x|\]| |#|É){0,4}")\]"##;
    let value = r##"(a|B|é| |\t|=|\[|#|;|\\n|\\t|\\b|\\\\|\\"|\\\n|\\\r\n|"( |#|;|a|\\\n){0,3}"){0,7}"##;
    let line = format!(r"[ \t]?({header})? ?((Key|k-2)( |\t)?(={value})?|[#;]{value})?(\n|\r\n)");
    let pattern = format!("\u{feff}?{header}({line}){{0,6}}(last={value})?");
    let configs = proptest::string::string_regex(&pattern).unwrap();
    let (outer, mut runner, mut compared) = (tempfile::tempdir().unwrap(), TestRunner::deterministic(), 0);
    for _ in 0..400 {
        let config = configs.new_tree(&mut runner).unwrap().current();
        let workspace = with_config(&outer.path().join("work"), &config);
        let settings = workspace.repository().unwrap().settings(&workspace);
        let Some(expected) = listed_by_git(outer.path(), &config) else { continue };
        let mut listing = String::new();
        for setting in &settings {
            let value = setting.value.as_ref().map(|value| format!("\n{}", String::from_utf8_lossy(value)));
            listing += &format!("{}.{}{}\0", setting.section, setting.key, value.unwrap_or_default());
        }
        assert_eq!(with_plain_spaces(listing), expected, "{config:?}");
        compared += settings.len();
    }
    assert!(compared > 300, "only {compared} settings were compared");
}

#[test]
fn a_credential_goes_however_it_is_written_and_the_rest_stays() {
    let folder = tempfile::tempdir().unwrap();
    let url = "r.url\nhttps://host/x\0";
    for (config, left) in [
        ("[r]\nurl = https://me:HUSH@host/x\n", url),
        ("[r]\nurl = https://me:\\\nHUSH@host/x\n", url),
        ("[r]\nurl = https:\"//\"me:HUSH@host/x\n", url),
        ("[r \"a]b\"] token = HUSH\nkept\n", "r.a]b.kept\0"),
        ("[r]\r\nToken = \\\r\n  HUSH\r\nkept\r\n", "r.kept\0"),
        ("[r]\ntoken = HUSH # no continuation \\\nkept\n", "r.kept\0"),
        ("[r]\n# helper = !echo password=HUSH\nkept\n", "r.kept\0"),
        ("[r]\nmy_token = \\\nHUSH\nkept\n", "r.kept\0"),
        ("[include]\npath = \\\n/HUSH\n[difftool \"x\"]\npath = /bin/x\n", "difftool.x.path\n/bin/x\0"),
    ] {
        let cleaned = cleaned(config);
        assert!(!cleaned.contains("HUSH"), "{cleaned:?}");
        assert_eq!(listed_by_git(folder.path(), &cleaned).as_deref(), Some(left), "{config:?}");
    }
}

#[test]
fn an_included_file_is_read_only_however_it_is_named() {
    for include in ["[include]\npath = ../mo\\\nre", "[IncludeIf \"gitdir:]\"] PATH=\"../mo\"re ; why"] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("more"), "").unwrap();
        let workspace = with_config(folder.path(), include);
        assert!(workspace.to_write(&workspace.locate("more").unwrap()).is_err(), "{include}");
    }
}

#[test]
fn the_data_of_a_linked_worktree_and_of_a_submodule_is_where_git_says() {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    git(&top, "init -q main").unwrap();
    git(&top, "-C main -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first").unwrap();
    git(&top, "-C main worktree add -q ../linked").unwrap();
    // Git quotes this name in the submodule's config.
    git(&top, "-C main -c protocol.file.allow=always submodule add -q ../main sub;module").unwrap();
    for tree in ["main", "linked", "main/sub;module"].map(|tree| top.join(tree)) {
        let found = Workspace::open(&tree, Policy::default()).unwrap().repository().unwrap();
        let expected = git(&tree, "rev-parse --path-format=absolute --git-dir --git-common-dir").unwrap();
        assert_eq!(format!("{}\n{}\n", found.own.display(), found.common.display()), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_without_a_credential_is_left_as_it_is(config in r##"[\[\]a=é "#;\\\r\n\u{feff}]{0,30}"##) {
        prop_assert_eq!(cleaned(&config), config);
    }
}
