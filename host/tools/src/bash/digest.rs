//! Choosing what a model is shown of a command's output. Whatever is left out can be read from a file.

use std::ops::Range;

/// Output of up to this size is never shortened.
const ALWAYS_WHOLE_BYTES: usize = 4000;
const MAX_FAILURE_BYTES: usize = 8000;
/// How many lines before and after a failure are kept with it.
const AROUND_FAILURE: (usize, usize) = (2, 8);
/// A longer line is shown in parts, as if it were several.
const MAX_PIECE_BYTES: usize = 1000;

/// Programs that are run for what they print.
const VIEWERS: [&str; 16] =
    ["awk", "cat", "diff", "find", "git", "grep", "head", "jq", "ls", "nl", "od", "rg", "sed", "tail", "tree", "xxd"];

/// How test runners and compilers say that one more thing went well.
const ROUTINE_STARTS: [&str; 14] = [
    "ok ",
    "PASS ",
    "--- PASS",
    "=== RUN",
    "✓",
    "✔",
    "Compiling ",
    "Checking ",
    "Downloading ",
    "Downloaded ",
    "Collecting ",
    "Requirement already satisfied",
    "go: downloading",
    "PASSED ",
];
const ROUTINE_PARTS: [&str; 4] = [" PASSED", " ... ok", "] Building ", "] Built target "];
const FAILURE_STARTS: [&str; 8] = ["error", "Error", "FAIL", "--- FAIL", "not ok", "Traceback", "E   ", "fatal"];
const FAILURE_PARTS: [&str; 9] =
    ["FAILED", "ERROR", " error:", " error ", "Error:", "Exception:", "panicked at", "✗", "✕"];

/// `bytes` as a terminal would leave them: without colours, and with only the last state of a line that was redrawn.
pub fn plain(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        // Line by line, so that a sequence that never ends swallows no more than that.
        let content = line.strip_suffix('\n').unwrap_or(line);
        let stripped = content.contains('\x1b').then(|| anstream::adapter::strip_str(content).to_string());
        let content = stripped.as_deref().unwrap_or(content);
        let last_state = content.trim_end_matches('\r').rfind('\r').map_or(0, |at| at + 1);
        plain.extend([&content[last_state..], if line.ends_with('\n') { "\n" } else { "" }]);
    }
    plain
}

/// How many bytes are kept of the start and of the end, and whether failures between them are looked for.
struct Room {
    head: usize,
    tail: usize,
    keeps_failures: bool,
}

/// `text`, the output of `command`, with what matters least left out. `None` if it is all to be shown. `first_gap`
/// is added to the first note of something left out.
pub(super) fn shortened(
    text: &str,
    command: &str,
    has_passed: bool,
    first_gap: impl FnOnce() -> String,
) -> Option<String> {
    if text.len() <= ALWAYS_WHOLE_BYTES {
        return None;
    }
    let lines = pieces(text);
    let routine_bytes: usize = lines.iter().filter(|line| is_routine(line)).map(|line| line.len()).sum();
    let is_roll_call = routine_bytes > text.len() / 2;
    let room = match has_passed {
        true if shows_files(command) => Room { head: 10_000, tail: 20_000, keeps_failures: is_roll_call },
        true => Room { head: 2000, tail: 6000, keeps_failures: true },
        false => Room { head: 8000, tail: 16_000, keeps_failures: true },
    };
    let is_kept = choose(&lines, &room, is_roll_call);
    if !is_kept.contains(&false) {
        return None;
    }

    let (mut shown, mut first_gap) = (String::new(), Some(first_gap));
    let marked: Vec<_> = lines.into_iter().zip(is_kept).collect();
    for run in marked.chunk_by(|(_, one), (_, other)| one == other) {
        if run[0].1 {
            shown.extend(run.iter().map(|(line, _)| *line));
            continue;
        }
        let bytes: usize = run.iter().map(|(line, _)| line.len()).sum();
        let what = if run.iter().all(|(line, _)| is_routine(line)) { " of progress and passes" } else { "" };
        let more = first_gap.take().map(|words| format!(". {}", words())).unwrap_or_default();
        let break_before = if shown.is_empty() || shown.ends_with('\n') { "" } else { "\n" };
        shown += &format!("{break_before}[{bytes} bytes{what} left out{more}]\n");
    }
    Some(shown)
}

/// Which of `lines` are shown.
fn choose(lines: &[&str], room: &Room, is_roll_call: bool) -> Vec<bool> {
    /// How many lines a roll call always shows of either end.
    const ENDS: usize = 3;
    let is_dull = |index: usize| {
        let around = index.saturating_sub(1)..(index + 2).min(lines.len());
        is_roll_call
            && (ENDS..lines.len().saturating_sub(ENDS)).contains(&index)
            && lines[around].iter().all(|line| is_routine(line) || line.trim().is_empty())
    };
    let mut is_kept = vec![false; lines.len()];
    let mut keep = |indexes: &mut dyn Iterator<Item = usize>, mut bytes: usize| {
        let mut previous = None;
        for index in indexes.filter(|index| !is_dull(*index)) {
            // Each gap costs a note.
            let note = if previous.replace(index).is_some_and(|it: usize| it.abs_diff(index) > 1) { 50 } else { 0 };
            let Some(left) = bytes.checked_sub(lines[index].len() + note) else { break };
            (is_kept[index], bytes) = (true, left);
        }
    };
    if lines.iter().map(|line| line.len()).sum::<usize>() <= room.head + room.tail {
        keep(&mut (0..lines.len()), usize::MAX);
        return is_kept;
    }
    keep(&mut (0..lines.len()), room.head);
    keep(&mut (0..lines.len()).rev(), room.tail);
    if room.keeps_failures {
        let unseen: Vec<_> = (0..lines.len()).filter(|index| !is_kept[*index] && is_failure(lines[*index])).collect();
        let mut bytes = 0;
        for index in unseen.into_iter().flat_map(|index| around_failure(index, lines.len())) {
            if !is_kept[index] && !is_dull(index) {
                bytes += lines[index].len();
                if bytes > MAX_FAILURE_BYTES {
                    break;
                }
                is_kept[index] = true;
            }
        }
    }
    is_kept
}

fn around_failure(index: usize, lines: usize) -> Range<usize> {
    index.saturating_sub(AROUND_FAILURE.0)..(index + 1 + AROUND_FAILURE.1).min(lines)
}

fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let most = &text[..text.floor_char_boundary(MAX_PIECE_BYTES)];
        let (piece, rest) = text.split_at(most.find('\n').map_or(most.len(), |newline| newline + 1));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

fn has_any(line: &str, starts: &[&str], parts: &[&str]) -> bool {
    starts.iter().any(|start| line.trim_start().starts_with(start)) || parts.iter().any(|part| line.contains(part))
}

fn is_routine(line: &str) -> bool {
    has_any(line, &ROUTINE_STARTS, &ROUTINE_PARTS) && !line.contains("FAILED")
}

fn is_failure(line: &str) -> bool {
    has_any(line, &FAILURE_STARTS, &FAILURE_PARTS) && !is_routine(line)
}

/// Whether any pipeline in `command` begins with a viewer. A wrong guess only changes how much is shown.
fn shows_files(command: &str) -> bool {
    let mut programs = command
        .split([';', '&', '\n'])
        .filter_map(|pipeline| pipeline.split_whitespace().find(|word| !["do", "then", "{", "("].contains(word)));
    programs.any(|program| VIEWERS.contains(&program))
}
