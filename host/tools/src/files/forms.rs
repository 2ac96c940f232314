//! Unicode's two spellings of a letter such as é: composed, and as a letter with a mark after it. They look the same,
//! and a model writes whichever it likes.

use std::borrow::Cow;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use regex_syntax::ast::{self, Ast};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::{Target, Zone};
use unicode_normalization::UnicodeNormalization;

pub(super) const FORMS: [fn(&str) -> String; 2] = [composed, decomposed];

pub(super) fn composed(text: &str) -> String {
    text.nfc().collect()
}

fn decomposed(text: &str) -> String {
    text.nfd().collect()
}

pub(super) fn composed_path(path: &Path) -> Cow<'_, Path> {
    match path.to_str() {
        Some(text) if !text.is_ascii() => PathBuf::from(composed(text)).into(),
        _ => path.into(),
    }
}

/// The path of `target` with each name that is missing in the form in which the workspace has it. `None` if no name
/// could have another form.
pub(crate) fn as_stored(workspace: &Workspace, target: &Target) -> Option<PathBuf> {
    let relative = target.relative().to_str().filter(|path| !path.is_ascii() && target.zone() == Zone::Workspace)?;
    let mut stored = workspace.root().to_owned();
    for name in relative.split('/') {
        let mut spellings = [name.to_owned(), composed(name), decomposed(name)].into_iter();
        let existing = spellings.find(|name| workspace.unchecked(stored.join(name)).metadata().is_ok());
        stored.push(existing.as_deref().unwrap_or(name));
    }
    Some(stored)
}

/// A regular expression that matches what `pattern` does, with its letters in either form. Classes stay as they are.
pub(super) fn either_form(pattern: &str) -> Cow<'_, str> {
    if pattern.is_ascii() {
        return pattern.into();
    }
    // Composing changes some characters for good, such as the Kelvin sign, so only marks are reason enough.
    let has_marks = pattern.chars().any(unicode_normalization::char::is_combining_mark);
    let mut either = if has_marks { composed(pattern) } else { pattern.to_owned() };
    let Ok(tree) = ast::parse::Parser::new().parse(&either) else { return pattern.into() };
    let Ok(literals) = ast::visit(&tree, Literals::default());
    for literal in literals.iter().rev() {
        let apart = decomposed(&literal.c.to_string());
        if apart.chars().count() > 1 {
            let both = format!("(?:{}|{})", literal.c, regex_syntax::escape(&apart));
            either.replace_range(literal.span.start.offset..literal.span.end.offset, &both);
        }
    }
    // A text may hold the very mixture of forms that the pattern has.
    if has_marks && !pattern.contains("(?") { format!("{either}|{pattern}").into() } else { either.into() }
}

#[derive(Default)]
struct Literals(Vec<ast::Literal>);

impl ast::Visitor for Literals {
    type Output = Vec<ast::Literal>;
    type Err = Infallible;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        if let Ast::Literal(literal) = node {
            self.0.push((**literal).clone());
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }
}
