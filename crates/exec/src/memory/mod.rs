//! The device's address space: what lies where, and for how long.

pub(crate) mod addresses;
mod alias;
mod arena;
pub(crate) mod borrowed;
pub(crate) mod buffer;
pub(crate) mod details;
mod host_writes;
pub(crate) mod origins;
mod region;
pub(crate) mod shadow;
mod sharing;
mod transfer;
mod unknown;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cuvet_fault::ObjectKind;
use parking_lot::{Mutex, RwLock};

pub use addresses::DEVICE_ADDRESSES;
use addresses::Plot;
pub use borrowed::Backing;
use buffer::Buffer;
use origins::Origins;
pub(crate) use region::Region;
pub use region::{Devices, Permissions, Storage};
use shadow::Shadow;

/// How many freed regions are remembered. A pointer into an older one is reported as wild.
const REMEMBERED_FREES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the host has no memory left for the device")]
pub struct OutOfMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no device memory is mapped at {0:#x}")]
pub struct Unmapped(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// On the device with this ordinal. The host cannot touch it.
    Device(u32),
    /// Pinned or managed: the host and all devices use it at one address.
    HostVisible,
}

/// The address space that all CPU devices of a process share.
pub struct Memory {
    map: RwLock<Map>,
    loan: Mutex<Option<borrowed::Loan>>,
    tracks_definedness: bool,
    host_has_unknown: std::sync::atomic::AtomicBool,
    pub(crate) origins: Origins,
    pub(crate) heaps: crate::device::heap::Heaps,
}

struct Map {
    regions: BTreeMap<u64, Arc<Region>>,
    /// The reach of each range that [`Memory::reserve`] gave out, by its base.
    reservations: BTreeMap<u64, std::ops::Range<u64>>,
    freed: VecDeque<u64>,
    cursor: u64,
    wrapped: bool,
    /// The arena that is being filled, and how much of it is.
    arena: Option<(Arc<arena::Arena>, u64)>,
}

impl Map {
    /// Addresses are handed out in order, and come round again only after the whole space was used.
    fn claim(&mut self, size: u64, align: u64) -> Result<Plot, OutOfMemory> {
        let mut restarted = false;
        loop {
            let Some(plot) = addresses::plot(self.cursor, size, align) else {
                if restarted || addresses::plot(DEVICE_ADDRESSES.start, size, align).is_none() {
                    return Err(OutOfMemory);
                }
                (self.cursor, self.wrapped, restarted) = (DEVICE_ADDRESSES.start, true, true);
                continue;
            };
            let obstacle = self.wrapped.then(|| self.end_of_last_before(plot.reach.end)).flatten();
            match obstacle.filter(|&end| end > plot.reach.start) {
                Some(end) => self.cursor = end,
                None => {
                    self.cursor = plot.reach.end;
                    return Ok(plot);
                }
            }
        }
    }

    fn end_of_last_before(&self, address: u64) -> Option<u64> {
        let region = self.regions.range(..address).next_back().map(|(_, region)| region.reach.end);
        region.max(self.reservations.range(..address).next_back().map(|(_, reach)| reach.end))
    }

    fn insert(&mut self, region: Region) -> u64 {
        let base = region.base;
        self.regions.insert(base, Arc::new(region));
        base
    }

    /// Drops what is remembered of freed regions in a range that is about to be used again.
    fn clear_freed(&mut self, start: u64, size: u64) {
        let overlapping = self.regions.range(..start + size).rev().take_while(|(_, old)| old.base + old.size > start);
        let stale: Vec<u64> = overlapping.filter(|(_, old)| old.storage.is_none()).map(|(&base, _)| base).collect();
        for base in stale {
            self.regions.remove(&base);
        }
    }
}

impl Memory {
    /// `tracks_definedness` turns on the check for uninitialised values.
    pub fn new(tracks_definedness: bool) -> Arc<Memory> {
        let map = Map {
            regions: BTreeMap::new(),
            reservations: BTreeMap::new(),
            freed: VecDeque::new(),
            cursor: DEVICE_ADDRESSES.start,
            wrapped: false,
            arena: None,
        };
        Arc::new(Memory {
            map: RwLock::new(map),
            loan: Mutex::default(),
            tracks_definedness,
            host_has_unknown: false.into(),
            origins: Origins::default(),
            heaps: Default::default(),
        })
    }

    pub(crate) fn tracks_definedness(&self) -> bool {
        self.tracks_definedness
    }

    /// Returns the address of `size` new bytes, aligned to a page.
    pub fn allocate(&self, size: u64, placement: Placement) -> Result<u64, OutOfMemory> {
        self.allocate_object(size, placement, ObjectKind::Allocation { parameter: None }, Permissions::ALL)
    }

    pub(crate) fn allocate_object(
        &self,
        size: u64,
        placement: Placement,
        kind: ObjectKind,
        permissions: Permissions,
    ) -> Result<u64, OutOfMemory> {
        let (mut map, Plot { base, reach }, storage, owner) = match placement {
            Placement::Device(device) => {
                let (storage, mut map) = (self.new_storage(size)?, self.map.write());
                let plot = map.claim(size, 1)?;
                (map, plot, storage, Some(device))
            }
            Placement::HostVisible => {
                let mut map = self.map.write();
                let (plot, buffer, view) = map.claim_shared(size)?;
                // The host's writes go unseen, so all of it counts as defined.
                (
                    map,
                    plot,
                    Storage { host_alias: Some(view), host_visible: true, ..Storage::plain(buffer, None) },
                    None,
                )
            }
        };
        let storage = Some(Arc::new(storage));
        Ok(map.insert(Region {
            base,
            size,
            reach,
            isolated: true,
            kind,
            owner,
            permissions,
            storage,
            storage_offset: 0,
            rows: None,
        }))
    }

    fn new_storage(&self, size: u64) -> Result<Storage, OutOfMemory> {
        let buffer = Buffer::zeroed(size)?;
        Ok(Storage::plain(buffer, self.tracks_definedness.then(|| Shadow::undefined(size, false)).transpose()?))
    }

    /// Lets kernels use the program's own memory at its own address, until [`Memory::free`].
    ///
    /// # Safety
    /// The range must stay readable and writable until then.
    pub unsafe fn register_host(&self, base: u64, size: u64) {
        let storage = Storage { host_visible: true, ..Storage::plain(Buffer::borrowed(base, size), None) };
        self.place_foreign(base, size, storage);
    }

    /// Adds a region at an address that cuvet did not choose.
    fn place_foreign(&self, base: u64, size: u64, storage: Storage) {
        // The margin is small because other memory lies right next to it.
        let reach = base.saturating_sub(64)..base + size + 64;
        self.place(base, size, reach, Arc::new(storage), 0, Permissions::ALL);
    }

    /// Ends the life of the region that starts at `base`, and says whether there was one.
    pub fn free(&self, base: u64) -> bool {
        self.retire(base, |_| {})
    }

    /// As [`Memory::free`]; `note` may add to what later faults say of the region.
    pub(crate) fn retire(&self, base: u64, note: impl FnOnce(&mut ObjectKind)) -> bool {
        let mut map = self.map.write();
        let Some(region) = map.regions.get(&base).filter(|region| region.storage.is_some()).cloned() else {
            return false;
        };
        if DEVICE_ADDRESSES.contains(&base) {
            let mut remains = Region { storage: None, ..Region::clone(&region) };
            note(&mut remains.kind);
            map.insert(remains);
            map.freed.push_back(base);
        } else {
            map.regions.remove(&base);
        }
        if map.freed.len() > REMEMBERED_FREES
            && let Some(oldest) = map.freed.pop_front()
            && map.regions.get(&oldest).is_some_and(|old| old.storage.is_none())
        {
            map.regions.remove(&oldest);
        }
        // Unmapping a large block takes long, so it happens after the lock is gone.
        drop(map);
        true
    }

    /// Sets a range of addresses aside for [`Memory::map`].
    pub fn reserve(&self, size: u64, align: u64) -> Result<u64, OutOfMemory> {
        let mut map = self.map.write();
        let Plot { base, reach } = map.claim(size, align)?;
        map.reservations.insert(base, reach);
        Ok(base)
    }

    pub fn release_reservation(&self, base: u64) {
        self.map.write().reservations.remove(&base);
    }

    /// Device memory that has no address yet.
    pub fn create_storage(&self, size: u64) -> Result<Arc<Storage>, OutOfMemory> {
        self.new_storage(size).map(Arc::new)
    }

    /// Maps `size` bytes of `storage`, from `offset` on, at a reserved and unmapped address. [`Memory::free`] unmaps.
    pub fn map(
        &self,
        base: u64,
        size: u64,
        storage: Arc<Storage>,
        offset: u64,
        access: Permissions,
    ) -> Result<(), Unmapped> {
        let reach = self.map.read().reservations.range(..=base).next_back().map(|(_, reach)| reach.clone());
        let fits = offset.checked_add(size).is_some_and(|end| end <= storage.buffer.len());
        let reach = reach.filter(|reach| fits && base + size <= reach.end).ok_or(Unmapped(base))?;
        self.place(base, size, reach, storage, offset, access);
        Ok(())
    }

    fn place(
        &self,
        base: u64,
        size: u64,
        reach: std::ops::Range<u64>,
        storage: Arc<Storage>,
        offset: u64,
        permissions: Permissions,
    ) {
        let kind = ObjectKind::Allocation { parameter: None };
        let mut map = self.map.write();
        map.clear_freed(base, size);
        map.insert(Region {
            base,
            size,
            reach,
            isolated: false,
            kind,
            owner: None,
            permissions,
            storage: Some(storage),
            storage_offset: offset,
            rows: None,
        });
    }

    /// Changes the permissions of each region that starts in a range. They alone then decide which devices may use it.
    pub fn protect(&self, start: u64, size: u64, change: impl Fn(&mut Permissions)) {
        for (_, region) in self.map.write().regions.range_mut(start..start.saturating_add(size)) {
            let region = Arc::make_mut(region);
            change(&mut region.permissions);
            region.owner = None;
        }
    }

    /// Declares that the region at `base` holds rows of `width` bytes, each with padding up to `pitch`.
    pub fn set_rows(&self, base: u64, width: u64, pitch: u64) {
        if let Some(region) = self.map.write().regions.get_mut(&base).filter(|_| width < pitch) {
            Arc::make_mut(region).rows = Some(Arc::new(crate::access::pitch::Rows::new(width, pitch)));
        }
    }

    /// The region, live or freed, that an address lies in or has strayed from.
    pub(crate) fn find(&self, address: u64) -> Option<Arc<Region>> {
        let nearest = self.nearest(address);
        let is_inside = nearest.as_ref().is_some_and(|region| region.contains(address));
        if is_inside || self.borrow_at(address).is_none() { nearest } else { self.nearest(address) }
    }

    fn nearest(&self, address: u64) -> Option<Arc<Region>> {
        let map = self.map.read();
        let below = map.regions.range(..=address).next_back().map(|(_, region)| region);
        if let Some(region) = below.filter(|region| region.contains(address)) {
            return Some(region.clone());
        }
        let above = map.regions.range(address..).next().map(|(_, region)| region);
        let near = below.into_iter().chain(above).filter(|region| region.reach.contains(&address));
        near.min_by_key(|region| region.distance(address)).cloned()
    }
}
