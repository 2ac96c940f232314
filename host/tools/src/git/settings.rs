//! Which changes to git's config may reach the user's repository: a branch's upstream, and the switches of a sparse
//! checkout. None of them can name a program or a new place to fetch from.
//!
//! The command's file is never published. Its settings are compared with those that it began with, and each difference
//! that may be kept is written into the real file.

use remit_sandbox::workspace::GitSetting;

const SWITCHES: [(&str, &str); 3] = [("core", "sparsecheckout"), ("core", "sparsecheckoutcone"), ("index", "sparse")];
/// Git and LFS set these in passing, and do as well without them.
const BOOKKEEPING: [(&str, &str); 2] = [("core", "repositoryformatversion"), ("lfs", "repositoryformatversion")];

/// The repository as it is now.
pub(super) struct Present {
    pub config: Vec<GitSetting>,
    /// Whether any working tree has a config of its own with more than switches, which git may be ignoring.
    pub has_worktree_settings: bool,
}

pub(super) struct Merged {
    pub text: Vec<u8>,
    /// The names of the changed settings that were left as they are.
    pub not_kept: Vec<String>,
}

/// The file `real`, with what may be kept of the differences between `before` and `after`.
pub(super) fn merge(before: &[u8], after: &[u8], real: &[u8], present: &Present) -> Merged {
    let (before, after) = (GitSetting::all_in(before), GitSetting::all_in(after));
    let mut merged = Merged { text: real.into(), not_kept: vec![] };
    let mut seen = std::collections::HashSet::new();
    for GitSetting { section, key, .. } in after.iter().chain(&before).filter(|it| seen.insert((&it.section, &it.key)))
    {
        let values = values_of(&after, section, key);
        if values == values_of(&before, section, key) || BOOKKEEPING.contains(&(section, key)) {
            continue;
        }
        if may_be_kept(section, key, &after, present) {
            merged.text = GitSetting::replace_in(&merged.text, section, key, &values);
        } else {
            merged.not_kept.push(format!("{section}.{key}"));
        }
    }
    merged
}

pub(super) fn is_switch(setting: &GitSetting) -> bool {
    SWITCHES.contains(&(&setting.section, &setting.key))
}

/// Whether `name` is that of something else that editors and people record about a branch, such as its description.
pub(super) fn is_about_branch(name: &str) -> bool {
    name.starts_with("branch.")
        && [".merge", ".remote", ".pushremote", ".mergeoptions"].iter().all(|key| !name.ends_with(key))
}

fn may_be_kept(section: &str, key: &str, after: &[GitSetting], present: &Present) -> bool {
    let values = |key| values_of(after, section, key).into_iter();
    let is_boolean = |setting: &GitSetting| setting.is_true() || setting.text() == "false";
    match (section.strip_prefix("branch."), key) {
        // The two mean something only together.
        (Some(branch), "merge" | "remote") => {
            is_plain_name(branch)
                && values("merge").all(|it| it.text().starts_with("refs/") && is_plain_name(&it.text()))
                && values("remote").all(|it| is_remote(&it.text(), present))
        }
        _ if (section, key) == ("extensions", "worktreeconfig") => {
            !present.has_worktree_settings && values(key).next().is_some() && values(key).all(GitSetting::is_true)
        }
        _ => SWITCHES.contains(&(section, key)) && values(key).all(is_boolean),
    }
}

/// Git takes any other name for an address. `.` is the repository itself.
fn is_remote(name: &str, present: &Present) -> bool {
    name == "." || present.config.iter().any(|setting| setting.is(&format!("remote.{name}"), "url"))
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_control() || " :\\\u{fffd}".contains(c))
}

fn values_of<'a>(settings: &'a [GitSetting], section: &str, key: &str) -> Vec<&'a GitSetting> {
    settings.iter().filter(|setting| setting.is(section, key)).collect()
}
