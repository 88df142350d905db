//! What the shim's signal handlers and hooks tell the checker.
//!
//! [`Checker::may_own`] and [`Checker::may_explain`] take no lock. The others do, so their caller holds an `OwnCode`.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuvet_host::signal::{Fault, Response};

use crate::checker::Checker;
use crate::{order, rules};

/// The addresses from the lowest to the highest that the program has had from CUDA, or has registered with it.
pub(crate) struct Hull {
    start: AtomicU64,
    end: AtomicU64,
}

impl Default for Hull {
    fn default() -> Hull {
        Hull { start: AtomicU64::new(u64::MAX), end: AtomicU64::new(0) }
    }
}

impl Hull {
    pub fn include(&self, start: u64, size: u64) {
        // An index that runs off a block is still its business.
        let margin = size.saturating_mul(16).max(cuvet_host::pages::PAGE);
        self.start.fetch_min(start.saturating_sub(margin), Relaxed);
        self.end.fetch_max(start.saturating_add(size).saturating_add(margin), Relaxed);
    }
}

impl Checker {
    /// Whether the checks can lead to guarded pages in this run.
    pub fn may_protect_pages(&self) -> bool {
        self.settings().checks.race && (!self.on_gpu() || cuvet_host::tripwire::has_keys())
    }

    /// False for most addresses that have nothing to do with CUDA.
    pub fn may_own(&self, address: u64) -> bool {
        (self.hull.start.load(Relaxed)..self.hull.end.load(Relaxed)).contains(&address)
    }

    /// False for the faults that a runtime such as Java's takes on purpose, and often.
    pub fn may_explain(&self, fault: &Fault) -> bool {
        fault.is_fatal || self.may_own(fault.address) || self.findings.any_error()
    }

    /// The program made an access that the processor refused.
    pub fn host_fault(&self, fault: &Fault) -> Response {
        if self.may_protect_pages() && self.may_own(fault.address) && order::host::fault(self, fault) {
            return Response::Retry;
        }
        rules::host_access::explain(self, fault);
        Response::Pass
    }

    /// An access of the program's has tripped a wire.
    pub fn tripped(&self, fault: &Fault) {
        order::host::judge(self, fault);
    }

    /// The program is about to have `function` read these bytes, or with `write` fill them.
    pub fn system_call(&self, function: &'static str, bytes: Range<u64>, write: bool) {
        if !rules::file_io::guard(self, function, &bytes, write) && self.may_protect_pages() {
            order::host::system_call(self, bytes, write);
        }
    }

    /// In the child of a fork, where nothing else will ever lift the guard of a page.
    pub fn after_fork(&self) {
        order::host::after_fork(self);
    }

    /// The program passes `free` an address that `malloc` did not return. True if it is CUDA's, and must not be freed.
    pub fn host_free(&self, address: u64) -> bool {
        rules::free::by_host_allocator(self, address)
    }
}
