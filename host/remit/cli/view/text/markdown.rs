//! Markdown on a page. Each top-level block is rendered by itself, so a reply that is printed block by block as it
//! streams looks the same as one that is printed whole.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::style::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG, span};
use super::{Page, width};
use crate::view::{MARKDOWN, highlight};

const COLUMN_GAP: &str = "  ";

/// Where each top-level block of `text` begins, the first apart.
fn boundaries(text: &str) -> Vec<usize> {
    let (mut starts, mut depth) = (vec![], 0);
    for (event, range) in Parser::new_ext(text, MARKDOWN).into_offset_iter() {
        if depth == 0 {
            starts.push(text[..range.start].rfind('\n').map_or(0, |newline| newline + 1));
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    starts.dedup();
    starts.into_iter().skip(1).collect()
}

/// How much of a streaming `text` lies in blocks that more text cannot change.
pub fn finished(text: &str) -> usize {
    let whole_lines = &text[..text.rfind('\n').map_or(0, |newline| newline + 1)];
    boundaries(whole_lines).pop().unwrap_or(0)
}

impl Page {
    pub fn markdown(&mut self, text: &str) {
        let mut start = 0;
        for end in boundaries(text).into_iter().chain([text.len()]) {
            if start > 0 {
                self.blank();
            }
            let mut parser = Parser::new_ext(&text[start..end], MARKDOWN);
            let mut block = Block::default();
            parser.by_ref().for_each(|event| block.take(self, event));
            let mut definitions: Vec<_> = parser.reference_definitions().iter().collect();
            definitions.sort_by_key(|(_, definition)| definition.span.start);
            for (label, definition) in definitions {
                self.say(&format!("[{label}]: {}", definition.dest), FAINT);
            }
            start = end;
        }
    }

    fn fenced(&mut self, language: &str, code: &str) {
        let code = code.strip_suffix('\n').unwrap_or(code);
        self.clip([span(format!("```{language}"), FAINT)]);
        if matches!(language, "diff" | "patch") {
            for line in code.lines() {
                let style = if line.starts_with('+') {
                    GOOD
                } else if line.starts_with('-') {
                    BAD
                } else {
                    PLAIN
                };
                self.code([Span::styled(line, style)]);
            }
        } else {
            self.highlighted(language, code);
        }
        self.clip([span("```", FAINT)]);
    }

    pub fn highlighted(&mut self, language: &str, code: &str) {
        self.code(highlight::tokens(language, code).into_iter().map(|(token, text)| Span::styled(text, token)));
    }

    /// Rows of cells, the first being the heading. One that is too wide is written a cell to a line.
    pub fn table(&mut self, rows: Vec<Vec<Vec<Span>>>) {
        let Some((heading, body)) = rows.split_first() else { return };
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &Vec<_>| width(cell)).max();
        let widths: Vec<_> = (0..heading.len()).filter_map(widest).collect();
        if widths.iter().map(|width| width + COLUMN_GAP.len()).sum::<usize>() > self.room() && !body.is_empty() {
            for (index, row) in body.iter().enumerate() {
                if index > 0 {
                    self.blank();
                }
                for (label, cell) in heading.iter().zip(row) {
                    self.prose(label.iter().chain([&span(": ", FAINT)]).chain(cell).cloned());
                }
            }
            return;
        }
        let rule: Vec<_> = widths.iter().map(|width| vec![span("─".repeat(*width), FAINT)]).collect();
        for row in [heading, &rule].into_iter().chain(body) {
            let mut spans = vec![];
            for (cell, room) in row.iter().zip(&widths) {
                spans.extend(cell.iter().cloned());
                spans.push(span(" ".repeat(room - width(cell)) + COLUMN_GAP, PLAIN));
            }
            spans.pop();
            self.exact(spans);
        }
    }
}

/// A top-level block, part of the way through.
#[derive(Default)]
struct Block<'a> {
    spans: Vec<Span<'a>>,
    styles: Vec<Style>,
    /// For each open list, its next number if it has numbers.
    lists: Vec<Option<u64>>,
    /// For each open link, its address and where its text begins.
    links: Vec<(String, usize)>,
    language: String,
    table: Vec<Vec<Vec<Span<'a>>>>,
    follows_paragraph: bool,
}

impl<'a> Block<'a> {
    fn take(&mut self, page: &mut Page, event: Event<'a>) {
        let style = self.styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => {
                let added = self.open(page, tag);
                self.styles.push(style.patch(added));
            }
            Event::End(tag) => {
                self.styles.pop();
                self.close(page, tag);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.spans.push(Span::styled(text, style))
            }
            Event::Code(text) => self.spans.push(Span::styled(text, style.patch(ACCENT))),
            // Models break lines where they mean them to be broken.
            Event::SoftBreak | Event::HardBreak => self.spans.push(span("\n", PLAIN)),
            Event::Rule => page.clip([span("─".repeat(page.room().min(40)), FAINT)]),
            Event::TaskListMarker(done) => self.spans.push(span(if done { "[x] " } else { "[ ] " }, FAINT)),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn open(&mut self, page: &mut Page, tag: Tag) -> Style {
        match tag {
            Tag::Emphasis => return PLAIN.add_modifier(Modifier::ITALIC),
            Tag::Strong | Tag::TableHead => return STRONG,
            Tag::Strikethrough => return PLAIN.add_modifier(Modifier::CROSSED_OUT),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.spans.len()));
                return PLAIN.add_modifier(Modifier::UNDERLINED);
            }
            _ => self.flush(page),
        }
        if std::mem::take(&mut self.follows_paragraph) && tag == Tag::Paragraph {
            page.blank();
        }
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => return STRONG.add_modifier(Modifier::UNDERLINED),
            Tag::Heading { .. } => return STRONG,
            Tag::BlockQuote(_) => page.indent(span("│ ", FAINT), span("│ ", FAINT)),
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => self.language = language.into_string(),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let blank = span(" ".repeat(mark.chars().count()), PLAIN);
                page.indent(span(mark, FAINT), blank);
            }
            Tag::Table(_) => self.table = vec![vec![]],
            Tag::TableRow => self.table.push(vec![]),
            _ => {}
        }
        PLAIN
    }

    fn close(&mut self, page: &mut Page, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            // The address is always shown, so that a link cannot pass for another.
            TagEnd::Link | TagEnd::Image => {
                if let Some((address, _)) =
                    self.links.pop().filter(|(address, start)| self.text_from(*start) != *address)
                {
                    self.spans.push(span(format!(" ({address})"), FAINT));
                }
            }
            TagEnd::CodeBlock => {
                page.fenced(&std::mem::take(&mut self.language), &self.text_from(0));
                self.spans.clear();
            }
            TagEnd::HtmlBlock => {
                page.exact([Span::raw(self.text_from(0).trim_end())]);
                self.spans.clear();
            }
            TagEnd::TableCell => self.table.last_mut().into_iter().for_each(|row| row.push(self.spans.split_off(0))),
            TagEnd::Table => page.table(std::mem::take(&mut self.table)),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.flush(page);
                page.outdent();
            }
            _ => self.flush(page),
        }
        self.follows_paragraph = tag == TagEnd::Paragraph;
    }

    fn text_from(&self, start: usize) -> String {
        self.spans.iter().skip(start).map(|span| &*span.content).collect()
    }

    fn flush(&mut self, page: &mut Page) {
        if !self.spans.is_empty() {
            page.prose(self.spans.drain(..));
        }
    }
}
