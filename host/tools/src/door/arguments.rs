//! A call's arguments for those who judge it. The built-in tools take several spellings of a name, and a guard that
//! looked for one would be blind to a model that used another.

use serde_json::{Map, Value};

/// Some tools, their own name of an argument, and all the others that they take for it.
const SPELLINGS: [(&str, &str, &str); 14] = [
    ("Bash", "command", "cmd"),
    ("Bash Task", "background", "run_in_background"),
    ("Read Write Edit", "path", "file_path filePath file absolute_path"),
    ("Write", "content", "contents file_text text"),
    ("Edit", "old_string", "oldString old_str old_text oldText"),
    ("Edit", "new_string", "newString new_str new_text newText"),
    ("Edit", "replace_all", "replaceAll"),
    ("Glob", "pattern", "glob glob_pattern"),
    ("Grep", "pattern", "query regex"),
    ("Grep", "glob", "include"),
    ("Glob Grep", "path", "file_path directory dir_path target_directory"),
    ("BrowserPreview", "path", "file_path filePath file url"),
    ("Task", "agent", "subagent_type"),
    ("Task", "task", "prompt"),
];

/// The JSON `text` of a call of `tool`, with paths, commands and texts under the names that the tool's schema gives.
pub fn plain_arguments(tool: &str, text: &str) -> serde_json::Result<Map<String, Value>> {
    let mut arguments = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })?;
    use_own_names(tool, &mut arguments);
    if let Some(edits) = arguments.get_mut("edits").filter(|edits| tool == "Edit" && !edits.is_null()) {
        // Models also send a list inside a text, or one item for a list.
        let given = edits.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| edits.take());
        let mut list = if let Value::Array(list) = given { list } else { vec![given] };
        list.iter_mut().filter_map(Value::as_object_mut).for_each(|edit| use_own_names(tool, edit));
        *edits = list.into();
    }
    Ok(arguments)
}

fn use_own_names(tool: &str, arguments: &mut Map<String, Value>) {
    for (_, name, others) in SPELLINGS.iter().filter(|(tools, ..)| tools.split(' ').any(|listed| listed == tool)) {
        if let Some(value) = others.split(' ').find_map(|other| arguments.shift_remove(other)) {
            arguments.entry(*name).or_insert(value);
        }
    }
}
