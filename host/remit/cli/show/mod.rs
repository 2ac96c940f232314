//! `remit show`.

use crate::exit::{Outcome, usage};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Options, _: Args) -> Outcome {
    Err(usage("`remit show` is not built yet"))
}
