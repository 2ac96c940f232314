//! Styles, and writing them to a terminal. Only the terminal's own palette is used, and no background, so its theme
//! decides the contrast. No text is both bold and coloured: many terminals would brighten it past reading on white.

use std::fmt::Write;
use std::io::IsTerminal;

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

use crate::view::Tone;
use crate::view::highlight::Token;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.add_modifier(Modifier::DIM);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const WARNING: Style = PLAIN.fg(Color::Yellow);
pub const BAD: Style = PLAIN.fg(Color::Red);
pub const DELEGATION: Style = PLAIN.fg(Color::Magenta);

pub fn span(text: impl Into<std::borrow::Cow<'static, str>>, style: Style) -> Span<'static> {
    Span::styled(text, style)
}

impl From<Tone> for Style {
    fn from(tone: Tone) -> Self {
        match tone {
            Tone::Quiet => FAINT,
            Tone::Good => GOOD,
            Tone::Warning => WARNING,
            Tone::Bad => BAD,
            Tone::Busy => ACCENT,
        }
    }
}

impl From<Token> for Style {
    fn from(token: Token) -> Self {
        match token {
            Token::Plain => PLAIN,
            Token::Keyword => DELEGATION,
            Token::String => GOOD,
            Token::Number => ACCENT,
            Token::Comment => FAINT,
        }
    }
}

/// How much of a style a stream can show.
#[derive(Clone, Copy, PartialEq)]
pub enum Paint {
    /// No escapes at all.
    None,
    /// Weight and underlining, but no colour.
    Mono,
    Colour,
}

impl Paint {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        match stream.is_terminal() && variable("TERM") != "dumb" {
            false => Self::None,
            true if variable("NO_COLOR").is_empty() => Self::Colour,
            true => Self::Mono,
        }
    }

    /// Appends `line`, which must come from a [`Page`](super::Page).
    pub fn write(self, line: &Line, out: &mut String) {
        for span in &line.spans {
            let before = out.len();
            for code in self.codes(span.style) {
                let _ = write!(out, "\x1b[{code}m");
            }
            let reset = if out.len() > before { "\x1b[0m" } else { "" };
            out.extend([&*span.content, reset]);
        }
    }

    /// `lines`, each with a newline.
    pub fn text(self, lines: &[Line]) -> String {
        lines.iter().fold(String::new(), |mut out, line| {
            self.write(line, &mut out);
            out + "\n"
        })
    }

    fn codes(self, style: Style) -> impl Iterator<Item = u8> {
        use Modifier as M;
        const MODIFIERS: [(M, u8); 6] =
            [(M::BOLD, 1), (M::DIM, 2), (M::ITALIC, 3), (M::UNDERLINED, 4), (M::REVERSED, 7), (M::CROSSED_OUT, 9)];
        const COLOURS: [(Color, u8); 5] =
            [(Color::Red, 31), (Color::Green, 32), (Color::Yellow, 33), (Color::Magenta, 35), (Color::Cyan, 36)];
        let modifiers = MODIFIERS.iter().filter(move |(it, _)| self != Self::None && style.add_modifier.contains(*it));
        let colours = COLOURS.iter().filter(move |(it, _)| self == Self::Colour && style.fg == Some(*it));
        modifiers.map(|(_, code)| *code).chain(colours.map(|(_, code)| *code))
    }
}
