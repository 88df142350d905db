//! NVIDIA's driver: the signatures of the functions that the GPU device calls or wraps, and the way to call them.
//!
//! Each symbol is a function that calls the driver, and a module with its type and the type of each parameter.
#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments)]

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cuvet_ops::{Address, Error, Handle, Result};

use crate::arrays::{ArrayDescriptor, FlatDescriptor};
use crate::graphs::{AllocationNode, AnyNode, KernelNode, KernelNode2};
use crate::launch::DriverConfiguration;
use crate::memory::{IpcHandle, PhysicalProperties};
use crate::{In, Out, Status, Text};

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

macro_rules! signatures {
    ($($($name:ident)|+ ($($parameters:tt)*);)*) => {
        $(signatures!(@group [$($name)+] ($($parameters)*));)*
    };
    (@group [$($name:ident)+] $parameters:tt) => {
        $(signatures!(@one $name $parameters);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),* $(,)?)) => {
        pub mod $name {
            use super::*;

            pub type Function = extern "C" fn($($type),*) -> Status;
            $(pub type $argument = $type;)*
        }

        pub fn $name($($argument: $type),*) -> Result<()> {
            static ADDRESS: AtomicUsize = AtomicUsize::new(0);
            if ADDRESS.load(Relaxed) == 0 {
                ADDRESS.store(symbol(stringify!($name)).unwrap_or(0), Relaxed);
            }
            // SAFETY: the signature is the documented one, and a missing function is `None`.
            let function = unsafe { std::mem::transmute::<usize, Option<$name::Function>>(ADDRESS.load(Relaxed)) };
            function.map_or(Err(Error::NOT_SUPPORTED), |function| Error::check(function($($argument),*).0))
        }
    };
}

signatures! {
    cuArray3DCreate_v2(out: Out<Handle>, descriptor: In<ArrayDescriptor>);
    cuArray3DGetDescriptor_v2(out: Out<ArrayDescriptor>, array: Handle);
    cuArrayCreate_v2(out: Out<Handle>, descriptor: In<FlatDescriptor>);
    cuCtxDestroy | cuCtxDestroy_v2(context: Handle);
    cuCtxGetCurrent(out: Out<Handle>);
    cuCtxGetDevice(out: Out<u32>);
    cuCtxGetId(context: Handle, out: Out<u64>);
    cuCtxGetLimit(out: Out<u64>, limit: u32);
    cuCtxPopCurrent_v2(out: Out<Handle>);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxSetLimit(limit: u32, value: u64);
    cuCtxSynchronize();
    cuDeviceGetAttribute(out: Out<i32>, which: u32, device: i32);
    cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<u32>);
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(device: u32);
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(device: u32);
    cuDevicePrimaryCtxRetain(out: Out<Handle>, device: i32);
    cuDeviceTotalMem_v2(out: Out<u64>, device: u32);
    cuEventCreate(out: Out<Handle>, flags: u32);
    cuEventDestroy_v2 | cuEventQuery(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuFuncGetAttribute(out: Out<i32>, which: u32, function: Handle);
    cuFuncGetModule | cuKernelGetLibrary(out: Out<Handle>, function: Handle);
    cuFuncGetName | cuKernelGetName(out: Out<Text>, function: Handle);
    cuFuncGetParamInfo | cuKernelGetParamInfo(function: Handle, index: usize, offset: Out<u64>, size: Out<u64>);
    cuFuncSetAttribute(function: Handle, which: u32, value: i32);
    cuGetProcAddress(name: Text, out: Out<usize>, version: u32, flags: u64);
    cuGetProcAddress_v2(name: Text, out: Out<usize>, version: u32, flags: u64, status: Out<u32>);
    cuGraphAddKernelNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: In<KernelNode>);
    cuGraphAddKernelNode_v2(
        out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: In<KernelNode2>,
    );
    cuGraphAddMemAllocNode(
        out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: Out<AllocationNode>,
    );
    cuGraphAddNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: Out<AnyNode>);
    cuGraphAddNode_v2 | cuGraphAddNode_v3(
        out: Out<Handle>, graph: Handle, after: In<Handle>, edges: usize, count: usize, parameters: Out<AnyNode>,
    );
    cuGraphExecKernelNodeSetParams(executable: Handle, node: Handle, parameters: In<KernelNode>);
    cuGraphExecKernelNodeSetParams_v2(executable: Handle, node: Handle, parameters: In<KernelNode2>);
    cuGraphExecNodeSetParams(executable: Handle, node: Handle, parameters: Out<AnyNode>);
    cuGraphKernelNodeGetParams(node: Handle, out: Out<KernelNode>);
    cuGraphKernelNodeGetParams_v2(node: Handle, out: Out<KernelNode2>);
    cuGraphKernelNodeSetParams(node: Handle, parameters: In<KernelNode>);
    cuGraphKernelNodeSetParams_v2(node: Handle, parameters: In<KernelNode2>);
    cuGraphNodeSetParams | cuGraphNodeSetParams_v2(node: Handle, parameters: Out<AnyNode>);
    cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(out: Out<Address>, ticket: IpcHandle, flags: u32);
    cuKernelGetFunction(out: Out<Handle>, function: Handle);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared: u32, stream: Handle,
        arguments: In<In<u8>>,
    );
    cuLaunchKernel | cuLaunchKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared: u32, stream: Handle,
        arguments: In<In<u8>>, extra: In<u64>,
    );
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        configuration: In<DriverConfiguration>, function: Handle, arguments: In<In<u8>>, extra: In<u64>,
    );
    cuLibraryGetModule(out: Out<Handle>, library: Handle);
    cuLibraryLoadData(
        out: Out<Handle>, image: In<u8>, options: In<u32>, values: In<Out<u8>>, count: u32, library_options: usize,
        library_values: usize, library_count: u32,
    );
    cuLibraryLoadFromFile(
        out: Out<Handle>, path: Text, options: In<u32>, values: In<Out<u8>>, count: u32, library_options: usize,
        library_values: usize, library_count: u32,
    );
    cuLinkAddData | cuLinkAddData_v2(
        linker: Handle, kind: u32, data: In<u8>, size: usize, name: Text, count: u32, options: usize, values: usize,
    );
    cuLinkAddFile | cuLinkAddFile_v2(linker: Handle, kind: u32, path: Text, count: u32, options: usize, values: usize);
    cuLinkComplete(linker: Handle, image_out: Out<Address>, size_out: Out<u64>);
    cuLinkDestroy(linker: Handle);
    cuMemAllocAsync | cuMemAllocAsync_ptsz(out: Out<Address>, size: u64, stream: Handle);
    cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(out: Out<Address>, size: u64, pool: Handle, stream: Handle);
    cuMemAllocHost_v2(out: Out<Address>, size: u64);
    cuMemAllocManaged(out: Out<Address>, size: u64, flags: u32);
    cuMemAllocPitch_v2(out: Out<Address>, pitch_out: Out<u64>, width: u64, height: u64, element_size: u32);
    cuMemAlloc_v2(out: Out<Address>, size: u64);
    cuMemCreate(out: Out<Handle>, size: u64, properties: In<PhysicalProperties>, flags: u64);
    cuMemFreeAsync | cuMemFreeAsync_ptsz(address: Address, stream: Handle);
    cuMemFreeHost(address: Address);
    cuMemFree_v2(address: Address);
    cuMemGetAddressRange_v2(base: Out<Address>, size: Out<u64>, address: Address);
    cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>);
    cuMemHostAlloc(out: Out<Address>, size: u64, flags: u32);
    cuMemHostGetDevicePointer_v2(out: Out<Address>, address: Address, flags: u32);
    cuStreamWriteValue32_v2(stream: Handle, address: Address, value: u32, flags: u32);
    cuMemHostRegister_v2(address: Address, size: u64, flags: u32);
    cuMemHostUnregister(address: Address);
    cuMemMap(address: Address, size: u64, offset: u64, memory: Handle, flags: u64);
    cuMemPoolImportPointer(out: Out<Address>, pool: Handle, ticket: In<[u64; 8]>);
    cuMemcpyDtoDAsync_v2(to: Address, from: Address, size: u64, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: Address, from: Address, size: u64, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: Address, from: Address, size: u64, stream: Handle);
    cuMemsetD8Async(to: Address, value: u8, count: u64, stream: Handle);
    cuModuleEnumerateFunctions | cuLibraryEnumerateKernels(out: Out<Handle>, room: u32, module: Handle);
    cuModuleGetFunction | cuLibraryGetKernel(out: Out<Handle>, module: Handle, name: Text);
    cuModuleGetFunctionCount | cuLibraryGetKernelCount(out: Out<u32>, module: Handle);
    cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged(
        out: Out<Address>, size_out: Out<u64>, module: Handle, name: Text,
    );
    cuModuleLoad(out: Out<Handle>, path: Text);
    cuModuleLoadData | cuModuleLoadFatBinary(out: Out<Handle>, image: In<u8>);
    cuModuleLoadDataEx(out: Out<Handle>, image: In<u8>, count: u32, options: In<u32>, values: In<Out<u8>>);
    cuModuleUnload | cuLibraryUnload(module: Handle);
    cuPointerGetAttribute(out: Out<u8>, which: u32, address: Address);
    cuPointerGetAttributes(count: u32, which: In<u32>, outs: In<Out<u8>>, address: Address);
    cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(stream: Handle, address: Address, size: u64, flags: u32);
    cuStreamBeginCapture | cuStreamBeginCapture_ptsz(stream: Handle);
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz(
        stream: Handle, graph: Handle, after: In<Handle>, edges: usize, count: usize, number: u32,
    );
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(stream: Handle, number: u32);
    cuStreamCreate(out: Out<Handle>, flags: u32);
    cuStreamEndCapture | cuStreamEndCapture_ptsz(stream: Handle, out: Out<Handle>);
    cuStreamGetCaptureInfo_v2(
        stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>,
        count: Out<usize>,
    );
    cuStreamIsCapturing(stream: Handle, status: Out<u32>);
    cuStreamSynchronize(stream: Handle);
    cuThreadExchangeStreamCaptureMode(number: Out<u32>);
}
