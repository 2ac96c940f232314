//! One instance of a component, and the limits that it runs under.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;
use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, Instance, InstancePre, Lift, Lower, ResourceTable,
};
use wasmtime::{ResourceLimiter, Store, UpdateDeadline, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::errand::Errands;
use super::stderr::Tail;
use super::ticker::Ticker;
use crate::error::{PluginError, quoted};

const MAX_MEMORY_BYTES: usize = 256 << 20;
const MAX_TABLE_ELEMENTS: usize = 100_000;
/// The most that one call may hand to the host.
const MAX_TRANSFER_BYTES: usize = 64 << 20;
const MAX_WASI_HANDLES: usize = 1024;
/// WASM memory never shrinks, so an instance that has grown by this much is not worth keeping.
const GROWN_BYTES: usize = 32 << 20;
/// With more instances than this, idle ones are dropped: another costs microseconds, and each holds memory.
const CROWD: usize = 64;

/// A component that is ready to instantiate.
pub(crate) struct Loaded {
    pub name: String,
    pub imports: Vec<String>,
    pub(super) pre: InstancePre<State>,
    /// The interfaces of its world that it exports. No two have a function of the same name.
    pub(super) exports: Vec<ComponentExportIndex>,
    pub(super) ticker: Arc<Ticker>,
    /// How many of its instances exist.
    pub(super) instances: AtomicUsize,
}

impl Loaded {
    pub fn has_optional_export(&self) -> bool {
        self.exports.len() > 1
    }

    /// The error for a rule that it broke.
    pub fn broke(&self, rule: &str) -> PluginError {
        PluginError::Stopped { name: self.name.clone(), reason: quoted(rule) }
    }
}

/// An instance. After an error, or a call that was dropped part of the way, it must not be called again.
pub(crate) struct Guest {
    store: Store<State>,
    instance: Instance,
    initial_memory: usize,
}

/// What the host keeps for an instance.
pub(crate) struct State {
    /// Where a tool's requests go while it runs.
    pub errands: Option<Errands>,
    loaded: Arc<Loaded>,
    memory: usize,
    table_elements: usize,
    /// Made when it is first used, which for most components is never.
    wasi: Option<Box<Wasi>>,
}

struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    stderr: Tail,
}

/// How long a guest may run or sleep, over all the calls of one job.
pub(crate) struct Budget {
    total: Duration,
    left: Duration,
}

impl Budget {
    pub fn new(total: Duration) -> Self {
        Self { total, left: total }
    }

    /// Runs `work` until it ends or the budget does. The ticker makes a spinning guest yield, so the timer is seen.
    pub async fn spend<T>(
        &mut self,
        loaded: &Loaded,
        work: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let _running = loaded.ticker.run();
        let started = Instant::now();
        let finished = tokio::time::timeout(self.left, work).await;
        self.left = self.left.saturating_sub(started.elapsed());
        finished.unwrap_or_else(|_| Err(format_err!("it ran past its time limit of {:?}", self.total)))
    }
}

impl Guest {
    pub async fn new(loaded: &Arc<Loaded>, budget: &mut Budget) -> Result<Self, PluginError> {
        loaded.instances.fetch_add(1, Relaxed);
        let state = State { errands: None, loaded: loaded.clone(), memory: 0, table_elements: 0, wasi: None };
        let mut store = Store::new(loaded.pre.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        let instance = budget.spend(loaded, loaded.pre.instantiate_async(&mut store)).await;
        let instance = instance.map_err(|error| store.data().stopped(&error))?;
        Ok(Self { initial_memory: store.data().memory, store, instance })
    }

    /// Calls a function of an exported interface. Its type is checked against `P` and `R`.
    pub async fn call<P, R>(&mut self, name: &str, params: P, budget: &mut Budget) -> Result<R, PluginError>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift + 'static,
    {
        let loaded = self.store.data().loaded.clone();
        let index =
            loaded.exports.iter().find_map(|export| loaded.pre.component().get_export_index(Some(export), name));
        let index = index.ok_or_else(|| format_err!("it is missing"));
        let function = index.and_then(|index| self.instance.get_typed_func::<P, R>(&mut self.store, index));
        let function = function.map_err(|error| PluginError::Invalid {
            name: loaded.name.clone(),
            reason: quoted(&format!("its `{name}` does not match the WIT: {error:#}")),
        })?;
        self.store.set_epoch_deadline(1);
        let result = budget.spend(&loaded, function.call_async(&mut self.store, params)).await;
        result.map_err(|error| self.store.data().stopped(&error))
    }

    pub fn send_errands_to(&mut self, errands: Errands) {
        self.store.data_mut().errands = Some(errands);
    }

    /// Whether to hold on to this instance while it has nothing to do.
    pub fn is_worth_keeping(&self) -> bool {
        let state = self.store.data();
        state.memory - self.initial_memory < GROWN_BYTES && state.loaded.instances.load(Relaxed) <= CROWD
    }
}

impl State {
    fn stopped(&self, error: &wasmtime::Error) -> PluginError {
        let cause = error.root_cause().to_string();
        let mut reason = match error.downcast_ref::<wasmtime::Trap>() {
            Some(trap) => format!("it crashed ({trap})"),
            // Wasmtime's type for this error is private.
            None if cause.contains("fuel") => format!("it gave over {} MiB at once", MAX_TRANSFER_BYTES >> 20),
            None => cause,
        };
        if let Some(stderr) = self.wasi.as_ref().map(|wasi| wasi.stderr.text()).filter(|text| !text.is_empty()) {
            reason += &format!(". It wrote:\n{stderr}");
        }
        self.loaded.broke(&reason)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.loaded.instances.fetch_sub(1, Relaxed);
    }
}

impl WasiView for State {
    /// An empty context: no folders, variables, arguments, input or network.
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let (stderr, mut table, mut context) = (Tail::default(), ResourceTable::new(), WasiCtx::builder());
            table.set_max_capacity(MAX_WASI_HANDLES);
            context.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            context.max_random_size(1 << 20).stderr(stderr.clone());
            Box::new(Wasi { context: context.build(), table, stderr })
        });
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

/// Limits the sums, because a component can have many memories and tables.
impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(desired.saturating_sub(current));
        wasmtime::ensure!(
            self.memory <= MAX_MEMORY_BYTES,
            "it wanted more than {} MiB of memory",
            MAX_MEMORY_BYTES >> 20
        );
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        wasmtime::ensure!(
            self.table_elements <= MAX_TABLE_ELEMENTS,
            "it wanted over {MAX_TABLE_ELEMENTS} table entries"
        );
        Ok(true)
    }

    fn instances(&self) -> usize {
        128
    }

    fn memories(&self) -> usize {
        8
    }

    fn tables(&self) -> usize {
        64
    }
}
