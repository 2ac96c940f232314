//! Grep and Glob against `rg` itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Session, seeded, with_paths};

/// What `rg` prints in the workspace, less the secret files, in byte order of paths.
fn rg(session: &Session, arguments: &[&str]) -> Vec<String> {
    let common =
        ["--no-config", "--hidden", "--no-ignore-global", "--crlf", "--no-heading", "--null", "--no-context-separator"];
    let mut command = Command::new("rg");
    command.args(common).args(["--sort=path"]).args(arguments).args(["-g", "!.git", "."]).current_dir(&session.root);
    let output = command.output().expect("ripgrep is installed");
    assert!(output.stderr.is_empty() || arguments.contains(&"--files"), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    let is_list = arguments.contains(&"-l") || arguments.contains(&"--files");
    let text = if is_list { text.replace('\0', "\0\n") } else { text.into() };
    let workspace = session.tools.workspace();
    let mut rows: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("./")?.split_once('\0')).collect();
    rows.retain(|(path, _)| workspace.to_read(&workspace.locate(path).unwrap()).is_ok());
    rows.sort_by_key(|(path, _)| *path);
    let separator = |rest: &str| rest.chars().find(|character| !character.is_ascii_digit()).unwrap_or(':');
    rows.iter()
        .map(|(path, rest)| if is_list { path.to_string() } else { format!("{path}{}{rest}", separator(rest)) })
        .collect()
}

/// Every row of a Grep, page by page.
fn grep(session: &Session, mut arguments: Value) -> Vec<String> {
    let (mut rows, mut offset) = (Vec::new(), 0_usize);
    loop {
        (arguments["offset"], arguments["limit"]) = (offset.into(), 10_000.into());
        let page = session.ok("Grep", arguments.clone());
        rows.extend(with_paths(&page));
        let last = page.lines().last().filter(|line| line.starts_with("[Cut"));
        let Some((_, next)) = last.and_then(|line| line.split_once("continue with offset=")) else { return rows };
        offset = next.trim_end_matches(".]").parse().unwrap();
    }
}

#[track_caller]
fn assert_same(ours: Vec<String>, theirs: Vec<String>, what: &str) {
    // A long line is cut on purpose, so only its place is compared.
    let is_same = |(ours, theirs): &(&String, &String)| {
        ours == theirs || (ours.contains(" bytes cut]") && theirs.starts_with(ours.split("[…").next().unwrap()))
    };
    assert_eq!(ours.iter().zip(&theirs).find(|pair| !is_same(pair)), None, "{what}");
    assert_eq!(ours.len(), theirs.len(), "{what}: {:?} against {:?}", ours.last(), theirs.last());
}

/// Returns how many rows were compared.
fn compare(session: &Session, pattern: &str, spanning: &str) -> usize {
    let cases: [(Value, &[&str]); 7] = [
        (json!({}), &["-n"]),
        (json!({"ignore_case": true}), &["-n", "-i"]),
        (json!({"context": 2}), &["-n", "-C2"]),
        (json!({"output": "files"}), &["-l"]),
        (json!({"output": "count"}), &["-c"]),
        (json!({"glob": "!*.rs"}), &["-n", "-g", "!*.rs"]),
        (json!({"multiline": true, "pattern": spanning}), &["-n", "-U", "--multiline-dotall"]),
    ];
    let mut compared = 0;
    for (mut arguments, flags) in cases {
        let pattern = arguments["pattern"].as_str().unwrap_or(pattern).to_owned();
        arguments["pattern"] = pattern.clone().into();
        let theirs = rg(session, &[flags, &["-e", &pattern]].concat());
        compared += theirs.len();
        assert_same(grep(session, arguments.clone()), theirs, &arguments.to_string());
    }
    compared
}

/// `rg -g` brings ignored files back and Remit does not, so its list is held to the files that it finds unfiltered.
fn compare_filter(session: &Session, glob: &str) {
    let all = rg(session, &["--files"]);
    let theirs: Vec<_> = rg(session, &["--files", "-g", glob]).into_iter().filter(|path| all.contains(path)).collect();
    let listed = session.ok("Glob", json!({"pattern": glob}));
    assert_same(
        listed.lines().filter(|line| !line.starts_with("No files")).map(String::from).collect(),
        theirs.clone(),
        glob,
    );
    let matching = rg(session, &["-l", "-e", "a"]).into_iter().filter(|path| theirs.contains(path)).collect();
    assert_same(grep(session, json!({"pattern": "a", "glob": glob, "output": "files"})), matching, glob);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    #[ignore = "needs ripgrep"]
    fn generated_trees_give_what_ripgrep_finds(
        files in prop::collection::vec(("((a|b|\\.c|a-b)/){0,3}(f|g|\\.h)\\.(rs|log)", "([aAbé ]{1,5}\r?\n){0,12}(ab)?"), 1..30),
        lists in prop::collection::vec(
            (
                "((a|b)/){0,2}(\\.gitignore|\\.gitignore|\\.ignore|\\.rgignore|\\.git/info/exclude)",
                "(!?(/|\\*\\*/|a/)?(a|b/|\\*\\.log|f\\.\\*|g\\.rs|\\.c|b/\\*\\*)\n){1,3}",
            ),
            0..5,
        ),
        pattern in "(a|ab|aba|A|é|b\\$|\\^a|\\\\bb|a\\.b|\\[ab\\]\\{3\\})",
        glob in "(\\*\\.rs|\\*\\*/f\\.\\*|\\*/\\*\\.\\{rs,log\\}|\\*\\*/a/\\*\\*|\\[fg\\]\\.l\\?g)",
    ) {
        let session = Session::new(&[(".git/HEAD", "ab\n"), ("binary", "ab\0")]);
        files.iter().chain(&lists).for_each(|(path, text)| session.put(path, text));
        session.link("link", "a");
        compare(&session, &pattern, r"a\s+b");
        compare_filter(&session, "**");
        compare_filter(&session, &glob);
    }
}

#[test]
#[ignore = "needs ripgrep, and the sources of this project's dependencies"]
fn real_trees_give_what_ripgrep_finds() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let registries = std::fs::read_dir(home.join("registry/src")).unwrap();
    let crates =
        registries.flat_map(|registry| std::fs::read_dir(registry.unwrap().path()).unwrap().map(Result::unwrap));
    let is_chosen =
        |name: &str| ["tokio-1", "rustix-1", "encoding_rs-", "ignore-"].iter().any(|start| name.starts_with(start));
    let chosen = crates.filter(|entry| is_chosen(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let trees: Vec<_> = chosen.chain([project]).collect();
    assert!(trees.len() >= 5);
    for tree in trees {
        // Outside a repository `rg` obeys no .gitignore, but in these crates that hides nothing.
        let session = Session::at(&tree);
        assert!(compare(&session, r"pub (const )?fn (new|from_\w+)", r"Ok\(\(\)\)\s+\}\s+\}") > 10, "{tree:?}");
        assert!(compare(&session, "License|TODO", r"Copyright.{0,99}?\n\n") > 0, "{tree:?}");
        compare_filter(&session, "*.{md,toml}");
    }
}
