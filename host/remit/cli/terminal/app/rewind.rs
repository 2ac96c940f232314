//! `/rewind`: going back to an earlier prompt, with or without its files.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use remit::log::{self, Turning, TurningKind};
use remit::protocol::text::one_line;
use remit::tools::journal::{Plan, Selection, Status, Unconfirmed, UndoError};
use tokio::runtime::Handle;

use super::{App, Choice};
use crate::terminal::picker::{Item, Picker};
use crate::view::words;

impl App {
    pub fn offer_turnings(&mut self, _: &str) -> Result<()> {
        let session = &self.conversation.session;
        let turnings = match log::turnings(&**session.store(), session.id()) {
            Err(log::StoreError::NotFound(_)) => vec![],
            turnings => turnings?,
        };
        if turnings.is_empty() {
            bail!("there is no prompt to go back to");
        }
        let item = |turning: Turning| {
            let detail = match turning.kind {
                TurningKind::Prompt => words::date(turning.at),
                TurningKind::Branch => "the end of a branch that you left".into(),
            };
            Item::new(one_line(&turning.words, 60), detail, Choice::Turning(turning))
        };
        self.picker = Some(Picker::new("Go back to:", turnings.into_iter().rev().map(item).collect()));
        Ok(())
    }

    /// Asks what is to become of the files, if any has changed since.
    pub fn ask_about_files(&mut self, turning: Turning) -> Result<()> {
        let Some(plan) = self.changes_since(&turning)? else { return self.rewind(turning, None) };
        self.print_plan("With its files, that would do this:", &plan);
        let has_part = plan.needs_confirmation() && plan.items.iter().any(|item| item.status == Status::Ready);
        let answer = |label, detail, files| Item::new(label, detail, Choice::Rewind(turning.clone(), files));
        let mut answers = vec![
            answer("The conversation and the files", "", Some((plan, Unconfirmed::Include))),
            answer("Only the conversation", "the files stay as they are", None),
        ];
        if has_part {
            let some = self.changes_since(&turning)?.map(|plan| (plan, Unconfirmed::Leave));
            answers.push(answer(
                "The conversation and what is surely the agent's",
                "keeps what may be your saves",
                some,
            ));
        }
        self.picker = Some(Picker::question("Rewind?", answers));
        Ok(())
    }

    pub fn rewind(&mut self, turning: Turning, files: Option<(Plan, Unconfirmed)>) -> Result<()> {
        if let Some((plan, unconfirmed)) = files {
            self.roll_back(plan, unconfirmed)?;
        }
        Handle::current().block_on(self.conversation.session.rewind(turning.at))?;
        if turning.kind == TurningKind::Prompt {
            self.editor.put_before(&turning.words);
        }
        Ok(())
    }

    fn changes_since(&self, turning: &Turning) -> Result<Option<Plan>> {
        let since = Selection::Since(SystemTime::UNIX_EPOCH + Duration::from_micros(turning.at));
        let tools = self.conversation.session.tools();
        match tools.journal().preview(tools.workspace(), &since) {
            Err(UndoError::Nothing(_)) => Ok(None),
            plan => Ok(Some(plan?)),
        }
    }
}
