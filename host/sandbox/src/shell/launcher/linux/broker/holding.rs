//! Holding a command's changes to the workspace until the host has ruled on them.
//!
//! The broker does nothing else meanwhile, so no other change of that command can slip past. It knows nothing of why
//! one path may be changed and another not.

use std::cell::RefCell;
use std::path::PathBuf;

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};

use super::super::super::{HeldChange, Notice, Ruling};
use super::place::Place;
use super::{AFRESH, Broker};

/// What the host has ruled so far.
#[derive(Default)]
pub(super) struct Holding(RefCell<State>);

#[derive(Default)]
enum State {
    #[default]
    Free,
    Held {
        top: PathBuf,
        free_folders: Vec<PathBuf>,
    },
    Refused,
}

impl Holding {
    pub fn below(top: Option<PathBuf>) -> Self {
        Self(top.map_or(State::Free, |top| State::Held { top, free_folders: vec![] }).into())
    }
}

impl Broker {
    /// Returns once `place` may be changed. `is_folder` says whether it is one, or is to become one.
    pub(super) fn hold(&self, place: &Place, is_folder: bool) -> Result<()> {
        let mut state = self.holding.0.borrow_mut();
        let (top, free_folders) = match &mut *state {
            State::Free => return Ok(()),
            State::Refused => return Err(Errno::ACCESS),
            State::Held { top, free_folders } => (top, free_folders),
        };
        let Ok(path) = place.path.strip_prefix(top) else { return Ok(()) };
        if free_folders.iter().any(|folder| path.starts_with(folder)) {
            return Ok(());
        }
        match self.ask_host(HeldChange { path: path.into(), is_folder }).unwrap_or(Ruling::Nothing) {
            Ruling::ThisOne => Ok(()),
            Ruling::AllBelow(folder) => {
                free_folders.push(folder.into());
                Ok(())
            }
            Ruling::Everything => {
                *state = State::Free;
                // A person has taken their time, and may have saved that very file.
                Err(AFRESH)
            }
            Ruling::Nothing => {
                *state = State::Refused;
                Err(Errno::ACCESS)
            }
        }
    }

    fn ask_host(&self, change: HeldChange) -> Option<Ruling> {
        let question = postcard::to_allocvec(&Notice::Held(change)).ok()?;
        retry_on_intr(|| rustix::net::send(&self.host, &question, SendFlags::NOSIGNAL)).ok()?;
        let mut answer = [0; 16 << 10];
        let (length, _) = retry_on_intr(|| rustix::net::recv(&self.host, &mut answer, RecvFlags::empty())).ok()?;
        postcard::from_bytes(&answer[..length]).ok()
    }
}
