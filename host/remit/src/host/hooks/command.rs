//! A hook's command, read just far enough to find the scripts that it names.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::line::split;

pub(in crate::host) const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
/// The file after one of these is a script, whatever it is called.
const INTERPRETERS: &str = ". source sh bash dash zsh python node deno bun ruby perl php";
/// These only print, compare, search or format what their arguments name.
const RUN_NOTHING: &str = "[ [[ basename biome black case diff dirname echo egrep eslint git grep head jq ls mypy prettier \
                           printf rg ruff shellcheck tail test tsc wc";
/// What follows one of these is run even by those.
const CODE_FOLLOWS: &str = "--config -c foreach";
/// A command's program comes after these.
const KEYWORDS: &str = "! { do elif else if then until while";
/// How far to follow commands within commands.
const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 64;

const SCRIPT_EXTENSIONS: [&str; 12] = ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php"];
/// A variable, or a command whose output is put in its place, with no other inside it.
static EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+").expect("a fixed pattern"));

/// A line that runs what a program prints, so that any file it mentions could be code.
static RUNS_OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\beval\b|\|\s*(ba|da|z)?sh\b|(\bsource|\.|sh)\s+(<\(|-c\s+"?\$\()"#).expect("a fixed pattern")
});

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
    /// Whether it is an argument of a program that runs none of them.
    is_data: bool,
    is_program: bool,
    begins_command: bool,
    /// Its bytes in a line, or its index in a list.
    place: Range<usize>,
}

impl Word {
    fn new(text: String, begins_command: bool, place: Range<usize>) -> Self {
        Self { text, is_run: false, is_data: false, is_program: false, begins_command, place }
    }

    /// The program that it would name, without its folder and version.
    fn program(&self) -> &str {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        if name == "." { name } else { name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') }
    }

    /// What it gives a variable, if it is an assignment.
    fn assigned(&self) -> Option<Self> {
        let (name, value) = self.text.split_once('=')?;
        let is_name = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        is_name.then(|| Self::new(value.into(), false, 0..0))
    }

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
            Self::Shell(line) => {
                Vec::from_iter(split(line).into_iter().map(|it| Word::new(it.text, it.begins_command, it.place)))
            }
            Self::Direct(list) => {
                Vec::from_iter(list.iter().enumerate().map(|(at, text)| Word::new(text.clone(), at == 0, at..at + 1)))
            }
        };
        let (mut follows_interpreter, mut awaits_program, mut runs_nothing) = (false, true, false);
        let mut code_follows = false;
        for word in &mut words {
            if word.begins_command {
                (follows_interpreter, awaits_program, runs_nothing) = (false, true, false);
            }
            (word.is_run, word.is_data) = (follows_interpreter, runs_nothing && !code_follows);
            code_follows = is_listed(CODE_FOLLOWS, &word.text);
            // As an argument, `.` is a folder.
            let is_interpreter = is_listed(INTERPRETERS, word.program()) && (awaits_program || word.text != ".");
            follows_interpreter = is_interpreter || (follows_interpreter && word.text.starts_with('-'));
            if awaits_program && !is_listed(KEYWORDS, &word.text) && word.assigned().is_none() {
                (awaits_program, word.is_program) = (false, true);
                // With a folder before it, it may be the project's own.
                runs_nothing = is_listed(RUN_NOTHING, &word.text);
            }
        }
        words
    }

    /// Every word that could name a script, also within `sh -c '…'` or after `$(…)/`. What is expanded becomes `./`.
    pub fn words_at_any_depth(&self) -> Vec<Word> {
        let runs_output = match self {
            Self::Shell(line) => RUNS_OUTPUT.is_match(line),
            Self::Direct(list) => RUNS_OUTPUT.is_match(&list.join(" ")),
        };
        self.words_down_to(MAX_DEPTH, runs_output)
    }

    fn words_down_to(&self, depth: usize, runs_output: bool) -> Vec<Word> {
        let mut inner_lines = Vec::new();
        let mut expanded = |text: &String| without_expansions(text, &mut inner_lines);
        let plain = match self {
            Self::Shell(line) => Self::Shell(expanded(line)),
            Self::Direct(list) => Self::Direct(list.iter().map(expanded).collect()),
        };
        let mut words = plain.words();
        self.mark_lists_that_are_run(&mut words);
        words.retain(|word| runs_output || !word.is_data);
        let modules = words.windows(2).filter(|pair| pair[0].is_run && pair[0].text == "-m");
        let files = modules.flat_map(|pair| [".py", "/__main__.py"].map(|end| pair[1].text.replace('.', "/") + end));
        words.extend(Vec::from_iter(files.map(|file| Word::new(file, false, 0..0))));
        if depth > 0 {
            inner_lines
                .extend(words.iter().map(|word| word.text.clone()).filter(|text| text.contains([' ', ';', '\n'])));
            words.extend(
                inner_lines.into_iter().flat_map(|line| Self::Shell(line).words_down_to(depth - 1, runs_output)),
            );
        }
        words.extend(Vec::from_iter(words.iter().filter_map(Word::assigned)));
        words
    }

    /// Marks what `words` list after `for NAME in`, if this runs `$NAME`.
    fn mark_lists_that_are_run(&self, words: &mut [Word]) {
        let run = Vec::from_iter(self.words().into_iter().filter(|word| word.is_run || word.is_program));
        let names =
            Vec::from_iter(run.iter().filter_map(|it| Some(it.text.strip_prefix('$')?.trim_matches(['{', '}']))));
        for command in words.chunk_by_mut(|_, next| !next.begins_command) {
            let program = command.iter().position(|word| word.is_program).unwrap_or_default();
            if let [keyword, name, _, list @ ..] = &mut command[program..]
                && keyword.text == "for"
                && names.contains(&&*name.text)
            {
                list.iter_mut().for_each(|word| word.is_run = true);
            }
        }
    }

    /// Only running it would tell which folder a relative path starts at. These are all that it could be: `starts`,
    /// and what its `words` at any depth change to or keep in a variable.
    #[expect(clippy::disallowed_methods, reason = "a hook's folders")]
    pub fn folders(words: &[Word], mut starts: Vec<PathBuf>) -> Vec<PathBuf> {
        let entered = words.windows(2).filter(|pair| is_listed("cd pushd", &pair[0].text));
        let assigned = words.iter().filter_map(Word::assigned).map(|value| value.text);
        for folder in assigned.chain(entered.map(|pair| pair[1].text.clone())) {
            for path in Vec::from_iter(starts.iter().map(|start| start.join(&folder))) {
                if starts.len() < MAX_FOLDERS && !starts.contains(&path) && path.is_dir() {
                    starts.push(path);
                }
            }
        }
        starts
    }

    /// A script that it hands to an interpreter, that does not exist, and that it does not first look for.
    #[expect(clippy::disallowed_methods, reason = "the user's own scripts")]
    pub fn missing_script(&self, project: &Path, home: Option<&Path>) -> Option<PathBuf> {
        let (words, folders) = (self.words(), Self::folders(&self.words_at_any_depth(), vec![project.into()]));
        let run = words.iter().filter(|word| word.is_run && !word.text.contains(char::is_whitespace));
        let is_looked_for = |script: &Word| words.iter().any(|word| word.is_data && word.text == script.text);
        run.filter(|word| !is_looked_for(word))
            .filter_map(|word| word.path(project, home))
            .filter(|path| path.is_absolute() || has_script_extension(path))
            .find(|path| !folders.iter().any(|folder| folder.join(path).exists()))
            .map(|path| project.join(path))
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

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// `text` with `./` for each expansion. The commands that those run, and their defaults, are added to `lines`.
fn without_expansions(text: &str, lines: &mut Vec<String>) -> String {
    // Each pass takes the innermost, as in `$(cd $(…) && pwd)`.
    (0..MAX_DEPTH).fold(text.to_owned(), |text, _| {
        for found in EXPANSION.find_iter(&text).map(|found| found.as_str()) {
            let default = || Some(found.split_once(":-")?.1);
            let inner = found.strip_prefix("$(").or(found.strip_prefix('`')).or_else(default);
            lines.extend(inner.and_then(|inner| inner.strip_suffix([')', '`', '}'])).map(str::to_owned));
        }
        EXPANSION.replace_all(&text, "./").into_owned()
    })
}
