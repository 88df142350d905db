//! Handles: numbers that are never used twice, so that a stale one is always recognised.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuvet_ops::{Error, Handle, Result};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// Handles look like aligned pointers, because programs keep them as pointers. Nothing is mapped there.
pub(crate) fn fresh() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0x0c0d_0000_0000);
    Handle(NEXT.fetch_add(16, Relaxed))
}

/// The live objects of one kind.
pub(crate) struct Table<T>(RwLock<FxHashMap<Handle, Arc<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(RwLock::default())
    }
}

impl<T> Table<T> {
    pub fn add(&self, object: impl Into<Arc<T>>) -> Handle {
        let handle = fresh();
        self.insert(handle, object.into());
        handle
    }

    pub fn insert(&self, handle: Handle, object: Arc<T>) {
        self.0.write().insert(handle, object);
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>> {
        self.0.read().get(&handle).cloned().ok_or(Error::INVALID_HANDLE)
    }

    pub fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        self.0.write().remove(&handle).ok_or(Error::INVALID_HANDLE)
    }

    pub fn remove_if(&self, doomed: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.0.write().extract_if(|_, object| doomed(object)).map(|(_, object)| object).collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.read().values().cloned().collect()
    }
}
