//! What the kernel says about the process's pages.

use std::ops::Range;
use std::sync::OnceLock;

pub const PAGE: u64 = 4096;
/// The end of the addresses that Linux gives a process unasked.
pub const ADDRESS_LIMIT: u64 = 1 << 47;

/// Zeroed memory that costs nothing until it is touched. It does not use the allocator.
pub(crate) fn map(size: usize) -> Option<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let base = unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    (base != libc::MAP_FAILED).then_some(base.cast())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    None,
    ReadOnly,
    All,
}

/// Returns whether the kernel agreed.
///
/// # Safety
/// The pages hold data, and whoever touches them can survive a fault.
pub unsafe fn protect(pages: Range<u64>, protection: Protection) -> bool {
    let flags = match protection {
        Protection::None => libc::PROT_NONE,
        Protection::ReadOnly => libc::PROT_READ,
        Protection::All => libc::PROT_READ | libc::PROT_WRITE,
    };
    // SAFETY: the caller's promise.
    unsafe { libc::mprotect(pages.start as *mut _, (pages.end - pages.start) as usize, flags) == 0 }
}

/// Unmaps shared pages from this view of them until their next use, which [`were_used`] then shows.
///
/// # Safety
/// The pages are those of a shared mapping, which keeps their contents.
pub unsafe fn forget_use(pages: Range<u64>) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(pages.start as *mut _, (pages.end - pages.start) as usize, libc::MADV_DONTNEED) == 0 }
}

/// True unless the kernel says that none of the pages is mapped in.
pub fn were_used(pages: Range<u64>) -> bool {
    which_were_used(pages).contains(&true)
}

/// As [`were_used`], for each page.
pub fn which_were_used(pages: Range<u64>) -> Vec<bool> {
    use std::os::unix::fs::FileExt;
    const PRESENT_OR_SWAPPED: u8 = 0xc0;
    let mut entries = vec![0; ((pages.end - pages.start) / PAGE * 8) as usize];
    let table = std::fs::File::open("/proc/self/pagemap");
    let is_read = table.and_then(|table| table.read_exact_at(&mut entries, pages.start / PAGE * 8)).is_ok();
    entries.chunks(8).map(|entry| !is_read || entry[7] & PRESENT_OR_SWAPPED != 0).collect()
}

/// Whether every page that holds one of the bytes is mapped, with whatever protection.
pub fn is_mapped(address: u64, size: u64) -> bool {
    let start = address & !(PAGE - 1);
    // SAFETY: an asynchronous `msync` touches no memory, and fails if a page of the range is unmapped.
    address
        .checked_add(size)
        .is_some_and(|end| unsafe { libc::msync(start as _, (end - start) as usize, libc::MS_ASYNC) } == 0)
}

/// As [`accessible`], but a program that handles its own faults may open any mapped page when it is touched.
pub fn reachable(address: u64, size: u64, write: bool) -> u64 {
    match accessible(address, size, write) {
        short if short < size && !(crate::signal::program_handles_faults() && is_mapped(address, size)) => short,
        _ => size,
    }
}

/// Runs system calls that may fail without the program seeing it in `errno`.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the address of the calling thread's `errno` is always valid.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = work();
        *errno = saved;
        result
    }
}

/// Copies the bytes at `address`; false if any of them cannot be read.
pub fn read(address: u64, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the other end itself.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    if copied >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
        return copied == into.len() as isize;
    }
    // A sandbox forbids the call.
    let readable = accessible_by_table(address, into.len() as u64, false) == into.len() as u64;
    if readable {
        // SAFETY: the kernel's table says that every page is readable.
        unsafe { std::ptr::copy(address as *const u8, into.as_mut_ptr(), into.len()) };
    }
    readable
}

pub fn read_word(address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
}

/// How many of the `size` bytes at `address` can be read, or written, before the first that cannot.
pub fn accessible(address: u64, size: u64, write: bool) -> u64 {
    if surely_accessible(address, size, write) { size } else { accessible_by_table(address, size, write) }
}

fn surely_accessible(address: u64, size: u64, write: bool) -> bool {
    static CAN_POPULATE: OnceLock<bool> = OnceLock::new();
    let Some(end) = address.checked_add(size).filter(|&end| size > 0 && end <= ADDRESS_LIMIT) else { return size == 0 };
    let start = address & !(PAGE - 1);
    let (pages, length) = (start as *mut libc::c_void, (end - start) as usize);
    // SAFETY: neither call changes what the pages hold. Populating does early what the access is about to do.
    unsafe {
        if libc::msync(pages, length, libc::MS_ASYNC) != 0 {
            false
        } else if *CAN_POPULATE.get_or_init(|| libc::madvise(pages, 0, libc::MADV_POPULATE_READ) == 0) {
            libc::madvise(pages, length, if write { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ }) == 0
        } else {
            read(address, &mut [0]) && read(end - 1, &mut [0])
        }
    }
}

fn accessible_by_table(address: u64, size: u64, write: bool) -> u64 {
    // Without /proc nothing can be said against the range.
    let Ok(table) = std::fs::read("/proc/self/maps") else { return size };
    let mut reached = address;
    for (range, permissions) in table.split(|&byte| byte == b'\n').filter_map(parse_mapping) {
        if range.contains(&reached) && permissions.contains(if write { &b'w' } else { &b'r' }) {
            reached = range.end;
        }
    }
    (reached - address).min(size)
}

fn parse_mapping(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, fields.next()?))
}

#[cfg(test)]
mod tests {
    use super::{PAGE, accessible, map, read_word};

    #[test]
    fn access_ends_at_the_first_page_that_forbids_it() {
        let base = map(3 * PAGE as usize).unwrap() as u64;
        // SAFETY: both pages belong to the mapping above.
        unsafe {
            libc::mprotect((base + PAGE) as *mut _, PAGE as usize, libc::PROT_READ);
            libc::mprotect((base + 2 * PAGE) as *mut _, PAGE as usize, libc::PROT_NONE);
        }
        assert_eq!(accessible(base + 8, 100, true), 100);
        assert_eq!(accessible(base + 8, 2 * PAGE, true), PAGE - 8);
        assert_eq!(accessible(base, 3 * PAGE, false), 2 * PAGE);
        assert_eq!(accessible(u64::MAX - 2, 8, false), 0);
        assert_eq!((read_word(base), read_word(base + 2 * PAGE - 4)), (Some(0), None));
    }
}
