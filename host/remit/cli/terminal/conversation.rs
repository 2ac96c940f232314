//! One open session, its view, and the work that runs in it.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use async_trait::async_trait;
use remit::protocol::{Answer, Content, Event, EventKind, RunStatus};
use remit::tools::LatestOutput;
use remit::tools::{Approval, Approver, Question};
use remit::{Host, Prompt, Session, log};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::console::Input;
use super::own_command::OwnCommand;
use crate::options::Options;
use crate::view::text::style::FAINT;
use crate::view::text::{Feed, Fold, Folds, Level, Page};
use crate::view::{ROOT, Row, View, words};

/// How many of a resumed session's rows are printed.
const MAX_REPRINTED_ROWS: usize = 200;

pub struct Conversation {
    pub session: Session,
    pub view: View,
    pub feed: Feed,
    /// What is open in the transcript browser.
    pub folds: Folds,
    pub work: Option<Work>,
    /// The steering messages that the agent has yet to read.
    pub queued: Vec<String>,
    /// Events up to this time were read from the log.
    loaded_until: u64,
    inputs: Sender<Input>,
}

pub struct Work {
    pub label: &'static str,
    pub began: u64,
    /// The user's own command, if that is what runs, and the end of its output.
    pub command: Option<(String, LatestOutput)>,
    cancel: CancellationToken,
    task: JoinHandle<()>,
}

struct AskTheUser(Sender<Input>);

#[async_trait]
impl Approver for AskTheUser {
    async fn approve(&self, question: Question) -> Answer {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Input::Question(question.into(), reply));
        answer.await.unwrap_or(Answer::Deny(String::new()))
    }

    fn takes_choices(&self) -> bool {
        true
    }
}

impl Conversation {
    pub fn open(host: &Host, options: &Options, inputs: Sender<Input>) -> anyhow::Result<Self> {
        let events = inputs.clone();
        let builder = options
            .session_with_model(host)?
            .approver(Arc::new(AskTheUser(inputs.clone())))
            .approval(host.config.approve.unwrap_or(Approval::Effects));
        let session = builder.on_event(move |event| drop(events.send(Input::Event(event.clone().into())))).build()?;
        let past = if options.names_a_session() { log::transcript(&**session.store(), session.id())? } else { vec![] };
        let loaded_until = past.last().map_or(0, |event| event.at);
        let view = View::stored(past);
        let (feed, mut folds) = (Feed::new(Level::Outline, view.root().rows.len()), Folds::new(Level::Outline));
        for (index, _) in view.root().rows.iter().enumerate().filter(|(_, row)| matches!(row, Row::Card(_))) {
            folds.flip(Fold::Card(ROOT, index));
        }
        Ok(Self { session, view, feed, folds, work: None, queued: vec![], loaded_until, inputs })
    }

    /// Writes what the session held when it was opened.
    pub fn reprint(&self, page: &mut Page) {
        let count = self.view.root().rows.len();
        let first = count.saturating_sub(MAX_REPRINTED_ROWS);
        if first > 0 {
            page.blank();
            page.say(&format!("… {}; ctrl+o shows them", words::counted(first, "earlier row")), FAINT);
        }
        (first..count).for_each(|row| self.view.writer(&self.folds, None).row(page, ROOT, row));
    }

    pub fn apply(&mut self, event: Event) {
        if let (EventKind::User { content }, None) = (&event.kind, &event.delegate) {
            let read = self.queued.iter().position(|text| *text == said(content));
            read.map(|index| self.queued.remove(index));
        }
        if event.at > self.loaded_until {
            self.view.apply(event);
        }
    }

    /// Starts a prompt, or steers the one that runs.
    pub fn send(&mut self, text: String, images: Vec<Content>) {
        let content = [Handle::current().block_on(self.session.with_mentions(&text)), images].concat();
        if self.work.is_some() {
            self.queued.push(said(&content));
            return self.session.steer(content);
        }
        let (session, cancel) = (self.session.clone(), CancellationToken::new());
        let prompt = Prompt::new(content).cancelled_by(cancel.clone());
        self.start("Working", cancel, async move { (session.prompt(prompt).await.status, None) });
    }

    /// Runs the user's own command, and adds it to the conversation.
    pub fn run_command(&mut self, command: OwnCommand) {
        let (session, cancel) = (self.session.clone(), CancellationToken::new());
        let shown = (command.text.clone(), command.latest.clone());
        let work = self.start("Running", cancel.clone(), async move {
            let run = async {
                let (output, code) = command.run(&cancel).await?;
                session.add_user_command(&command.text, &output, code).await?;
                anyhow::Ok(if code.is_some() { RunStatus::Completed } else { RunStatus::Interrupted })
            };
            match run.await {
                Ok(status) => (status, None),
                Err(error) => (RunStatus::Failed, Some(format!("The command failed: {error}"))),
            }
        });
        work.command = Some(shown);
    }

    pub fn compact(&mut self, instructions: String) {
        let session = self.session.clone();
        self.start("Compacting", CancellationToken::new(), async move {
            match session.compact_with(&instructions).await {
                Ok(did) => (RunStatus::Completed, (!did).then(|| "There is nothing to compact.".into())),
                Err(error) => (RunStatus::Failed, Some(format!("Not compacted: {error}"))),
            }
        });
    }

    fn start(
        &mut self,
        label: &'static str,
        cancel: CancellationToken,
        work: impl Future<Output = (RunStatus, Option<String>)> + Send + 'static,
    ) -> &mut Work {
        let (inputs, began) = (self.inputs.clone(), words::now());
        let task = tokio::spawn(async move {
            let (status, remark) = work.await;
            let _ = inputs.send(Input::Finished(status, remark));
        });
        self.work.insert(Work { label, began, command: None, cancel, task })
    }

    pub fn interrupt(&mut self) {
        if let Some(work) = &mut self.work {
            work.label = "Stopping";
            work.cancel.cancel();
            self.session.interrupt();
        }
    }

    /// Takes back the steering messages that were not read.
    pub fn take_queued(&mut self) -> Option<String> {
        self.queued.clear();
        let unread: Vec<_> = self.session.take_steering().iter().map(|content| said(content)).collect();
        (!unread.is_empty()).then(|| unread.join("\n\n"))
    }

    /// Returns once everything that ran has ended.
    pub fn close(&mut self) {
        self.interrupt();
        // The user's own command is nothing that the session would wait for.
        if let Some(work) = self.work.take_if(|work| work.command.is_some()) {
            let _ = Handle::current().block_on(work.task);
        }
        Handle::current().block_on(self.session.close());
    }
}

/// The user's own words, without the attachments.
fn said(content: &[Content]) -> String {
    Content::joined(&content[..content.len().min(1)])
}
