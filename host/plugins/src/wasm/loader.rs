//! From a component's bytes to compiled and linked code.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OnceCell, oneshot};
use wasmtime::component::{Component, ComponentExportIndex, Linker};
use wasmtime::{Config, Engine};

use super::cache::Cache;
use super::complexity;
use super::guest::{Loaded, State};
use super::source::Source;
use super::ticker::Ticker;
use crate::error::{PluginError, quoted};
use crate::permits::Permits;
use crate::wit::VERSION;

/// Smaller components compile too quickly to be worth a word.
const NOTICEABLE_BYTES: usize = 1 << 20;
const NOTICE_INTERVAL: Duration = Duration::from_secs(3);
/// Many times what a component that holds a whole interpreter needs on a slow machine.
const COMPILE_TIME_LIMIT: Duration = Duration::from_secs(600);

/// Hears of slow one-off work, such as compiling a large component.
pub type Notify<'a> = dyn FnMut(&str) + Send + 'a;

/// One of the WIT package's worlds.
#[derive(Clone, Copy)]
pub(crate) struct World {
    pub name: &'static str,
    /// The interface that it exports.
    pub export: &'static str,
    /// Another that it may export.
    pub optional_export: Option<&'static str>,
    /// Defines what it imports.
    pub link: fn(&mut Linker<State>) -> wasmtime::Result<()>,
}

/// It holds `None` for a component that took too long to compile, and is not tried again.
type Slot = Arc<OnceCell<Option<Arc<Loaded>>>>;

/// Compiles each component once for all who ask.
pub(crate) struct Loader {
    pub permits: Permits,
    cache: Cache,
    engine: OnceLock<Result<(Engine, Arc<Ticker>), String>>,
    loaded: Mutex<HashMap<(Source, &'static str), Slot>>,
}

impl Loader {
    pub fn new(cache_dir: Option<PathBuf>, permits: Permits) -> Arc<Self> {
        Arc::new(Self { permits, cache: Cache::new(cache_dir), engine: OnceLock::new(), loaded: Mutex::default() })
    }

    pub async fn load(
        self: &Arc<Self>,
        source: &Source,
        world: World,
        notify: &mut Notify<'_>,
    ) -> Result<Arc<Loaded>, PluginError> {
        let cell = self.loaded.lock().entry((source.clone(), world.name)).or_default().clone();
        let loaded = cell.get_or_try_init(|| Box::pin(self.load_anew(source.clone(), world, notify))).await?;
        let reason = || format!("it was not compiled within {} s", COMPILE_TIME_LIMIT.as_secs());
        loaded.clone().ok_or_else(|| PluginError::Invalid { name: source.name(), reason: reason() })
    }

    async fn load_anew(
        self: &Arc<Self>,
        source: Source,
        world: World,
        notify: &mut Notify<'_>,
    ) -> Result<Option<Arc<Loaded>>, PluginError> {
        let (loader, name) = (self.clone(), source.name());
        let invalid = |reason: String| PluginError::Invalid { name: name.clone(), reason };
        let ((slow, is_slow), (done, is_done)) = (oneshot::channel(), oneshot::channel());
        // The compiler cannot be interrupted, and the async runtime would wait for a task of its own before it exits.
        let thread = std::thread::Builder::new().name("remit-compile".into());
        let started = thread.spawn(move || done.send(loader.prepare(&source, world, slow)).is_ok());
        started.map_err(|error| invalid(format!("no thread to compile it on: {error}")))?;

        let keep_informed = async {
            let Ok(bytes) = is_slow.await else { return std::future::pending().await };
            notify(&format!("Compiling {name} ({} MB); this happens once.", bytes >> 20));
            for intervals in 1.. {
                tokio::time::sleep(NOTICE_INTERVAL).await;
                notify(&format!("Still compiling {name} ({} s).", intervals * NOTICE_INTERVAL.as_secs()));
            }
        };
        tokio::select! {
            biased;
            _ = tokio::time::timeout(COMPILE_TIME_LIMIT, keep_informed) => Ok(None),
            loaded = is_done => loaded.map_err(|_| invalid("the compiler crashed".into()))?.map(Some),
        }
    }

    /// Reads, compiles and links. Sends the size to `slow` if a long compilation lies ahead.
    fn prepare(&self, source: &Source, world: World, slow: oneshot::Sender<usize>) -> Result<Arc<Loaded>, PluginError> {
        let name = source.name();
        let invalid = |reason: &str| PluginError::Invalid { name: name.clone(), reason: quoted(reason) };
        let wasm = source.read()?;
        let must_be_listed = self.permits.components.is_some() && matches!(source, Source::File { .. });
        if must_be_listed && !self.permits.lists(&super::source::sha256(&wasm)) {
            let reason = format!("its digest is not among the `plugins` of {}", self.permits.source);
            return Err(PluginError::Invalid { name, reason });
        }
        // After the magic number come a version and a layer, which is 1 for a component.
        if !matches!(*wasm, [0, b'a', b's', b'm', _, _, 1, 0, ..]) {
            return Err(invalid("it is not a WASM component; a core module must first be wrapped as one"));
        }
        let (engine, ticker) = self.engine.get_or_init(start_engine).as_ref().map_err(|reason| invalid(reason))?;
        let component = self.cache.get_or_compile(engine, &wasm, || {
            if wasm.len() >= NOTICEABLE_BYTES {
                let _ = slow.send(wasm.len());
            }
            if matches!(source, Source::Bundled(_)) { Ok(()) } else { complexity::check(&wasm) }
        });
        let component = component.map_err(|error| invalid(&format!("{error:#}")))?;
        let mut exports = vec![find_export(&component, world, &name)?];
        let optional = world.optional_export.map(|interface| format!("remit:plugin/{interface}@{VERSION}"));
        exports.extend(optional.and_then(|interface| component.get_export_index(None, interface)));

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
        Ok(Arc::new(Loaded { name, imports, pre, exports, ticker: ticker.clone(), instances: AtomicUsize::new(0) }))
    }
}

fn start_engine() -> Result<(Engine, Arc<Ticker>), String> {
    let mut config = Config::new();
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(false);
    config.wasm_backtrace_max_frames(None);
    // A memory usually reserves 4 GiB of addresses, so that its code needs no bounds checks. `ulimit -v` counts those.
    if getrlimit(Resource::As).current.is_some() {
        config.memory_reservation(0).memory_reservation_for_growth(4 << 20).memory_guard_size(64 << 10);
    }
    let engine = Engine::new(&config).map_err(|error| format!("{error:#}"))?;
    let ticker = Ticker::start(&engine).map_err(|error| format!("no thread for its time limit: {error}"))?;
    Ok((engine, Arc::new(ticker)))
}

/// The interface that `world` exports, in a version that is compatible with ours.
fn find_export(component: &Component, world: World, name: &str) -> Result<ComponentExportIndex, PluginError> {
    let interface = format!("remit:plugin/{}@", world.export);
    component.get_export_index(None, format!("{interface}{VERSION}")).ok_or_else(|| {
        let kind = component.component_type();
        let other = kind.exports(component.engine()).find_map(|(export, _)| export.strip_prefix(&interface));
        match other {
            Some(found) => PluginError::Version { name: name.into(), found: quoted(found) },
            None => PluginError::Invalid {
                name: name.into(),
                reason: format!("it is not a {}, for it does not export {interface}{VERSION}", world.name),
            },
        }
    })
}
