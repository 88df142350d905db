//! What passes between a device and whoever watches its operations.

use std::sync::Arc;

use cuvet_fault::{Fault, PoolBlock, Survey, Touched, Written};
use cuvet_gap::{Shortfall, Unsupported};

use crate::{Address, CallId, Handle, Kernel, MemoryKind, Stream};

/// What a device knows that operations do not say. No question changes what the program can see.
pub trait Device: Send + Sync {
    /// The calling thread's context. A runtime call makes the primary one current if there is none.
    fn current_context(&self) -> Option<Handle>;

    /// The primary context of a device, while it is active.
    fn primary_context(&self, device: u32) -> Option<Handle>;

    /// The number of the device that a context is on.
    fn device_of(&self, context: Handle) -> Option<u32>;

    /// The kernel behind a host stub's address or a handle.
    fn kernel(&self, function: Handle) -> Option<Arc<Kernel>>;

    /// What the code of that kernel shows, if it has PTX. This reads all of it.
    fn survey(&self, function: Handle) -> Option<Survey>;

    /// The device variable whose host shadow starts at `symbol`, in the current context.
    fn symbol(&self, symbol: Address) -> Option<Variable>;

    /// The live memory around `address` that the device knows, whatever call it came from.
    fn memory_at(&self, address: Address) -> Option<Extent>;

    /// Two `extern __shared__` arrays that a kernel uses as if they lay apart. This reads its PTX.
    fn aliased_arrays(&self, function: Handle) -> Option<cuvet_fault::AliasedArrays>;

    /// The size in bytes of an array's elements.
    fn array_element_size(&self, array: Handle) -> Option<u64>;

    /// Whether work put on `stream` goes into a graph and does not run now.
    fn is_capturing(&self, stream: Stream) -> bool;

    /// The calls that made the copies, fills and kernels that a launch of this executable graph is sure to run. A device
    /// that does not know gives none.
    fn graph_calls(&self, _executable: Handle) -> Vec<CallId> {
        Vec::new()
    }

    /// Whether the system's page map shows which pages of new managed memory the host has used.
    fn maps_managed_pages_on_use(&self) -> bool {
        false
    }

    /// Gives the work that is queued a moment to end, so that its faults come before those of the present call.
    fn catch_up(&self) {}

    /// After a sticky error that no fault accounts for: what is known of the launch that raised it.
    fn failure(&self) -> Failure {
        Failure::default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// The first unchecked launch of each stream that did not end, oldest first.
    pub unfinished: Vec<CallId>,
    /// A checked kernel ran just before the first of them, and may not have ended either.
    pub may_be_checked_kernel: bool,
    /// The line that the driver printed for a failed `assert`.
    pub assertion: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// As PTX spells it.
    pub name: String,
    pub address: Address,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub base: Address,
    pub size: u64,
    /// Registered host memory counts as pinned.
    pub kind: MemoryKind,
}

/// What one node of a graph accessed.
#[derive(Clone, Debug)]
pub struct NodeRun {
    /// The call that gave it a launch, a copy or a fill.
    pub call: Option<CallId>,
    /// The earlier nodes that it waits for, by index.
    pub after: Vec<usize>,
    pub touched: Vec<Touched>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polling {
    Begun,
    /// Only something outside the launch can end the wait.
    InVain,
    Ended,
}
/// Is told, now and then in a long launch, how many blocks have ended and how many there are.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Hears, on any thread, what a device learns as work runs.
pub trait Observer: Send + Sync {
    /// The work of `call` met these faults. They arrive before any wait for that work returns. A call that made a
    /// graph node can be named at each launch of the graph.
    fn faults(&self, call: CallId, faults: Vec<Fault>);

    /// cuvet cannot run something, or ran it without checks. It is no verdict on the program.
    fn gap(&self, shortfall: Shortfall);

    /// The copy `call` has taken `length` bytes at `start` to the host, and only some of them were ever written.
    fn partly_written(&self, _call: CallId, _start: Address, _length: u64, _written: Written) {}

    /// The host has been given values that a quick run did not compute. `may_steer` if they are few, as a count is.
    fn unknown_reached_host(&self, _may_steer: bool) {}

    /// Asked during a launch call on a GPU: the bytes of device memory that nothing can have written.
    fn unwritten(&self) -> Vec<std::ops::Range<Address>> {
        Vec::new()
    }

    /// During the launch `call` on a GPU: its replay will end later, with [`Observer::stored_garbage`].
    fn replay_is_pending(&self, _call: CallId) {}

    /// The replay of the launch `call` has stored these.
    fn stored_garbage(&self, _call: CallId, _garbage: Vec<cuvet_fault::Garbage>) {}

    /// The launch `call` has ended, and printed something.
    fn printed(&self, _call: CallId) {}

    /// Asked during a launch call: whether to record which bytes the kernel accesses, which costs time.
    fn wants_footprint(&self, _call: CallId) -> bool {
        false
    }

    /// Asked once during a launch call, on its thread: the pools' blocks that the kernel's arguments point into.
    fn pool_blocks(&self) -> Vec<PoolBlock> {
        Vec::new()
    }

    /// The launch has ended, and accessed these bytes. They arrive before any wait for it returns.
    fn footprint(&self, _call: CallId, _touched: Vec<Touched>) {}

    /// During a launch call on a GPU: the kernel can neither wait for other work nor signal to it. `touched` is from the
    /// blocks that were replayed, if any were, or `None` if it is to follow as a footprint.
    fn independent_launch(&self, _call: CallId, _touched: Option<Vec<Touched>>) {}

    /// As [`Observer::footprint`] for the launch of a graph, with the call that made each node.
    fn graph_footprint(&self, _call: CallId, _nodes: Vec<(CallId, Vec<Touched>)>) {}

    /// Surrounds a host function, or a stream's write of or wait for a value. It must call `run`.
    fn on_host(&self, _call: CallId, run: &mut dyn FnMut()) {
        run();
    }

    /// The kernel of `call` waits in a loop for memory to change, or has ended after it did.
    fn polling(&self, _call: CallId, _polling: Polling) {}
    /// A routine has read an operand of which so many bytes, out of so many, were never written.
    fn unwritten_operand(&self, _call: CallId, _operand: &crate::Operand, _unwritten: u64, _bytes: u64) {}

    /// A dependent launch has ended. Each side is a call and what it accessed while the other may have been running.
    fn overlapped(&self, _ahead: (CallId, &[Touched]), _dependent: (CallId, &[Touched])) {}

    /// A graph in which some nodes are not ordered has run, for the first time with these parameters.
    fn graph_ran(&self, _nodes: Vec<NodeRun>) {}

    /// Surrounds the run of a kernel, on the thread that runs it. It must call `run`.
    fn while_running(&self, _kernel: &str, run: &mut dyn FnMut(Progress)) {
        run(&|_, _| {});
    }

    /// Whether the user's time limit has run out, so that kernels should stop.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// cuvet's own code panicked on one of the device's threads.
    fn panicked(&self) {
        self.gap(Unsupported::AbandonedWork.into());
    }
}
