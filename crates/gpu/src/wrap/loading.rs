//! Calls that load code, hand out kernels, or hand out the driver's own functions.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use cuvet_ops::Handle;
use cuvet_ptx::image::{Image, NoPtx, image_at};

use super::wrappers;
use crate::code::{choose, digest};
use crate::driver;
use crate::gpu::{Gpu, lock};

const PER_THREAD_STREAMS: u64 = 2;
const NEWEST_CUDA: u32 = 13000;

fn with_file<T>(path: &CStr, then: impl FnOnce(Result<Image, NoPtx>) -> T) -> T {
    let bytes = std::fs::read(OsStr::from_bytes(path.to_bytes()));
    then(bytes.as_deref().map(Image::from_bytes).or(Err(NoPtx::Malformed("its file cannot be read"))))
}

fn add_input(gpu: &Gpu, link: Handle, image: Result<Image, NoPtx>) {
    let ptx = choose(image);
    lock(&gpu.code).links.entry(link).or_default().push(ptx);
}

/// cuvet's entry point in place of the driver's function at `real`, which was asked for by `name`.
fn redirect(gpu: &Gpu, name: &CStr, version: u32, flags: u64, real: usize) -> Option<usize> {
    // A newer CUDA may mean a revision that cuvet has never heard of.
    let newest_known = || driver::get(|function| driver::cuGetProcAddress(name.as_ptr(), function, NEWEST_CUDA, flags));
    if real == 0 || version > NEWEST_CUDA && newest_known() != Ok(real) {
        return None;
    }
    let symbol = (gpu.config.versioned_symbol)(name.to_str().ok()?, version, flags == PER_THREAD_STREAMS)?;
    driver::symbol(&symbol).and((gpu.config.entry_point)(&symbol))
}

wrappers! {
    fn cuGetProcAddress(gpu, real, name: *const c_char, out: *mut usize, version: u32, flags: u64) {
        real(name, out, version, flags)?;
        *out = redirect(gpu, CStr::from_ptr(name), version, flags, *out).unwrap_or(*out);
        Ok(())
    }

    fn cuGetProcAddress_v2(gpu, real, name: *const c_char, out: *mut usize, version: u32, flags: u64, status: usize) {
        real(name, out, version, flags, status)?;
        *out = redirect(gpu, CStr::from_ptr(name), version, flags, *out).unwrap_or(*out);
        Ok(())
    }

    fn cuModuleLoadData | cuModuleLoadFatBinary(gpu, real, out: *mut Handle, image: *const u8) {
        real(out, image).map(|()| gpu.loaded(*out, false, image_at(image)))
    }

    fn cuModuleLoadDataEx(gpu, real, out: *mut Handle, image: *const u8, count: u32, options: usize, values: usize) {
        real(out, image, count, options, values).map(|()| gpu.loaded(*out, false, image_at(image)))
    }

    fn cuModuleLoad(gpu, real, out: *mut Handle, path: *const c_char) {
        real(out, path).map(|()| with_file(CStr::from_ptr(path), |image| gpu.loaded(*out, false, image)))
    }

    fn cuLibraryLoadData(
        gpu, real, out: *mut Handle, image: *const u8, jit: usize, jit_values: usize, jit_count: u32, options: usize,
        values: usize, count: u32,
    ) {
        real(out, image, jit, jit_values, jit_count, options, values, count).map(|()| gpu.loaded(*out, true, image_at(image)))
    }

    fn cuLibraryLoadFromFile(
        gpu, real, out: *mut Handle, path: *const c_char, jit: usize, jit_values: usize, jit_count: u32, options: usize,
        values: usize, count: u32,
    ) {
        real(out, path, jit, jit_values, jit_count, options, values, count)?;
        with_file(CStr::from_ptr(path), |image| gpu.loaded(*out, true, image));
        Ok(())
    }

    fn cuModuleUnload | cuLibraryUnload(gpu, real, owner: Handle) {
        let kernels = lock(&gpu.code).unload(owner);
        kernels.iter().for_each(|kernel| kernel.unload_twins());
        real(owner)
    }

    fn cuModuleGetFunction(gpu, real, out: *mut Handle, module: Handle, name: *const c_char) {
        real(out, module, name)?;
        lock(&gpu.code).functions.insert(*out, (module, CStr::from_ptr(name).to_string_lossy().into()));
        Ok(())
    }

    fn cuLibraryGetKernel(gpu, real, out: *mut Handle, library: Handle, name: *const c_char) {
        real(out, library, name)?;
        lock(&gpu.code).kernels.insert(*out, (library, CStr::from_ptr(name).to_string_lossy().into()));
        Ok(())
    }

    fn cuModuleEnumerateFunctions(gpu, real, out: *mut Handle, count: u32, module: Handle) {
        real(out, count, module)?;
        let count = driver::get(|all| driver::cuModuleGetFunctionCount(all, module)).unwrap_or(0).min(count);
        let named = (0..count as usize).map(|index| *out.add(index)).map(|function| (function, driver::name(driver::cuFuncGetName, function)));
        lock(&gpu.code).functions.extend(named.filter_map(|(function, name)| Some((function, (module, name.ok()?)))));
        Ok(())
    }

    fn cuLibraryEnumerateKernels(gpu, real, out: *mut Handle, count: u32, library: Handle) {
        real(out, count, library)?;
        let count = driver::get(|all| driver::cuLibraryGetKernelCount(all, library)).unwrap_or(0).min(count);
        let named = (0..count as usize).map(|index| *out.add(index)).map(|kernel| (kernel, driver::name(driver::cuKernelGetName, kernel)));
        lock(&gpu.code).kernels.extend(named.filter_map(|(kernel, name)| Some((kernel, (library, name.ok()?)))));
        Ok(())
    }

    fn cuKernelGetFunction(gpu, real, out: *mut Handle, kernel: Handle) {
        real(out, kernel)?;
        let mut code = lock(&gpu.code);
        let origin = code.kernels.get(&kernel).cloned();
        code.functions.extend(origin.map(|origin| (*out, origin)));
        Ok(())
    }

    fn cuLibraryGetModule(gpu, real, out: *mut Handle, library: Handle) {
        real(out, library).map(|()| _ = lock(&gpu.code).libraries.insert(*out, library))
    }

    fn cuLinkAddData | cuLinkAddData_v2(
        gpu, real, link: Handle, kind: u32, data: *const u8, size: usize, name: usize, count: u32, options: usize,
        values: usize,
    ) {
        real(link, kind, data, size, name, count, options, values)?;
        add_input(gpu, link, Ok(Image::from_bytes(std::slice::from_raw_parts(data, size))));
        Ok(())
    }

    fn cuLinkAddFile | cuLinkAddFile_v2(
        gpu, real, link: Handle, kind: u32, path: *const c_char, count: u32, options: usize, values: usize,
    ) {
        real(link, kind, path, count, options, values).map(|()| with_file(CStr::from_ptr(path), |image| add_input(gpu, link, image)))
    }

    fn cuLinkComplete(gpu, real, link: Handle, cubin: *mut *const u8, size: usize) {
        real(link, cubin, size)?;
        let mut code = lock(&gpu.code);
        // An input with no PTX costs only the kernels that need it.
        let (found, missing): (Vec<_>, Vec<_>) = code.links.remove(&link).into_iter().flatten().partition(Result::is_ok);
        if let Some(Ok(image)) = cubin.as_ref().map(|cubin| image_at(*cubin)) {
            let units = if found.is_empty() { missing } else { found }.into_iter().collect();
            code.linked.insert(digest(image.bytes()), units);
        }
        Ok(())
    }

    fn cuLinkDestroy(gpu, real, link: Handle) {
        lock(&gpu.code).links.remove(&link);
        real(link)
    }
}
