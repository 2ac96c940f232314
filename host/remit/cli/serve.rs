//! `remit acp` and `remit mcp`.

use crate::exit::{Outcome, usage};
use crate::options::Options;

pub async fn acp(_: &Options) -> Outcome {
    Err(usage("`remit acp` is not built yet"))
}

pub async fn mcp(_: &Options) -> Outcome {
    Err(usage("`remit mcp` is not built yet"))
}
