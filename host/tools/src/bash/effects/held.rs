//! Ruling on the changes that a command's broker holds, while the command waits.

use std::path::Path;

use remit_protocol::{Permission, Stage, ToolError};
use remit_sandbox::shell::{HeldChange, Process, Ruling};

use super::output::Judge;
use crate::files::text::shown;
use crate::{Ask, Call};

/// Returns only if a change is refused, and then the command is being stopped.
pub(in crate::bash) async fn rule_on_changes(call: &Call, process: &Process, remember: &[Permission]) -> ToolError {
    loop {
        let change = process.next_held_change().await;
        let path = shown(change.path.as_ref());
        match decide(call, change, remember).await {
            Ok(ruling) => process.rule(&ruling),
            Err(why) => {
                process.kill();
                process.rule(&Ruling::Nothing);
                return ToolError {
                    message: format!("It was stopped before it changed {path}. {}", why.message),
                    ..why
                };
            }
        }
    }
}

async fn decide(call: &Call, change: HeldChange, remember: &[Permission]) -> Result<Ruling, ToolError> {
    let name = shown(change.path.as_ref());
    if let Some(ruling) = call.blocking(move |call| Ok(without_asking(call, &change))).await? {
        return Ok(ruling);
    }
    // Nobody knows what else it will change, so that is what is asked for.
    let needs = vec![Permission::Edit(None)];
    let ask = Ask { needs, remember: remember.into(), detail: name, stage: Some(Stage::Held), ..Ask::default() };
    call.authorize(ask).await.map(|()| Ruling::Everything)
}

fn without_asking(call: &Call, change: &HeldChange) -> Option<Ruling> {
    let (path, mut judge) = (Path::new(&change.path), Judge::new(call, None));
    if let Some(folder) = judge.output_at(path, change.is_folder) {
        return Some(Ruling::AllBelow(folder.into()));
    }
    let is_allowed = call.is_allowed(&Permission::Edit(Some(path.into())));
    (is_allowed || judge.is_output_in_the_making(path, change.is_folder)).then_some(Ruling::ThisOne)
}
