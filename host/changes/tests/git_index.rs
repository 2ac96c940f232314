//! The reader of git's index, against git itself.

#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files and run git")]

use std::fs;
use std::path::Path;
use std::process::Command;

use remit_changes::git_index::Index;
use remit_sandbox::workspace::Tree;
use tempfile::TempDir;

const FORMATS: [&str; 5] = [
    "git init -q",
    "git init -q; git config index.version 3",
    "git init -q; git config index.version 4",
    "git init -q --object-format=sha256",
    "git init -q --object-format=sha256; git config index.version 4; git config core.untrackedCache true",
];
const FILES: &str = r#"long=$(printf 'n%.0s' $(seq 200)); mkdir -p a/b "$long/$long" ab
    for f in a/b/c a.txt a-b "$long/$long/x" "$long/y" é z; do echo "$f" > "$f"; done; ln -s z link
    touch -h -d '1 hour ago' $(find . -name .git -prune -o -print); git add .; git commit -qm one"#;

fn run(folder: &Path, script: &str) -> String {
    let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(folder).env("HOME", folder).envs(identity.map(|name| (name, "t")));
    let output = bash.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn repository(format: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    run(folder.path(), &format!("{format}; {FILES}"));
    folder
}

fn index(folder: &Path) -> Index {
    Index::parse(fs::read(folder.join(".git/index")).unwrap()).unwrap()
}

#[test]
fn it_tracks_what_git_lists_and_the_folders_above() {
    for folder in FORMATS.map(repository) {
        let listed = run(folder.path(), "touch later; git add -N later; git ls-files -z");
        let index = index(folder.path());
        assert_eq!(listed.split_terminator('\0').count(), 9);
        for path in listed.split_terminator('\0').flat_map(|path| Path::new(path).ancestors()) {
            assert!(index.tracks(path), "{path:?}");
        }
        assert!(["ab", "a/b/c/d", "a.t", "a/c", "zz"].iter().all(|path| !index.tracks(path.as_ref())));
    }
}

#[test]
fn refreshing_does_not_change_what_is_staged_and_staging_does() {
    for folder in FORMATS.map(repository) {
        let mut seen = vec![index(folder.path()).staged()];
        let bytes = fs::read(folder.path().join(".git/index")).unwrap();
        run(folder.path(), "touch -d yesterday z; git status");
        assert_ne!(fs::read(folder.path().join(".git/index")).unwrap(), bytes);
        assert_eq!(index(folder.path()).staged(), seen[0]);
        for staging in
            ["echo more >> z; git add z", "git add --chmod=+x z", "git update-index --skip-worktree z", "git mv é e"]
        {
            run(folder.path(), staging);
            assert!(!seen.contains(&index(folder.path()).staged()), "{staging}");
            seen.push(index(folder.path()).staged());
        }
    }
}

#[test]
fn git_takes_copies_for_unchanged_exactly_where_it_did_their_originals() {
    for folder in FORMATS.map(repository) {
        let copy = TempDir::new().unwrap();
        run(folder.path(), &format!("echo y > z; cp -a . {}", copy.path().display()));
        let [from, to] = [&folder, &copy].map(|it| Tree::open_ambient(it.path()).unwrap());
        assert_eq!(run(copy.path(), "git diff-files --name-only").lines().count(), 8);
        let mut index = index(copy.path());
        assert!(index.carry_over(|path| from.at(path).stamp().unwrap().zip(to.at(path).stamp().unwrap())));
        fs::write(copy.path().join(".git/index"), index.into_bytes()).unwrap();
        assert_eq!(run(copy.path(), "git fsck; git diff-files --name-only"), "z\n");
    }
}

#[test]
fn a_split_index_names_its_shared_part() {
    let folder = repository("git init -q; git config core.splitIndex true");
    let shared = fs::read(folder.path().join(".git").join(index(folder.path()).shared_part().unwrap())).unwrap();
    assert!(Index::parse(shared).unwrap().tracks("a/b/c".as_ref()));
}

#[test]
fn no_damage_makes_it_panic_and_a_cut_entry_is_refused() {
    for folder in FORMATS.map(repository) {
        let bytes = fs::read(folder.path().join(".git/index")).unwrap();
        assert!((0..500).all(|length| Index::parse(bytes[..length].into()).is_none()));
        for (at, flip) in (0..bytes.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
            let mut damaged = bytes.clone();
            damaged[at] ^= flip;
            if let Some(index) = Index::parse(damaged) {
                (index.staged(), index.shared_part(), index.tracks("a".as_ref()), index.into_bytes()).3.clear();
            }
        }
    }
}
