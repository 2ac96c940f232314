//! Whether a command line names a denied command.
//!
//! This limits only what is typed: a script, an alias or a variable can still run the program. It errs towards refusing.

use remit_protocol::ToolError;
use remit_protocol::text::fits;
use remit_sandbox::Workspace;

use super::words;

/// Words after which another command follows, perhaps after options.
const LEADERS: &str = "! bash builtin command dash do doas elif else env eval exec find if ionice nice nohup setsid sh \
                       stdbuf sudo then time timeout until watch while xargs zsh";

const MAX_LEADING_WORDS: usize = 32;

/// Refuses a line in which a command begins with the words of a deny.
pub(super) fn check(workspace: &Workspace, line: &str) -> Result<(), ToolError> {
    let denying = workspace.denies().commands().find(|(_, prefix)| names_command(line, prefix));
    denying.map_or(Ok(()), |(deny, _)| Err(deny.refusal("This command")))
}

/// Whether a command in `line` appears to begin with the words of `prefix`, in which `*` stands for any text.
pub fn names_command(line: &str, prefix: &str) -> bool {
    let prefix = Vec::from_iter(prefix.split_whitespace()).join(" ");
    let with_arguments = format!("{prefix} *");
    let mut commands = commands_in(line).into_iter().chain(commands_in(&with_whole_words(line)));
    commands.any(|command| fits(&prefix, &command) || fits(&with_arguments, &command))
}

/// `line` with nothing inside a word that could be taken for its end, as the spaces of `-C "$(pwd)/my dir"` could.
fn with_whole_words(line: &str) -> String {
    let mut kept = String::with_capacity(line.len());
    // What ends each of the quotes and expansions that are open.
    let mut closers = Vec::new();
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let was_inside = !closers.is_empty();
        match (closers.last(), character) {
            (Some(closer), _) if *closer == character => _ = closers.pop(),
            (Some('\''), _) => {}
            (_, '\\') => {
                kept.extend(characters.next().filter(|escaped| *escaped != '\n').map(within_word));
                continue;
            }
            (_, '$') if let Some(opener) = characters.next_if(|next| "({".contains(*next)) => {
                closers.push(if opener == '(' { ')' } else { '}' });
            }
            (Some('"'), '\'') => {}
            (_, '"' | '\'' | '`') => closers.push(character),
            _ => {}
        }
        kept.push(if was_inside || !closers.is_empty() { within_word(character) } else { character });
    }
    kept
}

fn within_word(character: char) -> char {
    if character.is_alphanumeric() || "-_./=:".contains(character) { character } else { '_' }
}

/// Each command that `line` appears to run, without quotes and with single spaces.
fn commands_in(line: &str) -> Vec<String> {
    // A plain line is read exactly, so that a commit message which mentions a command is not taken for it.
    let plain = words::split(line).filter(|commands| !commands.iter().any(|words| leads(words[0])));
    let line = line.replace("\\\n", "");
    let loosely = || line.split([';', '&', '|', '\n', '(', ')', '{', '}', '`']).map(str::to_owned).collect();
    let pieces: Vec<String> = plain.map_or_else(loosely, |plain| plain.iter().map(|words| words.join(" ")).collect());
    pieces.into_iter().flat_map(|piece| readings(&piece.replace(['"', '\'', '\\'], ""))).collect()
}

/// `command` as it stands, and without its program's folder and the options before a subcommand. If it leads to
/// another, so for each of its endings.
fn readings(command: &str) -> Vec<String> {
    let words = Vec::from_iter(command.split_whitespace());
    let starts = if words.first().is_some_and(|first| leads(first)) { MAX_LEADING_WORDS } else { 1 };
    let from = |start: usize| {
        let (name, arguments) = (program(words[start]), &words[start + 1..]);
        let shortened = (0..=leading_options(arguments)).map(move |skipped| [&[name], &arguments[skipped..]].concat());
        shortened.map(|words| words.join(" ")).chain([words[start..].join(" ")])
    };
    (0..starts.min(words.len())).flat_map(from).collect()
}

/// How many of `arguments` could be options and their values, as `-C .` is in `git -C . push`.
fn leading_options(arguments: &[&str]) -> usize {
    let mut may_be_value = false;
    let is_option_or_value = |word: &&&str| {
        let is_option = word.starts_with(['-', '+']);
        // What follows `python -m` is another program.
        let belongs = (is_option || may_be_value) && **word != "-m";
        may_be_value = is_option && !word.contains('=') && !word.starts_with("--no-");
        belongs
    };
    arguments.iter().take(MAX_LEADING_WORDS).take_while(is_option_or_value).count()
}

/// Whether a command can follow `word`: a wrapper, a keyword, an assignment or a redirection.
fn leads(word: &str) -> bool {
    word.contains(['=', '<', '>']) || LEADERS.split(' ').any(|leader| leader == program(word))
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
