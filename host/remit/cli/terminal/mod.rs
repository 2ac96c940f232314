//! The interactive terminal. It runs on a thread of its own, so neither it nor the agents ever wait for the other.

mod app;
mod approval;
mod browser;
mod completion;
mod console;
mod conversation;
mod editor;
mod history;
mod modes;
mod picker;
mod setup;
mod templates;

use std::io::{self, IsTerminal};

use remit::Host;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{Exit, Outcome, interruption, usage};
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
    let (interrupted, mut quit) = (interruption()?, signal(SignalKind::quit())?);
    let console = Console::open(paint)?;
    let inputs = console.sender();
    tokio::spawn(async move {
        tokio::select! {
            () = interrupted => {}
            _ = quit.recv() => {}
        }
        inputs.send(Input::Quit(Exit::Interrupted))
    });
    tokio::task::spawn_blocking(move || converse(console, host, options, prompt)).await?
}

fn converse(mut console: Console, mut host: Host, options: Options, prompt: Option<String>) -> Outcome {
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
    App::new(console, host, options, conversation).run(prompt)
}
