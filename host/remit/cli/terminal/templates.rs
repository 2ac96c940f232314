//! Prompt templates: each Markdown file in `~/.agents/prompts` is a slash command.

use remit::Host;
use remit::catalog::{Diagnostic, Page, ambient_markdown_files};
use remit::protocol::text::one_line;

pub fn load(host: &Host, is_taken: impl Fn(&str) -> bool) -> Vec<Result<Page, Diagnostic>> {
    let documents = host.paths.user_agents().map(|agents| ambient_markdown_files(&agents.join("prompts")));
    let parse = |document: remit::catalog::Document| {
        let mut template = Page::parse(&document)?;
        template.name = one_line(&document.name, 60).replace(char::is_whitespace, "-");
        if is_taken(&template.name) {
            let message = format!("/{} is one of Remit's own commands; rename this file", template.name);
            return Err(Diagnostic { file: document.source, line: None, message });
        }
        if template.description.is_empty() {
            template.description = one_line(&template.body, 80);
        }
        Ok(template)
    };
    documents.into_iter().flatten().map(|document| parse(document?)).collect()
}

/// `body` with `$ARGUMENTS` or `$@` replaced by `arguments`, and `$1` to `$9` by their words. If it has none of these,
/// the arguments follow it.
pub fn expand(body: &str, arguments: &str) -> String {
    let words = words(arguments);
    let mut pieces = body.trim().split('$');
    let (mut text, mut has_placeholder) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let (value, length) = match piece.as_bytes() {
            _ if piece.starts_with("ARGUMENTS") => (arguments, "ARGUMENTS".len()),
            [b'@', ..] => (arguments, 1),
            // `$100` is an amount.
            [digit @ b'1'..=b'9', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit) => {
                (words.get(usize::from(digit - b'1')).copied().unwrap_or_default(), 1)
            }
            _ => ("$", 0),
        };
        has_placeholder |= length > 0;
        text.extend([value, &piece[length..]]);
    }
    if has_placeholder || arguments.is_empty() { text } else { format!("{text}\n\n{arguments}") }
}

/// Split at spaces, except between double quotes.
fn words(arguments: &str) -> Vec<&str> {
    let mut words = vec![];
    for (index, piece) in arguments.split('"').enumerate() {
        if index % 2 == 1 { words.push(piece) } else { words.extend(piece.split_whitespace()) }
    }
    words
}
