//! `remit inspect`.

use crate::exit::{Outcome, usage};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: &Options, _: Args) -> Outcome {
    Err(usage("`remit inspect` is not built yet"))
}
