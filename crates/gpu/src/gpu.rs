//! The state of the GPU device, and what it does around each of the program's calls.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use cuvet_gap::Unsupported;
use cuvet_names::KernelFilter;
use cuvet_ops::{Allocate, Api, Call, CallId, Device, Direction, Error, Handle, MemoryKind, Observer, Op, Stream};
use rustc_hash::FxHashMap;

use crate::ahead::Ahead;
use crate::blocks::PaddedBlocks;
use crate::code::LoadedModules;
use crate::context::Context;
use crate::graphs::Graphs;
use crate::progress::{CHECKED, Progress};
use crate::replay::{ReplayChecks, Replays};
use crate::variables::VariableWrites;
use crate::{driver, wrap};

/// How long the end of the process waits for kernels that the program did not wait for.
const EXIT_WAIT: Duration = Duration::from_secs(5);

pub struct Config {
    /// NVIDIA's `libcuda.so.1`.
    pub driver: PathBuf,
    pub cache: Option<PathBuf>,
    /// Whether kernels' accesses are checked.
    pub check_kernels: bool,
    pub replay: Option<ReplayChecks>,
    /// If there are any of these patterns, only kernels that match one are checked.
    pub kernels: Vec<String>,
    pub skip_kernels: Vec<String>,
    pub observer: fn() -> &'static dyn Observer,
    /// cuvet's own entry point for a driver symbol.
    pub entry_point: fn(&str) -> Option<usize>,
    /// The symbol that `cuGetProcAddress` means by a name, a CUDA version and the choice of per-thread streams.
    pub versioned_symbol: fn(&str, u32, bool) -> Option<String>,
    /// The named function of the CUDA runtime that serves the code or data at a host address.
    pub runtime_function: fn(u64, &str) -> Option<usize>,
    /// Hears that cuvet's own code panicked in the named function.
    pub panicked: fn(&str),
}

pub struct Gpu {
    pub(crate) config: Config,
    kernels: KernelFilter,
    pub(crate) blocks: Mutex<PaddedBlocks>,
    pub(crate) code: Mutex<LoadedModules>,
    /// The contexts in which a twin has been loaded.
    pub(crate) contexts: Mutex<FxHashMap<Handle, Arc<Context>>>,
    /// The driver's number for the present life of each context.
    lives: Mutex<FxHashMap<Handle, u64>>,
    /// The name and size of each device variable, by the address of its host shadow.
    pub(crate) variables: Mutex<FxHashMap<u64, (String, u64)>>,
    pub(crate) replays: Replays,
    pub(crate) graphs: Mutex<Graphs>,
    pub(crate) ahead: Ahead,
    pub(crate) variable_writes: VariableWrites,
    /// The program's runtime tells of its calls, and so of each reset.
    sees_runtime: AtomicBool,
    /// The program queues copies to the host, so any of its waits may give it results.
    has_results_coming: AtomicBool,
    /// Stream captures in progress. Waiting for a whole context would break them.
    pub(crate) captures: AtomicUsize,
    pub(crate) latest_call: AtomicU64,
    pub(crate) last_launch: AtomicU64,
    pub(crate) progress: Mutex<Progress>,
    process: u32,
}

pub(crate) static GPU: OnceLock<Gpu> = OnceLock::new();

thread_local! {
    /// The program's call that this thread is carrying out.
    pub(crate) static CALL: Cell<CallId> = const { Cell::new(CallId(0)) };
}

/// A panic has been reported as cuvet's own fault, and the program still needs its calls answered.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// The one GPU device of the process.
    pub fn start(config: impl FnOnce() -> Config) -> &'static Gpu {
        GPU.get_or_init(|| {
            let config = config();
            Gpu {
                kernels: KernelFilter::new(&config.kernels, &config.skip_kernels),
                config,
                blocks: Mutex::default(),
                code: Mutex::default(),
                contexts: Mutex::default(),
                lives: Mutex::default(),
                variables: Mutex::default(),
                replays: Replays::default(),
                graphs: Mutex::default(),
                ahead: Ahead::default(),
                variable_writes: VariableWrites::default(),
                sees_runtime: false.into(),
                has_results_coming: false.into(),
                captures: AtomicUsize::new(0),
                latest_call: AtomicU64::new(0),
                last_launch: AtomicU64::new(0),
                progress: Mutex::default(),
                process: std::process::id(),
            }
        })
    }

    /// The function to call for a driver symbol: cuvet's wrapper around NVIDIA's, or NVIDIA's own.
    pub fn function(&self, symbol: &str) -> Option<usize> {
        if !driver::open(&self.config.driver) {
            (self.config.observer)()
                .gap(Unsupported::DriverDidNotLoad { path: self.config.driver.display().to_string() }.into());
        }
        driver::symbol(symbol).map(|real| wrap::wrapper(symbol).unwrap_or(real))
    }

    pub(crate) fn selects(&self, kernel: &str) -> bool {
        self.kernels.includes(kernel)
    }

    /// Runs `real`, which carries out one of the program's own calls, and passes on the faults that it waited for.
    pub fn carry_out<T>(&'static self, call: &Call, real: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        CALL.set(call.id);
        self.latest_call.fetch_max(call.id.0, Relaxed);
        if call.api == Api::Runtime && matches!(call.op, Op::Launch(_)) {
            self.sees_runtime.store(true, Relaxed);
        }
        let mut reset = None;
        match call.op {
            Op::RegisterVariable { host, name, size, .. } => {
                drop(lock(&self.variables).insert(host, (name.into(), size)))
            }
            Op::LaunchGraph { graph, .. } => {
                self.before_graph_launch(graph);
                self.last_launch.store(call.id.0, Relaxed);
                self.current().map(|context| context.refresh(&lock(&self.blocks).table));
            }
            // The runtime need not reset a device through the driver's public function.
            Op::ResetDevice { device } => {
                let device = device.or_else(|| driver::get(driver::cuCtxGetDevice).ok());
                reset = device.and_then(|device| self.primary_context(device));
                reset.inspect(|context| self.settle(*context));
            }
            _ => {}
        }
        let result = real();
        self.finish_replays_for(call, result.as_ref().err());
        if result.is_ok() {
            self.follow(call);
        }
        match (&result, &call.op) {
            (Err(Error::NOT_READY), _) => {}
            (Err(error), _) => self.collect(Some(*error), true),
            (_, Op::Synchronize(_) | Op::Free { .. }) => self.collect(None, true),
            (_, Op::Launch(cuvet_ops::Launch { stream, .. }) | Op::LaunchGraph { stream, .. }) => {
                _ = self.mark(call.id, *stream)
            }
            (_, Op::Query(_) | Op::Copy(_)) => self.collect(None, false),
            _ => reset.into_iter().for_each(|context| self.forget(context)),
        }
        result
    }

    /// The host must not get a kernel's results before the findings of its replay, since it may abort on seeing them.
    fn finish_replays_for(&self, call: &Call, error: Option<&Error>) {
        let is_due = match call.op {
            _ if error.is_some_and(|error| error.is_sticky()) => true,
            Op::Copy(copy) if !matches!(copy.direction, Direction::HostToDevice | Direction::DeviceToDevice) => {
                self.has_results_coming.fetch_or(copy.asynchronous, Relaxed);
                true
            }
            Op::Synchronize(_) | Op::Query(_) => error.is_none() && self.has_results_coming.load(Relaxed),
            Op::Routine(routine) => routine.operands.iter().any(|operand| operand.on_host),
            _ => false,
        };
        if is_due {
            self.replays.pending.finish();
        }
    }

    /// Keeps the books after a call that has succeeded.
    fn follow(&'static self, call: &Call) {
        self.note_variable_writes(call, CHECKED.get() == call.id);
        if !matches!(call.op, Op::LastError { .. } | Op::Other) {
            self.replays.end_overlap(call.id);
        }
        if matches!(call.op, Op::Allocate(_) | Op::Free { .. } | Op::Copy(_) | Op::CreateStream { .. }) {
            self.load_ahead();
        }
        if let Op::Allocate(Allocate { kind: MemoryKind::Device, size, rows, stream: None, .. }) = call.op {
            self.prepare_for_block(size.saturating_mul(rows.map_or(1, |(rows, _)| rows)));
        }
        let makes_node = matches!(call.op, Op::Launch(_) | Op::Copy(_) | Op::Fill(_) | Op::Routine(_));
        let stream = match call.op.stream().filter(|_| makes_node && self.captures.load(Relaxed) > 0) {
            Some(Stream::Created(stream)) => stream,
            Some(Stream::PerThread) => driver::PER_THREAD_STREAM,
            _ => return,
        };
        self.note_captured(stream, matches!(call.op, Op::Routine(_)));
    }

    /// A stripped runtime can reset a primary context unseen, while a replay still uses it.
    pub(crate) fn sees_end_of(&self, context: Handle) -> bool {
        let primary = || self.primary_context(self.device_of(context)?);
        self.sees_runtime.load(Relaxed) || primary() != Some(context)
    }

    /// The current context. A stripped runtime can reset one unseen, after which its handle is the same.
    pub(crate) fn live_context(&self) -> Option<Handle> {
        let context = driver::current_context()?;
        let Ok(life) = driver::get(|id| driver::cuCtxGetId(context, id)) else { return Some(context) };
        let before = lock(&self.lives).insert(context, life);
        if before.is_some_and(|before| before != life) {
            self.forget(context);
            lock(&self.lives).insert(context, life);
        }
        Some(context)
    }

    pub(crate) fn current(&self) -> Option<Arc<Context>> {
        let handle = self.live_context()?;
        lock(&self.contexts).get(&handle).cloned()
    }

    fn collect(&self, error: Option<Error>, recount: bool) {
        let contexts: Vec<_> = lock(&self.contexts).values().cloned().collect();
        contexts.iter().for_each(|context| context.collect(self, error, recount));
    }

    /// Waits for a context that is about to end, and passes on its last faults.
    pub(crate) fn settle(&self, handle: Handle) {
        let Some(context) = lock(&self.contexts).get(&handle).cloned() else { return };
        let waited = if self.captures.load(Relaxed) == 0 {
            driver::in_context(handle, driver::cuCtxSynchronize)
        } else {
            Ok(())
        };
        self.replays.pending.finish();
        context.collect(self, waited.err(), true);
    }

    /// Drops all that died with a context.
    pub(crate) fn forget(&self, context: Handle) {
        lock(&self.lives).remove(&context);
        lock(&self.contexts).remove(&context);
        lock(&self.progress).forget(context);
        lock(&self.blocks).forget_context(context);
        lock(&self.code).forget_context(context);
    }

    /// Passes on the faults of kernels that the program has not waited for. One that never ends cannot hold it up.
    pub fn finish_work(&'static self, patience: Duration) {
        let handles: Vec<_> = lock(&self.contexts).keys().copied().collect();
        let (done, wait) = std::sync::mpsc::channel();
        let settle = move || {
            handles.into_iter().for_each(|handle| self.settle(handle));
            done.send(())
        };
        if std::thread::Builder::new().spawn(settle).is_err() || wait.recv_timeout(patience).is_err() {
            self.replays.pending.finish();
            self.collect(None, false);
        }
    }

    pub(crate) extern "C" fn at_exit() {
        let Some(gpu) = GPU.get().filter(|gpu| gpu.process == std::process::id()) else { return };
        let finished = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            gpu.finish_work(EXIT_WAIT);
            lock(&gpu.contexts).clear();
        }));
        if finished.is_err() {
            (gpu.config.panicked)("exit");
        }
    }
}
