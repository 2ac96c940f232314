//! The list of secret files as git's attributes, so that a diff names such a file and does not print it.

use std::path::Path;

use crate::workspace::Workspace;

/// Git tries every pattern on every file, so only the commonest names of copies get one. Those that exist get their own.
const COPIES: [&str; 7] = ["", "~", ".bak", ".old", ".orig", ".backup", ".swp"];

impl Workspace {
    /// The lines of an attributes file for the working tree at `top`. `hidden` are the absolute paths of secrets that
    /// exist; the patterns cover those that are only in history, the index or a stash.
    pub(crate) fn secret_attributes<'a>(&self, top: &Path, hidden: impl Iterator<Item = &'a Path>) -> String {
        let inside = literal(self.root().strip_prefix(top).unwrap_or(Path::new("")));
        let mut lines = String::new();
        for written in self.secrets.patterns.iter().filter(|written| !written.is_empty() && !written.starts_with('#')) {
            let (pattern, attribute) = written.strip_prefix('!').map_or((&**written, "-diff"), |rest| (rest, "!diff"));
            for pattern in equivalents(pattern, &inside) {
                lines += &format!("{} {attribute}\n", quoted(&pattern));
            }
        }
        for path in hidden.filter_map(|path| path.strip_prefix(top).ok()) {
            // It may be a denied folder.
            lines += &format!("{} -diff\n{} -diff\n", quoted(&literal(path)), quoted(&(literal(path) + "/**")));
        }
        lines
    }
}

/// Unlike an ignore pattern, an attribute's does not cover what is in a folder that it matches.
fn equivalents(pattern: &str, inside: &str) -> Vec<String> {
    let name = pattern.trim_end_matches('/');
    let (file, folder) = match name.contains('/') {
        true if name.starts_with("**/") => (name.to_owned(), name.to_owned()),
        true => {
            (format!("{inside}/{}", name.trim_start_matches('/')), format!("{inside}/{}", name.trim_start_matches('/')))
        }
        false => (name.to_owned(), format!("**/{name}")),
    };
    let mut patterns = vec![format!("{folder}/**")];
    if !pattern.ends_with('/') {
        let copies = if name.ends_with('*') { &COPIES[..1] } else { &COPIES };
        patterns.extend(copies.iter().map(|ending| format!("{file}{ending}")));
        patterns.push(file.to_uppercase());
    }
    patterns
}

/// A pattern for exactly the relative `path`.
fn literal(path: &Path) -> String {
    let escaped = |c: char| "\\*?[".contains(c).then_some('\\').into_iter().chain([c]);
    path.iter()
        .map(|name| format!("/{}", String::from_iter(name.to_string_lossy().chars().flat_map(escaped))))
        .collect()
}

fn quoted(pattern: &str) -> String {
    format!("\"{}\"", pattern.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}
