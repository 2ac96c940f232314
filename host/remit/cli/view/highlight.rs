//! Colouring code by its words, strings, numbers and comments. It needs no grammars, so it costs nothing to start.

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Plain,
    Keyword,
    String,
    Number,
    Comment,
}

struct Language {
    names: &'static str,
    line_comment: Option<&'static str>,
    block_comments: bool,
    /// The longest first. Only a backtick and triple quotes span lines.
    quotes: &'static [&'static str],
    keywords: &'static str,
}

const C_LIKE: Language = Language {
    names: "c h cpp c++ cc hpp cs csharp java kotlin kt scala swift dart zig php css proto",
    line_comment: Some("//"),
    block_comments: true,
    quotes: &["\"", "'"],
    keywords: "abstract auto bool break case catch char class const continue default do double else enum extends false \
               final float for fun func function if implements import int interface let long namespace new null \
               override package private protected public return static struct switch this throw true try typedef \
               unsigned using val var void while",
};

const SCRIPT: Language = Language {
    names: "sh bash zsh shell console dockerfile make makefile",
    line_comment: Some("#"),
    block_comments: false,
    quotes: &["\"", "'"],
    keywords: "case do done elif else esac exit export fi for function if in local return set then until while",
};

const LANGUAGES: [Language; 9] = [
    C_LIKE,
    SCRIPT,
    Language {
        names: "rust rs",
        quotes: &["'\"'", "\""],
        keywords: "as async await break const continue crate dyn else enum false fn for if impl in let loop match mod \
                   move mut pub ref return self Self static struct super trait true type unsafe use where while",
        ..C_LIKE
    },
    Language {
        names: "javascript js jsx mjs typescript ts tsx json jsonc",
        quotes: &["\"", "'", "`"],
        keywords: "as async await break case catch class const continue default else enum export extends false \
                   finally for from function if import in instanceof interface let new null of return switch this \
                   throw true try type typeof undefined var while yield",
        ..C_LIKE
    },
    Language {
        names: "go golang",
        quotes: &["\"", "'", "`"],
        keywords: "break case chan const continue default defer else false for func go if import interface map nil \
                   package range return select struct switch true type var",
        ..C_LIKE
    },
    Language {
        names: "sql",
        line_comment: Some("--"),
        keywords: "AND AS BY CREATE DELETE FROM GROUP INSERT INTO JOIN LIMIT NOT NULL ON OR ORDER SELECT SET TABLE \
                   UPDATE VALUES WHERE WITH",
        ..C_LIKE
    },
    Language {
        names: "python py",
        quotes: &["\"\"\"", "'''", "\"", "'"],
        keywords: "and as assert async await break class continue def del elif else except False finally for from if \
                   import in is lambda None not or pass raise return True try while with yield",
        ..SCRIPT
    },
    Language {
        names: "ruby rb",
        keywords: "begin case class def do else elsif end false if module nil require rescue return self true unless \
                   when while yield",
        ..SCRIPT
    },
    Language { names: "yaml yml toml ini", keywords: "false null true", ..SCRIPT },
];

/// `code` in pieces that join up to all of it. An unknown language is one plain piece.
pub fn tokens<'a>(language: &str, code: &'a str) -> Vec<(Token, &'a str)> {
    let name = language.split([' ', ',']).next().unwrap_or_default();
    let is_named = |language: &&Language| language.names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    let Some(language) = LANGUAGES.iter().find(is_named) else { return vec![(Token::Plain, code)] };
    let keywords: Vec<_> = language.keywords.split(' ').collect();
    let (mut pieces, mut plain_from, mut at) = (vec![], 0, 0);
    while at < code.len() {
        let (token, length) = language.next(&keywords, &code[..at], &code[at..]);
        if token != Token::Plain {
            pieces.extend([(Token::Plain, &code[plain_from..at]), (token, &code[at..at + length])]);
            plain_from = at + length;
        }
        at += length;
    }
    pieces.push((Token::Plain, &code[plain_from..]));
    pieces
}

impl Language {
    /// The token that `rest` begins with, and its length.
    fn next(&self, keywords: &[&str], before: &str, rest: &str) -> (Token, usize) {
        // `$#` and `https://` begin no comment.
        let may_comment = before.is_empty() || before.ends_with(char::is_whitespace);
        if may_comment && self.line_comment.is_some_and(|mark| rest.starts_with(mark)) {
            return (Token::Comment, rest.find('\n').unwrap_or(rest.len()));
        }
        if self.block_comments && rest.starts_with("/*") {
            return (Token::Comment, rest.find("*/").map_or(rest.len(), |end| end + 2));
        }
        if let Some(quote) = self.quotes.iter().find(|quote| rest.starts_with(**quote)) {
            return (Token::String, string_length(quote, rest));
        }
        match rest.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(rest.len()) {
            0 => (Token::Plain, rest.ceil_char_boundary(1)),
            length if rest.starts_with(|first: char| first.is_ascii_digit()) => (Token::Number, length),
            length if keywords.contains(&&rest[..length]) => (Token::Keyword, length),
            length => (Token::Plain, length),
        }
    }
}

fn string_length(quote: &str, text: &str) -> usize {
    // Rust's character literal for a quote is whole as it stands.
    if quote == "'\"'" {
        return quote.len();
    }
    let spans_lines = quote == "`" || quote.len() > 1;
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' if !spans_lines => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    text.len()
}
