//! What twins need in each context: a copy of the table of blocks, and a mailbox.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};

use cuvet_fault::Object;
use cuvet_ops::{CallId, Error, Handle, Result};
use rustc_hash::FxHashMap;

use crate::driver::{self, despite_capture, get};
use crate::gpu::{Gpu, lock};
use crate::plan::{LINK_CLAIMS, LINK_FIRST_VARIABLE, LINK_KERNEL_NUMBER, LINK_RECORDS, LINK_TABLE};
use crate::replay::Scratch;
use crate::twin::LoadedTwin;
use crate::{CLAIMS_BYTES, Mailbox, Options, Plan, RECORDS_BYTES, Table};

const PAGE_WORDS: usize = 512;
const STREAM_NON_BLOCKING: u32 = 1;
const REGISTER_MAPPED: u32 = 2;
const LIMIT_STACK: u32 = 0;
/// How much more stack a recursive twin gets, as its frames also hold bounds.
const STACK_FACTOR: u64 = 3;

pub struct Context {
    handle: Handle,
    /// For cuvet's own copies, which must not wait for the program's work.
    stream: Handle,
    table: u64,
    /// The version of the host's table that the copy matches.
    version: AtomicU64,
    /// Never freed: the driver may unmap it later than cuvet learns that the context is gone.
    records: &'static [AtomicU64],
    records_on_device: u64,
    mailbox: Mutex<Mailbox>,
    blamed: AtomicBool,
    /// The program's limit on the stack, and the one that cuvet has set in its place.
    stack_limits: Mutex<(u64, u64)>,
    pub(crate) scratch: Mutex<Scratch>,
    /// By the digest of the module, the kernel and its options.
    pub(crate) loaded_ahead: Mutex<FxHashMap<(u64, String, Options), LoadedTwin>>,
}

impl Gpu {
    /// `handle` is current.
    pub(crate) fn context(&self, handle: Handle) -> Result<Arc<Context>> {
        static AT_EXIT: Once = Once::new();
        let mut contexts = lock(&self.contexts);
        if let Some(context) = contexts.get(&handle) {
            return Ok(context.clone());
        }
        let context = Arc::new(Context::new(handle)?);
        self.config.replay.map(|_| context.warm_up());
        contexts.insert(handle, context.clone());
        // SAFETY: the handler is a plain function of a library that is never unloaded. It is registered after the
        // runtime's own, so it runs before the runtime shuts down.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(Gpu::at_exit) });
        Ok(context)
    }
}

impl Context {
    fn new(handle: Handle) -> Result<Context> {
        let stream = get(|stream| driver::cuStreamCreate(stream, STREAM_NON_BLOCKING))?;
        let bytes = Table::BYTES + CLAIMS_BYTES as u64;
        let table = get(|address| driver::cuMemAlloc_v2(address, bytes))?;
        driver::cuMemsetD8Async(table, 0, bytes, stream)?;
        let words = (RECORDS_BYTES / 8).next_multiple_of(PAGE_WORDS);
        let room = Vec::leak((0..words + PAGE_WORDS).map(|_| AtomicU64::new(0)).collect());
        let records = &room[room.as_ptr().align_offset(8 * PAGE_WORDS)..][..words];
        driver::cuMemHostRegister_v2(records.as_ptr() as u64, 8 * words as u64, REGISTER_MAPPED)?;
        let records_on_device =
            get(|address| driver::cuMemHostGetDevicePointer_v2(address, records.as_ptr() as u64, 0))?;
        driver::cuStreamSynchronize(stream)?;
        Ok(Context {
            handle,
            stream,
            table,
            version: AtomicU64::new(0),
            records: &records[..RECORDS_BYTES / 8],
            records_on_device,
            mailbox: Mutex::default(),
            blamed: AtomicBool::new(false),
            stack_limits: Mutex::default(),
            scratch: Mutex::default(),
            loaded_ahead: Mutex::default(),
        })
    }

    fn upload<T>(&self, to: u64, values: &[T]) -> Result<()> {
        driver::cuMemcpyHtoDAsync_v2(to, values.as_ptr() as u64, size_of_val(values) as u64, self.stream)
    }

    /// Brings the copy of the table up to date. The context is current.
    pub fn refresh(&self, table: &Table) -> Result<()> {
        let version = self.version.load(Relaxed);
        if version == table.version() {
            return Ok(());
        }
        despite_capture(|| {
            table.changes(version).try_for_each(|(offset, words)| self.upload(self.table + offset, words))?;
            driver::cuStreamSynchronize(self.stream).map(|()| self.version.store(table.version(), Relaxed))
        })
    }

    /// Fills in the links of a twin that has just been loaded.
    pub fn link(&self, links: u64, plan: &Arc<Plan>, variables: &[Object]) -> Result<()> {
        let mut words = vec![0; LINK_FIRST_VARIABLE];
        words[LINK_TABLE] = self.table;
        words[LINK_CLAIMS] = self.table + Table::BYTES;
        words[LINK_RECORDS] = self.records_on_device;
        words[LINK_KERNEL_NUMBER] = lock(&self.mailbox).enrol(plan.clone());
        words.extend(variables.iter().map(|variable| variable.base));
        self.upload(links, &words)?;
        driver::cuStreamSynchronize(self.stream)
    }

    /// The driver sets up each kind of copy at its first use, which should not be in a launch.
    fn warm_up(&self) -> Result<()> {
        lock(&self.scratch).expect(0)?;
        let claims = self.table + Table::BYTES;
        driver::cuMemcpyDtoDAsync_v2(claims, claims + 8, 8, self.stream)?;
        self.download(claims, &mut [0u64])
    }

    /// Comes before each launch of a recursive twin, since the program may have set a new limit.
    pub fn raise_stack_limit(&self) -> Result<()> {
        let (mut limits, now) = (lock(&self.stack_limits), get(|bytes| driver::cuCtxGetLimit(bytes, LIMIT_STACK))?);
        if now != limits.1 {
            _ = despite_capture(|| driver::cuCtxSetLimit(LIMIT_STACK, STACK_FACTOR * now));
            *limits = (now, get(|bytes| driver::cuCtxGetLimit(bytes, LIMIT_STACK))?);
        }
        Ok(())
    }

    /// As of the latest [`Context::raise_stack_limit`].
    pub fn programs_stack_limit(&self) -> u32 {
        lock(&self.stack_limits).0.min(i32::MAX as u64) as u32
    }

    /// Reads memory at once, whatever work the program has queued.
    pub fn download<T>(&self, from: u64, values: &mut [T]) -> Result<()> {
        driver::in_context(self.handle, || {
            driver::cuMemcpyDtoHAsync_v2(values.as_mut_ptr() as u64, from, size_of_val(values) as u64, self.stream)?;
            driver::cuStreamSynchronize(self.stream)
        })
    }

    fn claims(&self) -> Result<Vec<u64>> {
        let mut claims = vec![0; CLAIMS_BYTES / 8];
        self.download(self.table + Table::BYTES, &mut claims).map(|()| claims)
    }

    /// Passes on new faults. `error` is what a call has just returned. With `recount`, old ones are counted again.
    pub fn collect(&self, gpu: &Gpu, error: Option<Error>, recount: bool) {
        let fatal = [Error::ILLEGAL_ADDRESS, Error::MISALIGNED_ADDRESS, Error::ASSERT, Error::LAUNCH_FAILED];
        // 715 and 717 are an illegal instruction, as `trap` may raise, and an address in the wrong space.
        let has_failed = error.is_some_and(|error| fatal.contains(&error) || matches!(error.0, 715 | 717));
        let mut mailbox = lock(&self.mailbox);
        let is_new = self.records[0].load(Relaxed) != 0 && self.records[0].swap(0, Relaxed) != 0;
        if !(is_new || has_failed || recount && mailbox.has_reported()) {
            return;
        }
        let read = || despite_capture(|| self.claims());
        let claims = if is_new || recount { read().unwrap_or_default() } else { Vec::new() };
        let records: Vec<_> = self.records.iter().map(|word| word.load(Relaxed)).collect();
        let size_of_freed = |base| lock(&gpu.blocks).at(base).map(|block| block.size);
        let mut faults = mailbox.collect(&records, &claims, CallId(gpu.latest_call.load(Relaxed)), size_of_freed);
        if error == Some(Error::ILLEGAL_ADDRESS) && claims.is_empty() && !self.blamed.swap(true, Relaxed) {
            let is_host = |address| lock(&gpu.blocks).around(address).is_none() && is_readable(address);
            faults.extend(mailbox.blame(&records, CallId(gpu.last_launch.load(Relaxed)), is_host));
        }
        drop(mailbox);
        for same_call in faults.chunk_by(|a, b| a.0 == b.0) {
            (gpu.config.observer)().faults(same_call[0].0, same_call.iter().map(|(_, fault)| fault.clone()).collect());
        }
    }
}

/// Device memory is mapped into the process too, but with no access.
fn is_readable(address: u64) -> bool {
    let mut byte = 0u8;
    let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: 1 };
    // SAFETY: the kernel checks the remote address, and writes only `byte`.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) == 1 }
}
