//! The work in graph nodes. Each kind can go in a new node, replace a node's, or replace an instantiated node's.

use cuvet_abi::copies::{DriverCopy, RuntimeCopy};
use cuvet_abi::graphs::{
    AllocationNode, AnyNode, ConditionalNode, FillNode, HostNode, KernelNode, KernelNode2, node_kind,
};
use cuvet_abi::launch::Shape;
use cuvet_abi::{In, Out};
use cuvet_cpu::{Condition, Cpu, LaunchView, Slot, Work};
use cuvet_gap::Unsupported;
use cuvet_gpu::GraphChange;
use cuvet_ops::{
    Address, Allocate, Api, Call, Direction, Error, Handle, MemoryKind, Op, Outcome, Release, Result, Stream,
};

use super::copies::{from_symbol, run, to_symbol};
use super::copies_3d::element_size;
use super::devices::device_at;
use super::launches::Request;
use super::streams::host_work;
use crate::dispatch::Invocation;
use crate::entry::entry_points;

/// A call, and the node that it gives work to.
struct Target<'a> {
    call: &'a Invocation<'a>,
    slot: Slot<'a>,
    out: Out<Handle>,
}

fn new<'a>(
    call: &'a Invocation,
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
) -> Result<Target<'a>> {
    Ok(Target { call, slot: Slot::New { graph, after: after.slice(count)? }, out: out.required()? })
}

fn existing<'a>(call: &'a Invocation, node: Handle) -> Target<'a> {
    Target { call, slot: Slot::Node(node), out: Out::NULL }
}

fn instantiated<'a>(call: &'a Invocation, executable: Handle, node: Handle) -> Target<'a> {
    Target { call, slot: Slot::Instantiated { executable, node }, out: Out::NULL }
}

impl Target<'_> {
    fn place(&self, cpu: &Cpu, work: Work) -> Result<Handle> {
        cpu.place_work(self.slot, work).inspect(|&node| self.out.set_if_given(node))
    }

    fn put(&self, op: Op, work: &dyn Fn(&Cpu, &Call) -> Result<Work>) -> Result<()> {
        self.call.perform_with(op, &|cpu, call| self.place(cpu, work(cpu, call)?).map(|_| Outcome::NONE))?;
        self.call.changed_graph(|| {
            Ok(match self.slot {
                Slot::New { graph, .. } => GraphChange::Added { graph, node: self.out.get()? },
                Slot::Node(node) => GraphChange::Replaced { executable: None, node },
                Slot::Instantiated { executable, node } => GraphChange::Replaced { executable: Some(executable), node },
            })
        });
        Ok(())
    }

    fn note_nesting(&self) {
        if let Slot::New { graph, .. } = self.slot {
            self.call.changed_graph(|| Ok(GraphChange::Nested { graph }));
        }
    }

    fn op(&self, op: Op) -> Result<()> {
        self.put(op, &|cpu, call| cpu.prepare(call))
    }

    fn kernel_or_function(&self, parameters: In<KernelNode2>) -> Result<()> {
        let KernelNode2 { node, kernel, .. } = parameters.get()?;
        self.kernel(if node.function == Handle::NULL { KernelNode { function: kernel, ..node } } else { node })
    }

    fn kernel(&self, KernelNode { function, grid, block, shared, arguments, extra }: KernelNode) -> Result<()> {
        let shape = Shape { grid, block, shared: shared.into(), stream: Handle::NULL };
        Request { extra, ..Request::new(function, shape, arguments) }.decode(Stream::GraphNode, &|op| self.op(op))
    }

    /// `parameters` is the structure of the call's own API.
    fn copy(&self, parameters: Address) -> Result<()> {
        self.op(Op::Copy(match self.call.entry.api {
            Api::Runtime => In::<RuntimeCopy>::at(parameters).get()?.transfer(element_size)?,
            Api::Driver => In::<DriverCopy>::at(parameters).get()?.transfer()?,
        }))
    }

    fn fill(&self, parameters: In<FillNode>) -> Result<()> {
        let FillNode { to, pitch, value, element, width, height } = parameters.get()?;
        let element = element.try_into().map_err(|_| Error::INVALID_VALUE)?;
        self.op(Op::Fill(super::fills::rows(to, pitch, value, element, width, height)))
    }

    fn host(&self, parameters: In<HostNode>) -> Result<()> {
        let HostNode { function, data } = parameters.get()?;
        self.put(Op::HostFunction { stream: Stream::GraphNode }, &|cpu, call| {
            Ok(cpu.observed(call, host_work(function, data)?))
        })
    }

    fn child(&self, graph: Handle) -> Result<()> {
        self.put(Op::Other, &|cpu, _| cpu.child_graph_work(graph)).map(|()| self.note_nesting())
    }

    fn nothing(&self) -> Result<()> {
        self.put(Op::Other, &|_, _| Ok(Work::NOTHING))
    }

    fn record(&self, event: Handle) -> Result<()> {
        self.op(Op::RecordEvent { event, stream: Stream::GraphNode, external: true })
    }

    fn wait(&self, event: Handle) -> Result<()> {
        self.op(Op::WaitEvent { event, stream: Stream::GraphNode, external: true })
    }

    fn allocation(&self, parameters: Out<AllocationNode>) -> Result<()> {
        let AllocationNode { pool, size, .. } = parameters.get()?;
        let out = parameters.address() + std::mem::offset_of!(AllocationNode, address) as u64;
        let stream = Some(Stream::GraphNode);
        let request = Allocate { out, kind: MemoryKind::Device, size, rows: None, flags: 0, stream, pool: None };
        self.call.perform_with(Op::Allocate(request), &|cpu, _| {
            let device = device_at(cpu, pool.location)?.ok_or(Error::INVALID_VALUE)?;
            let (address, work) = cpu.plan_graph_allocation(device, size)?;
            self.place(cpu, work).map(|_| Outcome::of(address))
        })
    }

    fn free(&self, address: Address) -> Result<()> {
        self.op(Op::Free { address, release: Release::Async(Stream::GraphNode) })
    }

    fn conditional(&self, parameters: Out<ConditionalNode>) -> Result<()> {
        self.call
            .on_cpu(&|cpu| {
                let given = parameters.get()?;
                let conditions = [Condition::If, Condition::While, Condition::Switch];
                let condition = *conditions.get(given.condition as usize).ok_or(Error::INVALID_VALUE)?;
                let node = self.place(cpu, cpu.conditional_work(condition, given.value, given.count)?)?;
                parameters.set(ConditionalNode { bodies: cpu.node_bodies(node)?, ..given })
            })
            .map(|()| self.note_nesting())
    }

    fn any(&self, parameters: Out<AnyNode>) -> Result<()> {
        let own = parameters.field::<u8>(AnyNode::OWN).address();
        match parameters.cast::<u32>().get()? {
            node_kind::KERNEL if self.call.entry.api == Api::Driver => self.kernel_or_function(In::at(own)),
            node_kind::KERNEL => self.kernel(In::at(own).get()?),
            node_kind::COPY => self.copy(parameters.field::<u8>(AnyNode::COPY).address()),
            node_kind::FILL => self.fill(In::at(own)),
            node_kind::HOST => self.host(In::at(own)),
            node_kind::CHILD => self.child(In::at(own).get()?),
            node_kind::EMPTY => self.nothing(),
            node_kind::WAIT_EVENT => self.wait(In::at(own).get()?),
            node_kind::RECORD_EVENT => self.record(In::at(own).get()?),
            node_kind::ALLOCATE => self.allocation(Out::at(own)),
            node_kind::FREE => self.free(In::at(own).get()?),
            node_kind::CONDITIONAL => self.conditional(Out::at(own)),
            _ => self.call.on_cpu(&|cpu| Err(cpu.unsupported(Unsupported::SemaphoreAndBatchNodes))),
        }
    }
}

fn kernel_in(cpu: &Cpu, node: Handle) -> Result<KernelNode> {
    let LaunchView { function, grid, block, dynamic_shared: shared, arguments } = cpu.node_launch(node)?;
    Ok(KernelNode { function, grid, block, shared, arguments: In::at(arguments), extra: In::NULL })
}

entry_points! {
    fn cuGraphAddKernelNode | cudaGraphAddKernelNode(call, out, graph, after, count, parameters) {
        new(call, out, graph, after, count)?.kernel(parameters.get()?)
    }

    fn cuGraphAddKernelNode_v2(call, out, graph, after, count, parameters) {
        new(call, out, graph, after, count)?.kernel_or_function(parameters)
    }

    fn cuGraphKernelNodeSetParams | cudaGraphKernelNodeSetParams(call, node, parameters) {
        existing(call, node).kernel(parameters.get()?)
    }

    fn cuGraphKernelNodeSetParams_v2(call, node, parameters) {
        existing(call, node).kernel_or_function(parameters)
    }

    fn cuGraphExecKernelNodeSetParams | cudaGraphExecKernelNodeSetParams(call, executable, node, parameters) {
        instantiated(call, executable, node).kernel(parameters.get()?)
    }

    fn cuGraphExecKernelNodeSetParams_v2(call, executable, node, parameters) {
        instantiated(call, executable, node).kernel_or_function(parameters)
    }

    /// Only the driver's calls for copies and fills have a `context`.
    fn cudaGraphAddMemcpyNode | cuGraphAddMemcpyNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: Address, context: Handle,
    ) {
        new(call, out, graph, after, count)?.copy(parameters)
    }

    fn cudaGraphMemcpyNodeSetParams | cuGraphMemcpyNodeSetParams(call, node: Handle, parameters: Address) {
        existing(call, node).copy(parameters)
    }

    fn cudaGraphExecMemcpyNodeSetParams | cuGraphExecMemcpyNodeSetParams(
        call, executable: Handle, node: Handle, parameters: Address, context: Handle,
    ) {
        instantiated(call, executable, node).copy(parameters)
    }

    fn cudaGraphAddMemcpyNode1D(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, to: Address, from: Address, size: u64,
        kind: i32,
    ) {
        new(call, out, graph, after, count)?.op(Op::Copy(run(to, from, size, Direction::from_kind(kind))))
    }

    fn cudaGraphMemcpyNodeSetParams1D(call, node: Handle, to: Address, from: Address, size: u64, kind: i32) {
        existing(call, node).op(Op::Copy(run(to, from, size, Direction::from_kind(kind))))
    }

    fn cudaGraphExecMemcpyNodeSetParams1D(
        call, executable: Handle, node: Handle, to: Address, from: Address, size: u64, kind: i32,
    ) {
        instantiated(call, executable, node).op(Op::Copy(run(to, from, size, Direction::from_kind(kind))))
    }

    fn cudaGraphAddMemcpyNodeToSymbol(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, symbol: Address, from: Address,
        size: u64, offset: u64, kind: i32,
    ) {
        new(call, out, graph, after, count)?.op(Op::Copy(to_symbol(symbol, from, size, offset, kind)))
    }

    fn cudaGraphMemcpyNodeSetParamsToSymbol(
        call, node: Handle, symbol: Address, from: Address, size: u64, offset: u64, kind: i32,
    ) {
        existing(call, node).op(Op::Copy(to_symbol(symbol, from, size, offset, kind)))
    }

    fn cudaGraphExecMemcpyNodeSetParamsToSymbol(
        call, executable: Handle, node: Handle, symbol: Address, from: Address, size: u64, offset: u64, kind: i32,
    ) {
        instantiated(call, executable, node).op(Op::Copy(to_symbol(symbol, from, size, offset, kind)))
    }

    fn cudaGraphAddMemcpyNodeFromSymbol(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, to: Address, symbol: Address, size: u64,
        offset: u64, kind: i32,
    ) {
        new(call, out, graph, after, count)?.op(Op::Copy(from_symbol(to, symbol, size, offset, kind)))
    }

    fn cudaGraphMemcpyNodeSetParamsFromSymbol(
        call, node: Handle, to: Address, symbol: Address, size: u64, offset: u64, kind: i32,
    ) {
        existing(call, node).op(Op::Copy(from_symbol(to, symbol, size, offset, kind)))
    }

    fn cudaGraphExecMemcpyNodeSetParamsFromSymbol(
        call, executable: Handle, node: Handle, to: Address, symbol: Address, size: u64, offset: u64, kind: i32,
    ) {
        instantiated(call, executable, node).op(Op::Copy(from_symbol(to, symbol, size, offset, kind)))
    }

    fn cudaGraphAddMemsetNode | cuGraphAddMemsetNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: In<FillNode>,
        context: Handle,
    ) {
        new(call, out, graph, after, count)?.fill(parameters)
    }

    fn cudaGraphMemsetNodeSetParams | cuGraphMemsetNodeSetParams(call, node: Handle, parameters: In<FillNode>) {
        existing(call, node).fill(parameters)
    }

    fn cudaGraphExecMemsetNodeSetParams | cuGraphExecMemsetNodeSetParams(
        call, executable: Handle, node: Handle, parameters: In<FillNode>, context: Handle,
    ) {
        instantiated(call, executable, node).fill(parameters)
    }

    fn cudaGraphAddHostNode | cuGraphAddHostNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, parameters: In<HostNode>,
    ) {
        new(call, out, graph, after, count)?.host(parameters)
    }

    fn cudaGraphHostNodeSetParams | cuGraphHostNodeSetParams(call, node: Handle, parameters: In<HostNode>) {
        existing(call, node).host(parameters)
    }

    fn cudaGraphExecHostNodeSetParams | cuGraphExecHostNodeSetParams(
        call, executable: Handle, node: Handle, parameters: In<HostNode>,
    ) {
        instantiated(call, executable, node).host(parameters)
    }

    fn cudaGraphAddChildGraphNode | cuGraphAddChildGraphNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, child: Handle,
    ) {
        new(call, out, graph, after, count)?.child(child)
    }

    fn cudaGraphExecChildGraphNodeSetParams | cuGraphExecChildGraphNodeSetParams(
        call, executable: Handle, node: Handle, child: Handle,
    ) {
        instantiated(call, executable, node).child(child)
    }

    fn cudaGraphAddEmptyNode | cuGraphAddEmptyNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize,
    ) {
        new(call, out, graph, after, count)?.nothing()
    }

    fn cudaGraphAddEventRecordNode | cuGraphAddEventRecordNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, event: Handle,
    ) {
        new(call, out, graph, after, count)?.record(event)
    }

    fn cudaGraphEventRecordNodeSetEvent | cuGraphEventRecordNodeSetEvent(call, node: Handle, event: Handle) {
        existing(call, node).record(event)
    }

    fn cudaGraphExecEventRecordNodeSetEvent | cuGraphExecEventRecordNodeSetEvent(
        call, executable: Handle, node: Handle, event: Handle,
    ) {
        instantiated(call, executable, node).record(event)
    }

    fn cudaGraphAddEventWaitNode | cuGraphAddEventWaitNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, event: Handle,
    ) {
        new(call, out, graph, after, count)?.wait(event)
    }

    fn cudaGraphEventWaitNodeSetEvent | cuGraphEventWaitNodeSetEvent(call, node: Handle, event: Handle) {
        existing(call, node).wait(event)
    }

    fn cudaGraphExecEventWaitNodeSetEvent | cuGraphExecEventWaitNodeSetEvent(
        call, executable: Handle, node: Handle, event: Handle,
    ) {
        instantiated(call, executable, node).wait(event)
    }

    fn cuGraphAddMemAllocNode | cudaGraphAddMemAllocNode(call, out, graph, after, count, parameters) {
        new(call, out, graph, after, count)?.allocation(parameters)
    }

    fn cudaGraphAddMemFreeNode | cuGraphAddMemFreeNode(
        call, out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, address: Address,
    ) {
        new(call, out, graph, after, count)?.free(address)
    }

    fn cuGraphNodeSetParams | cudaGraphNodeSetParams | cuGraphNodeSetParams_v2(call, node, parameters) {
        existing(call, node).any(parameters)
    }

    fn cuGraphExecNodeSetParams | cudaGraphExecNodeSetParams(call, executable, node, parameters) {
        instantiated(call, executable, node).any(parameters)
    }

    fn cuGraphAddNode | cudaGraphAddNode_cuda12(call, out, graph, after, count, parameters) {
        new(call, out, graph, after, count)?.any(parameters)
    }

    fn cuGraphAddNode_v2 | cudaGraphAddNode_cuda13 | cudaGraphAddNode_v2 | cuGraphAddNode_v3(
        call, out, graph, after, edges, count, parameters,
    ) {
        new(call, out, graph, after, count)?.any(parameters)
    }

    #[means(asks)]
    fn cuGraphKernelNodeGetParams | cudaGraphKernelNodeGetParams(call, node, out) {
        call.on_cpu(&|cpu| out.set(kernel_in(cpu, node)?))
    }

    #[means(asks)]
    fn cuGraphKernelNodeGetParams_v2(call, node, out) {
        call.on_cpu(&|cpu| {
            out.set(KernelNode2 { node: kernel_in(cpu, node)?, kernel: Handle::NULL, context: Handle::NULL })
        })
    }

    #[means(asks)]
    fn cudaGraphChildGraphNodeGetGraph | cuGraphChildGraphNodeGetGraph(call, node: Handle, out: Out<Handle>) {
        call.on_cpu(&|cpu| out.set(In::at(cpu.node_bodies(node)? as Address).get()?))
    }
}
