//! Calls that make, release or describe memory.

use cuvet_abi::Out;
use cuvet_abi::memory::pointer_attribute::RANGE_SIZE;
use cuvet_ops::{Handle, MemoryKind, Result};

use super::wrappers;
use crate::driver;
use crate::gpu::{Gpu, lock};

/// A pitch is a multiple of 512, so two rows hold all the padding.
const PADDING_ROWS: u64 = 2;

fn allocate_in_order(
    gpu: &Gpu,
    out: Out<u64>,
    size: u64,
    stream: Handle,
    real: impl Fn(u64) -> Result<()>,
) -> Result<()> {
    // The null stream is the legacy one, which is never captured, or the thread's own.
    if !driver::is_capturing(if stream == Handle::NULL { driver::PER_THREAD_STREAM } else { stream }) {
        return gpu.allocate(out, size, MemoryKind::Device, true, real);
    }
    // The block lives only while its graph runs.
    real(size)?;
    lock(&gpu.blocks).open(out.get()?, size);
    Ok(())
}

fn open_around(gpu: &Gpu, address: u64) {
    let (mut base, mut size) = (0, 0);
    if driver::cuMemGetAddressRange_v2(Out::to(&mut base), Out::to(&mut size), address).is_ok() {
        lock(&gpu.blocks).open(base, size);
    }
}

wrappers! {
    fn cuMemAlloc_v2(gpu, real, out, size) {
        gpu.allocate(out, size, MemoryKind::Device, false, |size| real(out, size))
    }

    fn cuMemAllocManaged(gpu, real, out, size, flags) {
        gpu.allocate(out, size, MemoryKind::Managed, false, |size| real(out, size, flags))
    }

    fn cuMemAllocHost_v2(gpu, real, out, size) {
        gpu.allocate(out, size, MemoryKind::Pinned, false, |size| real(out, size))
    }

    fn cuMemHostAlloc(gpu, real, out, size, flags) {
        gpu.allocate(out, size, MemoryKind::Pinned, false, |size| real(out, size, flags))
    }

    fn cuMemAllocPitch_v2(gpu, real, out, pitch_out, width, height, element_size) {
        if width == 0 || height == 0 {
            return real(out, pitch_out, width, height, element_size);
        }
        gpu.allocate_with(MemoryKind::Device, false, |pad| {
            real(out, pitch_out, width, height.saturating_add(if pad { PADDING_ROWS } else { 0 }), element_size)?;
            Ok((out.get()?, pitch_out.get()? * height))
        })?;
        lock(&gpu.blocks).set_rows(out.get()?, width, pitch_out.get()?);
        Ok(())
    }

    fn cuMemAllocAsync | cuMemAllocAsync_ptsz(gpu, real, out, size, stream) {
        allocate_in_order(gpu, out, size, stream, |size| real(out, size, stream))
    }

    fn cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(gpu, real, out, size, pool, stream) {
        allocate_in_order(gpu, out, size, stream, |size| real(out, size, pool, stream))
    }

    fn cuMemFree_v2(gpu, real, address) {
        gpu.free(address, false, || real(address))
    }

    fn cuMemFreeHost(gpu, real, address) {
        gpu.free(address, true, || real(address))
    }

    fn cuMemFreeAsync | cuMemFreeAsync_ptsz(gpu, real, address, stream) {
        gpu.free_at_once(address, || real(address, stream))
    }

    fn cuMemCreate(gpu, real, out, size, properties, flags) {
        gpu.with_room(|| real(out, size, properties, flags))
    }

    fn cuArray3DCreate_v2 | cuArrayCreate_v2(gpu, real, out, descriptor) {
        gpu.with_room(|| real(out, descriptor))
    }

    fn cuMemMap(gpu, real, address, size, offset, memory, flags) {
        real(address, size, offset, memory, flags).map(|()| lock(&gpu.blocks).open(address, size))
    }

    fn cuMemHostRegister_v2(gpu, real, address, size, flags) {
        real(address, size, flags)?;
        let on_device = driver::get(|out| driver::cuMemHostGetDevicePointer_v2(out, address, 0));
        lock(&gpu.blocks).open(on_device.unwrap_or(address), size);
        Ok(())
    }

    fn cuMemHostUnregister(gpu, real, address) {
        let extent = crate::questions::driver_extent(address);
        real(address)?;
        extent.inspect(|extent| lock(&gpu.blocks).table.clear(extent.base..extent.base + extent.size));
        Ok(())
    }

    fn cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(gpu, real, out, ticket, flags) {
        real(out, ticket, flags).and_then(|()| out.get()).map(|address| open_around(gpu, address))
    }

    fn cuMemPoolImportPointer(gpu, real, out, pool, ticket) {
        real(out, pool, ticket).and_then(|()| out.get()).map(|address| open_around(gpu, address))
    }

    fn cuGraphAddMemAllocNode(gpu, real, out, graph, after, count, parameters) {
        real(out, graph, after, count, parameters)?;
        parameters.get().map(|node| lock(&gpu.blocks).open(node.address, node.size))
    }

    fn cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged(gpu, real, out, size_out, module, name) {
        if out.is_null() {
            return real(out, size_out, module, name);
        }
        let size = driver::get(|size| real(out, size, module, name))?;
        size_out.set_if_given(size);
        out.get().map(|address| lock(&gpu.blocks).open(address, size))
    }

    fn cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(gpu, real, stream, address, size, flags) {
        // The size must be the whole block's, padding included, which 0 also means.
        let is_whole = lock(&gpu.blocks).at(address).is_some_and(|block| block.size == size);
        real(stream, address, if is_whole { 0 } else { size }, flags)
    }

    fn cuMemGetInfo_v2(gpu, real, free, total) {
        real(free, total)?;
        if let (Ok(left), Ok(total)) = (free.get(), total.get()) {
            free.set((left + gpu.spare_bytes()).min(total))?;
        }
        Ok(())
    }

    fn cuMemGetAddressRange_v2(gpu, real, base, size, address) {
        let (address, block) = gpu.as_seen(address);
        real(base, size, address)?;
        block.inspect(|block| size.set_if_given(block.size));
        Ok(())
    }

    fn cuPointerGetAttribute(gpu, real, out, which, address) {
        let (address, block) = gpu.as_seen(address);
        real(out, which, address)?;
        block.filter(|_| which == RANGE_SIZE).map_or(Ok(()), |block| out.cast().set(block.size))
    }

    fn cuPointerGetAttributes(gpu, real, count, which, outs, address) {
        let (address, block) = gpu.as_seen(address);
        real(count, which, outs, address)?;
        let index = (0..count as usize).find(|&index| which.nth(index) == Ok(RANGE_SIZE));
        block.zip(index).map_or(Ok(()), |(block, index)| outs.nth(index)?.cast().set(block.size))
    }
}
