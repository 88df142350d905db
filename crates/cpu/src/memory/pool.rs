//! Stream-ordered allocation. A pool only keeps accounts: no block is reused, so a stale pointer stays stale.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use cuvet_exec::{Permissions, Placement};
use cuvet_ops::{Address, Error, Handle, MemoryKind, Result};
use parking_lot::Mutex;

use super::{BlockInfo, Source};
use crate::handles::Table;
use crate::stream::Stream;
use crate::{Cpu, require};

/// A pool reserves memory in pieces of this size.
const RESERVATION_UNIT: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolCounter {
    /// One of the three switches for reuse.
    Reuse(usize),
    ReleaseThreshold,
    Reserved,
    MostReserved,
    Used,
    MostUsed,
}

pub(super) struct Pool {
    /// `None` for a pool of pinned host memory.
    pub device: Option<u32>,
    /// The same in every process that has imported the pool, and different for any other pool.
    pub identity: u64,
    state: Mutex<State>,
}

impl Pool {
    pub fn new(device: Option<u32>, most_bytes: u64, identity: Option<u64>) -> Pool {
        let identity = identity.unwrap_or_else(|| RandomState::new().hash_one(std::process::id()));
        Pool { device, identity, state: Mutex::new(State { most_bytes, ..State::default() }) }
    }
}

#[derive(Default)]
struct State {
    most_bytes: u64,
    no_reuse: [bool; 3],
    release_threshold: u64,
    used: u64,
    most_used: u64,
    /// The other devices that may use its blocks, as bits.
    granted: u64,
}

pub(crate) struct Pools {
    pub(super) all: Table<Pool>,
    defaults: Vec<Handle>,
    current: Mutex<Vec<Handle>>,
}

impl Pools {
    pub fn new(devices: u32) -> Pools {
        let all = Table::default();
        let pool = |device| all.add(Pool::new(Some(device), 0, None));
        let defaults: Vec<Handle> = (0..devices).map(pool).collect();
        Pools { all, current: Mutex::new(defaults.clone()), defaults }
    }

    pub(super) fn note_free(&self, block: &BlockInfo) {
        if let Some(pool) = block.pool.filter(|_| block.source == Source::Allocated).and_then(|it| self.get(it).ok()) {
            pool.state.lock().used -= block.size;
        }
    }

    pub(super) fn get(&self, pool: Handle) -> Result<Arc<Pool>> {
        self.all.get(pool).map_err(|_| Error::INVALID_VALUE)
    }
}

impl Cpu {
    pub fn default_pool(&self, device: u32) -> Handle {
        self.pools.defaults[device as usize]
    }

    pub fn current_pool(&self, device: u32) -> Handle {
        self.pools.current.lock()[device as usize]
    }

    pub fn set_current_pool(&self, device: u32, pool: Handle) -> Result<()> {
        require(self.pools.get(pool)?.device == Some(device))?;
        self.pools.current.lock()[device as usize] = pool;
        Ok(())
    }

    /// `most_bytes` is 0 for no limit.
    pub fn create_pool(&self, device: Option<u32>, most_bytes: u64) -> Handle {
        self.pools.all.add(Pool::new(device, most_bytes, None))
    }

    /// Its blocks stay valid until they are freed.
    pub fn destroy_pool(&self, pool: Handle) -> Result<()> {
        require(!self.pools.defaults.contains(&pool) && self.pools.all.remove(pool).is_ok())?;
        for (current, default) in self.pools.current.lock().iter_mut().zip(&self.pools.defaults) {
            if *current == pool {
                *current = *default;
            }
        }
        Ok(())
    }

    pub fn pool_counter(&self, pool: Handle, counter: PoolCounter) -> Result<u64> {
        let pool = self.pools.get(pool)?;
        let state = pool.state.lock();
        Ok(match counter {
            PoolCounter::Reuse(switch) => (!state.no_reuse[switch]).into(),
            PoolCounter::ReleaseThreshold => state.release_threshold,
            PoolCounter::Reserved => state.used.next_multiple_of(RESERVATION_UNIT),
            PoolCounter::MostReserved => state.most_used.next_multiple_of(RESERVATION_UNIT),
            PoolCounter::Used => state.used,
            PoolCounter::MostUsed => state.most_used,
        })
    }

    pub fn set_pool_counter(&self, pool: Handle, counter: PoolCounter, value: u64) -> Result<()> {
        let pool = self.pools.get(pool)?;
        let mut state = pool.state.lock();
        match counter {
            PoolCounter::Reuse(switch) => state.no_reuse[switch] = value == 0,
            PoolCounter::ReleaseThreshold => state.release_threshold = value,
            PoolCounter::MostReserved | PoolCounter::MostUsed if value == 0 => state.most_used = state.used,
            _ => return Err(Error::INVALID_VALUE),
        }
        Ok(())
    }

    pub fn pool_grants(&self, pool: Handle, device: u32) -> Result<bool> {
        let pool = self.pools.get(pool)?;
        Ok(pool.device == Some(device) || pool.state.lock().granted >> device & 1 != 0)
    }

    /// Applies to the pool's blocks, old and new.
    pub fn grant_pool(&self, handle: Handle, device: u32, allowed: bool) -> Result<()> {
        let pool = self.pools.get(handle)?;
        if pool.device == Some(device) {
            return if allowed { Ok(()) } else { Err(Error::INVALID_DEVICE) };
        }
        let mut state = pool.state.lock();
        state.granted = state.granted & !(1 << device) | u64::from(allowed) << device;
        self.blocks.matching(|block| block.pool == Some(handle)).iter().for_each(|it| self.share(it, state.granted));
        Ok(())
    }

    fn share(&self, block: &BlockInfo, granted: u64) {
        if block.kind == MemoryKind::Device && block.source == Source::Allocated {
            let devices = granted | 1 << block.device;
            self.memory.protect(block.base, 1, |access| *access = Permissions { read: devices, write: devices });
        }
    }

    pub(super) fn allocate_in_order(&self, stream: &Stream, size: u64, pool: Option<Handle>) -> Result<Address> {
        let handle = pool.unwrap_or_else(|| self.current_pool(stream.context.device));
        let pool = self.pools.get(handle)?;
        let device = pool.device.unwrap_or(stream.context.device);
        if size == 0 {
            return Ok(0);
        }
        if self.capturing(stream)?.is_some() {
            let (address, work) = self.plan_graph_allocation(device, size)?;
            return self.capture(stream, &work.0).map(|_| address);
        }
        let mut state = pool.state.lock();
        let used = state.used.checked_add(size).filter(|&used| state.most_bytes == 0 || used <= state.most_bytes);
        let used = used.ok_or(Error::OUT_OF_MEMORY)?;
        let (base, kind) = match pool.device {
            Some(device) => (self.device_bytes(device, size)?, MemoryKind::Device),
            None => {
                let base = self.memory.allocate(size, Placement::HostVisible).map_err(|_| Error::OUT_OF_MEMORY)?;
                (base, MemoryKind::Pinned)
            }
        };
        (state.used, state.most_used) = (used, state.most_used.max(used));
        let block = BlockInfo { pool: Some(handle), ..BlockInfo::unowned(base, size, kind, Source::Allocated, device) };
        // Peer access between contexts does not reach into a pool.
        if self.device_count() > 1 {
            self.share(&block, state.granted);
        }
        self.blocks.insert(block);
        Ok(base)
    }
}
