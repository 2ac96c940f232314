//! Other systems than Linux, on which every tree is scanned.

use std::path::PathBuf;

use super::Change;
use crate::workspace::Target;

#[derive(Debug)]
pub(super) enum Notifier {}

#[derive(Debug)]
pub(super) enum Unwatched {
    Unneeded,
}

impl Notifier {
    pub fn start(_: &Target, _: impl Fn()) -> Result<Self, Unwatched> {
        Err(Unwatched::Unneeded)
    }

    pub fn read(&mut self) -> Result<Vec<Change>, Unwatched> {
        match *self {}
    }

    pub fn blind_spots(&self) -> &[PathBuf] {
        match *self {}
    }

    pub fn open_for_writing(&mut self) -> Vec<u64> {
        match *self {}
    }
}
