//! What the program has allocated, freed, registered and launched. The ledger only observes, and its history is bounded.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use cuvet_host::Place;
use cuvet_ops::{Address, Api, CallId, Handle, Kernel, MemoryKind};
use cuvet_report::Space;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::names::Name;
use crate::site::Site;

/// How many ended blocks, ended handles and launches are remembered.
const HISTORY: usize = 1 << 15;
/// How far back a search through the launches and copies goes.
const RECENT_WORK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Allocation,
    StreamOrdered,
    /// Declared by the program's own pool allocator.
    Carved,
    /// Part of a reserved range. Mappings that touch form one object.
    Mapping,
    /// The device address of a `__device__` or `__constant__` variable.
    Variable,
}

#[derive(Clone, Copy)]
pub(crate) enum End {
    Freed(Site),
    ContextDestroyed(Site),
}

/// Where on the host an allocation stored its pointer.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub address: Address,
    pub place: Place,
}

/// A copy or a fill, by the bytes of its block that it covered.
#[derive(Clone, Copy)]
pub(crate) struct Write {
    pub site: Site,
    pub offset: u64,
    pub length: u64,
}

#[derive(Clone)]
pub(crate) struct Allocation {
    pub base: Address,
    pub size: u64,
    pub kind: MemoryKind,
    pub source: Source,
    pub allocated: Site,
    pub api: Api,
    /// Orders blocks by age.
    pub call: CallId,
    pub context: Option<Handle>,
    /// Known only where the program sees several devices.
    pub device: Option<u32>,
    pub home: Option<Home>,
    /// A name found while the program's variables could be read, for a block whose home gives none or a poor one.
    pub alias: Option<Arc<Name>>,
    /// The Python object behind that name.
    pub array: Option<Arc<crate::diagnosis::clients::Array>>,
    /// For a pitched block, the width that was asked for and the pitch.
    pub rows: Option<(u64, u64)>,
    pub end: Option<End>,
    /// Some copy, fill or launch has been given a pointer into it.
    pub used: bool,
    /// A launch has, which is when a better name is looked for.
    pub launched: bool,
    /// A later allocation stored its pointer in the same home.
    pub replaced: bool,
    /// The copy that wrote zeros over its home.
    pub nulled: Option<Site>,
    /// The first call that was given it after its end.
    pub stale_call: Option<CallId>,
    pub largest_write: Option<Write>,
    /// The host's latest write, if it set every byte to a number that suggests an element's value.
    pub filled_with_digit: Option<(Site, u32)>,
}

impl Allocation {
    pub fn new(
        base: Address,
        size: u64,
        kind: MemoryKind,
        source: Source,
        allocated: Site,
        call: CallId,
    ) -> Allocation {
        Allocation {
            base,
            size,
            kind,
            source,
            allocated,
            api: Api::Runtime,
            call,
            context: None,
            device: None,
            home: None,
            alias: None,
            array: None,
            rows: None,
            end: None,
            used: false,
            launched: false,
            replaced: false,
            nulled: None,
            stale_call: None,
            largest_write: None,
            filled_with_digit: None,
        }
    }

    pub fn limit(&self) -> Address {
        self.base + self.size
    }

    pub fn contains(&self, address: Address) -> bool {
        address.wrapping_sub(self.base) < self.size
    }

    /// For a report on earlier work, which should not depend on whether the host has got to the free yet.
    pub fn as_if_live(&self) -> Allocation {
        Allocation { end: None, ..self.clone() }
    }

    pub fn is_host_visible(&self) -> bool {
        self.kind != MemoryKind::Device
    }

    pub fn space(&self) -> Space {
        match self.kind {
            MemoryKind::Device => Space::Device,
            MemoryKind::Pinned => Space::Pinned,
            MemoryKind::Managed => Space::Managed,
        }
    }
}

/// The host's stand-in for a device variable.
#[derive(Clone)]
pub(crate) struct Shadow {
    pub host: Address,
    pub size: u64,
    pub name: Arc<str>,
    pub module: Handle,
    pub constant: bool,
}

/// A word of a kernel's arguments that is, or may be meant as, a pointer.
#[derive(Clone)]
pub(crate) struct Argument {
    pub parameter: u32,
    pub value: u64,
    /// For a pointer to host memory: where it points, and the variable that held it.
    pub host: Option<Box<(Place, Option<Arc<Name>>)>>,
}

pub(crate) struct Launched {
    pub kernel: Arc<Kernel>,
    pub function: Handle,
    pub device: Option<u32>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub arguments: SmallVec<[Argument; 4]>,
    pub passed: crate::kernel::Passed,
}

/// A call whose faults may arrive after it has returned.
#[derive(Clone)]
pub(crate) struct Work {
    pub call: CallId,
    pub site: Site,
    pub launch: Option<Arc<Launched>>,
}

/// A call that should have stored a pointer, and failed.
#[derive(Clone, Copy)]
pub(crate) struct FailedOutput {
    pub site: Site,
    pub out: Address,
    /// What the program's pointer holds in place of an address.
    pub left: u64,
    pub size: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    live: BTreeMap<Address, Allocation>,
    /// The bases of the live managed blocks.
    pub managed: BTreeSet<Address>,
    has_variables: bool,
    /// Small pinned and managed blocks share pages, as they do on a GPU.
    pub packs_blocks: bool,
    ended: BTreeMap<Address, Allocation>,
    ended_order: VecDeque<(Address, CallId)>,
    /// From the address of a home to the block that was last allocated into it.
    homes: BTreeMap<Address, Address>,
    pub shadows: BTreeMap<Address, Shadow>,
    /// Each with whether it has been entered as a block.
    pub managed_variables: Vec<(Shadow, bool)>,
    /// Host memory that the program has pinned in place, with its size.
    pub registered: BTreeMap<Address, (u64, Site)>,
    ended_handles: FxHashMap<Handle, Site>,
    work: VecDeque<Work>,
    /// The calls that made graph nodes, which can fault at any later time.
    nodes: BTreeMap<CallId, Work>,
    pub failed_output: Option<FailedOutput>,
    /// The latest allocation of no bytes, with where it stored its null pointer.
    pub empty_allocation: Option<(Site, Address)>,
    /// The latest allocation that stored its pointer in the stand-in of a device variable, where no kernel sees it.
    pub allocated_into_shadow: Option<(Shadow, Site)>,
    /// The latest call that destroyed a context.
    pub last_destruction: Option<Site>,
}

fn around(blocks: &BTreeMap<Address, Allocation>, address: Address) -> Option<&Allocation> {
    blocks.range(..=address).next_back().map(|(_, block)| block).filter(|block| block.contains(address))
}

impl Ledger {
    pub fn live_at(&self, address: Address) -> Option<&Allocation> {
        around(&self.live, address)
    }

    pub fn live_at_mut(&mut self, address: Address) -> Option<&mut Allocation> {
        self.live.range_mut(..=address).next_back().map(|(_, block)| block).filter(|block| block.contains(address))
    }

    pub fn ended_at(&self, address: Address) -> Option<&Allocation> {
        around(&self.ended, address)
    }

    pub fn block_at(&self, address: Address) -> Option<&Allocation> {
        self.live_at(address).or_else(|| self.ended_at(address))
    }

    pub fn block_at_mut(&mut self, address: Address) -> Option<&mut Allocation> {
        let base = self.block_at(address)?.base;
        self.live.get_mut(&base).or(self.ended.get_mut(&base))
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.live.values()
    }

    /// The live block that `address` has most plausibly run off: it is no farther away than a few times the size.
    pub fn near(&self, address: Address) -> Option<&Allocation> {
        let neighbours = [self.live.range(..=address).next_back(), self.live.range(address..).next()];
        let distance =
            |block: &Allocation| block.base.saturating_sub(address).max(address.saturating_sub(block.limit()));
        let close = neighbours.into_iter().flatten().map(|(_, block)| block);
        close
            .filter(|block| distance(block) <= block.size.saturating_mul(16).max(4096))
            .min_by_key(|block| distance(block))
    }

    /// The end of the object that `block` is part of.
    pub fn object_limit(&self, block: &Allocation) -> Address {
        let next = |block: &&Allocation| self.live.get(&block.limit()).filter(|next| next.source == Source::Mapping);
        let first = Some(block).filter(|block| block.source == Source::Mapping);
        std::iter::successors(first, next).last().unwrap_or(block).limit()
    }

    pub fn add(&mut self, block: Allocation) {
        for blocks in [&mut self.live, &mut self.ended] {
            let overlapping = |blocks: &BTreeMap<Address, Allocation>| {
                blocks
                    .range(..block.limit())
                    .next_back()
                    .filter(|(_, old)| old.limit() > block.base)
                    .map(|(&base, _)| base)
            };
            while let Some(base) = overlapping(blocks) {
                blocks.remove(&base);
            }
        }
        let former = block.home.and_then(|home| self.homes.insert(home.address, block.base));
        if let Some(former) = former.and_then(|base| self.live.get_mut(&base)) {
            former.replaced = true;
        }
        if block.kind == MemoryKind::Managed {
            self.managed.insert(block.base);
        }
        self.has_variables |= block.source == Source::Variable;
        self.live.insert(block.base, block);
    }

    pub fn end(&mut self, base: Address, end: End) {
        let Some(mut block) = self.live.remove(&base) else { return };
        if let Some(home) = block.home.filter(|home| self.homes.get(&home.address) == Some(&base)) {
            self.homes.remove(&home.address);
        }
        self.managed.remove(&base);
        block.end = Some(end);
        self.ended_order.push_back((base, block.call));
        self.ended.insert(base, block);
        if self.ended_order.len() > HISTORY
            && let Some((oldest, call)) = self.ended_order.pop_front()
            && self.ended.get(&oldest).is_some_and(|block| block.call == call)
        {
            self.ended.remove(&oldest);
        }
    }

    /// Drops a block without a trace, leaving it to the device to say whether it exists.
    pub fn forget(&mut self, base: Address) {
        self.live.remove(&base);
    }

    pub fn forget_variables(&mut self) {
        if std::mem::take(&mut self.has_variables) {
            // A managed one keeps its name, for the launch that may still be running as the program ends.
            self.live.retain(|_, block| block.source != Source::Variable || block.is_host_visible());
            self.managed.retain(|base| self.live.get(base).is_some_and(|block| block.source != Source::Variable));
            self.managed_variables.iter_mut().for_each(|(_, is_entered)| *is_entered = false);
        }
    }

    /// Undoes [`Ledger::end`] for a free that the device turned down.
    pub fn revive(&mut self, base: Address) {
        if let Some(block) = self.ended.remove(&base) {
            self.add(Allocation { end: None, ..block });
        }
    }

    pub fn end_all(&mut self, end: End, chosen: impl Fn(&Allocation) -> bool) {
        let bases: Vec<_> = self.live().filter(|block| chosen(block)).map(|block| block.base).collect();
        bases.into_iter().for_each(|base| self.end(base, end));
    }

    pub fn end_range(&mut self, end: End, start: Address, size: u64) {
        let bases: Vec<_> = self.live.range(start..start.saturating_add(size)).map(|(&base, _)| base).collect();
        bases.into_iter().for_each(|base| self.end(base, end));
    }

    /// The live blocks whose homes overlap `size` bytes of host memory.
    pub fn housed_in(&self, start: Address, size: u64) -> impl Iterator<Item = &Allocation> {
        self.homes
            .range(start.saturating_sub(7)..start.saturating_add(size))
            .filter_map(|(_, base)| self.live.get(base))
    }

    pub fn shadow_at(&self, address: Address) -> Option<&Shadow> {
        let (_, shadow) = self.shadows.range(..=address).next_back()?;
        (address - shadow.host < shadow.size.max(1)).then_some(shadow)
    }

    pub fn is_registered(&self, address: Address) -> bool {
        self.registered.range(..=address).next_back().is_some_and(|(start, (size, _))| address - start < *size)
    }

    pub fn handle_made(&mut self, handle: Handle) {
        self.ended_handles.remove(&handle);
    }

    pub fn handle_ended(&mut self, handle: Handle, site: Site) {
        if self.ended_handles.len() >= HISTORY {
            self.ended_handles.clear();
        }
        self.ended_handles.insert(handle, site);
    }

    pub fn end_of_handle(&self, handle: Handle) -> Option<Site> {
        self.ended_handles.get(&handle).copied()
    }

    pub fn add_work(&mut self, work: Work, is_node: bool) {
        if is_node {
            if self.nodes.len() >= HISTORY {
                self.nodes.pop_first();
            }
            self.nodes.insert(work.call, work);
            return;
        }
        if self.work.len() >= HISTORY {
            self.work.pop_front();
        }
        // Threads take their numbers before they get here, so a few may arrive out of order.
        let later = self.work.iter().rev().take_while(|other| other.call > work.call).count();
        self.work.insert(self.work.len() - later, work);
    }

    /// The latest launches, and copies from the device, latest first.
    pub fn recent_work(&self) -> impl Iterator<Item = &Work> {
        self.work.iter().rev().take(RECENT_WORK)
    }

    /// Those of the latest launches that had a pointer into `allocation` among their arguments, latest first.
    pub fn launches_given(&self, allocation: &Allocation) -> impl Iterator<Item = &Work> {
        let is_given = |launch: &Arc<Launched>| launch.arguments.iter().any(|it| allocation.contains(it.value));
        let recent = self.recent_work().take_while(|work| work.call > allocation.call);
        recent.filter(move |work| work.launch.as_ref().is_some_and(is_given))
    }

    /// The launch that was made last before `call`, if it is among the latest work.
    pub fn launch_before(&self, call: CallId) -> Option<&Work> {
        self.recent_work().find(|work| work.call < call && work.launch.is_some())
    }

    pub fn work(&self, call: CallId) -> Option<&Work> {
        let recent = self.work.binary_search_by_key(&call, |work| work.call).ok().map(|index| &self.work[index]);
        recent.or_else(|| self.nodes.get(&call))
    }
}
