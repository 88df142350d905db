//! Memory whose real bytes lie elsewhere, as on a GPU. Kernels work on a copy that is fetched a page at a time, so
//! what they write never goes back.

use std::ops::Range;
use std::sync::{Arc, Once};

use cuvet_fault::{Garbage, Object, Use};

use super::addresses::DEVICE_ADDRESSES;
use super::shadow::Shadow;
use super::{Memory, Storage};

/// One fetch from a GPU costs about as much as moving this many bytes.
const PAGE: u64 = 64 << 10;

/// Where borrowed memory comes from. Any of a launch's threads may call it.
pub trait Backing: Send + Sync {
    /// The live object that holds an address.
    fn object_at(&self, address: u64) -> Option<Object>;

    /// Gives the bytes at an address. It is asked at most once for each of them.
    fn fetch(&self, address: u64, into: &mut [u8]);

    /// The bytes that are uninitialised, in order. All others count as written.
    fn unwritten(&self) -> &[Range<u64>] {
        &[]
    }

    /// Whether the host can read the object at `base` with no copy.
    fn is_host_visible(&self, _base: u64) -> bool {
        false
    }

    /// The width and the pitch of the rows in the object at `base`, if it has any.
    fn rows(&self, _base: u64) -> Option<(u64, u64)> {
        None
    }
}

/// A backing in use, with the base of each object that has been borrowed from it.
pub(super) struct Loan {
    backing: Arc<dyn Backing>,
    bases: Vec<u64>,
}

/// Which pages of a borrowed region's copy are there.
pub(crate) struct Pages {
    backing: Arc<dyn Backing>,
    base: u64,
    size: u64,
    fetched: Box<[Once]>,
}

impl Pages {
    /// Makes sure that a range of the copy is there.
    ///
    /// # Safety
    /// `copy` must be the bytes of the storage that has these pages, and be used only in ranges that were fetched.
    pub unsafe fn fetch(&self, copy: *mut u8, shadow: Option<&Shadow>, offset: u64, len: u64) {
        for page in offset / PAGE..(offset + len).div_ceil(PAGE) {
            self.fetched[page as usize].call_once(|| {
                let (start, len) = (page * PAGE, PAGE.min(self.size - page * PAGE));
                // SAFETY: the page lies in the copy, and nobody else uses it before this call has ended.
                let into = unsafe { std::slice::from_raw_parts_mut(copy.add(start as usize), len as usize) };
                self.backing.fetch(self.base + start, into);
                let Some(shadow) = shadow else { return };
                shadow.define(start, len);
                for range in self.backing.unwritten() {
                    let (from, to) = (range.start.max(self.base + start), range.end.min(self.base + start + len));
                    (from < to).then(|| shadow.forget(from - self.base, to - from));
                }
            });
        }
    }
}

impl Memory {
    /// What it allocates lies far from all that a lender may have, even one that is a `Memory` itself.
    pub fn for_borrowing(tracks_definedness: bool) -> Arc<Memory> {
        let memory = Memory::new(tracks_definedness);
        memory.map.write().cursor = DEVICE_ADDRESSES.start.midpoint(DEVICE_ADDRESSES.end);
        memory
    }

    /// While `work` runs, kernels can use the objects of `backing` at their own addresses.
    pub fn with_backing<T>(&self, backing: Arc<dyn Backing>, work: impl FnOnce() -> T) -> T {
        *self.loan.lock() = Some(Loan { backing, bases: Vec::new() });
        let result = work();
        let bases = self.loan.lock().take().into_iter().flat_map(|loan| loan.bases);
        let mut map = self.map.write();
        bases.for_each(|base| _ = map.regions.remove(&base));
        result
    }

    /// What kernels have computed from uninitialised values and left in borrowed memory: the first byte of each origin
    /// in each object.
    pub fn borrowed_garbage(&self) -> Vec<Garbage> {
        let Some((backing, bases)) = self.loan.lock().as_ref().map(|it| (it.backing.clone(), it.bases.clone())) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for region in bases.into_iter().filter_map(|base| self.nearest(base)) {
            let Some(shadow) = region.storage.as_ref().and_then(|storage| storage.shadow.as_ref()) else { continue };
            for (origin, offset) in shadow.first_computed() {
                let address = region.base + offset;
                let fresh = backing.unwritten().iter().find(|range| range.contains(&address));
                let fills_block = fresh.is_some_and(|fresh| {
                    let (from, to) = (fresh.start.max(region.base), fresh.end.min(region.base + region.size));
                    shadow.written(from - region.base, to - from).bytes == 0
                });
                let fault = self.origins.fault(origin, Use::ReachedHost, 1);
                found.extend(fault.map(|fault| Garbage { address, fault, fills_block }));
            }
        }
        found
    }

    /// `None` if there is no object to borrow at `address`.
    pub(super) fn borrow_at(&self, address: u64) -> Option<()> {
        let mut loan = self.loan.lock();
        let Loan { backing, bases } = loan.as_mut()?;
        let Object { kind, base, size } = backing.object_at(address)?;
        if !bases.contains(&base) {
            let fetched = (0..size.div_ceil(PAGE)).map(|_| Once::new()).collect();
            let pages = Some(Pages { backing: backing.clone(), base, size, fetched });
            self.place_foreign(
                base,
                size,
                Storage { pages, host_visible: backing.is_host_visible(base), ..self.new_storage(size).ok()? },
            );
            Arc::make_mut(self.map.write().regions.get_mut(&base)?).kind = kind;
            backing.rows(base).inspect(|&(width, pitch)| self.set_rows(base, width, pitch));
            bases.push(base);
        }
        Some(())
    }
}
