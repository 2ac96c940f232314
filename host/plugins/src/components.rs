//! Components by name: the bundled ones, and those that the user has installed.
//!
//! An installed one is a copy of its file, and a record of its digest and of what it said of itself. The record is what
//! the user was shown, so it binds the component, and it lets a session offer a tool without loading it.
#![expect(clippy::disallowed_methods, reason = "they lie in the host's own folder")]

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::adapter::{BUNDLED_ADAPTERS, Description};
use crate::error::{PluginError, quoted};
use crate::http::Proxies;
use crate::runtime::Runtime;
use crate::tool::{Definition, Plugin, PluginConfig};
use crate::wasm::{Source, sha256};
use crate::wit::is_tool_name;

const RECORD_VERSION: u32 = 1;
const ADAPTERS: &str = "adapters";
const TOOLS: &str = "plugins";
const WEB_FETCH: &str = include_str!("../components/web-fetch.json");

/// The components of one configuration folder. The default has only the bundled ones.
#[derive(Clone, Debug, Default)]
pub struct Components {
    config_dir: Option<PathBuf>,
}

/// A component that can be named in the configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Installed<T> {
    /// Its bytes, with their pin.
    pub source: Source,
    /// What it said of itself.
    pub about: T,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    sha256: String,
    about: T,
}

impl Runtime {
    /// The bundled and installed tools that `configs` names. None is loaded yet.
    pub fn plugins(
        self: &Arc<Self>,
        configs: &BTreeMap<String, PluginConfig>,
        config_dir: &Path,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Vec<Arc<Plugin>>, PluginError> {
        let plugin = |(name, config): (&String, &PluginConfig)| {
            let Installed { source, about } = Components::new(config_dir).tool(name)?;
            self.enable(source, about, config, Proxies::from_env(env))
        };
        configs.iter().map(plugin).collect()
    }
}

impl Components {
    /// Reads nothing yet.
    pub fn new(config_dir: &Path) -> Self {
        Self { config_dir: Some(config_dir.into()) }
    }

    /// The adapter called `name`, and its recorded description unless it is bundled.
    pub fn adapter(&self, name: &str) -> Result<(Source, Option<Description>), PluginError> {
        if let Some(bundled) = bundled_adapter(name) {
            return Ok((bundled, None));
        }
        if let Some(Installed { source, about }) = self.read(ADAPTERS, name)? {
            return Ok((source, Some(about)));
        }
        let names: Vec<_> = BUNDLED_ADAPTERS.map(String::from).into_iter().chain(self.names(ADAPTERS)).collect();
        let remedy = format!("use {} or the path of a .wasm, or run `remit provider add FILE`", names.join(", "));
        Err(PluginError::Unknown { kind: "adapter", name: quoted(name), remedy })
    }

    /// The installed adapters, without the bundled ones.
    pub fn adapters(&self) -> Result<Vec<Installed<Description>>, PluginError> {
        self.all(ADAPTERS)
    }

    /// Installs the adapter that gave `description`, in place of any of the same name.
    pub fn add_adapter(&self, source: &Source, description: &Description) -> Result<Source, PluginError> {
        let name = &description.name;
        bundled_adapter(name).map_or_else(|| self.write(ADAPTERS, name, source, description), |_| Err(taken(name)))
    }

    /// Uninstalls an adapter.
    pub fn remove_adapter(&self, name: &str) -> Result<(), PluginError> {
        self.remove(ADAPTERS, "installed adapter", name)
    }

    /// The tool called `name`.
    pub fn tool(&self, name: &str) -> Result<Installed<Definition>, PluginError> {
        bundled_tool(name).map(Ok).or_else(|| self.read(TOOLS, name).transpose()).unwrap_or_else(|| {
            let remedy = "`remit plugin list` shows those there are, and `remit plugin add FILE` installs one".into();
            Err(PluginError::Unknown { kind: "plugin", name: quoted(name), remedy })
        })
    }

    /// Every tool, the bundled ones first.
    pub fn tools(&self) -> Result<Vec<Installed<Definition>>, PluginError> {
        Ok(bundled_tools().chain(self.all(TOOLS)?).collect())
    }

    /// Installs the tool that gave `definition`, in place of any of the same name. It stays off until it is configured.
    pub fn add_tool(&self, source: &Source, definition: &Definition) -> Result<Source, PluginError> {
        let name = &definition.name;
        bundled_tool(name).map_or_else(|| self.write(TOOLS, name, source, definition), |_| Err(taken(name)))
    }

    /// Uninstalls a tool.
    pub fn remove_tool(&self, name: &str) -> Result<(), PluginError> {
        self.remove(TOOLS, "installed plugin", name)
    }

    /// Where the record is kept. `None` for what is no name, and so could lead elsewhere.
    fn record(&self, kind: &str, name: &str) -> Option<PathBuf> {
        let folder = self.config_dir.as_ref().filter(|_| is_tool_name(name))?.join(kind);
        Some(folder.join(name.to_ascii_lowercase()).with_extension("json"))
    }

    fn names(&self, kind: &str) -> Vec<String> {
        let entries = self.config_dir.iter().flat_map(|folder| fs::read_dir(folder.join(kind))).flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect();
        names.sort();
        names
    }

    fn all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<Installed<T>>, PluginError> {
        self.names(kind).iter().filter_map(|name| self.read(kind, name).transpose()).collect()
    }

    fn read<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<Installed<T>>, PluginError> {
        let Some(path) = self.record(kind, name) else { return Ok(None) };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(PluginError::io(&path))?,
        };
        let record = serde_json::from_slice(&bytes).ok().filter(|record: &Record<T>| record.version == RECORD_VERSION);
        let Some(Record { sha256, about, .. }) = record else {
            let problem = "it is damaged, or from another version of Remit; add the component again";
            return Err(PluginError::io(&path)(io::Error::other(problem)));
        };
        Ok(Some(Installed { source: Source::File { path: path.with_extension("wasm"), sha256: Some(sha256) }, about }))
    }

    fn write(&self, kind: &str, name: &str, source: &Source, about: &impl Serialize) -> Result<Source, PluginError> {
        let unplaced =
            || PluginError::config(quoted(name), "it has no valid name, or there is no folder to install it in");
        let record_path = self.record(kind, name).ok_or_else(unplaced)?;
        let (path, bytes) = (record_path.with_extension("wasm"), source.read()?);
        let record = Record { version: RECORD_VERSION, sha256: sha256(&bytes), about };
        replace(&path, |file| file.write_all(&bytes))?;
        replace(&record_path, |file| Ok(serde_json::to_writer_pretty(file, &record)?))?;
        Ok(Source::File { path, sha256: Some(record.sha256) })
    }

    fn remove(&self, kind: &str, noun: &'static str, name: &str) -> Result<(), PluginError> {
        let Some(record) = self.record(kind, name).filter(|record| record.exists()) else {
            return Err(PluginError::Unknown { kind: noun, name: quoted(name), remedy: "nothing was removed".into() });
        };
        let mut files = [record.with_extension("wasm"), record].into_iter().filter(|path| path.exists());
        files.try_for_each(|path| fs::remove_file(&path).map_err(PluginError::io(&path)))
    }
}

fn bundled_adapter(name: &str) -> Option<Source> {
    BUNDLED_ADAPTERS.into_iter().find(|bundled| bundled.eq_ignore_ascii_case(name)).map(Source::Bundled)
}

fn bundled_tools() -> impl Iterator<Item = Installed<Definition>> {
    serde_json::from_str(WEB_FETCH).into_iter().map(|about| Installed { source: Source::Bundled("web-fetch"), about })
}

fn bundled_tool(name: &str) -> Option<Installed<Definition>> {
    bundled_tools().find(|tool| tool.about.name.eq_ignore_ascii_case(name))
}

fn taken(name: &str) -> PluginError {
    PluginError::config(name, "a bundled component has this name; give yours another")
}

/// Renames a whole file into place, so that a running session sees all of it or none.
fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), PluginError> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        fill(&mut file)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(PluginError::io(path))
}
