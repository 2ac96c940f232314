//! `/diff` and `/undo`, on the session's journal.

use anyhow::{Result, bail};
use remit::tools::journal::{Plan, Selection, Status, Unconfirmed, UndoError};

use super::{App, Choice};
use crate::terminal::picker::{Item, Picker};
use crate::view::Tone;
use crate::view::text::style::{PLAIN, STRONG};

impl App {
    /// `argument` is empty, `redo`, a prompt's number or a delegate's id.
    fn plan(&self, argument: &str) -> Result<Plan, UndoError> {
        let selection = match argument {
            "" => Selection::Last,
            "redo" => Selection::Redo,
            _ => argument.parse().map_or_else(|_| Selection::Agent(argument.into()), Selection::Prompt),
        };
        let tools = self.conversation.session.tools();
        tools.journal().preview(tools.workspace(), &selection)
    }

    pub fn diff(&mut self, argument: &str) -> Result<()> {
        let plan = match self.plan(argument) {
            Err(UndoError::Nothing(_)) if argument.is_empty() => bail!("this session has no changes to show"),
            Err(UndoError::Nothing(_)) => bail!("there are no changes to show for {argument}"),
            plan => plan?,
        };
        let diffs = self.conversation.session.tools().journal().diffs(&plan)?;
        self.print(|page| {
            page.say(&format!("Changes since {}", plan.subject), STRONG);
            page.diff(&diffs, "", usize::MAX);
            if plan.misses_commands {
                page.note(Tone::Warning, "What commands changed is not known: no copy of the workspace was kept.");
            }
        });
        Ok(())
    }

    pub fn undo(&mut self, argument: &str) -> Result<()> {
        let plan = self.plan(argument)?;
        self.print_plan(&format!("Rolling back {} would do this:", plan.subject), &plan);
        // A choice that would roll nothing back is no choice.
        let has_part = plan.needs_confirmation() && plan.items.iter().any(|item| item.status == Status::Ready);
        let mut items = vec![Item::new("All of it", "", Choice::Undo(plan, Unconfirmed::Include))];
        if has_part {
            let some = Choice::Undo(self.plan(argument)?, Unconfirmed::Leave);
            items.push(Item::new("Only what is surely the agent's", "keeps what may be your own saves", some));
        }
        self.picker = Some(Picker::question("Roll back?", items));
        Ok(())
    }

    pub fn roll_back(&mut self, plan: Plan, unconfirmed: Unconfirmed) -> Result<()> {
        let tools = self.conversation.session.tools();
        let done = tools.journal().undo(tools.workspace(), plan, unconfirmed)?;
        let extent = if done.is_complete() { "Rolled back" } else { "Not all was rolled back of" };
        self.print_plan(&format!("{extent} {}:", done.subject), &done);
        Ok(())
    }

    pub fn print_plan(&mut self, title: &str, plan: &Plan) {
        self.print(|page| {
            page.say(title, STRONG);
            page.say(plan.to_string().trim_end(), PLAIN);
        });
    }
}
