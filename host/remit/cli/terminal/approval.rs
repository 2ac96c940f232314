//! The permission card. It answers only to keys that were meant for it.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};
use remit::protocol::text::one_line;
use remit::protocol::{Answer, Permission, PermissionRequest};
use remit::tools::Question;
use tokio::sync::oneshot;

use super::console::{Cursor, cancels};
use super::picker::{Field, selection};
use crate::view::text::Page;
use crate::view::text::style::{FAINT, PLAIN, STRONG, WARNING, span};
use crate::view::{View, words};

/// A card takes no key until it has been on screen, with the keyboard still, for this long.
pub const GUARD: Duration = Duration::from_millis(400);
/// The lines of the screen that the command or the diff must leave for the rest.
const RESERVED_LINES: usize = 16;
const MAX_PATHS_NAMED: usize = 3;

/// Each keeps its digit on every card. Letters are not used, since they begin messages.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Once,
    Session,
    Deny,
    AllForSession,
    AllInProject,
    /// One of the choices of a model's question, counted from 0.
    Offered(usize),
    /// An answer to such a question in the user's own words, after so many choices.
    Other(usize),
}

impl Choice {
    fn digit(self) -> usize {
        match self {
            Self::Once => 1,
            Self::Session => 2,
            Self::Deny => 3,
            Self::AllForSession => 4,
            Self::AllInProject => 5,
            Self::Offered(index) | Self::Other(index) => index + 1,
        }
    }
}

pub struct Approval {
    question: Question,
    reply: Option<oneshot::Sender<Answer>>,
    asker: String,
    /// What the asker was told to do.
    job: String,
    /// `None` while the card is not on screen.
    listens_from: Option<Instant>,
    /// Whether the user turned to it from a message that they are writing.
    is_focused: bool,
    selected: usize,
    /// The command or the diff, and the width that it was laid out for.
    detail: (usize, Vec<Line<'static>>),
    scroll: usize,
    window: usize,
    /// Set once the user has chosen to deny.
    pub reason: Option<Field>,
}

impl Approval {
    pub fn new(question: Question, reply: oneshot::Sender<Answer>, view: &View) -> Self {
        let agent = view.asker(question.request.id);
        Self {
            asker: agent.map_or(&question.request.agent, |agent| &agent.id).clone(),
            job: agent.map(|agent| one_line(&agent.description, 60)).unwrap_or_default(),
            question,
            reply: Some(reply),
            listens_from: None,
            is_focused: false,
            selected: 0,
            detail: (0, vec![]),
            scroll: 0,
            window: 0,
            reason: None,
        }
    }

    /// Whether it was answered, or its asker no longer waits.
    pub fn is_over(&self) -> bool {
        self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    pub fn mark_shown(&mut self) {
        self.listens_from.get_or_insert_with(|| Instant::now() + GUARD);
    }

    pub fn hide(&mut self) {
        self.listens_from = None;
    }

    /// When it begins to take keys, if that is still to come.
    pub fn wakes_at(&self) -> Option<Instant> {
        self.listens_from.filter(|from| *from > Instant::now())
    }

    fn choices(&self) -> Vec<Choice> {
        let (request, offered) = (&self.question.request, self.question.choices.len());
        if offered > 0 {
            return (0..offered).map(Choice::Offered).chain([Choice::Other(offered)]).collect();
        }
        let is_offered = |choice: &Choice| match choice {
            Choice::Session => !request.remember.is_empty(),
            Choice::AllForSession | Choice::AllInProject => request.offers_all,
            _ => true,
        };
        let all = [Choice::Once, Choice::Session, Choice::Deny, Choice::AllForSession, Choice::AllInProject];
        all.into_iter().filter(is_offered).collect()
    }

    /// Whether this is a question of the model's, and no request for leave.
    fn is_inquiry(&self) -> bool {
        !self.question.choices.is_empty()
    }

    /// Returns whether it took the key. `at` is when the key was read, and `is_drafting` whether the editor holds text.
    pub fn press(&mut self, key: KeyEvent, at: Instant, is_drafting: bool) -> bool {
        let Some(listens_from) = self.listens_from else { return false };
        let (choices, page) = (self.choices(), self.window.saturating_sub(1).max(1));
        match (key.code, &mut self.reason) {
            (KeyCode::PageDown, _) => self.scroll += page,
            (KeyCode::PageUp, _) => self.scroll = self.scroll.saturating_sub(page),
            (_, reason @ Some(_)) if cancels(&key) => *reason = None,
            (KeyCode::Enter, Some(reason)) => {
                let reason = reason.text.trim().into();
                self.answer(if self.is_inquiry() { Answer::Reply(reason) } else { Answer::Deny(reason) });
            }
            (_, Some(reason)) => reason.press(key),
            (KeyCode::Tab, _) if is_drafting => self.is_focused = !self.is_focused,
            _ if at < listens_from || (is_drafting && !self.is_focused) => return self.pass_on(at),
            (KeyCode::Up, _) => self.selected = self.selected.saturating_sub(1),
            (KeyCode::Down, _) => self.selected = (self.selected + 1).min(choices.len() - 1),
            (KeyCode::Enter, _) if key.modifiers.is_empty() => self.choose(choices[self.selected]),
            (KeyCode::Char(digit @ '1'..='9'), _) if key.modifiers.is_empty() => {
                let chosen = choices.iter().find(|choice| digit.to_digit(10) == Some(choice.digit() as u32));
                chosen.inspect(|choice| self.choose(**choice));
            }
            _ => return self.pass_on(at),
        }
        true
    }

    /// Leaves a key to the editor. The next may be meant for it too, so the guard begins again.
    fn pass_on(&mut self, at: Instant) -> bool {
        (self.listens_from, self.is_focused) = (self.listens_from.max(Some(at + GUARD)), false);
        false
    }

    fn choose(&mut self, choice: Choice) {
        match choice {
            Choice::Once => self.answer(Answer::Once),
            Choice::Session => self.answer(Answer::Session),
            Choice::AllForSession => self.answer(Answer::AllForSession),
            Choice::AllInProject => self.answer(Answer::AllInProject),
            Choice::Offered(index) => self.answer(Answer::Reply(self.question.choices[index].clone())),
            Choice::Deny | Choice::Other(_) => self.reason = Some(Field::default()),
        }
    }

    fn answer(&mut self, answer: Answer) {
        let _ = self.reply.take().map(|reply| reply.send(answer));
    }

    pub fn draw(&mut self, page: &mut Page, height: usize, is_drafting: bool) -> Cursor {
        page.indent(span("┃ ", WARNING), span("┃ ", WARNING));
        let request = &self.question.request;
        let title = match proposal(request) {
            _ if self.is_inquiry() => "A question for you".into(),
            Some(noun) => format!("Approve this {noun}?"),
            None if request.stage.is_some() => format!("A command of {} asks to change the workspace", self.asker),
            None => format!("{} asks to use {}", self.asker, request.tool),
        };
        let behind = Some(self.question.behind()).filter(|behind| *behind > 0);
        let job = (!self.job.is_empty()).then(|| span(format!(" · {}", self.job), FAINT));
        page.clip_before(
            [span(title, STRONG)].into_iter().chain(job),
            behind.map(|behind| span(format!(" · {behind} more waiting"), STRONG)),
        );
        let reserved = RESERVED_LINES + if request.offers_all { 2 } else { 0 };
        self.draw_detail(page, height.saturating_sub(reserved).max(3));
        let cursor = match &self.reason {
            Some(words) if self.is_inquiry() => {
                let cursor = words.draw(page, "Answer: ");
                page.clip([span("enter sends it · esc goes back", FAINT)]);
                cursor
            }
            Some(reason) => {
                let cursor = reason.draw(page, "Why? ");
                page.clip([span("enter denies, with or without a reason · esc goes back", FAINT)]);
                cursor
            }
            None => {
                self.draw_choices(page, is_drafting && !self.is_focused);
                None
            }
        };
        page.outdent();
        cursor
    }

    fn draw_detail(&mut self, page: &mut Page, window: usize) {
        if self.detail.0 != page.room() {
            self.detail = (page.room(), detail(&self.question, page.room()).lines);
        }
        let lines = &self.detail.1;
        (self.window, self.scroll) = (window, self.scroll.min(lines.len().saturating_sub(window)));
        let end = lines.len().min(self.scroll + window);
        page.append(&lines[self.scroll..end]);
        if lines.len() > window {
            let place = format!("lines {}-{end} of {} · pgdn and pgup scroll", self.scroll + 1, lines.len());
            page.clip([span(place, STRONG)]);
        } else {
            page.blank();
        }
    }

    fn draw_choices(&self, page: &mut Page, is_turned_away: bool) {
        let request = &self.question.request;
        let listens = self.listens_from.is_some() && self.wakes_at().is_none() && !is_turned_away;
        for (index, choice) in self.choices().iter().enumerate() {
            let label = match (choice, proposal(request)) {
                (Choice::Offered(index), _) => one_line(&self.question.choices[*index], usize::MAX),
                (Choice::Other(_), _) => "Something else".into(),
                (Choice::Once, Some(_)) => "Approve, and begin the work".into(),
                (Choice::Deny, Some(_)) => "Ask for changes".into(),
                (Choice::Once, None) => "Allow once".into(),
                (Choice::Deny, None) => "Deny, and say why".into(),
                (Choice::AllForSession, _) => "Allow all edits and sandboxed commands for this session".into(),
                (Choice::AllInProject, _) => "Allow them always in this project".into(),
                (Choice::Session, _) => {
                    format!("Allow {} for this session: {}", request.agent, words::listed(&request.remember))
                }
            };
            // Wrapped and not cut, since it says what is granted.
            let (mark, style) = selection(listens && index == self.selected);
            let digit = span(format!("{} ", choice.digit()), style);
            page.hanging(mark, |page| page.hanging(digit, |page| page.say(&label, style)));
        }
        let hint = match (listens, is_turned_away) {
            (true, _) => "press a number, or ↑↓ and enter · esc interrupts",
            (_, true) => "you are writing a message · tab turns to this card",
            _ => "…",
        };
        page.clip([span(hint, FAINT)]);
    }
}

/// What is submitted for approval, if this is no request for a permission.
fn proposal(request: &PermissionRequest) -> Option<&'static str> {
    request.needs.is_empty().then_some(if request.tool == "SubmitGoal" { "goal" } else { "plan" })
}

fn detail(Question { request, arguments, diffs, choices, .. }: &Question, width: usize) -> Page {
    let mut page = Page::new(width);
    if !choices.is_empty() {
        page.exact([Span::raw(&request.detail)]);
        return page;
    }
    // A plan has been printed whole, just above.
    if proposal(request).is_some() {
        return page;
    }
    // It may be running already, and be asking to reach a host.
    let command = arguments.get("command").and_then(|command| command.as_str()).filter(|_| request.tool == "Bash");
    // With no colours, so that no part of it can be made to look like a comment.
    let show_command = |page: &mut Page| {
        command.inspect(|command| page.hanging(span("$ ", FAINT), |page| page.exact([Span::styled(*command, STRONG)])));
    };
    match request.stage {
        Some(stage) => {
            show_command(&mut page);
            page.say(stage.explanation(), FAINT);
        }
        None => page.prose([span("Needs ", FAINT), span(needs(&request.needs), PLAIN)]),
    }
    if !diffs.is_empty() {
        page.diff(diffs, "", usize::MAX);
    } else if command != Some(request.detail.as_str()) {
        page.exact([Span::raw(&request.detail)]);
    }
    if request.stage.is_none() {
        show_command(&mut page);
    }
    page
}

/// The needs, with those that the command or the diff spells out put shortly.
fn needs(needs: &[Permission]) -> String {
    let edits = needs.iter().filter(|need| matches!(need, Permission::Edit(_))).count();
    let mut names = vec![];
    for need in needs {
        let name = match need {
            Permission::Bash(_) => "bash".into(),
            Permission::Edit(_) if edits > MAX_PATHS_NAMED => format!("edit ({edits} paths)"),
            need => need.to_string(),
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(", ")
}
