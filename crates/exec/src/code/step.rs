//! What one step of decoded code does.

use std::sync::Arc;

use cuvet_fault::AccessKind;
use cuvet_isa::matrix::Collective;
use cuvet_isa::{Semantics, Update};
use smallvec::SmallVec;

use super::{Handler, Pc, Reg, SiteId};
use crate::block::Block;
use crate::init::Flow;

pub type Regs = SmallVec<[Reg; 4]>;

pub struct Step {
    pub action: Action,
    pub results: Regs,
    pub sources: Regs,
    pub site: SiteId,
}

pub type Effect = dyn Fn(&mut Block, &Step) + Send + Sync;

pub enum Action {
    /// The step only holds the operands of an [`End`].
    None,
    Compute(Box<Compute>),
    /// For these three, the first source is the address and the others are values.
    Load(Access),
    Store(Access),
    Atomic(Access, Atomic),
    /// Reads the kernel's arguments at a fixed offset.
    Parameter {
        offset: u32,
        size: u8,
        signed: bool,
    },
    /// Sets a value that is the same in every block, such as `%tid.x`.
    Invariant(fn(&mut Block, Reg)),
    Fence {
        block_scope: bool,
    },
    /// Anything rare. Its results count as defined.
    Custom(Box<Effect>),
}

pub struct Compute {
    pub semantics: Semantics,
    pub fast: Option<Handler>,
    pub flow: Flow,
    /// It only copies its source, which is of the same class.
    pub is_copy: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub kind: AccessKind,
    pub order: Order,
    /// Its scope is `.cta`.
    pub block_scope: bool,
    /// The address is a 32-bit one in the shared space. All others are generic.
    pub shared: bool,
    pub signed: bool,
    /// The size of an element in bytes, and how many there are.
    pub element: u8,
    pub count: u8,
    /// False where it is proved that no access in the same barrier interval can conflict with it.
    pub may_race: bool,
    /// Numbers the memory steps of the code, so that each can remember the object it last used.
    pub index: u32,
    pub offset: i64,
}

impl Access {
    pub fn size(&self) -> u64 {
        u64::from(self.element) * u64::from(self.count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Weak,
    Volatile,
    /// An atomic that names no ordering, such as `atomicAdd`.
    Legacy,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

impl Order {
    pub fn is_strong(self) -> bool {
        self != Order::Weak
    }
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub update: Update,
    pub adds_integers: bool,
    /// The old value plays no part in the new one.
    pub exchanges: bool,
    /// It checks the old value itself (`cas`, `min`, `max`), so a stale peek beforehand does no harm.
    pub validates: bool,
}

/// How a basic block ends. Operands are those of [`super::BasicBlock::last`].
pub enum End {
    Jump(Pc),
    /// The one back edge of a loop, where spinning lanes give way.
    Loop(Pc),
    /// Source: the predicate.
    Branch {
        taken: Pc,
        other: Pc,
    },
    Call {
        routine: u32,
        resume: Pc,
    },
    /// Source: the routine's `return_to`.
    Return,
    Exit,
    /// Sources: the barrier's number, the thread count if it has one, and the predicate of a reduction.
    Barrier(Barrier, Pc),
    /// Sources: the member mask, then the operation's own. Such a block holds no steps.
    Warp(WarpOp, Pc),
    /// cuvet cannot run the instruction that stood here.
    Unsupported(String),
}

impl End {
    /// The blocks of the same routine that may come next.
    pub fn successors(&self) -> SmallVec<[Pc; 2]> {
        match *self {
            End::Jump(next) | End::Loop(next) | End::Barrier(_, next) | End::Warp(_, next) => [next][..].into(),
            End::Call { resume, .. } => [resume][..].into(),
            End::Branch { taken, other } => [taken, other].into(),
            End::Return | End::Exit | End::Unsupported(_) => SmallVec::new(),
        }
    }

    pub fn retarget(&mut self, map: impl Fn(Pc) -> Pc) {
        match self {
            End::Jump(next) | End::Loop(next) | End::Barrier(_, next) | End::Warp(_, next) => *next = map(*next),
            End::Call { resume, .. } => *resume = map(*resume),
            End::Branch { taken, other } => (*taken, *other) = (map(*taken), map(*other)),
            End::Return | End::Exit | End::Unsupported(_) => {}
        }
    }
}

#[derive(Clone, Copy)]
pub struct Barrier {
    /// False for `bar.arrive`.
    pub waits: bool,
    pub counted: bool,
    /// All threads must reach this very instruction, as with `__syncthreads`.
    pub aligned: bool,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Count,
    All,
    Any,
}

#[derive(Clone)]
pub enum WarpOp {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny,
    MatchAll,
    Reduce(fn(u32, u32) -> u32),
    Elect,
    /// Computes all lanes' results from all lanes' sources, as a matrix product does.
    Collective(Arc<Collective>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}
