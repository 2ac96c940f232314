//! `/permissions`: what needs no asking, and taking an answer back.

use anyhow::{Context, Result};
use remit::tools::{Approval, Standing};

use super::{App, Choice};
use crate::terminal::picker::{Item, Picker};
use crate::view::text::style::FAINT;
use crate::view::{Tone, words};

impl App {
    pub(super) fn permissions(&mut self, _: &str) -> Result<()> {
        let tools = self.conversation.session.tools().clone();
        let (allowed, answers) = (tools.consent().allowed_from_start(), tools.consent().standing());
        self.print(|page| {
            let asked = match tools.consent().approval() {
                Approval::Effects => "Sandboxed commands run unasked. A change that is not allowed waits for you.",
                Approval::Commands => "You are asked before each command.",
            };
            page.say(asked, FAINT);
            if !allowed.is_empty() {
                page.say(&format!("Allowed by the config or a flag: {}", words::listed(allowed)), FAINT);
            }
            if answers.is_empty() {
                page.say("No answer of yours allows more.", FAINT);
            }
        });
        let item = |answer: Standing| {
            let (label, detail) = described(&answer);
            Item { label, detail, value: Choice::Revoke(answer) }
        };
        self.picker = (!answers.is_empty()).then(|| Picker::new("Revoke:", answers.into_iter().map(item).collect()));
        Ok(())
    }

    pub(super) fn revoke(&mut self, answer: &Standing) -> Result<()> {
        self.conversation.session.tools().consent().revoke(answer).context("cannot revoke that")?;
        let (what, scope) = described(answer);
        self.note(Tone::Good, &format!("Revoked: {what}, {scope}."));
        Ok(())
    }
}

/// What it allows, and how far.
fn described(answer: &Standing) -> (String, String) {
    const ALL: &str = "all edits and sandboxed commands";
    match answer {
        Standing::Project => (ALL.into(), "always in this project".into()),
        Standing::Session => (ALL.into(), "for this session".into()),
        Standing::Agent(agent, permission) => (permission.to_string(), format!("for {agent} in this session")),
    }
}
