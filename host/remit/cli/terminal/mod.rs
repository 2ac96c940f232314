//! The interactive terminal. It runs on a thread of its own, so neither it nor the agents ever wait for the other.

mod app;
mod approval;
mod browser;
mod completion;
mod console;
mod conversation;
mod editor;
mod external_editor;
mod history;
mod modes;
mod own_command;
mod pasted_images;
mod picker;
mod setup;
mod templates;

use std::io::{self, IsTerminal};

use remit::Host;
use remit::protocol::Content;
use tokio::signal::unix::{SignalKind, signal};

use crate::attachments;
use crate::exit::{Exit, Outcome, usage};
use crate::options::Options;
use crate::view::text::style::Paint;
use app::App;
use console::{Console, Input};
use conversation::Conversation;

pub async fn run(options: &Options, prompt: Option<String>) -> Outcome {
    let paint = Paint::of(&io::stdout());
    if paint == Paint::None || !io::stdin().is_terminal() {
        return Err(usage("this is not an interactive terminal; use `remit run PROMPT`"));
    }
    let (host, options) = (Host::from_env()?, options.clone());
    let images = attachments::images(&options, &host)?;
    let signalled = signal_to_leave()?;
    let console = Console::open(paint)?;
    let inputs = console.sender();
    tokio::spawn(async move {
        signalled.await;
        inputs.send(Input::Quit(Exit::Interrupted))
    });
    tokio::task::spawn_blocking(move || converse(console, host, options, prompt, images)).await?
}

/// Takes over the signals that end a program. The future is ready once one has come that is meant for this one.
fn signal_to_leave() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut quit) = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move {
        loop {
            let is_from_a_key = tokio::select! {
                _ = interrupt.recv() => true,
                _ = quit.recv() => true,
                _ = terminate.recv() => false,
                _ = hangup.recv() => false,
            };
            if !(is_from_a_key && modes::is_lent()) {
                return;
            }
        }
    })
}

fn converse(
    mut console: Console,
    mut host: Host,
    mut options: Options,
    prompt: Option<String>,
    images: Vec<Content>,
) -> Outcome {
    let wants_list = options.resume.take_if(|id| id.is_empty()).is_some();
    if let Err(exit) = setup::offer_repository(&mut console, &host, &options)? {
        return Ok(exit);
    }
    let mut conversation = Conversation::open(&host, &options, console.sender())?;
    if conversation.session.model().is_none() {
        conversation.close();
        if let Err(exit) = setup::guide(&mut console, &host, &options)? {
            return Ok(exit);
        }
        host = Host::from_env()?;
        conversation = Conversation::open(&host, &options, console.sender())?;
    }
    options.session_name.iter().try_for_each(|name| conversation.session.set_name(name))?;
    let mut app = App::new(console, host, options, conversation);
    app.images.attach_to_next(images);
    app.run(prompt, wants_list)
}
