//! The names that editors, tools and people give to copies of a file.

/// Endings after a dot that leave a file what it was: backups, and other encodings of a key.
const ENDINGS: &[&str] = &[
    "b64",
    "back",
    "backup",
    "bak",
    "base64",
    "bk",
    "bkp",
    "copy",
    "dec",
    "decrypted",
    "disabled",
    "dpkg-dist",
    "dpkg-old",
    "enc",
    "gz",
    "insecure",
    "new",
    "old",
    "orig",
    "original",
    "prev",
    "rej",
    "rpmnew",
    "rpmsave",
    "save",
    "saved",
    "secure",
    "temp",
    "tmp",
    "txt",
    "unencrypted",
];

/// Endings of the files in which an editor keeps a hidden copy, named `.NAME.ENDING`.
const SWAP_ENDINGS: &[&str] = &["kate-swp", "swm", "swn", "swo", "swp", "swx", "un~"];

/// Endings that follow a name with no dot.
const TAILS: &[&str] =
    &["~", " copy", "-backup", "-bak", "-old", "_backup", "_bak", "_old", "___jb_old___", "___jb_tmp___"];

/// A copy of a copy of a copy is still found.
const MAX_STEPS: usize = 4;

/// The names of the files that one called `name` may be a copy of.
pub(super) fn originals(name: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut name = name;
    for _ in 0..MAX_STEPS {
        if let Some(hidden) = without_ending(name, |ending| is_one_of(SWAP_ENDINGS, ending)) {
            // Vim adds no second dot to a name that begins with one.
            found.push(hidden);
            name = hidden.strip_prefix('.').unwrap_or(hidden);
        } else if let Some(original) = original(name) {
            name = original;
        } else {
            break;
        }
        found.push(name);
    }
    found
}

fn original(name: &str) -> Option<&str> {
    // A number, a date, or Emacs's `~2~`.
    let is_numbered = |ending: &str| {
        ending.trim_start_matches('~').starts_with(|c: char| c.is_ascii_digit())
            && ending.chars().all(|c| c.is_ascii_digit() || "-_:~TZ".contains(c))
    };
    // The ending may be followed by a date, as in `.bak-2024`.
    let is_known = |ending: &str| {
        is_one_of(ENDINGS, ending.trim_end_matches(|c: char| c.is_ascii_digit() || "-_".contains(c)))
            || is_one_of(ENDINGS, ending)
    };
    name.strip_prefix('#')
        .and_then(|rest| rest.strip_suffix('#'))
        .or_else(|| without_ending(name, |ending| is_known(ending) || is_numbered(ending)))
        .or_else(|| TAILS.iter().find_map(|tail| name.strip_suffix(tail)))
        .filter(|original| !original.is_empty())
}

fn without_ending(name: &str, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
    let (rest, ending) = name.rsplit_once('.')?;
    (!rest.is_empty() && is_wanted(ending)).then_some(rest)
}

fn is_one_of(endings: &[&str], ending: &str) -> bool {
    endings.iter().any(|known| known.eq_ignore_ascii_case(ending))
}
