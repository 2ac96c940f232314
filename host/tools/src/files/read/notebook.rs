//! A Jupyter notebook as its cells. Most of such a file is encoded plots, which tell a model nothing.

use std::path::Path;

use remit_protocol::text::head_and_tail;
use serde_json::Value;

use crate::files::text::BOM;

const MAX_OUTPUT_CHARS: usize = 2000;

pub(super) const HEADING: &str =
    "[A notebook, shown as cells. On disk it is JSON with one string for each line, which is what Edit must quote.]\n";

pub(super) fn has_name_of_one(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// `None` if `bytes` are no notebook of format 4, as when a merge has left its markers in them.
pub(super) fn cells(bytes: &[u8]) -> Option<String> {
    let notebook: Value = serde_json::from_slice(bytes.strip_prefix(BOM).unwrap_or(bytes)).ok()?;
    let mut lines = Vec::new();
    for (number, cell) in (1..).zip(notebook["cells"].as_array()?) {
        lines.push(format!("# Cell {number} ({})", cell["cell_type"].as_str()?));
        lines.push(joined(&cell["source"]));
        for output in cell["outputs"].as_array().into_iter().flatten() {
            let text = output_text(output);
            let text = head_and_tail(&text, MAX_OUTPUT_CHARS, |cut| format!("\n[{cut} characters cut]\n"));
            lines.push(format!("[Output]\n{text}"));
        }
    }
    Some(lines.iter().map(|line| format!("{}\n", line.trim_end_matches('\n'))).collect())
}

fn output_text(output: &Value) -> String {
    if let Some(name) = output["ename"].as_str() {
        return format!("{name}: {}", joined(&output["evalue"]));
    }
    let Some(forms) = output["data"].as_object() else { return joined(&output["text"]) };
    let text = forms.get("text/plain").map(joined);
    let is_left_out = |form: &&String| text.is_none() || form.starts_with("image/");
    let left_out: Vec<_> = forms.keys().filter(is_left_out).map(|form| format!("[{form}, not shown]")).collect();
    Vec::from_iter(text.into_iter().chain(left_out)).join("\n")
}

/// The format allows one string, or a list of lines that have their endings.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().into(),
    }
}
