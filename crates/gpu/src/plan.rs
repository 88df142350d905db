//! What the host must know to launch a rewritten kernel and to read its reports.

use cuvet_fault::{AccessKind, Frame, ObjectKind};
use serde::{Deserialize, Serialize};

/// The constant array through which a rewritten kernel finds everything outside itself, by these indices.
pub const LINKS: &str = "__cuvet_links";
pub const LINK_TABLE: usize = 0;
pub const LINK_CLAIMS: usize = 1;
pub const LINK_RECORDS: usize = 2;
pub const LINK_KERNEL_NUMBER: usize = 3;
pub const LINK_FIRST_VARIABLE: usize = 4;

/// The added parameter starts with the launch's number in its second word, then has slots, then windows.
pub const ARGUMENT_HEADER_BYTES: u32 = 8;
pub const SLOT_BYTES: u32 = 24;
pub const WINDOW_BYTES: u32 = 16;

/// Set in a tag when an access that misses the bounds should pass if it lies in some other live block.
pub const TAG_DOUBTFUL: u32 = 1 << 31;
/// Stands for a chain of calls that has been through recursion.
pub const PATH_UNKNOWN: u32 = 1 << 31;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The offset and size of each of the kernel's own parameters.
    pub parameters: Vec<(u32, u32)>,
    /// The size of the added parameter.
    pub argument_bytes: u32,
    pub slots: Vec<Slot>,
    pub windows: Vec<Window>,
    /// The module's variables that the kernel uses. They stay in the original module.
    pub variables: Vec<String>,
    /// Those of them that it also has in its own constant bank, by index.
    pub mirrored: Vec<usize>,
    /// Those from which it takes the addresses of functions. It is right only while they are as they started.
    pub function_tables: Vec<String>,
    /// A tag indexes these.
    pub objects: Vec<Described>,
    pub sites: Vec<Site>,
    /// The kernel is the last.
    pub functions: Vec<Callers>,
    pub places: Vec<Place>,
    pub strings: Vec<String>,
    /// The largest block for which the accesses that were proved safe are so.
    pub proved_for_block: Option<[u32; 3]>,
    pub is_recursive: bool,
    /// It calls `malloc`, so an address that cuvet does not know may well be valid.
    pub uses_heap: bool,
    /// It may have fewer blocks resident than the original.
    pub has_spare_registers: bool,
    /// It uses pointers that it finds in memory.
    pub loads_pointers: bool,
    /// It may let the next launch in its stream start before it has ended.
    pub lets_next_start: bool,
    /// The instructions whose accesses have no checks.
    pub unchecked: Vec<String>,
    pub proved: u32,
    /// Comparisons on the fast path, each of which may serve several sites.
    pub comparisons: u32,
}

/// A pointer in the kernel's parameters, whose bounds the host finds at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub parameter: u32,
    pub offset: u32,
    pub tag: u32,
    /// Where its bounds go in the added parameter.
    pub at: u32,
}

/// The pointers `p` from a slot for which bytes `p + low .. p + high` are in bounds, as a first value and a count.
/// None are if the slot's own pointer is not a multiple of `align`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub slot: u32,
    pub low: i64,
    pub high: i64,
    pub align: u32,
    /// If given, the two values are of 32 bits, and stand for the indices `i` of pointers `slot + i * stride`.
    pub scale: Option<Scale>,
    pub at: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub stride: u32,
    pub is_signed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Described {
    Allocation { parameter: Option<u32> },
    Global(String),
    Const(String),
    Shared(String),
    DynamicShared(String),
    Frame(String),
    Local(String),
}

impl Described {
    pub fn kind(&self) -> ObjectKind {
        match self.clone() {
            Described::Allocation { parameter } => ObjectKind::Allocation { parameter },
            Described::Global(name) => ObjectKind::GlobalVariable(name),
            Described::Const(name) => ObjectKind::ConstVariable(name),
            Described::Shared(name) => ObjectKind::SharedVariable(name),
            Described::DynamicShared(name) => ObjectKind::DynamicShared(name),
            Described::Frame(name) => ObjectKind::LocalFrame(name),
            Described::Local(name) => ObjectKind::LocalVariable(name),
        }
    }
}

/// An instruction that can report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub event: Event,
    /// Indexes [`Plan::places`].
    pub place: u32,
    /// Indexes [`Plan::functions`].
    pub function: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Access { kind: Kind, size: u32 },
    Assert { condition: String, file: String, line: u32, function: String },
    Trap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Read,
    Write,
    Atomic,
}

impl From<Kind> for AccessKind {
    fn from(kind: Kind) -> AccessKind {
        match kind {
            Kind::Read => AccessKind::Read,
            Kind::Write => AccessKind::Write,
            Kind::Atomic => AccessKind::Atomic,
        }
    }
}

/// A line of source. `function` and `file` index [`Plan::strings`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub function: u32,
    pub file: Option<u32>,
    pub line: u32,
    pub column: u32,
    pub inlined_at: Option<u32>,
}

/// Every chain of calls from a function has a number, its path. 0 is the function itself, and a call adds its `first`
/// to the callee's own numbers. So one word, passed down, stands for the whole call stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Callers {
    pub calls: Vec<Call>,
    pub paths: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub first: u32,
    pub callee: u32,
    pub place: u32,
}

impl Plan {
    /// The frames of a site that was reached by `path`, innermost first.
    pub fn stack(&self, site: &Site, mut path: u32) -> Vec<Frame> {
        let mut places = Vec::new();
        let mut function = self.functions.len() - 1;
        while path & PATH_UNKNOWN == 0
            && let Some(call) = self.functions[function].calls.iter().rfind(|call| call.first <= path)
        {
            places.push(call.place);
            (function, path) = (call.callee as usize, path - call.first);
        }
        if function != site.function as usize {
            places.clear();
        }
        places.push(site.place);
        let inlined = |place: u32| std::iter::successors(Some(place), |place| self.places[*place as usize].inlined_at);
        places.into_iter().rev().flat_map(inlined).map(|place| self.frame(place)).collect()
    }

    fn frame(&self, place: u32) -> Frame {
        let Place { function, file, line, column, .. } = self.places[place as usize];
        let string = |index: u32| self.strings[index as usize].clone();
        Frame { function: string(function), file: file.map(string), line, column }
    }
}
