//! Any bytes, taken for a fat binary, a cubin or an object file, give PTX or a reason.
#![no_main]

use cuvet_ptx::image::Image;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Image::from_bytes(bytes).ptx(90).and_then(|ptx| ptx.texts());
});
