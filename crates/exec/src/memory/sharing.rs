//! Lets a live region be shared with other processes.

use std::sync::Arc;

use super::{Memory, Storage};

impl Memory {
    /// Puts other bytes, at least as many, behind the live region that starts at `base`.
    pub fn replace_storage(&self, base: u64, storage: Arc<Storage>) {
        let mut map = self.map.write();
        let fits = |region: &&mut Arc<super::Region>| region.storage.is_some() && region.size <= storage.buffer.len();
        if let Some(region) = map.regions.get_mut(&base).filter(fits) {
            let region = Arc::make_mut(region);
            (region.storage, region.storage_offset) = (Some(storage), 0);
        }
    }
}
