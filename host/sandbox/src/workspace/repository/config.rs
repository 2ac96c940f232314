//! The one reader of git's config files. It follows the syntax in git-config(1).
//!
//! A file is read as a list of pieces that together cover it, so that a piece can be taken out and the rest left as
//! it was written. Git gives up at a malformed line. This reader goes on, since the lines after it can still hold a
//! credential.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// One setting of a git config.
#[derive(Clone, Debug, PartialEq)]
pub struct GitSetting {
    /// Its section in lower case, followed by a dot and the subsection if there is one: `remote.origin`.
    pub section: String,
    /// In lower case.
    pub key: String,
    /// With its quotes and escapes resolved. `None` for a key that stands alone, which means true.
    pub value: Option<Vec<u8>>,
}

/// A stretch of a config file.
pub(crate) struct Piece<'a> {
    pub written: &'a [u8],
    pub kind: PieceKind,
}

pub(crate) enum PieceKind {
    /// From its key to the end of its last line.
    Setting(GitSetting),
    /// White space or a section's header.
    Structure,
    /// A comment, or what git would refuse, to the end of its line.
    Unread,
}

impl GitSetting {
    /// The settings of a file, in order.
    pub fn all_in(config: &[u8]) -> Vec<Self> {
        let setting = |piece: Piece| if let PieceKind::Setting(setting) = piece.kind { Some(setting) } else { None };
        pieces(config).filter_map(setting).collect()
    }

    /// Whether it has this section and key, which are given in lower case.
    pub fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }

    /// Whether it names another file for git to read, on whatever condition.
    pub(crate) fn is_include(&self) -> bool {
        self.key == "path" && (self.section == "include" || self.section.starts_with("includeif."))
    }

    /// Its value as a path, in which `~` is `home`.
    pub fn path(&self, home: Option<&Path>) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(self.value.as_deref().unwrap_or_default()));
        path.strip_prefix("~").ok().zip(home).map_or(path.into(), |(rest, home)| home.join(rest))
    }

    /// Its value as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into()
    }

    /// Whether git reads its value as true.
    pub fn is_true(&self) -> bool {
        self.value.is_none() || ["true", "yes", "on", "1"].contains(&&*self.text().to_lowercase())
    }

    /// The line that opens its section.
    pub(crate) fn header(&self) -> String {
        match self.section.split_once('.') {
            Some((name, rest)) => format!("[{name} \"{}\"]\n", rest.replace('\\', r"\\").replace('"', r#"\""#)),
            None => format!("[{}]\n", self.section),
        }
    }

    /// A config that holds only it.
    pub(crate) fn with_header(&self) -> String {
        self.header() + &self.line()
    }

    /// A line that gives its key and value, without its section.
    pub(crate) fn line(&self) -> String {
        let Some(value) = &self.value else { return format!("{}\n", self.key) };
        let value = String::from_utf8_lossy(value);
        let escaped = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let needs_quotes = value.contains(['#', ';', ' ', '\t', '\r']);
        let quote = if needs_quotes { "\"" } else { "" };
        format!("{} = {quote}{escaped}{quote}\n", self.key)
    }
}

pub(crate) fn pieces(config: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut reader = Reader { config, at: 0, section: String::new() };
    std::iter::from_fn(move || reader.piece())
}

struct Reader<'a> {
    config: &'a [u8],
    at: usize,
    section: String,
}

impl<'a> Reader<'a> {
    fn piece(&mut self) -> Option<Piece<'a>> {
        let start = self.at;
        let kind = match *self.config.get(start)? {
            _ if start == 0 && self.config.starts_with(BOM) => {
                self.at = BOM.len();
                Some(PieceKind::Structure)
            }
            first if is_space(first) => {
                self.at += 1;
                Some(PieceKind::Structure)
            }
            b'#' | b';' => {
                self.skip_line();
                Some(PieceKind::Unread)
            }
            b'[' => self.header().map(|section| {
                self.section = section;
                PieceKind::Structure
            }),
            first if first.is_ascii_alphabetic() => self.setting().map(PieceKind::Setting),
            _ => None,
        };
        let kind = kind.unwrap_or_else(|| {
            self.at = start;
            self.skip_continued_line();
            PieceKind::Unread
        });
        Some(Piece { written: &self.config[start..self.at], kind })
    }

    /// The next byte. CRLF and the end of the file both read as a newline.
    fn next(&mut self) -> u8 {
        let (byte, length) = match self.config[self.at..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [byte, ..] => (byte, 1),
        };
        self.at += length;
        byte
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    fn skip_continued_line(&mut self) {
        loop {
            let start = self.at;
            self.skip_line();
            if !self.config[start..self.at].trim_ascii_end().ends_with(b"\\") {
                return;
            }
        }
    }

    /// `[section]` or `[section "subsection"]`.
    fn header(&mut self) -> Option<String> {
        self.next();
        let mut section = String::new();
        loop {
            match self.next() {
                b']' => return (!section.is_empty()).then_some(section),
                b' ' | b'\t' | b'\r' => return Some(format!("{section}.{}", self.subsection()?)),
                byte if is_in_name(byte) || byte == b'.' => section.push(byte.to_ascii_lowercase().into()),
                _ => return None,
            }
        }
    }

    fn subsection(&mut self) -> Option<String> {
        loop {
            match self.next() {
                b'"' => break,
                b' ' | b'\t' | b'\r' => {}
                _ => return None,
            }
        }
        let mut name = Vec::new();
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then(|| String::from_utf8_lossy(&name).into()),
                b'\\' => self.next(),
                byte => byte,
            };
            if byte == b'\n' {
                return None;
            }
            name.push(byte);
        }
    }

    fn setting(&mut self) -> Option<GitSetting> {
        let mut key = String::new();
        let mut byte = self.next();
        while is_in_name(byte) {
            key.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        while matches!(byte, b' ' | b'\t') {
            byte = self.next();
        }
        let value = match byte {
            b'\n' => None,
            b'=' => Some(self.value()?),
            _ => return None,
        };
        Some(GitSetting { section: self.section.clone(), key, value })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        // White space counts only if something follows it.
        let mut spaces = Vec::new();
        let mut is_quoted = false;
        loop {
            match self.next() {
                b'\n' => return (!is_quoted).then_some(value),
                b'#' | b';' if !is_quoted => {
                    self.skip_line();
                    return Some(value);
                }
                byte if is_space(byte) && !is_quoted => spaces.extend((!value.is_empty()).then_some(byte)),
                byte => {
                    value.append(&mut spaces);
                    match byte {
                        b'"' => is_quoted = !is_quoted,
                        b'\\' => value.extend(self.escape()?),
                        byte => value.push(byte),
                    }
                }
            }
        }
    }

    /// What a backslash and the byte after it stand for. Before a newline that is nothing, and the value goes on.
    fn escape(&mut self) -> Option<&'static [u8]> {
        match self.next() {
            b'\n' => Some(b""),
            b'n' => Some(b"\n"),
            b't' => Some(b"\t"),
            b'b' => Some(b"\x08"),
            b'\\' => Some(b"\\"),
            b'"' => Some(b"\""),
            _ => None,
        }
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}
