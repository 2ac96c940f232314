//! JSON Schema: the one that events satisfy, and holding a final answer to one.

use serde_json::Value;

use crate::Prompt;

const MAX_FAULTS_SHOWN: usize = 10;

/// The JSON Schema of an [`Event`](crate::Event): of each line that `--json` prints, and of each row of a session log.
pub fn event_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12().for_serialize();
    settings.into_generator().into_root_schema_for::<crate::Event>().to_value()
}

/// A schema that is not valid, or that refers to another file.
#[derive(Debug, thiserror::Error)]
#[error("not a usable JSON Schema: {0}")]
pub struct SchemaError(String);

/// A JSON Schema that a final answer must satisfy.
pub struct OutputSchema {
    schema: Value,
    validator: jsonschema::Validator,
}

impl OutputSchema {
    /// Compiles `schema`. References to other documents are refused, never fetched.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        let validator = jsonschema::validator_for(&schema).map_err(|error| SchemaError(error.to_string()))?;
        Ok(Self { schema, validator })
    }

    /// `prompt`, with an answer that is compact JSON satisfying this schema. The model gets two tries at repair.
    pub fn constrain(self, prompt: Prompt) -> Prompt {
        let requirement = format!(
            "Your final message must be one JSON value, and nothing else, that satisfies this schema: {}",
            self.schema
        );
        prompt.checked(&requirement, move |answer| self.check(answer))
    }

    fn check(&self, answer: &str) -> Result<String, String> {
        let answer = answer.trim();
        let fenced = answer.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        let value: Value =
            serde_json::from_str(fenced.unwrap_or(answer)).map_err(|error| format!("it is not JSON ({error})"))?;
        let faults = self.validator.iter_errors(&value).take(MAX_FAULTS_SHOWN);
        let faults: Vec<_> =
            faults.map(|fault| format!("at `#{}`, {}", fault.instance_path(), fault.masked())).collect();
        if faults.is_empty() { Ok(value.to_string()) } else { Err(faults.join("; ")) }
    }
}
