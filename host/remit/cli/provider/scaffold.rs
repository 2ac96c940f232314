//! New projects. Each starts as one of the examples in `guest-tools/`, with all that it needs to build copied in.
#![expect(clippy::disallowed_methods, reason = "the folder is the user's own choice")]

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;

use crate::exit::{Exit, Outcome, usage};

type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($($path:literal <= $template:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("templates/", $template)))),*]
    };
}

const WIT: Files = files!["wit/provider.wit" <= "wit/provider.wit", "wit/tool.wit" <= "wit/tool.wit"];
const RUST: Files = files![
    "Cargo.toml" <= "project.toml",
    "build" <= "build-rust",
    "vendor/sdk/Cargo.toml" <= "sdk.toml",
    "vendor/sdk/src/lib.rs" <= "sdk/lib.rs",
    "vendor/sdk/src/provider/claude.rs" <= "sdk/provider/claude.rs",
    "vendor/sdk/src/provider/decode.rs" <= "sdk/provider/decode.rs",
    "vendor/sdk/src/provider/failure.rs" <= "sdk/provider/failure.rs",
    "vendor/sdk/src/provider/json.rs" <= "sdk/provider/json.rs",
    "vendor/sdk/src/provider/mod.rs" <= "sdk/provider/mod.rs",
    "vendor/sdk/src/provider/request.rs" <= "sdk/provider/request.rs",
    "vendor/sdk/src/provider/value.rs" <= "sdk/provider/value.rs",
    "vendor/sdk/src/tool.rs" <= "sdk/tool.rs",
    "vendor/sdk/wit/provider.wit" <= "wit/provider.wit",
    "vendor/sdk/wit/tool.wit" <= "wit/tool.wit",
    "vendor/wrap/Cargo.toml" <= "wrap.toml",
    "vendor/wrap/src/main.rs" <= "wrap.rs",
];
/// Crates of a new project, whose names it cannot also have.
const TAKEN: [&str; 2] = ["wrap", "remit-sdk"];

/// A project's own files, its source first, and those that it shares with others.
pub struct Template(Files, Files);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    Javascript,
}

impl Language {
    pub fn provider(self) -> Template {
        match self {
            Self::Rust => Template(files!["src/lib.rs" <= "provider.rs"], RUST),
            Self::Python => Template(files!["app.py" <= "app.py", "build" <= "build-python"], WIT),
            Self::Javascript => Template(files!["provider.js" <= "provider.js", "build" <= "build-javascript"], WIT),
        }
    }

    pub fn tool(self) -> Template {
        match self {
            Self::Rust => Template(files!["src/lib.rs" <= "tool.rs"], RUST),
            Self::Python => Template(files!["app.py" <= "tool.py", "build" <= "build-python-tool"], WIT),
            Self::Javascript => Template(files!["tool.js" <= "tool.js", "build" <= "build-javascript-tool"], WIT),
        }
    }
}

/// Creates `folder`, whose name is the project's. `command` is the subcommand that takes the built component.
pub fn create(folder: &Path, Template(own, shared): Template, command: &str) -> Outcome {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if !name.starts_with(char::is_alphabetic) || !name.bytes().all(is_allowed) || name.len() > 64 {
        return Err(usage(format!(
            "`{name}` cannot be a name; use a letter, then lower-case letters, digits and hyphens"
        )));
    }
    if TAKEN.iter().chain(&remit::plugins::BUNDLED_ADAPTERS).any(|taken| *taken == name) {
        return Err(usage(format!("the name `{name}` is taken; choose another")));
    }
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(usage(format!("{} is not empty; choose another name", folder.display())));
    }
    let words = name.split('-').filter_map(|word| word.split_at_checked(1));
    let tool_name: String = words.map(|(first, rest)| first.to_uppercase() + rest).collect();
    for (path, template) in own.iter().chain(shared).chain(&[(".gitignore", "/target\n/*.wasm\n__pycache__\n")]) {
        let text = template.replace("example-provider", &name).replace("example_provider", &name.replace('-', "_"));
        let text = text.replace("sort-lines", &name).replace("\"SortLines\"", &format!("\"{tool_name}\""));
        let path = folder.join(path);
        write(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (folder, source) = (folder.display(), own[0].0);
    writeln!(
        io::stdout(),
        "Created {folder}. Edit {source} there, and then run:\n\n    ./build\n    remit {command} check {name}.wasm\n    \
         remit {command} add {name}.wasm"
    )?;
    Ok(Exit::Done)
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    fs::write(path, text)?;
    if text.starts_with("#!") { fs::set_permissions(path, fs::Permissions::from_mode(0o755)) } else { Ok(()) }
}
