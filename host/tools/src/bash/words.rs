//! What a command line needs leave for.
//!
//! Only the plainest shell is read: words, quotes, and commands joined by `&&`, `||`, `|`, `;` or a newline. Anything
//! else could hide a command or a write, and needs leave for every command. A full parser would have to agree with
//! bash about all of its syntax to be as safe.

use remit_protocol::{Permission, ToolError};
use remit_sandbox::Grant;
use remit_sandbox::shell::Tier;

use crate::Ask;

/// Redirections that change no file.
const HARMLESS: [&str; 9] =
    ["2>&1", "1>&2", ">&2", "2>/dev/null", "2> /dev/null", ">/dev/null", "> /dev/null", "&>/dev/null", "</dev/null"];

const HISTORY: [&str; 5] = ["git diff", "git log", "git show", "git blame", "git status"];

const KEYWORDS: &str = "! [[ { } case coproc do done elif else esac fi for function if in select then time until while";

/// Programs that run what their arguments say, so that leave for the name alone would be leave for everything.
const RUNNERS: &str = ". alias awk bash builtin bun command dash deno env eval exec export find hash ksh nice node nohup \
                       npx perl php printf python read ruby sed setsid sh source sudo timeout trap uvx watch xargs zsh";

/// Commands that have no reason to write git's data, by their first words.
const SPARE_GIT: &str = "cat,cd,echo,grep,head,ls,pwd,rg,sort,tail,wc,git blame,git diff,git grep,git log,git ls-files,\
                         git rev-parse,git show,git status,cargo build,cargo check,cargo clippy,cargo fmt,cargo test,\
                         pytest,python -m pytest,python3 -m pytest";

/// The needs of `command`, and the prefixes that "allow for this session" would cover.
pub(super) fn ask(command: &str) -> Ask {
    let Some(commands) = split(command) else { return Ask { needs: vec![Permission::Bash(None)], ..Ask::default() } };
    let permissions = |length: fn(&[&str]) -> usize| {
        let mut found = Vec::new();
        for permission in commands.iter().map(|words| Permission::Bash(Some(words[..length(words)].join(" ")))) {
            if !found.contains(&permission) {
                found.push(permission);
            }
        }
        found
    };
    Ask { needs: permissions(|words| words.len()), remember: permissions(prefix_length), ..Ask::default() }
}

/// The commands of `grant` that need no asking, because they only show the repository, as Read shows files. That is
/// so for an agent that can change nothing, may run only listed commands, and has a sandbox to hold it to that.
pub(super) fn history_commands(grant: &Grant, tier: Tier) -> Vec<Permission> {
    let only_looks = !grant.permits(&Permission::Bash(None))
        && !grant.clamp(&Permission::everything()).iter().any(Permission::changes_files);
    if !only_looks || tier == Tier::None {
        return vec![];
    }
    grant.clamp(&HISTORY.map(|command| Permission::Bash(Some(command.into()))))
}

/// Whether `command` is plainly one that leaves git's data alone. This only saves time: if it is wrong, the sandbox
/// refuses the change and says how to ask for it.
pub(super) fn spares_git(command: &str) -> bool {
    let is_listed =
        |words: &Vec<&str>| SPARE_GIT.split(',').any(|start| words.starts_with(&Vec::from_iter(start.split(' '))));
    split(command).is_some_and(|commands| commands.iter().all(is_listed))
}

/// Adds to a grant's refusal why a command that looks allowed is not.
pub(super) fn explain(mut refusal: ToolError, ask: &Ask) -> ToolError {
    if ask.needs == [Permission::Bash(None)] {
        refusal.message += " Only plain commands can match: no $, backticks, redirects, subshells or loops.";
    }
    refusal
}

/// A program and its subcommand; a program alone if only files follow; else every word.
fn prefix_length(words: &[&str]) -> usize {
    let is_name = |word: &&str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
    };
    let program =
        words[0].rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let only_reads = "cat cd diff du echo grep head ls pwd stat tail wc which".split(' ').any(|name| name == words[0]);
    if only_reads {
        1
    } else if is_listed(RUNNERS, program)
        || !is_name(&program)
        || words[0].contains('=')
        || !words.get(1).is_some_and(is_name)
    {
        words.len()
    } else if matches!(words[1], "run" | "exec") {
        words.len().min(3)
    } else {
        2
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of each command, as they were written. `None` if it is not plain.
pub(super) fn split(mut rest: &str) -> Option<Vec<Vec<&str>>> {
    let ends_word =
        |rest: &str| rest.is_empty() || rest.starts_with([' ', '\t', '\n', ';', '|']) || rest.starts_with("&&");
    let mut commands = vec![vec![]];
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let after = |starts: &[&str]| starts.iter().find_map(|start| rest.strip_prefix(start));
        if rest.is_empty() {
            break;
        } else if let Some(after) = after(&["&&", "||", "|", ";", "\n"]) {
            commands.push(vec![]);
            rest = after;
        } else if let Some(after) = after(&HARMLESS).filter(|after| ends_word(after)) {
            rest = after;
        } else {
            let (word, after) = rest.split_at(word_length(rest)?);
            if word.is_empty() || word.starts_with('#') || !ends_word(after) {
                return None;
            }
            commands.last_mut()?.push(word);
            rest = after;
        }
    }
    commands.retain(|words| !words.is_empty());
    // A subscript in an assignment is arithmetic, which runs commands even from inside quotes.
    let is_plain = |words: &Vec<&str>| !is_listed(KEYWORDS, words[0]) && (words[0] == "[" || !words[0].contains('['));
    (commands.len() <= 64 && !commands.is_empty() && commands.iter().all(is_plain)).then_some(commands)
}

fn word_length(text: &str) -> Option<usize> {
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`') => return None,
            (_, '\\') => _ = characters.next().filter(|(_, escaped)| *escaped != '\n')?,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | '\t' | '\n' | ';' | '|' | '&' | '<' | '>' | '(' | ')') => return Some(index),
            (None, _) => {}
        }
    }
    quote.is_none().then_some(text.len())
}
