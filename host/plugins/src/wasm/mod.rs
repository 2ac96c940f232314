//! Loading components and running them within limits, whatever their world.

mod cache;
mod guest;
mod source;
mod stderr;
mod ticker;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};
use wasmtime::{Config, Engine};

use cache::Cache;
pub(crate) use guest::{Budget, Guest, State};
pub use source::Source;
pub(crate) use source::sha256;
use ticker::Ticker;

use crate::PluginError;
use crate::error::quoted;
use crate::runtime::blocking;

/// The version of the package in `wit/`.
pub(crate) const WIT_VERSION: &str = "0.1.0";
pub(crate) const MAX_COMPONENT_BYTES: u64 = 64 << 20;
/// Smaller components compile too quickly to be worth a word.
const NOTICEABLE_BYTES: usize = 1 << 20;
const NOTICE_INTERVAL: Duration = Duration::from_secs(3);

/// Hears of slow one-off work, such as compiling a large component.
pub type Notify<'a> = dyn FnMut(&str) + Send + 'a;

/// One of the WIT package's worlds.
#[derive(Clone, Copy)]
pub(crate) struct World {
    pub name: &'static str,
    /// The interface that it exports.
    pub export: &'static str,
    /// Defines what it imports.
    pub link: fn(&mut Linker<State>) -> wasmtime::Result<()>,
}

type Slot = Arc<OnceCell<Arc<Loaded>>>;

/// Compiles each component once for all who ask.
pub(crate) struct Loader {
    cache: Cache,
    engine: OnceLock<Result<(Engine, Arc<Ticker>), String>>,
    loaded: Mutex<HashMap<(Source, &'static str), Slot>>,
}

/// A component that is ready to instantiate.
pub(crate) struct Loaded {
    pub name: String,
    pub imports: Vec<String>,
    pre: InstancePre<State>,
    export: ComponentExportIndex,
    ticker: Arc<Ticker>,
    /// How many of its instances exist.
    instances: AtomicUsize,
}

impl Loaded {
    /// The error for a rule that it broke.
    pub fn broke(&self, rule: &str) -> PluginError {
        PluginError::Stopped { name: self.name.clone(), reason: quoted(rule) }
    }
}

impl Loader {
    pub fn new(cache_dir: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { cache: Cache::new(cache_dir), engine: OnceLock::new(), loaded: Mutex::default() })
    }

    pub async fn load(
        self: &Arc<Self>,
        source: &Source,
        world: World,
        notify: &mut Notify<'_>,
    ) -> Result<Arc<Loaded>, PluginError> {
        let cell = self.loaded.lock().entry((source.clone(), world.name)).or_default().clone();
        cell.get_or_try_init(|| Box::pin(self.load_anew(source.clone(), world, notify))).await.cloned()
    }

    async fn load_anew(
        self: &Arc<Self>,
        source: Source,
        world: World,
        notify: &mut Notify<'_>,
    ) -> Result<Arc<Loaded>, PluginError> {
        let (loader, name) = (self.clone(), source.name());
        let (slow, mut is_slow) = tokio::sync::oneshot::channel();
        let mut work = std::pin::pin!(blocking(move || loader.prepare(&source, world, slow)));
        tokio::select! {
            loaded = &mut work => return loaded,
            Ok(bytes) = &mut is_slow => notify(&format!("Compiling {name} ({} MB); this happens once.", bytes >> 20)),
        }
        let mut waited = Duration::ZERO;
        loop {
            if let Ok(loaded) = tokio::time::timeout(NOTICE_INTERVAL, &mut work).await {
                return loaded;
            }
            waited += NOTICE_INTERVAL;
            notify(&format!("Still compiling {name} ({} s).", waited.as_secs()));
        }
    }

    /// Reads, compiles and links. Sends the size to `slow` if a long compilation lies ahead.
    fn prepare(
        &self,
        source: &Source,
        world: World,
        slow: tokio::sync::oneshot::Sender<usize>,
    ) -> Result<Arc<Loaded>, PluginError> {
        let name = source.name();
        let invalid = |reason: &str| PluginError::Invalid { name: name.clone(), reason: quoted(reason) };
        let wasm = source.read()?;
        // After the magic number come a version and a layer, which is 1 for a component.
        if !matches!(*wasm, [0, b'a', b's', b'm', _, _, 1, 0, ..]) {
            return Err(invalid("it is not a WASM component; a core module must first be wrapped as one"));
        }
        let (engine, ticker) = self.engine.get_or_init(start_engine).as_ref().map_err(|reason| invalid(reason))?;
        let component = self.cache.get_or_compile(engine, &wasm, || {
            if wasm.len() >= NOTICEABLE_BYTES {
                let _ = slow.send(wasm.len());
            }
        });
        let component = component.map_err(|error| invalid(&format!("{error:#}")))?;
        let export = find_export(&component, world, &name)?;

        let imports: Vec<String> = component.component_type().imports(engine).map(|(name, _)| name.into()).collect();
        let link = || {
            let mut linker = Linker::new(engine);
            // Defining WASI takes longer than all the rest, and most components import nothing.
            if imports.iter().any(|import| import.starts_with("wasi:")) {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            (world.link)(&mut linker)?;
            linker.instantiate_pre(&component)
        };
        let pre =
            link().map_err(|error| invalid(&format!("it imports what a {} is not given: {error:#}", world.name)))?;
        Ok(Arc::new(Loaded { name, imports, pre, export, ticker: ticker.clone(), instances: AtomicUsize::new(0) }))
    }
}

fn start_engine() -> Result<(Engine, Arc<Ticker>), String> {
    let mut config = Config::new();
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(false);
    config.wasm_backtrace_max_frames(None);
    let engine = Engine::new(&config).map_err(|error| format!("{error:#}"))?;
    let ticker = Ticker::start(&engine).map_err(|error| format!("no thread for its time limit: {error}"))?;
    Ok((engine, Arc::new(ticker)))
}

/// The interface that `world` exports, in a version that is compatible with ours.
fn find_export(component: &Component, world: World, name: &str) -> Result<ComponentExportIndex, PluginError> {
    let interface = format!("remit:plugin/{}@", world.export);
    component.get_export_index(None, format!("{interface}{WIT_VERSION}")).ok_or_else(|| {
        let kind = component.component_type();
        let other = kind.exports(component.engine()).find_map(|(export, _)| export.strip_prefix(&interface));
        match other {
            Some(found) => PluginError::Version { name: name.into(), found: quoted(found) },
            None => PluginError::Invalid {
                name: name.into(),
                reason: format!("it is not a {}, for it does not export {interface}{WIT_VERSION}", world.name),
            },
        }
    })
}
