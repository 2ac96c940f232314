//! The commands that name, change and delete sessions.

use anyhow::{Result, bail};
use remit::log::{self, Place, SessionSummary};
use remit::protocol::text::one_line;

use super::{App, Choice};
use crate::options::Options;
use crate::terminal::conversation::Conversation;
use crate::terminal::picker::{Item, Picker};
use crate::view::{Tone, words};

const MAX_SESSIONS_LISTED: usize = 200;

impl App {
    pub fn name(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            bail!("give the name, as in /name login bug");
        }
        self.conversation.session.set_name(name)?;
        self.note(Tone::Good, &format!("This session is now named “{name}”."));
        Ok(())
    }

    pub fn resume(&mut self, given: &str) -> Result<()> {
        if given.is_empty() {
            return self.offer_sessions("Resume:", "resume");
        }
        let id = self.options.find_session(&self.host, given)?;
        if id == self.conversation.session.id() {
            bail!("that is this session");
        }
        self.switch(Options { resume: Some(id), model: None, mode: None, ..self.options.clone() })
    }

    pub fn clear(&mut self, _: &str) -> Result<()> {
        let session = &self.conversation.session;
        let (model, mode) = (session.model().map(|model| model.id()), Some(session.mode()));
        self.switch(Options { resume: None, model, mode, ..self.options.clone() })
    }

    pub fn ask_to_delete(&mut self, given: &str) -> Result<()> {
        if given.is_empty() {
            return self.offer_sessions("Delete:", "delete");
        }
        let id = self.options.find_session(&self.host, given)?;
        if id == self.conversation.session.id() {
            bail!("that is this session; /clear leaves it, and then it can be deleted");
        }
        let summary = log::summary(&self.host.store(), id.clone());
        let title = one_line(summary.as_ref().and_then(SessionSummary::title).unwrap_or(&id), 50);
        let yes = Item::new("Delete it for good", "with its undo data; your files stay", Choice::Delete(id));
        self.picker = Some(Picker::question(&format!("Delete “{title}”?"), vec![yes]));
        Ok(())
    }

    pub fn delete(&mut self, id: &str) -> Result<()> {
        log::delete(&self.host.store(), id)?;
        self.note(Tone::Good, &format!("Session {id} was deleted."));
        Ok(())
    }

    /// This workspace's other sessions, and after them those whose folder is gone, perhaps because it has moved here.
    fn offer_sessions(&mut self, title: &str, command: &'static str) -> Result<()> {
        let (session, store) = (&self.conversation.session, self.host.store());
        let here = Place::at(session.tools().workspace().root());
        let (mut own, mut homeless) = (vec![], vec![]);
        for other in log::summaries(&store)?.filter(|other| other.id != session.id()) {
            let Some(title) = other.title().map(|title| one_line(title, 60)) else { continue };
            let date = words::date(other.started);
            if other.place().is(&here) {
                own.push((title, date, other.id));
            } else if other.place().is_gone() {
                homeless.push((title, format!("{date} · was in {}", one_line(&other.workspace, 200)), other.id));
            }
            if own.len() == MAX_SESSIONS_LISTED {
                break;
            }
        }
        match Vec::from_iter(own.into_iter().chain(homeless).take(MAX_SESSIONS_LISTED)) {
            entries if entries.is_empty() => bail!("this workspace has no other session"),
            entries => self.offer(title, command, entries),
        }
    }

    fn switch(&mut self, mut options: Options) -> Result<()> {
        (options.continue_latest, options.chosen_id) = (false, None);
        let next = Conversation::open(&self.host, &options, self.console.sender())?;
        next.session.set_thinking(self.conversation.session.thinking());
        self.print_resume_hint();
        std::mem::replace(&mut self.conversation, next).close();
        self.print(|_| {});
        self.greet();
        Ok(())
    }
}
