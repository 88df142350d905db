//! CUDA tests that need no GPU: `.cargo/config.toml` makes cuvet the test runner.
//!
//! `cargo test` passes, and `cargo test -- --ignored` shows a kernel that overruns its buffer. NVRTC must be where the
//! loader finds it, such as in `LD_LIBRARY_PATH`.

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

const SOURCE: &str = r#"
extern "C" __global__ void square(float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= values[i];
}
"#;

/// Squares the first `count` of `values` on the device.
///
/// # Safety
/// `count` is at most the length of `values`.
pub unsafe fn square(values: &[f32], count: u32) -> Result<Vec<f32>, Box<dyn Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    // With line info, a finding names the line of the kernel.
    let options = vec!["-lineinfo".to_owned()];
    let options = CompileOptions { options, name: Some("square.cu".to_owned()), ..CompileOptions::default() };
    let kernel = context.load_module(compile_ptx_with_opts(SOURCE, options)?)?.load_function("square")?;

    let mut on_device = stream.clone_htod(values)?;
    // SAFETY: the arguments are those of the kernel, and the caller vouches for `count`.
    unsafe {
        stream.launch_builder(&kernel).arg(&mut on_device).arg(&count).launch(LaunchConfig::for_num_elems(count))
    }?;
    Ok(stream.clone_dtoh(&on_device)?)
}

#[test]
fn squares_each_value() {
    // SAFETY: there are three values.
    assert_eq!(unsafe { square(&[1.0, 2.0, 3.0], 3) }.unwrap(), [1.0, 4.0, 9.0]);
}

/// The assertion holds, as it would on a GPU. cuvet fails the run.
#[test]
#[ignore = "has a bug for cuvet to find"]
fn goes_one_too_far() {
    // SAFETY: it is not safe: there are only three values.
    assert_eq!(unsafe { square(&[1.0, 2.0, 3.0], 4) }.unwrap(), [1.0, 4.0, 9.0]);
}
