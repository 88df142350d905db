//! The CPU device: contexts, memory, modules and stream queues over the executor. It knows nothing of the C ABI.
//!
//! It answers as an H100 does and judges nothing: what a kernel did wrong goes to the [`Observer`] as faults.

mod code;
mod context;
pub mod facts;
mod graph;
mod handles;
mod memory;
mod operations;
mod stream;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use code::{FunctionFacts, LaunchView, ModuleScope};
pub use context::{Context, Setting};
pub use cuvet_exec::DEVICE_ADDRESSES;
use cuvet_exec::Memory;
use cuvet_gap::Unsupported;
pub use cuvet_isa::{tensor, texture};
use cuvet_ops::{Api, Error, Model, Observer, Result};
pub use graph::{CaptureInfo, CaptureMode, Condition, NodeKind, Slot, UpdateFailure};
pub use memory::{ArrayShape, BlockInfo, PhysicalInfo, PoolCounter, Resource, Ticket};
pub use stream::{StreamInfo, Work};

#[derive(Clone, Debug)]
pub struct Config {
    /// How many GPUs the program sees, up to [`facts::MOST_DEVICES`].
    pub devices: u32,
    /// How many threads run a kernel's blocks; 0 for one on each core.
    pub threads: usize,
    /// The compute capability to present. By default it is an H100's, unless the program has code for newer GPUs alone.
    pub architecture: Option<u32>,
    pub check_init: bool,
    pub check_races: bool,
    /// See [`cuvet_exec::Launch::quick`].
    pub quick: bool,
}

/// All the simulated GPUs of a process. Worker threads refer to it, so it is never dropped.
pub struct Cpu {
    config: Config,
    observer: &'static dyn Observer,
    initialised: AtomicBool,
    forked: AtomicBool,
    model: OnceLock<Model>,
    memory: Arc<Memory>,
    contexts: context::Contexts,
    blocks: memory::LiveBlocks,
    pools: memory::Pools,
    arrays: memory::Arrays,
    mappings: memory::Mappings,
    code: code::Modules,
    streams: stream::Streams,
    graphs: graph::Graphs,
}

impl Cpu {
    pub fn new(mut config: Config, observer: &'static dyn Observer) -> Cpu {
        config.devices = config.devices.clamp(1, facts::MOST_DEVICES);
        if config.threads == 0 {
            config.threads = std::thread::available_parallelism().map_or(1, usize::from);
        }
        Cpu {
            observer,
            initialised: AtomicBool::new(false),
            model: OnceLock::new(),
            forked: AtomicBool::new(false),
            memory: Memory::new(config.check_init),
            contexts: context::Contexts::new(config.devices),
            blocks: memory::LiveBlocks::new(config.devices),
            pools: memory::Pools::new(config.devices),
            arrays: memory::Arrays::default(),
            mappings: memory::Mappings::default(),
            code: code::Modules::default(),
            streams: stream::Streams::default(),
            graphs: graph::Graphs::default(),
            config,
        }
    }

    /// Comes before every call. The runtime initialises CUDA by itself, and the driver needs `cuInit`.
    pub fn admit(&self, api: Api) -> Result<()> {
        if self.is_forked() {
            return Err(Error::NOT_INITIALIZED);
        }
        if !self.initialised.load(Relaxed) {
            if api == Api::Driver {
                return Err(Error::NOT_INITIALIZED);
            }
            self.initialised.store(true, Relaxed);
        }
        Ok(())
    }

    /// For the child of a `fork`. As with a GPU, it cannot use CUDA if its parent had begun to.
    pub fn note_fork(&self) {
        self.forked.store(self.initialised.load(Relaxed), Relaxed);
    }

    /// In such a child, locks may be held by threads that no longer exist.
    pub fn is_forked(&self) -> bool {
        self.forked.load(Relaxed)
    }

    /// The GPU that it presents. The first question settles it, by the code that the program has registered until then.
    pub fn model(&self) -> Model {
        *self
            .model
            .get_or_init(|| Model::at_least(self.config.architecture.unwrap_or_else(|| self.needed_architecture())))
    }

    pub fn device_count(&self) -> u32 {
        self.config.devices
    }

    pub fn device(&self, ordinal: impl TryInto<u32>) -> Result<u32> {
        ordinal.try_into().ok().filter(|&device| device < self.config.devices).ok_or(Error::INVALID_DEVICE)
    }

    /// The host can now read this many bytes that were not computed.
    fn hand_unknown_to_host(&self, bytes: u64) {
        self.memory.note_unknown_on_host();
        self.observer.unknown_reached_host(bytes <= cuvet_exec::SCALAR_BYTES);
    }

    /// Reports what cuvet cannot run, and gives the error for the program.
    pub fn unsupported(&self, what: Unsupported) -> Error {
        self.observer.gap(what.into());
        Error::NOT_SUPPORTED
    }
}

/// Fails with the invalid-value error unless `valid`.
fn require(valid: bool) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::INVALID_VALUE) }
}
