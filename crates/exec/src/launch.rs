//! What a launch is given, and what it gives back.

use std::sync::Arc;

use cuvet_fault::{Fault, PoolBlock, Touched};
use cuvet_gap::Reason;
use cuvet_isa::texture::{Image, Texture};

use crate::Devices;

#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: [u32; 3],
    /// At most 1,024 threads in all.
    pub block: [u32; 3],
    /// It divides the grid, and has at most 16 blocks. `None` leaves it to the kernel.
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared: u32,
    /// The arguments, laid out as [`crate::Kernel::parameters`] says.
    pub parameters: Vec<u8>,
    /// Narrower bounds for the arguments that point into a pool of the program's.
    pub pool_blocks: Vec<PoolBlock>,
    pub cooperative: bool,
    /// The bytes of stack that each thread has for recursion.
    pub stack_limit: u32,
    /// If given, only these blocks run, in this order.
    pub sample: Option<Vec<[u32; 3]>>,
    /// Leaves out most blocks of a large launch, and repeats. See [`crate::Memory::is_unknown`].
    pub quick: bool,
    /// Nothing that it reads from global memory is real, so a fault that may depend on that is withheld.
    pub is_blind: bool,
    /// [`Environment::is_interrupted`] is asked far more often.
    pub is_hurried: bool,
    /// The ordinal of the device that runs it.
    pub device: u32,
    /// The other devices whose memory it may use.
    pub peers: Devices,
    /// How many host threads may run its blocks.
    pub threads: usize,
    pub check_races: bool,
    /// Asks for [`Outcome::footprint`], which costs time.
    pub record_footprint: bool,
    /// It may start before the kernel ahead of it has ended, so [`Outcome::overlap`] needs its early accesses.
    pub overlaps_previous: bool,
    /// Runs every instruction lane by lane, as on a processor without AVX2. It is the reference for the fast paths.
    pub portable: bool,
}

impl Launch {
    /// The number of at most eight bytes that lies at an offset in the arguments.
    pub(crate) fn number_at(&self, offset: u32, size: u8) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..size.into()].copy_from_slice(self.parameters.get(offset as usize..)?.get(..size.into())?);
        Some(u64::from_le_bytes(bytes))
    }

    /// A launch on device 0 and one host thread, with races checked.
    pub fn new(grid: [u32; 3], block: [u32; 3], parameters: Vec<u8>) -> Launch {
        Launch {
            grid,
            block,
            cluster: None,
            dynamic_shared: 0,
            parameters,
            pool_blocks: Vec::new(),
            cooperative: false,
            stack_limit: 1024,
            sample: None,
            quick: false,
            is_blind: false,
            is_hurried: false,
            device: 0,
            peers: 0,
            threads: 1,
            check_races: true,
            record_footprint: false,
            overlaps_previous: false,
            portable: false,
        }
    }

    /// How many blocks run.
    pub(crate) fn blocks(&self) -> u64 {
        let all = || self.grid.iter().fold(1u64, |blocks, &size| blocks.saturating_mul(size.into()));
        self.sample.as_ref().map_or_else(all, |sample| sample.len() as u64)
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// In an order that does not depend on the schedule.
    pub faults: Vec<Fault>,
    pub footprint: Vec<Touched>,
    pub overlap: cuvet_fault::Overlap,
    /// Checks that had to stop before the launch did.
    pub unchecked: Vec<Reason>,
    /// The size of the smallest block that the host can read, of those that a quick launch has left unknown.
    pub unknown_on_host: Option<u64>,
    /// Values that are not real have decided an address or a branch.
    pub is_steered_by_unknown: bool,
    pub(crate) doubts: crate::quick::Doubts,
}

/// The world outside a running kernel. Any of the launch's threads may call it.
pub trait Environment: Sync {
    /// Takes text from `printf`.
    fn print(&self, text: &[u8]);

    /// What a live texture object describes.
    fn texture(&self, _handle: u64) -> Option<Arc<Texture>> {
        None
    }

    fn surface(&self, _handle: u64) -> Option<Image> {
        None
    }

    /// How many bytes `malloc` in device code may hold at once.
    fn heap_limit(&self) -> u64 {
        8 << 20
    }

    /// Device code sets the condition of a graph's conditional node. False if there is no such handle.
    fn set_conditional(&self, _handle: u64, _value: u32) -> bool {
        false
    }

    /// The name and the description of an error code of the runtime, for device code that asks.
    fn error_texts(&self, _code: u32) -> [String; 2] {
        ["unrecognized error code"; 2].map(String::from)
    }

    /// A `cudaDeviceAttr` of the launch's device, for device code that asks.
    fn device_attribute(&self, _attribute: u32) -> Option<i32> {
        None
    }
    /// Takes the line that CUDA writes to standard error when an `assert` fails.
    fn print_assertion(&self, _text: &[u8]) {}

    /// Called when a block has long been reading the same memory again and again.
    fn note_polling(&self) {}

    /// Asked while every thread of the launch polls memory in vain. If nothing else can ever write to device memory
    /// (or, with `host_visible`, to pinned and managed memory), the launch has deadlocked.
    fn others_may_write(&self, _host_visible: bool) -> bool {
        false
    }

    /// Asked now and then. Once it is true, the launch ends with a `Cause::Interrupted` that says where it was.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Called now and then in a long launch.
    fn report_progress(&self, _blocks_done: u64, _blocks: u64) {}

    /// Takes the faults met so far, each once, when a launch runs long, so that killing it loses none.
    /// [`Outcome::faults`] leaves out the occurrences that this call accepted by returning true.
    fn report_early(&self, _faults: &[Fault]) -> bool {
        false
    }
}
