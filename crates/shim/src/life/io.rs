//! Stands before the C library's input and output functions, to announce each buffer that goes to the kernel.
//!
//! A system call fails with `EFAULT` on a protected page, where an instruction would fault and be let through.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use cuvet_host::pages;

use crate::watch;

/// Where among a function's arguments its buffer is.
#[derive(Clone, Copy)]
enum Buffer {
    /// `(file, start, length, ..)`
    Plain,
    /// `(start, size, count, ..)`
    Stream,
    /// `(start, room, size, count, ..)`
    CheckedStream,
    /// `(file, vectors, count, ..)`
    Vectors,
    /// `(socket, message, ..)`
    Message,
}

/// One function that is stood in for.
struct Function {
    next: AtomicPtr<c_void>,
    name: &'static CStr,
    buffer: Buffer,
    writes: bool,
}

impl Function {
    fn resolve(&self) -> *mut c_void {
        if self.next.load(Relaxed).is_null() {
            self.next.store(super::next(self.name), Relaxed);
        }
        self.next.load(Relaxed)
    }
}

/// Returns the real function.
extern "C" fn announce(function: &Function, &[first, second, third, fourth, ..]: &[u64; 6]) -> *mut c_void {
    let Some(checker) = watch::checker().filter(|checker| checker.protects_pages()) else { return function.resolve() };
    let buffer = |start, length| checker.system_call(start, length, function.writes);
    let vectors = |list: u64, count: u64| {
        let pair = |at: u64| pages::read_word(at).zip(pages::read_word(at + 8));
        (0..count.min(libc::UIO_MAXIOV as u64))
            .map_while(|index| pair(list + 16 * index))
            .for_each(|(start, length)| buffer(start, length));
    };
    super::shielded("input or output", || match function.buffer {
        Buffer::Plain => buffer(second, third),
        Buffer::Stream => buffer(first, second.saturating_mul(third)),
        Buffer::CheckedStream => buffer(first, third.saturating_mul(fourth)),
        Buffer::Vectors => vectors(second, third as u32 as u64),
        Buffer::Message => {
            let field = |offset| pages::read_word(second.wrapping_add(offset as u64)).unwrap_or(0);
            vectors(
                field(std::mem::offset_of!(libc::msghdr, msg_iov)),
                field(std::mem::offset_of!(libc::msghdr, msg_iovlen)),
            );
        }
    });
    function.resolve()
}

/// Announces the buffer of the function in `r11`, then jumps to the real one. No frame of cuvet's stays on the stack
/// during the call, so a thread can be cancelled in it.
#[unsafe(naked)]
unsafe extern "C" fn announce_and_go_on() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_def_cfa_offset 64",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "mov rdi, r11; mov rsi, rsp",
        "call {announce}",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]; mov r8, [rsp + 32]; mov r9, [rsp + 40]",
        "add rsp, 56",
        ".cfi_def_cfa_offset 8",
        "jmp rax",
        ".cfi_endproc",
        announce = sym announce,
    )
}

macro_rules! stand_in {
    ($($buffer:ident, $writes:literal: $($name:ident)*;)*) => {
        $($(
            mod $name {
                pub(super) static FUNCTION: super::Function = super::Function {
                    next: super::AtomicPtr::new(std::ptr::null_mut()),
                    // SAFETY: the text ends in its only NUL.
                    name: unsafe { super::CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes()) },
                    buffer: super::Buffer::$buffer,
                    writes: $writes,
                };

                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name() {
                    std::arch::naked_asm!("lea r11, [rip + {}]", "jmp {}", sym FUNCTION, sym super::announce_and_go_on)
                }
            }
        )*)*

        /// Looks the real functions up now, because a signal handler may be the first to call one.
        pub(super) fn resolve_all() {
            $($($name::FUNCTION.resolve();)*)*
        }
    };
}

stand_in! {
    Plain, true: read pread pread64 recv recvfrom __read_chk __pread_chk __pread64_chk;
    Plain, false: write pwrite pwrite64 send sendto;
    Stream, true: fread fread_unlocked;
    Stream, false: fwrite fwrite_unlocked;
    CheckedStream, true: __fread_chk __fread_unlocked_chk;
    Vectors, true: readv preadv preadv64;
    Vectors, false: writev pwritev pwritev64;
    Message, true: recvmsg;
    Message, false: sendmsg;
}
