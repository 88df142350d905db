//! Memory that graphs allocate. Its address is fixed with the node, and it has bytes only between that node and a free.

use cuvet_exec::Permissions;
use cuvet_ops::{Address, Error, MemoryKind, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::memory::{BlockInfo, Source};
use crate::stream::Action;
use crate::{Context, Cpu, Work, facts, require};

#[derive(Default)]
pub(super) struct GraphMemory(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    /// The device and size of each block that has bytes.
    backed: FxHashMap<Address, (u32, u64)>,
    used: [u64; facts::MOST_DEVICES as usize],
    most_used: [u64; facts::MOST_DEVICES as usize],
}

impl Cpu {
    pub fn plan_graph_allocation(&self, device: u32, size: u64) -> Result<(Address, Work)> {
        require(size > 0)?;
        let address = self.memory.reserve(size, 1).ok().filter(|_| size <= facts::TOTAL_MEMORY);
        let address = address.ok_or(Error::OUT_OF_MEMORY)?;
        self.blocks.insert(BlockInfo::unowned(address, size, MemoryKind::Device, Source::Graph, device));
        Ok((address, Work(Action::Allocate { address, size })))
    }

    pub(crate) fn plan_graph_free(&self, address: Address) -> Result<Action> {
        require(self.block_at(address).is_some_and(|block| block.base == address && block.source == Source::Graph))?;
        Ok(Action::Free(address))
    }

    /// What an earlier launch left unfreed is freed first.
    pub(crate) fn back_graph_block(&self, context: &Context, address: Address, size: u64) {
        self.unback_graph_block(address);
        let map = |storage| self.memory.map(address, size, storage, 0, Permissions::ALL).ok();
        if self.memory.create_storage(size).ok().and_then(map).is_none() {
            return context.fail(self.host_is_full(size));
        }
        let mut accounts = self.graphs.memory.0.lock();
        accounts.backed.insert(address, (context.device, size));
        let device = context.device as usize;
        accounts.used[device] += size;
        accounts.most_used[device] = accounts.most_used[device].max(accounts.used[device]);
    }

    /// Returns whether a graph's block was there.
    pub(crate) fn unback_graph_block(&self, address: Address) -> bool {
        let mut accounts = self.graphs.memory.0.lock();
        let Some((device, size)) = accounts.backed.remove(&address) else { return false };
        accounts.used[device as usize] -= size;
        self.memory.free(address)
    }

    /// The bytes that graphs hold on a device now, and the most that they have held.
    pub fn graph_memory(&self, device: u32) -> (u64, u64) {
        let accounts = self.graphs.memory.0.lock();
        (accounts.used[device as usize], accounts.most_used[device as usize])
    }

    pub fn reset_graph_memory_peak(&self, device: u32) {
        let mut accounts = self.graphs.memory.0.lock();
        accounts.most_used[device as usize] = accounts.used[device as usize];
    }
}
