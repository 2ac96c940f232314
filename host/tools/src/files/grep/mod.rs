//! Grep: files by content, with ripgrep's engine.

mod candidates;
mod index;
mod needs;
mod query;
mod results;
mod rows;
mod search;

use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{ToolError, ToolOutcome, ToolSpec};

use super::look;
use crate::{Call, Caller, Tool};
use query::{Args, Query};

#[derive(Default)]
pub(super) struct Grep {
    index: Arc<index::Index>,
}

#[async_trait]
impl Tool for Grep {
    fn name(&self) -> &str {
        "Grep"
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        ToolSpec::new(
            self.name(),
            "Search file contents by ripgrep regex; gives numbered lines by file. Skips ignored files. \
             glob filters files (!x excludes); context adds lines around; multiline lets a match span lines.",
            r#"{"type":"object","properties":{"pattern":{"type":"string"},"path":{"type":"string"},"glob":{"type":"string"},"ignore_case":{"type":"boolean"},"context":{"type":"integer"},"multiline":{"type":"boolean"},"output":{"type":"string","enum":["content","files","count"]},"offset":{"type":"integer"}},"required":["pattern"]}"#,
        )
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let args: Args = call.args()?;
        let index = self.index.clone();
        call.looking(args.path.clone().unwrap_or_default(), move |call, start| {
            let found = search::run(call, start, &Query::new(&args)?, &index);
            found.map_err(|error| look::failure(call.workspace(), start.target(), &error))
        })
        .await
    }
}
