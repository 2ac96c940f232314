//! A tool that a model can call: implement [`Tool`] and name it in [`export_tool!`](crate::export_tool).

use serde::de::DeserializeOwned;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({ world: "tool", pub_export_macro: true, export_macro_name: "export_handler" });
}

use bindings::exports::remit::plugin::handler::Guest;
pub use bindings::exports::remit::plugin::handler::{Capability, Definition};
pub use bindings::remit::plugin::host::{
    Failure, Header, HttpRequest, HttpResponse, fetch, glob, read_file, write_file,
};

/// One tool.
pub trait Tool {
    /// The arguments that the schema describes.
    type Arguments: DeserializeOwned;

    /// What the tool is and needs.
    fn define() -> Definition;

    /// Does the work and returns text for the model.
    fn run(arguments: Self::Arguments) -> Result<String, Failure>;
}

impl Failure {
    /// The tool ran and failed.
    pub fn new(message: impl Into<String>) -> Self {
        Self { code: "failed".into(), message: message.into() }
    }

    /// The arguments fit the schema, but are wrong.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { code: "invalid_arguments".into(), message: message.into() }
    }
}

impl<T: Tool> Guest for T {
    fn define() -> Definition {
        <T as Tool>::define()
    }

    fn run(arguments: String) -> Result<String, Failure> {
        <T as Tool>::run(serde_json::from_str(&arguments).map_err(|error| Failure::invalid(error.to_string()))?)
    }
}

/// Makes a [`Tool`] the component's export.
#[macro_export]
macro_rules! export_tool {
    ($tool:ident) => {
        $crate::tool::bindings::export_handler!($tool with_types_in $crate::tool::bindings);
    };
}
