//! Asks NVIDIA's driver, if there is one, whether a GPU works.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::libraries::SHIM;

pub struct Driver {
    pub path: PathBuf,
    /// As CUDA counts: 13000 for 13.0.
    pub version: i32,
    pub gpus: Vec<String>,
}

/// The error says why no GPU works.
pub fn probe() -> Result<Driver, String> {
    // SAFETY: the name is a C string, and the driver is made to be loaded into any process.
    let library = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    if library.is_null() {
        return Err("NVIDIA's driver (libcuda.so.1) is not installed".into());
    }
    let function = |name: &CStr| {
        // SAFETY: the library is open and the name is a C string.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) };
        if address.is_null() { Err(format!("libcuda.so.1 lacks {}", name.to_string_lossy())) } else { Ok(address) }
    };
    let path = library_of(function(c"cuInit")?).ok_or("libcuda.so.1 has no path")?;
    if path.ends_with(SHIM) {
        return Err("libcuda.so.1 is the stand-in of another cuvet, which is running this one".into());
    }

    type Initialise = unsafe extern "C" fn(u32) -> c_int;
    type GetNumber = unsafe extern "C" fn(*mut c_int) -> c_int;
    type GetName = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;
    let (mut version, mut count) = (0, 0);
    // SAFETY: these are the functions' documented signatures, and each gets valid pointers.
    let (status, get_name) = unsafe {
        let status = std::mem::transmute::<*mut c_void, Initialise>(function(c"cuInit")?)(0);
        std::mem::transmute::<*mut c_void, GetNumber>(function(c"cuDriverGetVersion")?)(&mut version);
        std::mem::transmute::<*mut c_void, GetNumber>(function(c"cuDeviceGetCount")?)(&mut count);
        (status, std::mem::transmute::<*mut c_void, GetName>(function(c"cuDeviceGetName")?))
    };
    match status {
        0 if count > 0 => {}
        0 | 100 => return Err(format!("{} sees no GPU", path.display())),
        34 => return Err(format!("{} is a toolkit's stub for linking, not the driver", path.display())),
        _ => return Err(format!("{} cannot start: cuInit returned {status}", path.display())),
    }
    let name = |ordinal| {
        let mut name = [0u8; 256];
        // SAFETY: the buffer is longer than the length that is given.
        unsafe { get_name(name.as_mut_ptr().cast(), 255, ordinal) };
        CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
    };
    Ok(Driver { path, version, gpus: (0..count).map(name).collect() })
}

fn library_of(address: *mut c_void) -> Option<PathBuf> {
    // SAFETY: all zeroes is a valid `Dl_info`; on success its file name is a C string that the loader keeps.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}
