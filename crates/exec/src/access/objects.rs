//! The objects that a block can access, and the one that each memory step used last.

use std::hash::{Hash, Hasher};
use std::ptr::null;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::windows::{self, Window};
use crate::OutOfMemory;
use crate::block::Block;
use crate::code::Reg;
use crate::grid::Grid;
use crate::memory::Region;
use crate::memory::buffer::Buffer;
use crate::memory::shadow::Shadow;

/// A block lets go of the regions that it has used once they are this many.
const MAX_HELD_REGIONS: usize = 1 << 12;

/// The least distance between objects whose place cuvet chose.
pub const MARGIN: u32 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Realm {
    Device,
    HostVisible,
    Shared,
    /// Local memory and the kernel's parameters, which no other thread can change.
    Thread,
}

/// An object that an access may use. Its pointers are valid for as long as the [`Objects`] that gave it.
#[derive(Clone, Copy)]
pub struct Target {
    /// The generic address.
    pub base: u64,
    pub size: u64,
    /// The storage, and the object's offset in it.
    pub data: *mut u8,
    pub first: u64,
    /// Each lane has its own copy of a local variable, this far from the last one's.
    pub lane_stride: u64,
    pub shadow: *const Shadow,
    pub realm: Realm,
    /// The race check needs to see accesses to it.
    pub watched: bool,
    /// It cannot be freed while the launch runs.
    pub lasting: bool,
    /// No other object lies within this many bytes of it.
    pub margin: u32,
}

impl Target {
    pub const NONE: Target = Target {
        base: 0,
        size: 0,
        data: std::ptr::null_mut(),
        first: 0,
        lane_stride: 0,
        shadow: null(),
        realm: Realm::Thread,
        watched: false,
        lasting: true,
        margin: 0,
    };

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        let offset = address.wrapping_sub(self.base);
        offset < self.size && size <= self.size - offset
    }

    /// Whether an address can belong to no other object.
    #[inline(always)]
    pub fn claims(&self, address: u64) -> bool {
        address.wrapping_sub(self.base).wrapping_add(self.margin.into()) < self.size + 2 * u64::from(self.margin)
    }

    #[inline(always)]
    pub fn shadow(&self) -> Option<&Shadow> {
        // SAFETY: `Objects` keeps the shadow alive and in place.
        unsafe { self.shadow.as_ref() }
    }
}

/// A shared or local variable.
pub struct Private {
    buffer: Buffer,
    shadow: Option<Box<Shadow>>,
}

impl Private {
    fn new(size: u64, grid: &Grid) -> Result<Private, OutOfMemory> {
        let shadow =
            grid.memory.tracks_definedness().then(|| Shadow::undefined(size, true).map(Box::new)).transpose()?;
        Ok(Private { buffer: Buffer::zeroed(size)?, shadow })
    }

    pub fn target(&self, base: u64, size: u64, realm: Realm) -> Target {
        let shadow = self.shadow.as_deref().map_or(null(), std::ptr::from_ref);
        Target { base, size, data: self.buffer.data(), shadow, realm, margin: MARGIN, ..Target::NONE }
    }
}

#[derive(Clone, Copy)]
pub struct Recent {
    pub target: Target,
    /// Where the step's first lane last read, to tell polling from scanning.
    pub polled: u64,
    /// Where its rows last began, to foresee the next.
    pub place: u64,
}

pub struct Objects {
    pub shared: Vec<Private>,
    locals: FxHashMap<u64, Private>,
    /// Keeps the storage of each region in use alive, whatever the host frees meanwhile.
    pub held: FxHashMap<*const Region, Arc<Region>>,
    /// By [`crate::code::Access::index`].
    pub recent: Box<[Recent]>,
}

impl Objects {
    pub fn new(grid: &Grid) -> Result<Objects, OutOfMemory> {
        let shared = (0..grid.code.shared.len()).map(|index| Private::new(grid.shared_size(index), grid));
        Ok(Objects {
            shared: shared.collect::<Result<_, _>>()?,
            locals: FxHashMap::default(),
            held: FxHashMap::default(),
            recent: vec![Recent { target: Target::NONE, polled: 0, place: 0 }; grid.code.accesses].into(),
        })
    }

    /// Prepares for the next block.
    #[inline]
    pub fn reset(&mut self) {
        self.shared.iter().flat_map(|variable| &variable.shadow).for_each(|shadow| shadow.reset());
        if self.held.len() > MAX_HELD_REGIONS {
            self.recent.iter_mut().for_each(|recent| recent.target = Target::NONE);
            self.held.clear();
        }
    }

    /// The local variable at `base`, which is made at first use.
    pub fn local(&mut self, base: u64, size: u64, grid: &Grid) -> Result<Target, OutOfMemory> {
        let stride = if size <= 8 { size.next_power_of_two() } else { size.next_multiple_of(16) };
        let variable = match self.locals.entry(base) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                new.insert(Private::new(stride * grid.shape.lanes as u64, grid)?)
            }
        };
        Ok(Target { lane_stride: stride, ..variable.target(base, size, Realm::Thread) })
    }

    pub fn hash_locals(&self) -> u64 {
        let hash = |variable: &Private| {
            let mut hasher = FxHasher::default();
            // SAFETY: the buffer is this long, and only this block's thread writes it.
            unsafe { std::slice::from_raw_parts(variable.buffer.data(), variable.buffer.len() as usize) }
                .hash(&mut hasher);
            hasher.finish()
        };
        self.locals.values().map(hash).fold(0, u64::wrapping_add)
    }
}

impl Block<'_> {
    /// Makes the active lanes' copies of a local variable uninitialised, as a function's entry does.
    pub fn forget_local(&mut self, address: Reg) {
        if !self.grid.memory.tracks_definedness() {
            return;
        }
        let everyone = self.regs.uniform(address).is_some() && self.is_alone();
        for lane in self.active.lanes() {
            let Window::Local { base, .. } = windows::window(self.get(address, lane)) else { continue };
            let Some(Private { shadow: Some(shadow), buffer }) = self.objects.locals.get(&base) else { continue };
            if everyone {
                return shadow.reset();
            }
            let stride = buffer.len() / self.shape.lanes as u64;
            shadow.forget(lane as u64 * stride, stride);
        }
    }
}
