//! What a tool says of itself, and the rules for that.

use jsonschema::{PatternOptions, Validator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::abi::{self, Capability, WORLD};
use super::config::TIME_LIMIT;
use crate::blocking::blocking;
use crate::error::PluginError;
use crate::runtime::Runtime;
use crate::wasm::{Budget, Guest, Notify, Source};
use crate::wit::is_tool_name;

/// For the description and the schema together, which every request to the model carries.
const MAX_DEFINITION_BYTES: usize = 32 << 10;

/// What a tool says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The name that models call.
    pub name: String,
    /// When and how to use it, for the model.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
    /// What it asks for.
    pub capabilities: Vec<Capability>,
}

/// A tool component that loaded and gave a valid definition.
#[derive(Clone, Debug)]
pub struct Examined {
    /// What it says of itself.
    pub definition: Definition,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
}

impl Runtime {
    /// Loads the tool at `source` and asks it to define itself.
    pub async fn examine_tool(&self, source: &Source, notify: &mut Notify<'_>) -> Result<Examined, PluginError> {
        let loaded = self.loader.load(source, WORLD, notify).await?;
        let budget = &mut Budget::new(TIME_LIMIT);
        let (definition,) = Guest::new(&loaded, budget).await?.call("define", (), budget).await?;
        let definition = blocking(|| Definition::checked(definition)).await.map_err(|rule| loaded.broke(&rule))?;
        Ok(Examined { definition, imports: loaded.imports.clone() })
    }
}

impl Definition {
    fn checked(
        abi::Definition { name, description, schema, mut capabilities }: abi::Definition,
    ) -> Result<Self, String> {
        if !is_tool_name(&name) {
            return Err(format!("its name `{name}` is not 1 to 64 letters, digits, `_` and `-`"));
        }
        if description.len() + schema.len() > MAX_DEFINITION_BYTES {
            return Err(format!("its description and schema pass the limit of {} KiB", MAX_DEFINITION_BYTES >> 10));
        }
        let schema: Value =
            serde_json::from_str(&schema).map_err(|error| format!("its schema is not JSON: {error}"))?;
        if schema["type"] != "object" {
            return Err(r#"its schema must have "type": "object""#.into());
        }
        capabilities.sort_by_key(|capability| *capability as u8);
        capabilities.dedup();
        let definition = Self { name, description, schema, capabilities };
        definition.validator().map(|_| definition)
    }

    /// It fetches no reference, and matches patterns in linear time.
    pub(super) fn validator(&self) -> Result<Validator, String> {
        let options = jsonschema::options().offline().with_pattern_options(PatternOptions::regex());
        options.build(&self.schema).map_err(|error| format!("its schema is not valid: {error}"))
    }
}
