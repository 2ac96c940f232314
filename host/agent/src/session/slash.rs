//! `/name` at the start of a prompt: a skill, a template or a project's command.

use remit_protocol::{Code, EventKind, Permission, Rule, ToolCall};
use remit_sandbox::Limit;
use remit_tools::MAIN_AGENT;
use serde_json::json;

use super::Session;
use crate::catalog::Piece;
use crate::skill::left_to_model;

/// A front end waits for each.
const COMMAND_SECONDS: u64 = 30;

impl Session {
    /// The prompt that `text` stands for, if it is `/name` and arguments.
    pub(super) async fn expand_command(&self, text: &str) -> Option<String> {
        let typed = text.strip_prefix('/')?;
        let (name, arguments) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
        let session = self.clone();
        let catalog = tokio::task::spawn_blocking(move || session.catalog()).await.ok()?;
        let mut prompt = String::new();
        for piece in catalog.command(name)?.expand(arguments.trim(), self.tools().workspace().root()) {
            prompt += &match piece {
                Piece::Text(text) => text,
                Piece::Command(command) => self.output_of(name, &command).await,
            };
        }
        Some(prompt)
    }

    /// Runs a command of `/name` if that needs no approval, where it can change nothing.
    async fn output_of(&self, name: &str, command: &str) -> String {
        let allowed = self.tools().consent().allowed(MAIN_AGENT);
        if allowed.iter().any(|held| matches!(held, Permission::Bash(_))) {
            let runner = self.0.main.narrowed(Limit::new(Rule::Mention).only(allowed).read_only());
            let arguments = json!({"command": command, "timeout": COMMAND_SECONDS});
            let call = ToolCall::new(format!("command_{:08x}", fastrand::u32(..)), "Bash", arguments);
            let outcome = self.tools().execute(&runner, &call).await;
            if (outcome.code, &outcome.decision.rule) != (Code::Denied, &Rule::Mention) {
                return outcome.text();
            }
        }
        let text = format!(
            "/{name} wants the output of `{command}`, which is not allowed beforehand, so it is left to the agent."
        );
        // If the log fails, so does the prompt.
        let _ = self.0.main.emit(EventKind::Notice { text });
        left_to_model(command)
    }
}
