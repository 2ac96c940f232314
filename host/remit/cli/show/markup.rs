//! The only two ways in which a session's text enters the page: escaped, or as Markdown with a fixed set of tags.

use std::fmt::{self, Display, Write};

use askama::filters::{Escaper, Html};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use remit::protocol::text::visible;

use crate::view::MARKDOWN;
use crate::view::highlight::{self, Token};

/// The templates' escaper. Beyond HTML's own characters, it shows those that would reorder or hide text.
#[derive(Clone, Copy)]
pub struct Text;

impl Escaper for Text {
    fn write_escaped_str<W: Write>(&self, out: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(out, &visible(text))
    }
}

pub struct Markdown<'a>(pub &'a str);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // For each open tag, its name and the address of a link.
        let mut open: Vec<(&str, Option<String>)> = vec![];
        let (mut language, mut in_heading_row) = (String::new(), false);
        for event in Parser::new_ext(self.0, MARKDOWN) {
            match event {
                Event::Start(tag) => {
                    in_heading_row = tag == Tag::TableHead || (in_heading_row && tag != Tag::TableRow);
                    let name = name_of(&tag, in_heading_row);
                    match &tag {
                        Tag::List(Some(first)) => write!(f, "<ol start={first}>")?,
                        _ => write!(f, "<{name}>")?,
                    }
                    let mut address = None;
                    match tag {
                        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                            address = Some(dest_url.into_string())
                        }
                        Tag::CodeBlock(CodeBlockKind::Fenced(name)) => language = name.into_string(),
                        _ => {}
                    }
                    open.push((name, address));
                }
                Event::End(_) => {
                    let Some((name, address)) = open.pop() else { continue };
                    language.clear();
                    write!(f, "</{name}>")?;
                    // Written out and never linked: an address from a model can carry data away.
                    address.map_or(Ok(()), |address| element(f, "small", &format!(" ({address})")))?;
                }
                Event::Text(text) => code(f, &language, &text)?,
                Event::Html(text) | Event::InlineHtml(text) => Text.write_escaped_str(&mut *f, &text)?,
                Event::Code(text) => element(f, "code", &text)?,
                Event::SoftBreak | Event::HardBreak => f.write_str("<br>")?,
                Event::Rule => f.write_str("<hr>")?,
                Event::TaskListMarker(done) => f.write_str(if done { "☑ " } else { "☐ " })?,
                Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
            }
        }
        Ok(())
    }
}

fn name_of(tag: &Tag, in_heading_row: bool) -> &'static str {
    match tag {
        Tag::Paragraph => "p",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell if in_heading_row => "th",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "span",
    }
}

fn element(f: &mut fmt::Formatter<'_>, name: &'static str, text: &str) -> fmt::Result {
    write!(f, "<{name}>")?;
    Text.write_escaped_str(&mut *f, text)?;
    write!(f, "</{name}>")
}

fn code(f: &mut fmt::Formatter<'_>, language: &str, text: &str) -> fmt::Result {
    for (token, piece) in highlight::tokens(language, text) {
        let (before, after) = match token {
            Token::Plain => ("", ""),
            Token::Keyword => ("<span class=keyword>", "</span>"),
            Token::String => ("<span class=good>", "</span>"),
            Token::Number => ("<span class=busy>", "</span>"),
            Token::Comment => ("<span class=quiet>", "</span>"),
        };
        f.write_str(before)?;
        Text.write_escaped_str(&mut *f, piece)?;
        f.write_str(after)?;
    }
    Ok(())
}
