//! Calls that make, release or describe memory.

use std::ffi::c_char;

use cuvet_ops::{Handle, MemoryKind, Result};

use super::wrappers;
use crate::driver;
use crate::gpu::{Gpu, lock};

const RANGE_SIZE: u32 = 12;
/// A pitch is a multiple of 512, so two rows hold all the padding.
const PADDING_ROWS: u64 = 2;

/// # Safety
/// `real` stores an address in `out` when it succeeds.
unsafe fn allocate_in_order(
    gpu: &Gpu,
    out: *mut u64,
    size: u64,
    stream: Handle,
    real: impl Fn(u64) -> Result<()>,
) -> Result<()> {
    // The null stream is the legacy one, which is never captured, or the thread's own.
    if !driver::is_capturing(if stream == Handle::NULL { driver::PER_THREAD_STREAM } else { stream }) {
        return gpu.allocate(out, size, MemoryKind::Device, true, real);
    }
    // The block lives only while its graph runs.
    // SAFETY: the driver has just written there.
    real(size).map(|()| lock(&gpu.blocks).open(unsafe { *out }, size))
}

wrappers! {
    fn cuMemAlloc_v2(gpu, real, out: *mut u64, size: u64) {
        gpu.allocate(out, size, MemoryKind::Device, false, |size| real(out, size))
    }

    fn cuMemAllocManaged(gpu, real, out: *mut u64, size: u64, flags: u32) {
        gpu.allocate(out, size, MemoryKind::Managed, false, |size| real(out, size, flags))
    }

    fn cuMemAllocHost_v2(gpu, real, out: *mut u64, size: u64) {
        gpu.allocate(out, size, MemoryKind::Pinned, false, |size| real(out, size))
    }

    fn cuMemHostAlloc(gpu, real, out: *mut u64, size: u64, flags: u32) {
        gpu.allocate(out, size, MemoryKind::Pinned, false, |size| real(out, size, flags))
    }

    fn cuMemAllocPitch_v2(gpu, real, out: *mut u64, pitch: *mut u64, width: u64, height: u64, element: u32) {
        if width == 0 || height == 0 {
            return real(out, pitch, width, height, element);
        }
        gpu.allocate_with(MemoryKind::Device, false, |pad| {
            real(out, pitch, width, height.saturating_add(if pad { PADDING_ROWS } else { 0 }), element)?;
            Ok((out.read_unaligned(), *pitch * height))
        })
    }

    fn cuMemAllocAsync | cuMemAllocAsync_ptsz(gpu, real, out: *mut u64, size: u64, stream: Handle) {
        allocate_in_order(gpu, out, size, stream, |size| real(out, size, stream))
    }

    fn cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(gpu, real, out: *mut u64, size: u64, pool: Handle, stream: Handle) {
        allocate_in_order(gpu, out, size, stream, |size| real(out, size, pool, stream))
    }

    fn cuMemFree_v2(gpu, real, address: u64) {
        gpu.free(address, false, || real(address))
    }

    fn cuMemFreeHost(gpu, real, address: u64) {
        gpu.free(address, true, || real(address))
    }

    fn cuMemFreeAsync | cuMemFreeAsync_ptsz(gpu, real, address: u64, stream: Handle) {
        gpu.free_at_once(address, || real(address, stream))
    }

    fn cuMemCreate(gpu, real, out: usize, size: u64, properties: usize, flags: u64) {
        gpu.with_room(|| real(out, size, properties, flags))
    }

    fn cuArray3DCreate_v2 | cuArrayCreate_v2(gpu, real, out: usize, descriptor: usize) {
        gpu.with_room(|| real(out, descriptor))
    }

    fn cuMemMap(gpu, real, address: u64, size: u64, offset: u64, memory: Handle, flags: u64) {
        real(address, size, offset, memory, flags).map(|()| lock(&gpu.blocks).open(address, size))
    }

    fn cuMemHostRegister_v2(gpu, real, address: u64, size: u64, flags: u32) {
        real(address, size, flags)?;
        let on_device = driver::get(|out| driver::cuMemHostGetDevicePointer_v2(out, address, 0));
        lock(&gpu.blocks).open(on_device.unwrap_or(address), size);
        Ok(())
    }

    fn cuMemHostUnregister(gpu, real, address: u64) {
        let extent = crate::questions::driver_extent(address);
        real(address)?;
        extent.inspect(|extent| lock(&gpu.blocks).table.clear(extent.base..extent.base + extent.size));
        Ok(())
    }

    fn cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(gpu, real, out: *mut u64, handle: IpcHandle, flags: u32) {
        real(out, handle, flags).map(|()| open_around(gpu, *out))
    }

    fn cuMemPoolImportPointer(gpu, real, out: *mut u64, pool: Handle, data: usize) {
        real(out, pool, data).map(|()| open_around(gpu, *out))
    }

    fn cuGraphAddMemAllocNode(gpu, real, node: usize, graph: Handle, after: usize, count: u64, parameters: *mut [u64; 15]) {
        // `CUDA_MEM_ALLOC_NODE_PARAMS` ends with the size and the address.
        real(node, graph, after, count, parameters).map(|()| lock(&gpu.blocks).open((*parameters)[14], (*parameters)[13]))
    }

    fn cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged(
        gpu, real, out: *mut u64, size_out: *mut u64, owner: Handle, name: *const c_char,
    ) {
        let mut size = 0;
        real(out, if out.is_null() { size_out } else { &raw mut size }, owner, name)?;
        if let Some(address) = out.as_ref() {
            lock(&gpu.blocks).open(*address, size);
            size_out.as_mut().into_iter().for_each(|size_out| *size_out = size);
        }
        Ok(())
    }

    fn cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(gpu, real, stream: Handle, address: u64, size: u64, flags: u32) {
        // The size must be the whole block's, padding included, which 0 also means.
        let is_whole = lock(&gpu.blocks).at(address).is_some_and(|block| block.size == size);
        real(stream, address, if is_whole { 0 } else { size }, flags)
    }

    fn cuMemGetInfo_v2(gpu, real, free: *mut u64, total: *mut u64) {
        real(free, total)?;
        if let (Some(free), Some(total)) = (free.as_mut(), total.as_ref()) {
            *free = (*free + lock(&gpu.blocks).held_bytes()).min(*total);
        }
        Ok(())
    }

    fn cuMemGetAddressRange_v2(gpu, real, base: *mut u64, size: *mut u64, address: u64) {
        let (address, block) = gpu.as_seen(address);
        real(base, size, address)?;
        if let (Some(size), Some(block)) = (size.as_mut(), block) {
            *size = block.size;
        }
        Ok(())
    }

    fn cuPointerGetAttribute(gpu, real, value: *mut u64, attribute: u32, address: u64) {
        let (address, block) = gpu.as_seen(address);
        real(value, attribute, address)?;
        if let Some(block) = block.filter(|_| attribute == RANGE_SIZE) {
            *value = block.size;
        }
        Ok(())
    }

    fn cuPointerGetAttributes(gpu, real, count: u32, attributes: *const u32, values: *const *mut u64, address: u64) {
        let (address, block) = gpu.as_seen(address);
        real(count, attributes, values, address)?;
        if let (Some(block), Some(index)) = (block, (0..count as usize).find(|index| *attributes.add(*index) == RANGE_SIZE)) {
            **values.add(index) = block.size;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct IpcHandle([u8; 64]);

fn open_around(gpu: &Gpu, address: u64) {
    let (mut base, mut size) = (0, 0);
    if driver::cuMemGetAddressRange_v2(&mut base, &mut size, address).is_ok() {
        lock(&gpu.blocks).open(base, size);
    }
}
