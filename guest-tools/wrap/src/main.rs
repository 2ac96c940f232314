//! `wrap MODULE COMPONENT`: wraps a core module that was built with the SDK as a component.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, component] = &env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: wrap MODULE COMPONENT".into());
    };
    let bytes = wit_component::ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    Ok(fs::write(component, bytes)?)
}
