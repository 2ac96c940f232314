//! A hook's command, read just far enough to find the scripts that it names.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

pub(in crate::host) const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
/// The file after one of these is a script, whatever it is called.
const INTERPRETERS: &str = ". source sh bash dash zsh python node deno bun ruby perl php";

const SCRIPT_EXTENSIONS: [&str; 12] = ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php"];
/// A variable, or a command whose output is put in its place, with no other inside it.
static EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+").expect("a fixed pattern"));

#[derive(Clone)]
pub(in crate::host) enum Command {
    /// A line for bash.
    Shell(String),
    /// A program and its arguments.
    Direct(Vec<String>),
}

pub(in crate::host) struct Word {
    /// Without its quotes.
    pub text: String,
    /// Whether it follows an interpreter.
    pub is_run: bool,
    /// Its bytes in a line, or its index in a list.
    place: Range<usize>,
}

impl Word {
    /// The path that it spells, with `project` and `home` for the variables that stand for them.
    pub fn path(&self, project: &Path, home: Option<&Path>) -> Option<PathBuf> {
        let Some((first, rest)) = self.text.split_once('/') else { return Some(self.text.as_str().into()) };
        let variable = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        match variable.map(|name| name.split_once(":-").map_or(name, |(name, _)| name)) {
            Some(PROJECT_VARIABLE | "PWD") => Some(project.join(rest)),
            Some("HOME") => Some(home?.join(rest)),
            Some(_) => None,
            None if first == "~" => Some(home?.join(rest)),
            None => Some(self.text.as_str().into()),
        }
    }
}

impl Command {
    pub fn words(&self) -> Vec<Word> {
        let mut words = match self {
            Self::Shell(line) => split(line),
            Self::Direct(list) => list
                .iter()
                .enumerate()
                .map(|(index, text)| Word { text: text.clone(), is_run: false, place: index..index + 1 })
                .collect(),
        };
        let mut follows_interpreter = false;
        for word in &mut words {
            word.is_run |= follows_interpreter;
            let program = word.text.rsplit('/').next().unwrap_or_default();
            let program = if program == "." {
                program
            } else {
                program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
            };
            follows_interpreter = INTERPRETERS.split(' ').any(|known| known == program)
                || (follows_interpreter && word.text.starts_with('-'));
        }
        words
    }

    /// Every word that could name a script, also within `sh -c '…'` or after `$(…)/`. What is expanded becomes `./`.
    pub fn words_at_any_depth(&self) -> Vec<Word> {
        let line = match self {
            Self::Shell(line) => line.clone(),
            Self::Direct(list) => list.join(" "),
        };
        // The second pass is for `$(cd $(…) && pwd)`.
        let plain = EXPANSION.replace_all(&EXPANSION.replace_all(&line, "./"), "./").into_owned();
        let unquoted = |line: &str| line.replace(['"', '\'', '\\'], "");
        let readings = [unquoted(&line), unquoted(&plain), plain].map(Self::Shell);
        readings.iter().chain([self]).flat_map(Self::words).collect()
    }

    /// A script that it hands to an interpreter and that does not exist. Some interpreters then just exit with 1.
    #[expect(clippy::disallowed_methods, reason = "the user's own scripts")]
    pub fn missing_script(&self, project: &Path, home: Option<&Path>) -> Option<PathBuf> {
        let words = self.words();
        let stays_in_project = !words.iter().any(|word| word.text == "cd");
        let run = words.iter().filter(|word| word.is_run && !word.text.contains(char::is_whitespace));
        run.filter_map(|word| word.path(project, home))
            .filter(|path| path.is_absolute() || (stays_in_project && has_script_extension(path)))
            .map(|path| project.join(path))
            .find(|path| !path.exists())
    }

    /// This with the path that `script` gives for a word in its place, and those paths.
    pub fn with_scripts(&self, script: impl Fn(&Word) -> Option<PathBuf>) -> (Self, Vec<PathBuf>) {
        let (mut command, mut scripts) = (self.clone(), Vec::new());
        // From the end, so that the places of the others stay right.
        for word in self.words().iter().rev() {
            let Some(path) = script(word) else { continue };
            let text = path.display().to_string();
            match &mut command {
                Self::Shell(line) => {
                    line.replace_range(word.place.clone(), &format!("'{}'", text.replace('\'', r"'\''")))
                }
                Self::Direct(list) => list[word.place.start] = text,
            }
            scripts.push(path);
        }
        (command, scripts)
    }

    pub fn arguments(&self, project: &Path) -> Vec<OsString> {
        let (placeholder, project) = (format!("${{{PROJECT_VARIABLE}}}"), project.to_string_lossy());
        match self {
            Self::Shell(line) => ["bash", "-c", line].map(Into::into).into(),
            Self::Direct(list) => list.iter().map(|word| word.replace(&placeholder, &project).into()).collect(),
        }
    }
}

pub(in crate::host) fn has_script_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The words of a line. What a redirection writes to is left out.
fn split(line: &str) -> Vec<Word> {
    let (mut words, mut quote, mut start, mut is_output) = (Vec::new(), None, None, false);
    for (at, character) in line.char_indices().chain([(line.len(), ' ')]) {
        let ends_word = quote.is_none() && (character.is_whitespace() || ";&|()<>".contains(character));
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        if !ends_word {
            start.get_or_insert(at);
            continue;
        }
        if let Some(start) = start.take()
            && !std::mem::take(&mut is_output)
        {
            words.push(Word { text: line[start..at].replace(['"', '\''], ""), is_run: false, place: start..at });
        }
        is_output |= character == '>';
    }
    words
}
