//! What kernels print. As with a GPU, it joins the program's C output when the host next waits for the device.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// More than this is written early, where a GPU would drop the oldest text.
const MOST_HELD: usize = 8 << 20;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

#[derive(Default)]
pub(crate) struct Printed {
    held: Mutex<Vec<u8>>,
    holds_any: AtomicBool,
}

impl Printed {
    pub fn push(&self, text: &[u8]) {
        let mut held = self.held.lock();
        held.extend_from_slice(text);
        self.holds_any.store(true, Relaxed);
        if held.len() > MOST_HELD {
            write_out(&mut held);
        }
    }

    pub fn flush(&self) {
        if self.holds_any.load(Relaxed) {
            let mut held = self.held.lock();
            write_out(&mut held);
            self.holds_any.store(false, Relaxed);
        }
    }
}

fn write_out(held: &mut Vec<u8>) {
    // SAFETY: `stdout` is the C library's own stream, and the bytes are readable.
    unsafe {
        libc::fwrite(held.as_ptr().cast(), 1, held.len(), stdout);
        libc::fflush(stdout);
    }
    held.clear();
}
