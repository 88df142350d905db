//! Virtual memory: reserved addresses, physical memory, and mappings between them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use cuvet_exec::{Permissions, Storage};
use cuvet_ops::{Address, Error, Handle, MemoryKind, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::sharing::shareable_file;
use super::{BlockInfo, Source};
use crate::facts::{GRANULARITY, TOTAL_MEMORY};
use crate::handles;
use crate::{Cpu, require};

/// What physical memory was asked for with.
#[derive(Clone, Copy, Debug, Default)]
pub struct PhysicalInfo {
    pub device: u32,
    /// The kinds of handle that it can be exported as; 0 for none.
    pub handle_types: u32,
    pub compression: u8,
}

struct Physical {
    info: PhysicalInfo,
    size: u64,
    storage: Arc<Storage>,
    file: Option<File>,
    /// Retains and mappings.
    users: u64,
}

struct Mapping {
    size: u64,
    physical: Handle,
    access: Permissions,
}

#[derive(Default)]
struct State {
    /// Sizes by base.
    reservations: BTreeMap<Address, u64>,
    physical: FxHashMap<Handle, Physical>,
    mapped: BTreeMap<Address, Mapping>,
}

impl State {
    fn physical(&mut self, handle: Handle) -> Result<&mut Physical> {
        self.physical.get_mut(&handle).ok_or(Error::INVALID_VALUE)
    }

    fn mapping_at(&self, address: Address) -> Result<&Mapping> {
        let last = self.mapped.range(..=address).next_back();
        last.filter(|(base, it)| address - **base < it.size).map(|(_, it)| it).ok_or(Error::INVALID_VALUE)
    }

    fn has_mapping_in(&self, start: Address, size: u64) -> bool {
        self.mapped.range(..start + size).next_back().is_some_and(|(base, mapping)| base + mapping.size > start)
    }

    /// The mappings that make up a range exactly.
    fn tiling(&self, start: Address, size: u64) -> Result<Vec<Address>> {
        let (mut bases, mut next) = (Vec::new(), start);
        while next - start < size {
            bases.push(next);
            next += self.mapped.get(&next).ok_or(Error::INVALID_VALUE)?.size;
        }
        require(size > 0 && next - start == size).map(|()| bases)
    }
}

#[derive(Default)]
pub(crate) struct Mappings {
    state: Mutex<State>,
    /// The files behind the blocks that were shared with other processes, by base.
    pub(super) exported: Mutex<FxHashMap<Address, File>>,
}

impl Mappings {
    pub(super) fn forget_export(&self, base: Address) {
        self.exported.lock().remove(&base);
    }
}

fn is_granular(size: u64) -> bool {
    size.is_multiple_of(GRANULARITY)
}

impl Cpu {
    pub fn reserve_addresses(&self, size: u64, alignment: u64) -> Result<Address> {
        require(size > 0 && is_granular(size) && alignment.count_ones() <= 1)?;
        let base = self.memory.reserve(size, alignment.max(GRANULARITY)).map_err(|_| Error::OUT_OF_MEMORY)?;
        self.mappings.state.lock().reservations.insert(base, size);
        Ok(base)
    }

    pub fn free_addresses(&self, base: Address, size: u64) -> Result<()> {
        let mut state = self.mappings.state.lock();
        require(state.reservations.get(&base) == Some(&size) && !state.has_mapping_in(base, size))?;
        state.reservations.remove(&base);
        self.memory.release_reservation(base);
        Ok(())
    }

    pub fn create_physical(&self, size: u64, info: PhysicalInfo) -> Result<Handle> {
        require(size > 0 && is_granular(size))?;
        if size > TOTAL_MEMORY {
            return Err(Error::OUT_OF_MEMORY);
        }
        let file = (info.handle_types != 0).then(|| shareable_file(size)).transpose()?;
        self.add_physical(size, info, file)
    }

    fn add_physical(&self, size: u64, info: PhysicalInfo, file: Option<File>) -> Result<Handle> {
        let storage = match &file {
            Some(file) => Storage::of_file(file.as_fd(), size),
            None => self.memory.create_storage(size),
        };
        let storage = storage.map_err(|_| self.host_is_full(size))?;
        self.blocks.charge(info.device, size)?;
        let handle = handles::fresh();
        self.mappings.state.lock().physical.insert(handle, Physical { info, size, storage, file, users: 1 });
        Ok(handle)
    }

    pub fn physical_info(&self, handle: Handle) -> Result<PhysicalInfo> {
        Ok(self.mappings.state.lock().physical(handle)?.info)
    }

    pub fn export_physical(&self, handle: Handle) -> Result<OwnedFd> {
        let mut state = self.mappings.state.lock();
        let file = state.physical(handle)?.file.as_ref().ok_or(Error::INVALID_VALUE)?;
        Ok(file.try_clone().map_err(|_| Error::OPERATING_SYSTEM)?.into())
    }

    pub fn import_physical(&self, file: OwnedFd) -> Result<Handle> {
        let file = File::from(file);
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        require(size > 0 && is_granular(size))?;
        self.add_physical(size, PhysicalInfo { handle_types: 1, ..PhysicalInfo::default() }, Some(file))
    }

    pub fn retain_physical_at(&self, address: Address) -> Result<Handle> {
        let mut state = self.mappings.state.lock();
        let handle = state.mapping_at(address)?.physical;
        state.physical(handle)?.users += 1;
        Ok(handle)
    }

    pub fn release_physical(&self, handle: Handle) -> Result<()> {
        self.drop_user(&mut self.mappings.state.lock(), handle)
    }

    fn drop_user(&self, state: &mut State, handle: Handle) -> Result<()> {
        let physical = state.physical(handle)?;
        physical.users -= 1;
        if physical.users == 0 {
            self.blocks.refund(physical.info.device, physical.size);
            state.physical.remove(&handle);
        }
        Ok(())
    }

    /// No device may use the new mapping until [`Cpu::set_access`].
    pub(crate) fn map(&self, base: Address, size: u64, handle: Handle, offset: u64) -> Result<()> {
        let mut state = self.mappings.state.lock();
        let reservation = state.reservations.range(..=base).next_back();
        require(reservation.is_some_and(|(start, reserved)| size <= (start + reserved).saturating_sub(base)))?;
        require(size > 0 && is_granular(base | size | offset) && !state.has_mapping_in(base, size))?;
        let physical = state.physical(handle)?;
        let access = Permissions::NONE;
        self.memory.map(base, size, physical.storage.clone(), offset, access).map_err(|_| Error::INVALID_VALUE)?;
        physical.users += 1;
        self.blocks.insert(BlockInfo::unowned(base, size, MemoryKind::Device, Source::Mapped, physical.info.device));
        state.mapped.insert(base, Mapping { size, physical: handle, access });
        Ok(())
    }

    pub(crate) fn unmap(&self, start: Address, size: u64) -> Result<()> {
        // A failed context does not keep memory mapped.
        _ = self.await_users(&self.block_at(start).ok_or(Error::INVALID_VALUE)?);
        let mut state = self.mappings.state.lock();
        for base in state.tiling(start, size)? {
            self.blocks.remove(base, |_| true);
            self.memory.free(base);
            if let Some(mapping) = state.mapped.remove(&base) {
                self.drop_user(&mut state, mapping.physical)?;
            }
        }
        Ok(())
    }

    pub fn set_access(&self, start: Address, size: u64, device: u32, read: bool, write: bool) -> Result<()> {
        let mut state = self.mappings.state.lock();
        state.tiling(start, size)?;
        let with = |devices: u64, allowed: bool| devices & !(1 << device) | u64::from(allowed) << device;
        for (&base, Mapping { access, .. }) in state.mapped.range_mut(start..start + size) {
            *access = Permissions { read: with(access.read, read), write: with(access.write, write) };
            self.memory.protect(base, 1, |permissions| *permissions = *access);
        }
        Ok(())
    }

    /// Whether a device may read, and write, at an address.
    pub fn access(&self, address: Address, device: u32) -> Result<(bool, bool)> {
        let access = self.mappings.state.lock().mapping_at(address)?.access;
        Ok((access.read >> device & 1 != 0, access.write >> device & 1 != 0))
    }
}
