//! What the checker knows of frameworks: the blocks inside their pools, and the names that Python gives them.

mod arrays;
pub(crate) mod failed_launch;
mod pools;
mod prebuilt;
pub(crate) mod sources;
mod triton;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::OnceLock;

use cuvet_fault::{Cause, Fault, Object, ObjectKind, PoolBlock};
use cuvet_gap::{Reason, Shortfall, Subject, Unloadable, Unsupported};
use cuvet_host::python;
use cuvet_ops::{Address, CallId, Launch, Observer, Op};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::arrays::Arrays;
pub use self::arrays::Describe;
pub use self::pools::Pool;
use self::pools::Pools;
pub(crate) use self::prebuilt::{is_prebuilt, summarised};
use crate::checker::{Case, Checker, Objection};
use crate::ledger::{Allocation, Source, Work};
use crate::record;

/// How many launches are remembered, and as many graph nodes.
const HISTORY: usize = 1 << 14;

thread_local! {
    /// For the device, which asks while it carries the launch out.
    static OF_THIS_LAUNCH: RefCell<Vec<PoolBlock>> = const { RefCell::new(Vec::new()) };
}

/// The blocks as each call was given them. By the time its faults arrive, a pool may have handed them out again.
type Given = VecDeque<(CallId, Vec<Allocation>)>;

#[derive(Default)]
pub(crate) struct Clients {
    pools: Mutex<Pools>,
    arrays: Arrays,
    describe: OnceLock<Describe>,
    /// For launches, and then for graph nodes.
    given: Mutex<[Given; 2]>,
}

pub(crate) fn blocks_of_this_launch() -> Vec<PoolBlock> {
    OF_THIS_LAUNCH.take()
}

/// Sees each call before the rules do.
pub(crate) fn before(case: &Case) -> Option<Objection> {
    match case.call.op {
        Op::Launch(ref launch) => note_launch(case, launch),
        Op::LaunchGraph { .. } if case.checker.on_gpu() => {
            case.ledger().add_work(Work { call: case.call.id, site: case.site, launch: None }, false);
        }
        Op::Allocate(_) => note_opaque_pool(case),
        Op::Copy(_) | Op::Fill(_) => return pools::guard(case),
        _ => {}
    }
    None
}

/// The block of a pool that a call's pointer started in.
pub(crate) fn pooled_block(case: &Case, pointer: Address, is_node: bool) -> Option<Allocation> {
    let segment = case.ledger().live_at(pointer).cloned()?;
    Some(pools::block_for(case, &segment, pointer, is_node)?.0.allocation)
}

/// Gives an allocation the name that Python has for it, if any.
pub(crate) fn named(case: &Case, allocation: Allocation, pointer: Address) -> Allocation {
    let mut blocks = [allocation];
    arrays::name(case, &mut blocks, &[pointer]);
    let [named] = blocks;
    named
}

fn note_opaque_pool(case: &Case) {
    let Some(path) = case.site.stack.caller().and_then(|caller| caller.path().to_str()) else { return };
    let (pool, setting) = match path.rsplit('/').next().unwrap_or(path) {
        name if name.starts_with("xla_cuda_plugin") => ("JAX", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
        name if name.starts_with("libtensorflow_framework") => ("TensorFlow", "TF_GPU_ALLOCATOR=cuda_malloc"),
        name if name.starts_with("librmm") => ("RMM", "rmm.reinitialize(pool_allocator=False)"),
        _ => return,
    };
    case.checker.opaque_pool(pool, setting);
}

fn note_launch(case: &Case, launch: &Launch) {
    OF_THIS_LAUNCH.take();
    let clients = &case.checker.clients;
    if !python::is_present() && clients.pools.lock().is_empty() {
        return;
    }
    let is_node = record::is_deferred(case, launch.stream);
    let is_checked = !(case.checker.on_gpu() && is_prebuilt(case));
    if !is_checked && !is_node {
        return;
    }
    let (mut given, mut bounds) = (Vec::<Allocation>::new(), Vec::new());
    let mut pointers = SmallVec::<[Address; 8]>::new();
    for (_, pointer, _) in record::argument_words(launch) {
        let Some(segment) = case.ledger().live_at(pointer).cloned() else { continue };
        let allocation = match pools::block_for(case, &segment, pointer, is_node) {
            Some((block, limits)) => {
                bounds.push(limits);
                block.allocation
            }
            None if clients.pools.lock().holds_blocks(&segment) => continue,
            None => segment,
        };
        if given.iter().all(|known| known.base != allocation.base) {
            given.push(allocation);
            pointers.push(pointer);
        }
    }
    if !is_checked || given.is_empty() {
        return;
    }
    arrays::name(case, &mut given, &pointers);
    OF_THIS_LAUNCH.set(bounds);
    let history = &mut clients.given.lock()[usize::from(is_node)];
    if history.len() >= HISTORY {
        history.pop_front();
    }
    history.push_back((case.call.id, given));
}

impl Clients {
    pub fn has_pools(&self) -> bool {
        !self.pools.lock().is_empty()
    }

    pub fn block_at(&self, address: Address) -> Option<Allocation> {
        self.pools.lock().at(address)
    }

    /// Among `call` and the launches before it, the latest that `choose` finds something in the blocks of.
    fn latest<T>(&self, call: CallId, choose: impl Fn(CallId, &Allocation) -> Option<T>) -> Option<T> {
        let history = self.given.lock();
        let latest = history.iter().filter_map(|launches| {
            let mut earlier = launches.iter().rev().filter(|(id, _)| *id <= call);
            earlier.find_map(|&(id, ref blocks)| Some((id, blocks.iter().find_map(|block| choose(id, block))?)))
        });
        latest.max_by_key(|(id, _)| *id).map(|(_, found)| found)
    }

    /// The block around `address` with the name that it had at the launch `call`.
    pub fn as_given(&self, call: CallId, address: Address) -> Option<Allocation> {
        self.latest(call, |id, block| (id == call && block.contains(address)).then(|| block.clone()))
    }

    /// The pool's block as `call` was given it, or as the latest launch before it was, or else as it is now.
    fn block(&self, call: CallId, address: Address, is_wanted: impl Fn(&Allocation) -> bool) -> Option<Allocation> {
        let given =
            self.latest(call, |_, block| (block.source == Source::Carved && is_wanted(block)).then(|| block.clone()));
        given.or_else(|| self.pools.lock().at(address).filter(is_wanted))
    }
}

/// The launch that read the garbage which the later work `call` has come upon.
pub(crate) fn launch_behind(checker: &Checker, call: CallId, fault: &Fault) -> Option<Work> {
    let (Cause::Uninitialised { object, .. }, Some(kernel)) = (&fault.cause, fault.actor.stack.last()) else {
        return None;
    };
    let ledger = checker.ledger.lock();
    checker.clients.latest(call, |id, block| {
        let work = ledger.work(id).filter(|_| block.base == object.base)?;
        (work.launch.as_ref()?.kernel.name == kernel.function).then(|| work.clone())
    })
}

/// The faults of the work of `call`, as its user knows the program.
pub(crate) fn as_the_user_sees(checker: &Checker, call: CallId, faults: Vec<Fault>) -> Vec<Fault> {
    let is_foreign =
        |fault| triton::is_the_compilers(fault, &faults) || prebuilt::is_pytorchs_affair(checker, call, fault);
    let is_foreign: Vec<bool> = faults.iter().map(is_foreign).collect();
    let own = faults.into_iter().zip(is_foreign).filter(|(_, is_foreign)| !is_foreign);
    own.map(|(fault, _)| narrowed(checker, call, fault)).collect()
}

/// Nobody rebuilds PyTorch to run a test, so its missing PTX has a remedy of its own.
pub(crate) fn in_pytorchs_terms(shortfall: Shortfall) -> Shortfall {
    let lacks_ptx = matches!(
        shortfall,
        Shortfall::Unsupported(
            Unsupported::KernelWithoutPtx { .. }
                | Unsupported::Module(Unloadable::OnlyMachineCode { .. } | Unloadable::TooNew { .. })
        )
    );
    let is_pytorchs = || {
        let caller = cuvet_host::Trace::capture().stack().caller();
        caller.is_some_and(|caller| caller.path().ends_with("libtorch_cuda.so"))
    };
    if lacks_ptx && is_pytorchs() { Unsupported::PyTorchKernels.into() } else { shortfall }
}

/// A device may name a pool's whole segment as a fault's object, or a block with leeway. This names the block itself.
fn narrowed(checker: &Checker, call: CallId, mut fault: Fault) -> Fault {
    let is_stale = matches!(fault.cause, Cause::UseAfterFree { .. });
    let is_outside = matches!(fault.cause, Cause::OutOfBounds { .. });
    let (Cause::OutOfBounds { access, object }
    | Cause::UseAfterFree { access, object }
    | Cause::Misaligned { access, object: Some(object) }
    | Cause::Uninitialised { access, object, .. }
    | Cause::Race { access, object, .. }) = &mut fault.cause
    else {
        return fault;
    };
    let segment = checker.ledger.lock().block_at(object.base).cloned();
    let is_pooled = |segment: &Allocation| checker.clients.pools.lock().holds_blocks(segment);
    let is_allocation = matches!(object.kind, ObjectKind::Allocation { .. });
    let Some(segment) = segment.filter(is_pooled).filter(|_| is_allocation) else { return fault };
    let is_whole = (segment.base, segment.size) == (object.base, object.size);
    let is_meant = |block: &Allocation| {
        block.call == segment.call
            && match is_whole {
                true => !is_outside && block.contains(access.address),
                false => block.limit() == object.base + object.size || is_stale && block.base == object.base,
            }
    };
    if let Some(block) = checker.clients.block(call, access.address, is_meant) {
        (object.base, object.size) = (block.base, block.size);
    }
    fault
}

impl Checker {
    /// The allocation, or the pool's block, that is the object of a fault in the work of `call`.
    pub(crate) fn block_of(&self, call: CallId, object: &Object) -> Option<Allocation> {
        let is_same = |block: &Allocation| (block.base, block.size) == (object.base, object.size);
        self.clients.block(call, object.base, is_same).or_else(|| self.ledger.lock().block_at(object.base).cloned())
    }

    /// `setting` turns off the pool of this library, which cuvet cannot see into.
    pub fn opaque_pool(&self, library: &str, setting: &str) {
        self.gap(Shortfall::Unchecked(Subject::Pool(library.into()), Reason::OpaquePool { setting: setting.into() }));
    }

    /// The agent in Python could not adapt this module of a framework.
    pub fn unknown_framework(&self, module: &str) {
        self.gap(Shortfall::Unchecked(Subject::Framework(module.into()), Reason::UnknownVersion));
    }

    /// Gives the checker a way to ask Python what it calls a block.
    pub fn ask_python(&self, describe: Describe) {
        _ = self.clients.describe.set(describe);
    }
}
