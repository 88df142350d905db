//! What kernels print. As with a GPU, it joins the program's C output when the host next waits for the device.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// More than this is written early, where a GPU would drop the oldest text.
const MOST_HELD: usize = 8 << 20;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

#[derive(Default)]
pub(crate) struct Printed {
    held: Mutex<Held>,
    holds_any: AtomicBool,
}

#[derive(Default)]
struct Held {
    output: Vec<u8>,
    assertions: Vec<u8>,
}

impl Printed {
    pub fn push(&self, text: &[u8]) {
        self.hold(|held| held.output.extend_from_slice(text));
    }

    pub fn push_assertion(&self, text: &[u8]) {
        self.hold(|held| held.assertions.extend_from_slice(text));
    }

    fn hold(&self, add: impl FnOnce(&mut Held)) {
        let mut held = self.held.lock();
        add(&mut held);
        self.holds_any.store(true, Relaxed);
        if held.output.len() + held.assertions.len() > MOST_HELD {
            held.write_out();
        }
    }

    pub fn flush(&self) {
        if self.holds_any.load(Relaxed) {
            let mut held = self.held.lock();
            held.write_out();
            self.holds_any.store(false, Relaxed);
        }
    }
}

impl Held {
    fn write_out(&mut self) {
        let Held { output, assertions } = std::mem::take(self);
        // SAFETY: these are the C library's own streams, and the bytes are readable.
        unsafe {
            for (text, stream) in [(output, stdout), (assertions, stderr)] {
                libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
                libc::fflush(stream);
            }
        }
    }
}
