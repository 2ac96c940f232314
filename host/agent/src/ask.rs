//! The `Ask` tool: a question with choices, for the user.

use async_trait::async_trait;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec, Verdict};
use remit_tools::{Call, Caller, Tool};
use serde::Deserialize;

use crate::names::ASK;

/// Each choice has a digit, and one more is for an answer of the user's own.
const MAX_CHOICES: usize = 8;
const MAX_QUESTION_CHARS: usize = 2000;
const MAX_CHOICE_CHARS: usize = 200;
const SCHEMA: &str = r#"{"type":"object","properties":{"question":{"type":"string"},"choices":{"type":"array","items":{"type":"string"}}},"required":["question","choices"]}"#;

/// Registered only in a session whose approver answers questions.
pub(crate) struct AskTool;

#[derive(Deserialize)]
struct Arguments {
    question: String,
    #[serde(alias = "options")]
    choices: Vec<String>,
}

#[async_trait]
impl Tool for AskTool {
    fn name(&self) -> &str {
        ASK
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let description = "Ask the user to decide something that you cannot find out and that changes the work. \
                           Give 2 to 8 short choices, the one you recommend first.";
        ToolSpec::new(ASK, description, SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Arguments { question, choices } = call.args()?;
        let fits = |text: &str, limit| (1..=limit).contains(&text.trim().chars().count());
        if !fits(&question, MAX_QUESTION_CHARS)
            || !(2..=MAX_CHOICES).contains(&choices.len())
            || !choices.iter().all(|choice| fits(choice, MAX_CHOICE_CHARS))
        {
            let message = format!(
                "Send a question of up to {MAX_QUESTION_CHARS} characters, and 2 to {MAX_CHOICES} choices of up to \
                 {MAX_CHOICE_CHARS} each."
            );
            return Err(ToolError::new(Code::InvalidArguments, message));
        }
        match call.tools().consent().inquire(call, question, choices).await {
            (Verdict::Aborted, _) => Err(ToolError::new(Code::Aborted, "Interrupted before the user answered.")),
            (_, answer) if answer.trim().is_empty() => Ok(ToolOutcome::ok(
                "The user chose none of these. Use your judgement, or end your turn and ask in words.",
            )),
            (_, answer) => Ok(ToolOutcome::ok(format!("The user answered: {answer}"))),
        }
    }

    fn winds_down(&self) -> bool {
        true
    }
}
