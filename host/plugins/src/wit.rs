//! What both worlds of `wit/` have in common.

use wasmtime::component::{ComponentType, Lift, Lower};

/// The version of the package.
pub const VERSION: &str = "0.1.0";

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct Header {
    pub name: String,
    pub value: String,
}

/// Whether every API accepts `name` for a tool.
pub fn is_tool_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(is_tool_name_character)
}

pub fn is_tool_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
