//! Changing single settings of a git config, and leaving the rest as it was written.

use super::GitSetting;
use super::config::{PieceKind, pieces};

/// One section as it stands in a file, from its header to the next.
#[derive(Default)]
struct Block {
    header: Vec<u8>,
    body: Vec<u8>,
    /// Known from its settings, so empty if it has none.
    section: String,
    has_lost_setting: bool,
}

impl GitSetting {
    /// `config` with `values` in place of all that it has for this section and key.
    pub fn replace_in(config: &[u8], section: &str, key: &str, values: &[&Self]) -> Vec<u8> {
        let mut blocks = blocks_without(config, section, key);
        let lines: String = values.iter().map(|setting| format!("\t{}", setting.line())).collect();
        if !lines.is_empty() && blocks.iter().all(|block| block.section != section) {
            blocks.last_mut().into_iter().for_each(Block::end_line);
            blocks.push(Block { header: values[0].header().into(), section: section.into(), ..Block::default() });
        }
        if let Some(block) = blocks.iter_mut().rfind(|block| block.section == section).filter(|_| !lines.is_empty()) {
            block.end_line();
            block.body.extend(lines.as_bytes());
        }
        blocks.retain(|block| !block.has_lost_setting || !block.body.trim_ascii().is_empty());
        blocks.into_iter().flat_map(|block| [block.header, block.body]).flatten().collect()
    }
}

impl Block {
    fn end_line(&mut self) {
        if self.body.last().or(self.header.last()).is_some_and(|last| *last != b'\n') {
            self.body.push(b'\n');
        }
        // A backslash would join the next line to the last value.
        if self.body.trim_ascii_end().ends_with(b"\\") {
            self.body.push(b'\n');
        }
    }
}

fn blocks_without(config: &[u8], section: &str, key: &str) -> Vec<Block> {
    let (mut blocks, mut block) = (Vec::new(), Block::default());
    for piece in pieces(config) {
        match piece.kind {
            PieceKind::Structure if piece.written.starts_with(b"[") => {
                blocks.push(std::mem::replace(&mut block, Block { header: piece.written.into(), ..Block::default() }));
            }
            PieceKind::Setting(setting) => {
                if setting.is(section, key) {
                    let indent = block.body.iter().rev().take_while(|byte| b" \t".contains(byte)).count();
                    block.body.truncate(block.body.len() - indent);
                    block.has_lost_setting = true;
                } else {
                    block.body.extend(piece.written);
                }
                block.section = setting.section;
            }
            PieceKind::Structure | PieceKind::Unread => block.body.extend(piece.written),
        }
    }
    blocks.push(block);
    blocks
}
