//! A Remit tool that sorts the lines of a workspace file; change it to do your job.
//! `tool.wit` documents every type, and all that a tool can ask of the host.

use remit_sdk::tool::{Capability, Definition, Failure, Tool, read_file, write_file};
use serde::Deserialize;
use serde_json::json;

struct SortLines;

#[derive(Deserialize)]
struct Arguments {
    path: String,
}

impl Tool for SortLines {
    type Arguments = Arguments;

    fn define() -> Definition {
        let schema = json!({
            "type": "object",
            "properties": {"path": {"type": "string"}},
            "required": ["path"],
            "additionalProperties": false,
        });
        Definition {
            name: "SortLines".into(),
            description: "Sort the lines of a text file in place.".into(),
            schema: schema.to_string(),
            capabilities: vec![Capability::Read, Capability::Edit],
        }
    }

    fn run(Arguments { path }: Arguments) -> Result<String, Failure> {
        let text = String::from_utf8(read_file(&path)?).map_err(|_| Failure::invalid("The file is not UTF-8 text."))?;
        let (mark, body) = text.strip_prefix('\u{feff}').map_or(("", &*text), |body| ("\u{feff}", body));
        let ending = if body.contains("\r\n") { "\r\n" } else { "\n" };
        let mut lines: Vec<&str> = body.lines().collect();
        lines.sort_unstable();
        let last = if body.ends_with('\n') { ending } else { "" };
        write_file(&path, &[mark, &lines.join(ending), last].concat())?;
        Ok(format!("Sorted the {} lines of {path}.", lines.len()))
    }
}

remit_sdk::export_tool!(SortLines);
