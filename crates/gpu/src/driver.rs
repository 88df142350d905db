//! The functions of NVIDIA's driver that cuvet calls for itself. These calls pass through no check and no wrapper.
#![allow(non_snake_case)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cuvet_ops::{Error, Handle, Result};

pub const PER_THREAD_STREAM: Handle = Handle(2);

static LIBRARY: AtomicUsize = AtomicUsize::new(0);

/// Until the program's first driver call loads the library, every call here fails.
pub fn open(path: &Path) -> bool {
    if LIBRARY.load(Relaxed) != 0 {
        return true;
    }
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: the path is a C string, and the launcher has already loaded this library once.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    LIBRARY.store(library as usize, Relaxed);
    !library.is_null()
}

pub fn symbol(name: &str) -> Option<usize> {
    let (library, name) = (Some(LIBRARY.load(Relaxed)).filter(|library| *library != 0)?, CString::new(name).ok()?);
    // SAFETY: the library is never closed.
    Some(unsafe { libc::dlsym(library as *mut c_void, name.as_ptr()) } as usize).filter(|address| *address != 0)
}

/// Calls the driver's function `$name`, whose address it finds once.
macro_rules! call {
    ($name:ident($($argument:ident: $type:ty),*)) => {{
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        static ADDRESS: AtomicUsize = AtomicUsize::new(0);
        if ADDRESS.load(Relaxed) == 0 {
            ADDRESS.store($crate::driver::symbol(stringify!($name)).unwrap_or(0), Relaxed);
        }
        // SAFETY: the signature is the documented one, and a missing function is `None`.
        let function = unsafe { std::mem::transmute::<usize, Option<extern "C" fn($($type),*) -> u32>>(ADDRESS.load(Relaxed)) };
        function.map_or(Err(cuvet_ops::Error::NOT_SUPPORTED), |function| cuvet_ops::Error::check(function($($argument),*)))
    }};
}

pub(crate) use call;

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type),*) -> Result<()> {
            call!($name($($argument: $type),*))
        }
    )*};
}

functions! {
    cuArray3DGetDescriptor_v2(descriptor: &mut [u64; 5], array: Handle);
    cuCtxGetCurrent(context: &mut Handle);
    cuCtxGetDevice(device: &mut u32);
    cuCtxGetId(context: Handle, id: &mut u64);
    cuCtxGetLimit(value: &mut u64, limit: u32);
    cuCtxPopCurrent_v2(context: &mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxSetLimit(limit: u32, value: u64);
    cuCtxSynchronize();
    cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: u32);
    cuDevicePrimaryCtxGetState(device: u32, flags: &mut u32, active: &mut u32);
    cuDevicePrimaryCtxRelease_v2(device: u32);
    cuDevicePrimaryCtxRetain(context: &mut Handle, device: u32);
    cuFuncGetAttribute(value: &mut u32, attribute: u32, function: Handle);
    cuFuncGetModule(module: &mut Handle, function: Handle);
    cuFuncGetName(name: &mut usize, function: Handle);
    cuFuncGetParamInfo(function: Handle, index: u64, offset: &mut u64, size: &mut u64);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: u32);
    cuGetProcAddress(name: *const c_char, function: &mut usize, version: u32, flags: u64);
    cuKernelGetFunction(function: &mut Handle, kernel: Handle);
    cuKernelGetLibrary(library: &mut Handle, kernel: Handle);
    cuKernelGetName(name: &mut usize, kernel: Handle);
    cuKernelGetParamInfo(kernel: Handle, index: u64, offset: &mut u64, size: &mut u64);
    cuLibraryGetKernelCount(count: &mut u32, library: Handle);
    cuLibraryGetManaged(address: &mut u64, size: &mut u64, library: Handle, name: *const c_char);
    cuMemAlloc_v2(address: &mut u64, size: u64);
    cuMemFreeHost(address: u64);
    cuMemFree_v2(address: u64);
    cuMemGetAddressRange_v2(base: &mut u64, size: &mut u64, address: u64);
    cuMemHostGetDevicePointer_v2(address: &mut u64, host: u64, flags: u32);
    cuMemHostRegister_v2(host: u64, size: u64, flags: u32);
    cuMemcpyDtoHAsync_v2(to: *mut u64, from: u64, size: u64, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, size: u64, stream: Handle);
    cuMemsetD8Async(to: u64, value: u8, size: u64, stream: Handle);
    cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    cuModuleGetFunctionCount(count: &mut u32, module: Handle);
    cuModuleGetGlobal_v2(address: &mut u64, size: &mut u64, module: Handle, name: *const c_char);
    cuModuleLoadDataEx(module: &mut Handle, image: *const c_char, count: u32, options: &[u32; 2], values: &mut [usize; 2]);
    cuModuleUnload(module: Handle);
    cuPointerGetAttributes(count: u32, attributes: &[u32; 4], values: &[*mut u64; 4], address: u64);
    cuStreamCreate(stream: &mut Handle, flags: u32);
    cuStreamIsCapturing(stream: Handle, status: &mut u32);
    cuStreamSynchronize(stream: Handle);
    cuThreadExchangeStreamCaptureMode(mode: &mut u32);
}

/// `CUfunction_attribute`
pub mod attribute {
    pub const MAX_THREADS: u32 = 0;
    pub const STATIC_SHARED: u32 = 1;
    pub const REGISTERS: u32 = 4;
    pub const PTX_ARCHITECTURE: u32 = 5;
    pub const MAX_DYNAMIC_SHARED: u32 = 8;
    /// Those that a program can set: the dynamic shared limit, the carve-out, and five about clusters.
    pub const SETTABLE: [u32; 7] = [MAX_DYNAMIC_SHARED, 9, 11, 12, 13, 14, 15];
}

/// Runs a call that has one result.
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

pub fn current_context() -> Option<Handle> {
    get(cuCtxGetCurrent).ok().filter(|context| *context != Handle::NULL)
}

pub fn in_context<T>(context: Handle, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if current_context() == Some(context) {
        return work();
    }
    cuCtxPushCurrent_v2(context)?;
    let result = work();
    _ = get(cuCtxPopCurrent_v2);
    result
}

/// Lets `work` make calls that would otherwise be refused, or end the capture, while any stream is being captured.
pub fn despite_capture<T>(work: impl FnOnce() -> T) -> T {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    let changed = cuThreadExchangeStreamCaptureMode(&mut mode).is_ok();
    let result = work();
    if changed {
        _ = cuThreadExchangeStreamCaptureMode(&mut mode);
    }
    result
}

pub fn is_capturing(stream: Handle) -> bool {
    get(|status| cuStreamIsCapturing(stream, status)).is_ok_and(|status| status != 0)
}

pub fn function_attribute(function: Handle, attribute: u32) -> Result<u32> {
    get(|value| cuFuncGetAttribute(value, attribute, function))
}

pub fn name(query: fn(&mut usize, Handle) -> Result<()>, handle: Handle) -> Result<String> {
    let name = Some(get(|name| query(name, handle))?).filter(|name| *name != 0).ok_or(Error::NOT_FOUND)?;
    // SAFETY: the driver gave a C string, which lives as long as the handle.
    Ok(unsafe { CStr::from_ptr(name as *const c_char) }.to_string_lossy().into_owned())
}

/// The compute capability of the current device, or else of the first, as a number such as 90.
pub fn architecture() -> Result<u32> {
    const MAJOR: u32 = 75;
    const MINOR: u32 = 76;
    let device = get(cuCtxGetDevice).unwrap_or(0);
    let part = |attribute| get(|value| cuDeviceGetAttribute(value, attribute, device));
    Ok(10 * part(MAJOR)? + part(MINOR)?)
}
