//! The `Skill` tool: instructions that are listed by name and loaded only when they are wanted.

use std::fmt::Write;

use async_trait::async_trait;
use remit_protocol::text::one_line;
use remit_protocol::{Code, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Call, Caller, Tool};

use crate::catalog::{Piece, Skill};
use crate::names::SKILL;

const MAX_DESCRIPTION_CHARS: usize = 1_024;
const SCHEMA: &str = r#"{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}"#;

/// It is registered with no skills. The main agent gets an instance of its own for each prompt.
#[derive(Default)]
pub(crate) struct SkillTool {
    pub(crate) skills: Vec<Skill>,
}

#[derive(serde::Deserialize)]
struct Arguments {
    #[serde(alias = "skill")]
    name: String,
    /// Models that know Claude Code send this.
    #[serde(default)]
    args: String,
}

#[async_trait]
impl Tool for SkillTool {
    fn name(&self) -> &str {
        SKILL
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        let mut description = "Load a skill's instructions before you start a task that it covers. Skills:".to_owned();
        for skill in &self.skills {
            let _ = write!(
                description,
                "\n{}: {}",
                skill.name,
                one_line(&skill.description.replace('\n', " "), MAX_DESCRIPTION_CHARS)
            );
        }
        ToolSpec::new(SKILL, description, SCHEMA)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let Arguments { name, args } = call.args()?;
        let skills = &self.skills;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name)) else {
            let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
            return Err(ToolError::new(
                Code::NotFound,
                format!("No skill is named {name}. The skills are: {}.", names.join(", ")),
            ));
        };
        let mut outcome = ToolOutcome::ok("");
        outcome.content.clear();
        let as_text = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Command(command) => left_to_model(&command),
        };
        let text = skill.expand(&args, call.workspace().root()).into_iter().map(as_text).collect();
        outcome.add_instructions(skill.source.clone(), text);
        Ok(outcome)
    }
}

/// What stands for the output of a skill's command that has not been run.
pub(crate) fn left_to_model(command: &str) -> String {
    format!("[The output of this command belongs here. Run it first: {command}]")
}
