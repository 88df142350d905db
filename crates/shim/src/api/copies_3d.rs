//! Copies of rows and slices, and copies to and from arrays.

use cuvet_ops::{Address, Direction, Error, Handle, Pitched, Place, Result, Transfer};

use super::arguments::{In, PitchedPointer};
use super::copies::{copy, rows, transfer};
use crate::dispatch::device;
use crate::entry::entry_points;

fn linear(pointer: Address, row_pitch: u64, height: u64, [x, y, z]: [u64; 3]) -> Place {
    let slice_pitch = row_pitch.saturating_mul(height);
    let offset = slice_pitch.saturating_mul(z).saturating_add(row_pitch.saturating_mul(y)).saturating_add(x);
    Place::Linear(Pitched { pointer, offset, row_pitch, slice_pitch })
}

fn rectangle(to: Place, from: Place, width: u64, height: u64, kind: i32) -> Transfer {
    transfer(to, from, [width, height, 1], Direction::from_kind(kind))
}

fn corner(array: Handle, x: u64, y: u64) -> Place {
    Place::Array { array, origin: [x, y, 0], wraps: false }
}

fn run_from(array: Handle, x: u64, y: u64) -> Place {
    Place::Array { array, origin: [x, y, 0], wraps: true }
}

/// One end of `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeEnd {
    array: Handle,
    position: [u64; 3],
    memory: PitchedPointer,
}

impl RuntimeEnd {
    /// The size of the elements that positions in this end count, if it is an array.
    fn element_size(&self) -> Result<Option<u64>> {
        match (self.array, self.memory.pointer) {
            (Handle::NULL, _) => Ok(None),
            (array, 0) => device().array_element_size(array).map(Some).ok_or(Error::INVALID_HANDLE),
            _ => Err(Error::INVALID_VALUE),
        }
    }

    /// Beside an array, a position in linear memory counts the array's elements too, though the manual says bytes.
    fn place(&self, element_size: u64) -> Place {
        let [x, y, z] = self.position;
        let origin = [x.saturating_mul(element_size), y, z];
        match self.array {
            Handle::NULL => linear(self.memory.pointer, self.memory.pitch, self.memory.height, origin),
            array => Place::Array { array, origin, wraps: false },
        }
    }
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct RuntimeCopy {
    from: RuntimeEnd,
    to: RuntimeEnd,
    extent: [u64; 3],
    kind: i32,
}

impl RuntimeCopy {
    pub fn transfer(self) -> Result<Transfer> {
        let (to_size, from_size) = (self.to.element_size()?, self.from.element_size()?);
        let [width, height, depth] = self.extent;
        let size = to_size.or(from_size).unwrap_or(1);
        let extent = [width.saturating_mul(size), height, depth];
        Ok(transfer(
            self.to.place(size),
            self.from.place(from_size.unwrap_or(size)),
            extent,
            Direction::from_kind(self.kind),
        ))
    }
}

/// `cudaMemcpy3DPeerParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct PeerCopy {
    from: RuntimeEnd,
    from_device: i32,
    to: RuntimeEnd,
    to_device: i32,
    extent: [u64; 3],
}

impl PeerCopy {
    fn transfer(self) -> Result<Transfer> {
        const DEVICE_TO_DEVICE: i32 = 3;
        RuntimeCopy { from: self.from, to: self.to, extent: self.extent, kind: DEVICE_TO_DEVICE }.transfer()
    }
}

/// The three pointers of a driver copy's end, and the `CUmemorytype` that picks one.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverMemory {
    kind: u32,
    host: Address,
    device: Address,
    array: Handle,
}

impl DriverMemory {
    const HOST: u32 = 1;
    const DEVICE: u32 = 2;
    const ARRAY: u32 = 3;
    const UNIFIED: u32 = 4;
}

/// One end of `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverEnd {
    position: [u64; 3],
    level: u64,
    memory: DriverMemory,
    context: Handle,
    pitch: u64,
    height: u64,
}

impl DriverEnd {
    fn place(&self, [width, height, _]: [u64; 3]) -> Result<Place> {
        let pointer = match self.memory.kind {
            DriverMemory::HOST => self.memory.host,
            DriverMemory::DEVICE | DriverMemory::UNIFIED => self.memory.device,
            DriverMemory::ARRAY => {
                return Ok(Place::Array { array: self.memory.array, origin: self.position, wraps: false });
            }
            _ => return Err(Error::INVALID_VALUE),
        };
        // A pitch or height of 0 means that rows or slices follow one another.
        let or_tight = |given: u64, tight: u64| if given == 0 { tight } else { given };
        Ok(linear(pointer, or_tight(self.pitch, width), or_tight(self.height, height), self.position))
    }
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DriverCopy {
    from: DriverEnd,
    to: DriverEnd,
    extent: [u64; 3],
}

impl DriverCopy {
    pub fn transfer(self) -> Result<Transfer> {
        let direction = match (self.from.memory.kind, self.to.memory.kind) {
            (DriverMemory::UNIFIED, _) | (_, DriverMemory::UNIFIED) => Direction::Inferred,
            (DriverMemory::HOST, DriverMemory::HOST) => Direction::HostToHost,
            (DriverMemory::HOST, _) => Direction::HostToDevice,
            (_, DriverMemory::HOST) => Direction::DeviceToHost,
            _ => Direction::DeviceToDevice,
        };
        Ok(transfer(self.to.place(self.extent)?, self.from.place(self.extent)?, self.extent, direction))
    }
}

/// One end of `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FlatEnd {
    position: [u64; 2],
    memory: DriverMemory,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FlatCopy {
    from: FlatEnd,
    to: FlatEnd,
    extent: [u64; 2],
}

impl FlatCopy {
    fn transfer(self) -> Result<Transfer> {
        let [from, to] = [self.from, self.to].map(|FlatEnd { position: [x, y], memory, pitch }| DriverEnd {
            position: [x, y, 0],
            level: 0,
            memory,
            context: Handle::NULL,
            pitch,
            height: 0,
        });
        DriverCopy { from, to, extent: [self.extent[0], self.extent[1], 1] }.transfer()
    }
}

entry_points! {
    fn cudaMemcpy2D | cudaMemcpy2D_ptds(
        call, to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, height: u64, kind: i32,
    ) {
        copy(call, rectangle(rows(to, to_pitch), rows(from, from_pitch), width, height, kind), None)
    }

    fn cudaMemcpy2DAsync | cudaMemcpy2DAsync_ptsz(
        call, to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, height: u64, kind: i32,
        stream: Handle,
    ) {
        copy(call, rectangle(rows(to, to_pitch), rows(from, from_pitch), width, height, kind), Some(stream))
    }

    fn cudaMemcpy2DToArray | cudaMemcpy2DToArray_ptds(
        call, to: Handle, x: u64, y: u64, from: Address, pitch: u64, width: u64, height: u64, kind: i32,
    ) {
        copy(call, rectangle(corner(to, x, y), rows(from, pitch), width, height, kind), None)
    }

    fn cudaMemcpy2DToArrayAsync | cudaMemcpy2DToArrayAsync_ptsz(
        call, to: Handle, x: u64, y: u64, from: Address, pitch: u64, width: u64, height: u64, kind: i32, stream: Handle,
    ) {
        copy(call, rectangle(corner(to, x, y), rows(from, pitch), width, height, kind), Some(stream))
    }

    fn cudaMemcpy2DFromArray | cudaMemcpy2DFromArray_ptds(
        call, to: Address, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: i32,
    ) {
        copy(call, rectangle(rows(to, pitch), corner(from, x, y), width, height, kind), None)
    }

    fn cudaMemcpy2DFromArrayAsync | cudaMemcpy2DFromArrayAsync_ptsz(
        call, to: Address, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: i32, stream: Handle,
    ) {
        copy(call, rectangle(rows(to, pitch), corner(from, x, y), width, height, kind), Some(stream))
    }

    fn cudaMemcpy2DArrayToArray | cudaMemcpy2DArrayToArray_ptds(
        call, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: i32,
    ) {
        copy(call, rectangle(corner(to, to_x, to_y), corner(from, x, y), width, height, kind), None)
    }

    fn cudaMemcpyToArray | cudaMemcpyToArray_ptds(
        call, to: Handle, x: u64, y: u64, from: Address, size: u64, kind: i32,
    ) {
        copy(call, rectangle(run_from(to, x, y), rows(from, size), size, 1, kind), None)
    }

    fn cudaMemcpyToArrayAsync | cudaMemcpyToArrayAsync_ptsz(
        call, to: Handle, x: u64, y: u64, from: Address, size: u64, kind: i32, stream: Handle,
    ) {
        copy(call, rectangle(run_from(to, x, y), rows(from, size), size, 1, kind), Some(stream))
    }

    fn cudaMemcpyFromArray | cudaMemcpyFromArray_ptds(
        call, to: Address, from: Handle, x: u64, y: u64, size: u64, kind: i32,
    ) {
        copy(call, rectangle(rows(to, size), run_from(from, x, y), size, 1, kind), None)
    }

    fn cudaMemcpyFromArrayAsync | cudaMemcpyFromArrayAsync_ptsz(
        call, to: Address, from: Handle, x: u64, y: u64, size: u64, kind: i32, stream: Handle,
    ) {
        copy(call, rectangle(rows(to, size), run_from(from, x, y), size, 1, kind), Some(stream))
    }

    fn cudaMemcpyArrayToArray | cudaMemcpyArrayToArray_ptds(
        call, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, size: u64, kind: i32,
    ) {
        copy(call, rectangle(run_from(to, to_x, to_y), run_from(from, x, y), size, 1, kind), None)
    }

    fn cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds | cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(
        call, to: Handle, x: u64, from: Address, size: u64,
    ) {
        copy(call, transfer(corner(to, x, 0), rows(from, size), [size, 1, 1], Direction::Inferred), None)
    }

    fn cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds | cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(
        call, to: Address, from: Handle, x: u64, size: u64,
    ) {
        copy(call, transfer(rows(to, size), corner(from, x, 0), [size, 1, 1], Direction::Inferred), None)
    }

    fn cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(
        call, to: Handle, x: u64, from: Address, size: u64, stream: Handle,
    ) {
        copy(call, transfer(corner(to, x, 0), rows(from, size), [size, 1, 1], Direction::HostToDevice), Some(stream))
    }

    fn cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(
        call, to: Address, from: Handle, x: u64, size: u64, stream: Handle,
    ) {
        copy(call, transfer(rows(to, size), corner(from, x, 0), [size, 1, 1], Direction::DeviceToHost), Some(stream))
    }

    fn cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds(call, to: Handle, to_x: u64, from: Handle, x: u64, size: u64) {
        copy(call, transfer(corner(to, to_x, 0), corner(from, x, 0), [size, 1, 1], Direction::DeviceToDevice), None)
    }

    fn cudaMemcpy3D | cudaMemcpy3D_ptds(call, parameters: In<RuntimeCopy>) {
        copy(call, parameters.get()?.transfer()?, None)
    }

    fn cudaMemcpy3DAsync | cudaMemcpy3DAsync_ptsz(call, parameters: In<RuntimeCopy>, stream: Handle) {
        copy(call, parameters.get()?.transfer()?, Some(stream))
    }

    fn cudaMemcpy3DPeer | cudaMemcpy3DPeer_ptds(call, parameters: In<PeerCopy>) {
        copy(call, parameters.get()?.transfer()?, None)
    }

    fn cudaMemcpy3DPeerAsync | cudaMemcpy3DPeerAsync_ptsz(call, parameters: In<PeerCopy>, stream: Handle) {
        copy(call, parameters.get()?.transfer()?, Some(stream))
    }

    fn cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(
        call, parameters: In<FlatCopy>,
    ) {
        copy(call, parameters.get()?.transfer()?, None)
    }

    fn cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(call, parameters: In<FlatCopy>, stream: Handle) {
        copy(call, parameters.get()?.transfer()?, Some(stream))
    }

    fn cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(call, parameters: In<DriverCopy>) {
        copy(call, parameters.get()?.transfer()?, None)
    }

    fn cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(
        call, parameters: In<DriverCopy>, stream: Handle,
    ) {
        copy(call, parameters.get()?.transfer()?, Some(stream))
    }
}
