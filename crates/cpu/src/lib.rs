//! The CPU device. It knows nothing of the C ABI.

use std::sync::Arc;

use cuvet_ops::{Address, Call, Device, Error, Extent, Handle, Kernel, Observer, Outcome, Result, Stream, Variable};

#[derive(Clone, Debug)]
pub struct Config {
    /// How many GPUs the program sees.
    pub devices: u32,
    /// How many threads run a kernel's blocks; 0 for one on each core.
    pub threads: usize,
    pub check_init: bool,
    pub check_races: bool,
}

pub struct Cpu {
    observer: &'static dyn Observer,
}

impl Cpu {
    pub fn new(_config: Config, observer: &'static dyn Observer) -> Cpu {
        Cpu { observer }
    }

    pub fn execute(&self, call: &Call) -> Result<Outcome> {
        self.observer.unsupported(call.name, None);
        Err(Error::NOT_SUPPORTED)
    }
}

impl Device for Cpu {
    fn current_context(&self) -> Option<Handle> {
        None
    }
    fn primary_context(&self, _: u32) -> Option<Handle> {
        None
    }
    fn device_of(&self, _: Handle) -> Option<u32> {
        None
    }
    fn kernel(&self, _: Handle) -> Option<Arc<Kernel>> {
        None
    }
    fn symbol(&self, _: Address) -> Option<Variable> {
        None
    }
    fn memory_at(&self, _: Address) -> Option<Extent> {
        None
    }
    fn array_element_size(&self, _: Handle) -> Option<u64> {
        None
    }
    fn is_capturing(&self, _: Stream) -> bool {
        false
    }
}
