//! Copies of one run of bytes, to and from pointers and symbols.

use cuvet_abi::In;
use cuvet_abi::copies::{CopyAttributes, transfer};
use cuvet_ops::Direction::{DeviceToDevice, DeviceToHost, HostToDevice, Inferred};
use cuvet_ops::{Address, Direction, Handle, Op, Pitched, Place, Result, Transfer};

use crate::dispatch::Invocation;
use crate::entry::entry_points;

pub(super) fn rows(pointer: Address, pitch: u64) -> Place {
    Place::Linear(Pitched::rows(pointer, pitch))
}

pub(super) fn run(to: Address, from: Address, size: u64, direction: Direction) -> Transfer {
    transfer(rows(to, size), rows(from, size), [size, 1, 1], direction)
}

pub(super) fn to_symbol(symbol: Address, from: Address, size: u64, offset: u64, kind: i32) -> Transfer {
    transfer(Place::Symbol { symbol, offset }, rows(from, size), [size, 1, 1], Direction::from_kind(kind))
}

pub(super) fn from_symbol(to: Address, symbol: Address, size: u64, offset: u64, kind: i32) -> Transfer {
    transfer(rows(to, size), Place::Symbol { symbol, offset }, [size, 1, 1], Direction::from_kind(kind))
}

/// `stream` is given by the `Async` calls.
pub(super) fn copy(call: &Invocation, transfer: Transfer, stream: Option<Handle>) -> Result<()> {
    let (stream, asynchronous) = (call.stream(stream.unwrap_or_default()), stream.is_some());
    call.perform(Op::Copy(Transfer { stream, asynchronous, ..transfer }))
}

/// The targets, sources and sizes of a batch of copies.
type Batch = (In<Address>, In<Address>, In<u64>);

fn copy_batch(
    call: &Invocation,
    batch: Batch,
    count: usize,
    attributes: &[CopyAttributes],
    stream: Handle,
) -> Result<()> {
    let (to, from, sizes) = batch;
    let (stream, asynchronous) = (call.stream(stream), !attributes.iter().any(CopyAttributes::reads_during_call));
    let reads_in_stream = attributes.iter().all(CopyAttributes::reads_in_stream);
    (0..count).try_for_each(|n| {
        let transfer = run(to.nth(n)?, from.nth(n)?, sizes.nth(n)?, Inferred);
        call.perform_part(Op::Copy(Transfer { stream, asynchronous, reads_in_stream, ..transfer }))
    })?;
    call.conclude()
}

entry_points! {
    fn cudaMemcpy | cudaMemcpy_ptds(call, to: Address, from: Address, size: u64, kind: i32) {
        copy(call, run(to, from, size, Direction::from_kind(kind)), None)
    }

    fn cudaMemcpyAsync | cudaMemcpyAsync_ptsz(call, to: Address, from: Address, size: u64, kind: i32, stream: Handle) {
        copy(call, run(to, from, size, Direction::from_kind(kind)), Some(stream))
    }

    fn cuMemcpy | cuMemcpy_ptds(call, to: Address, from: Address, size: u64) {
        copy(call, run(to, from, size, Inferred), None)
    }

    fn cuMemcpyAsync | cuMemcpyAsync_ptsz(call, to: Address, from: Address, size: u64, stream: Handle) {
        copy(call, run(to, from, size, Inferred), Some(stream))
    }

    fn cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds(call, to: Address, from: Address, size: u64) {
        copy(call, run(to, from, size, HostToDevice), None)
    }

    fn cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz(call, to, from, size, stream) {
        copy(call, run(to, from, size, HostToDevice), Some(stream))
    }

    fn cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds(call, to: Address, from: Address, size: u64) {
        copy(call, run(to, from, size, DeviceToHost), None)
    }

    fn cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz(call, to, from, size, stream) {
        copy(call, run(to, from, size, DeviceToHost), Some(stream))
    }

    fn cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(call, to: Address, from: Address, size: u64) {
        copy(call, run(to, from, size, DeviceToDevice), None)
    }

    fn cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz(call, to: Address, from: Address, size: u64, stream: Handle) {
        copy(call, run(to, from, size, DeviceToDevice), Some(stream))
    }

    #[means(waits, writes)]
    fn cudaMemcpyBatchAsync_cuda12 | cudaMemcpyBatchAsync_ptsz_cuda12 | cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz(
        call, to: In<Address>, from: In<Address>, sizes: In<u64>, count: usize, attributes: In<CopyAttributes>,
        firsts: usize, attribute_count: usize, failed: usize, stream: Handle,
    ) {
        copy_batch(call, (to, from, sizes), count, attributes.slice(attribute_count)?, stream)
    }

    #[means(waits, writes)]
    fn cudaMemcpyBatchAsync_cuda13 | cudaMemcpyBatchAsync_ptsz_cuda13 | cuMemcpyBatchAsync_v2
        | cuMemcpyBatchAsync_v2_ptsz(
        call, to: In<Address>, from: In<Address>, sizes: In<u64>, count: usize, attributes: In<CopyAttributes>,
        firsts: usize, attribute_count: usize, stream: Handle,
    ) {
        copy_batch(call, (to, from, sizes), count, attributes.slice(attribute_count)?, stream)
    }

    fn cudaMemcpyWithAttributesAsync | cudaMemcpyWithAttributesAsync_ptsz | cuMemcpyWithAttributesAsync
        | cuMemcpyWithAttributesAsync_ptsz(
        call, to: Address, from: Address, size: u64, attributes: In<CopyAttributes>, stream: Handle,
    ) {
        let (stream, asynchronous) = (call.stream(stream), !attributes.get()?.reads_during_call());
        let reads_in_stream = attributes.get()?.reads_in_stream();
        call.perform(Op::Copy(Transfer { stream, asynchronous, reads_in_stream, ..run(to, from, size, Inferred) }))
    }

    /// The owners are devices or contexts, and the addresses already say which.
    fn cudaMemcpyPeer | cuMemcpyPeer | cuMemcpyPeer_ptds(
        call, to: Address, to_owner: u64, from: Address, from_owner: u64, size: u64,
    ) {
        copy(call, run(to, from, size, DeviceToDevice), None)
    }

    fn cudaMemcpyPeerAsync | cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(
        call, to: Address, to_owner: u64, from: Address, from_owner: u64, size: u64, stream: Handle,
    ) {
        copy(call, run(to, from, size, DeviceToDevice), Some(stream))
    }

    fn cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds(
        call, symbol: Address, from: Address, size: u64, offset: u64, kind: i32,
    ) {
        copy(call, to_symbol(symbol, from, size, offset, kind), None)
    }

    fn cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz(
        call, symbol: Address, from: Address, size: u64, offset: u64, kind: i32, stream: Handle,
    ) {
        copy(call, to_symbol(symbol, from, size, offset, kind), Some(stream))
    }

    fn cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds(
        call, to: Address, symbol: Address, size: u64, offset: u64, kind: i32,
    ) {
        copy(call, from_symbol(to, symbol, size, offset, kind), None)
    }

    fn cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz(
        call, to: Address, symbol: Address, size: u64, offset: u64, kind: i32, stream: Handle,
    ) {
        copy(call, from_symbol(to, symbol, size, offset, kind), Some(stream))
    }

    fn cudaGetSymbolAddress(call, out: Address, symbol: Address) {
        call.perform(Op::SymbolAddress { out, symbol })
    }

    fn cudaGetSymbolSize(call, out: Address, symbol: Address) {
        call.perform(Op::SymbolSize { out, symbol })
    }
}
