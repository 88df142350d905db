//! Memory and events shared between processes. Each lives in an unnamed file, which others open through `/proc`.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cuvet_exec::{Permissions, Storage};
use cuvet_ops::{Address, Error, Handle, MemoryKind, Result};
use memmap2::MmapRaw;

use super::pool::Pool;
use super::{BlockInfo, Source};
use crate::{Context, Cpu, require};

const TICKET_MAGIC: u64 = u64::from_le_bytes(*b"cuvetipc");

/// What one process hands another: the 64 bytes of an IPC handle.
pub type Ticket = [u64; 8];

pub(super) fn shareable_file(size: u64) -> Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"cuvet".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(Error::OPERATING_SYSTEM);
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size).map(|()| file).map_err(|_| Error::OUT_OF_MEMORY)
}

/// `pool` is the identity of the pool that a block came from, or 0.
fn ticket_for(file: &File, pool: u64) -> Result<Ticket> {
    let inode = file.metadata().map_err(|_| Error::OPERATING_SYSTEM)?.ino();
    Ok([TICKET_MAGIC, std::process::id().into(), file.as_raw_fd() as u64, inode, pool, 0, 0, 0])
}

/// The file of another process's ticket, and its size.
fn redeem([magic, process, descriptor, inode, its_pool, ..]: Ticket, pool: u64) -> Result<(File, u64)> {
    require(magic == TICKET_MAGIC && its_pool == pool)?;
    if process == u64::from(std::process::id()) {
        return Err(Error::INVALID_CONTEXT);
    }
    let path = format!("/proc/{process}/fd/{descriptor}");
    // Once the exporter has freed it, the number can stand for any other file.
    let metadata = std::fs::metadata(&path).ok().filter(|it| it.ino() == inode).ok_or(Error::INVALID_HANDLE)?;
    let file = File::options().read(true).write(true).open(path).map_err(|_| Error::OPERATING_SYSTEM)?;
    Ok((file, metadata.len()))
}

/// How often a shared event was recorded, and the last of those records that has happened.
pub(crate) struct SharedCounters {
    file: File,
    map: MmapRaw,
}

impl SharedCounters {
    const SIZE: u64 = 16;

    fn of(file: File) -> Result<SharedCounters> {
        let map = MmapRaw::map_raw(&file).map_err(|_| Error::OUT_OF_MEMORY)?;
        require(map.len() as u64 == Self::SIZE).map(|()| SharedCounters { file, map })
    }

    fn counters(&self) -> &[AtomicU64; 2] {
        // SAFETY: the mapping is aligned to a page and this long, and every process uses it atomically.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub fn announce(&self) -> u64 {
        self.counters()[0].fetch_add(1, SeqCst) + 1
    }

    pub fn announced(&self) -> u64 {
        self.counters()[0].load(SeqCst)
    }

    pub fn complete(&self, record: u64) {
        self.counters()[1].fetch_max(record, SeqCst);
    }

    pub fn has_completed(&self, record: u64) -> bool {
        self.counters()[1].load(SeqCst) >= record
    }

    pub fn wait(&self, record: u64) {
        while !self.has_completed(record) {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Cpu {
    fn pool_identity(&self, pool: Option<Handle>) -> Result<u64> {
        pool.map_or(Ok(0), |pool| Ok(self.pools.get(pool)?.identity))
    }

    /// Moves a block's bytes into a file, at the same address. Other processes' writes go unseen, so from now on all
    /// of it counts as initialised.
    pub fn export_block(&self, address: Address) -> Result<Ticket> {
        let can_be_shared = |block: &BlockInfo| block.kind == MemoryKind::Device && block.source == Source::Allocated;
        let block = self.block_at(address).filter(can_be_shared).ok_or(Error::INVALID_VALUE)?;
        self.await_users(&block)?;
        let pool = self.pool_identity(block.pool)?;
        let mut exported = self.mappings.exported.lock();
        if let Some(file) = exported.get(&block.base) {
            return ticket_for(file, pool);
        }
        let file = shareable_file(block.size)?;
        let mut chunk = vec![0; block.size.min(1 << 20) as usize];
        for offset in (0..block.size).step_by(chunk.len()) {
            let chunk = &mut chunk[..(block.size - offset).min(1 << 20) as usize];
            self.memory.read(block.base + offset, chunk).map_err(|_| Error::INVALID_VALUE)?;
            if chunk.iter().any(|&byte| byte != 0) {
                file.write_all_at(chunk, offset).map_err(|_| Error::OUT_OF_MEMORY)?;
            }
        }
        let storage = Storage::of_file(file.as_fd(), block.size).map_err(|_| self.host_is_full(block.size))?;
        self.memory.replace_storage(block.base, storage);
        ticket_for(exported.entry(block.base).or_insert(file), pool)
    }

    /// A block imported into a `pool` is freed like the pool's own, and any other by [`Cpu::close_block`].
    pub fn import_block(&self, context: &Context, ticket: Ticket, pool: Option<Handle>) -> Result<Address> {
        let (file, size) = redeem(ticket, self.pool_identity(pool)?)?;
        let storage = Storage::of_file(file.as_fd(), size).map_err(|_| self.host_is_full(size))?;
        let base = self.memory.reserve(size, 1).map_err(|_| Error::OUT_OF_MEMORY)?;
        let mapped = self.memory.map(base, size, storage, 0, Permissions::ALL);
        self.memory.release_reservation(base);
        mapped.map_err(|_| Error::INVALID_VALUE)?;
        self.blocks
            .insert(BlockInfo { pool, ..BlockInfo::new(base, size, MemoryKind::Device, Source::Imported, context) });
        Ok(base)
    }

    pub fn close_block(&self, address: Address) -> Result<()> {
        let is_imported = |block: &BlockInfo| block.base == address && block.source == Source::Imported;
        self.await_users(&self.block_at(address).filter(is_imported).ok_or(Error::INVALID_VALUE)?)?;
        self.retire(address).map(|()| self.release_bytes(address))
    }

    /// Each block carries its own ticket, so a pool's handle only has to say which pool it is, and on which device.
    pub fn export_pool(&self, pool: Handle) -> Result<OwnedFd> {
        let pool = self.pools.get(pool)?;
        let words = [pool.identity, pool.device.ok_or(Error::INVALID_VALUE)?.into()].map(u64::to_le_bytes);
        let file = shareable_file(0)?;
        file.write_all_at(words.as_flattened(), 0).map(|()| file.into()).map_err(|_| Error::OPERATING_SYSTEM)
    }

    pub fn import_pool(&self, file: OwnedFd) -> Result<Handle> {
        let mut words = [[0; 8]; 2];
        File::from(file).read_exact_at(words.as_flattened_mut(), 0).map_err(|_| Error::INVALID_VALUE)?;
        let [identity, device] = words.map(u64::from_le_bytes);
        Ok(self.pools.all.add(Pool::new(Some(self.device(device)?), 0, Some(identity))))
    }

    pub fn export_event(&self, event: Handle) -> Result<Ticket> {
        let event = self.streams.events.get(event)?;
        require(event.can_be_shared())?;
        let counters = SharedCounters::of(shareable_file(SharedCounters::SIZE)?)?;
        // Records from before now are not counted, so they must have happened.
        self.drain(&event.context)?;
        ticket_for(&event.shared.get_or_init(|| Arc::new(counters)).file, 0)
    }

    pub fn import_event(&self, context: &Arc<Context>, ticket: Ticket) -> Result<Handle> {
        self.create_shared_event(context.clone(), SharedCounters::of(redeem(ticket, 0)?.0)?)
    }
}
