//! A list to choose from, and a one-line field.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::console::{Cursor, cancels, control};
use crate::view::text::Page;
use crate::view::text::style::{ACCENT, FAINT, PLAIN, STRONG, span};

const MAX_SHOWN: usize = 12;

#[derive(Default)]
pub struct Field {
    pub text: String,
    pub is_secret: bool,
}

impl Field {
    pub fn press(&mut self, key: KeyEvent) {
        match key.code {
            _ if control(&key) == Some('u') => self.text.clear(),
            KeyCode::Backspace => drop(self.text.pop()),
            KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => self.text.push(character),
            _ => {}
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.text += &text.trim().replace('\n', " ");
    }

    /// Shows `label` and as much of the end of the text as fits.
    pub fn draw(&self, page: &mut Page, label: &str) -> Cursor {
        let (mut room, mut shown) = (page.room().saturating_sub(label.width() + 1), vec![]);
        for character in self.text.chars().rev().map(|character| if self.is_secret { '•' } else { character }) {
            let Some(left) = room.checked_sub(character.to_string().width()) else { break };
            room = left;
            shown.push(character);
        }
        page.clip([Span::styled(label, STRONG), Span::raw(String::from_iter(shown.iter().rev()))]);
        page.lines.last().map(|line| (page.lines.len() - 1, line.width()))
    }
}

pub struct Item<T> {
    pub label: String,
    pub detail: String,
    pub value: T,
}

impl<T> Item<T> {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, value: T) -> Self {
        Self { label: label.into(), detail: detail.into(), value }
    }
}

pub enum Picked<T> {
    Nothing,
    Cancelled,
    Item(T),
}

pub struct Picker<T> {
    title: String,
    items: Vec<Item<T>>,
    filter: Field,
    /// Among the items that match.
    selected: usize,
    /// Whether it is a question with a few answers, which have numbers and are not filtered.
    is_question: bool,
}

impl<T> Picker<T> {
    pub fn new(title: &str, items: Vec<Item<T>>) -> Self {
        Self { title: format!("{title} "), items, filter: Field::default(), selected: 0, is_question: false }
    }

    /// `y` chooses the first answer, and `n` none.
    pub fn question(title: &str, mut answers: Vec<Item<T>>) -> Self {
        (1..).zip(&mut answers).for_each(|(number, answer)| answer.label.insert_str(0, &format!("{number}. ")));
        Self { is_question: true, ..Self::new(title, answers) }
    }

    /// Where typed and pasted text goes.
    pub fn field(&mut self) -> Option<&mut Field> {
        (!self.is_question).then_some(&mut self.filter)
    }

    pub fn press(&mut self, key: KeyEvent) -> Picked<T> {
        let matching = self.matching();
        let count = matching.len().max(1);
        match key.code {
            _ if cancels(&key) => return Picked::Cancelled,
            KeyCode::Enter if !matching.is_empty() => {
                return Picked::Item(self.items.remove(matching[self.selected % count]).value);
            }
            KeyCode::Up => self.selected = (self.selected + count - 1) % count,
            KeyCode::Down | KeyCode::Tab => self.selected = (self.selected + 1) % count,
            _ if control(&key) == Some('r') => self.selected = (self.selected + 1) % count,
            KeyCode::Char('n' | 'N') if self.is_question => return Picked::Cancelled,
            _ if self.is_question => {
                let number = match key.code.as_char().filter(|_| control(&key).is_none()) {
                    Some('y' | 'Y') => Some(1),
                    other => other.and_then(|digit| digit.to_digit(10)),
                };
                if let Some(number) = number.map(|number| number as usize).filter(|number| (1..=count).contains(number))
                {
                    return Picked::Item(self.items.remove(number - 1).value);
                }
            }
            _ => {
                self.filter.press(key);
                self.selected = 0;
            }
        }
        Picked::Nothing
    }

    fn matching(&self) -> Vec<usize> {
        let rank = |(index, item): (usize, &Item<T>)| Some((likeness(&item.label, &self.filter.text)?, index));
        let mut ranked: Vec<_> = self.items.iter().enumerate().filter_map(rank).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, index)| index).collect()
    }

    pub fn draw(&self, page: &mut Page, height: usize) -> Cursor {
        let cursor = self.filter.draw(page, &self.title);
        let (matching, shown) = (self.matching(), height.saturating_sub(6).clamp(1, MAX_SHOWN));
        let selected = self.selected % matching.len().max(1);
        for (place, index) in matching.iter().enumerate().skip((selected + 1).saturating_sub(shown)).take(shown) {
            let Item { label, detail, .. } = &self.items[*index];
            entry(page, place == selected, label.clone(), detail);
        }
        let place = format!("{}/{}", (selected + 1).min(matching.len()), matching.len());
        let hint = match self.is_question {
            true => "a number or enter chooses · esc cancels".into(),
            false => format!("{place} · type to filter · enter chooses · esc cancels"),
        };
        page.clip([span(hint, FAINT)]);
        cursor
    }
}

/// What stands before an entry of a list, and its style.
pub fn selection(is_selected: bool) -> (Span<'static>, Style) {
    if is_selected { (span("❯ ", ACCENT), STRONG) } else { (span("  ", PLAIN), PLAIN) }
}

/// One line of a list.
pub fn entry(page: &mut Page, is_selected: bool, label: String, detail: &str) {
    let (mark, style) = selection(is_selected);
    let detail = (!detail.is_empty()).then(|| span(format!("  {detail}"), FAINT));
    page.clip([mark, span(label, style)].into_iter().chain(detail));
}

/// How well `candidate` fits what was `typed`, 0 being best; `None` unless it holds those letters in order.
pub fn likeness(candidate: &str, typed: &str) -> Option<u8> {
    let mut letters = candidate.bytes();
    typed.bytes().try_for_each(|wanted| letters.any(|letter| letter.eq_ignore_ascii_case(&wanted)).then_some(()))?;
    let place = |text: &str| {
        let is_typed = |part: &[u8]| part.eq_ignore_ascii_case(typed.as_bytes());
        if typed.is_empty() { Some(0) } else { text.as_bytes().windows(typed.len()).position(is_typed) }
    };
    Some(match (place(candidate.rsplit('/').next().unwrap_or(candidate)), place(candidate)) {
        (Some(0), _) | (_, Some(0)) => 0,
        (Some(_), _) => 1,
        (_, Some(_)) => 2,
        _ => 3,
    })
}
