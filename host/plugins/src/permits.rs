//! Which providers and components an organisation permits. The runtime enforces it, so no front end can forget to.

use reqwest::Url;

use crate::wasm::Source;

/// What a [`Runtime`](crate::Runtime) may use. The default is everything.
#[derive(Clone, Debug, Default)]
pub struct Permits {
    /// The file that says so.
    pub source: String,
    /// The only providers, if there is a list.
    pub providers: Option<Vec<PermittedProvider>>,
    /// The only components, if there is a list: SHA-256 digests in hexadecimal, and the names of bundled tools.
    /// Bundled adapters need no entry.
    pub components: Option<Vec<String>>,
}

/// A provider by its name, by its address, or by both.
#[derive(Clone, Debug)]
pub struct PermittedProvider {
    /// Its name in the config.
    pub name: Option<String>,
    /// Without it, a preset must have its usual address, and any other provider may have any.
    pub base_url: Option<Url>,
}

impl Permits {
    /// Completes "the provider …" if it is not permitted. `is_moved_preset` says that it only borrows a preset's name.
    pub(crate) fn check_provider(&self, id: &str, base_url: Option<&Url>, is_moved_preset: bool) -> Result<(), String> {
        let Some(permitted) = &self.providers else { return Ok(()) };
        let plain = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
        let is_named =
            |entry: &&PermittedProvider| entry.name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(id));
        let is_there = |entry: &PermittedProvider| match &entry.base_url {
            Some(url) => base_url.map(plain) == Some(plain(url)),
            None => !is_moved_preset,
        };
        let mut named = permitted.iter().filter(is_named).peekable();
        let place = if named.peek().is_some() { " at that address" } else { "" };
        if named.any(is_there) { Ok(()) } else { Err(format!("is not permitted{place} by {}", self.source)) }
    }

    /// Whether the component with this digest, or the bundled tool with this name, is permitted.
    pub(crate) fn lists(&self, component: &str) -> bool {
        self.components.as_ref().is_none_or(|listed| listed.iter().any(|it| it.eq_ignore_ascii_case(component)))
    }

    /// Whether the tool at `source` is permitted. A file must be pinned, and is checked again when it is loaded.
    pub fn permit_tool(&self, source: &Source) -> bool {
        match source {
            Source::Bundled(name) => self.lists(name),
            Source::File { sha256, .. } => self.lists(sha256.as_deref().unwrap_or_default()),
        }
    }
}
