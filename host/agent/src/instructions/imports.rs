//! The `@path` words of a Markdown file.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

const MAX_IMPORTS: usize = 100;

/// What `markdown` may import, in order. Code is only quoted, and imports nothing.
pub(super) fn of(markdown: &str) -> Vec<String> {
    if !markdown.contains('@') {
        return vec![];
    }
    let (mut prose, mut is_in_code) = (String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(text) if !is_in_code => prose += &text,
            _ => prose.push(' '),
        }
    }
    let words = prose.split_whitespace().filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
    let paths = words.map(|path| path.trim_end_matches([',', '.', ':', ';', '?', '!', ')']));
    paths.filter(|path| !path.is_empty()).take(MAX_IMPORTS).map(Into::into).collect()
}
