//! The interactive terminal.

use crate::exit::{Outcome, usage};
use crate::options::Options;

pub async fn run(_: &Options, _: Option<String>) -> Outcome {
    Err(usage("the interactive terminal is not built yet; use `remit run`"))
}
