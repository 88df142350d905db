//! Graphs as a whole: their edges, instantiation and launch.

use cuvet_abi::graphs::{Instantiation, UpdateResult};
use cuvet_abi::launch::LaunchAttribute;
use cuvet_abi::{In, Out, only_flags};
use cuvet_cpu::{Cpu, UpdateFailure};
use cuvet_gap::Unsupported;
use cuvet_gpu::GraphChange;
use cuvet_ops::{Error, Handle, Op, Result};

use crate::dispatch::Invocation;
use crate::entry::entry_points;

fn instantiate(cpu: &Cpu, out: Out<Handle>, graph: Handle, flags: u64) -> Result<()> {
    const LAUNCH_FROM_DEVICE: u64 = 4;
    if flags & LAUNCH_FROM_DEVICE != 0 {
        return Err(cpu.unsupported(Unsupported::GraphsLaunchedByKernels));
    }
    out.required()?.set(cpu.instantiate(graph, flags)?)
}

/// `on_cpu` instantiates `graph`, and stores the handle in `out`.
fn instantiate_by(
    call: &Invocation,
    out: Out<Handle>,
    graph: Handle,
    on_cpu: &dyn Fn(&Cpu) -> Result<()>,
) -> Result<()> {
    call.in_context(&|cpu, _| on_cpu(cpu))?;
    call.changed_graph(|| Ok(GraphChange::Copied { executable: out.get()?, graph }));
    Ok(())
}

/// A call that makes `change`, which the CPU device does by `on_cpu`.
fn change(call: &Invocation, change: GraphChange, on_cpu: &dyn Fn(&'static Cpu) -> Result<()>) -> Result<()> {
    call.on_cpu(on_cpu).map(|()| call.changed_graph(|| Ok(change)))
}

/// Answers a query for edges, whose data is always the default: eight bytes of zero.
fn list_ends(out: Out<Handle>, data: Out<u64>, count: Out<usize>, ends: &[Handle]) -> Result<()> {
    out.set_list(count, ends)?;
    if data.is_null() { Ok(()) } else { data.set_list(count, &vec![0; ends.len()]) }
}

fn list_edges(
    call: &Invocation,
    graph: Handle,
    ends: [Out<Handle>; 2],
    data: Out<u64>,
    count: Out<usize>,
) -> Result<()> {
    call.on_cpu(&|cpu| {
        let (sources, targets): (Vec<Handle>, Vec<Handle>) = cpu.graph_edges(graph)?.into_iter().unzip();
        list_ends(ends[0], data, count, &sources)?;
        list_ends(ends[1], data, count, &targets)
    })
}

fn set_edges(call: &Invocation, graph: Handle, ends: [In<Handle>; 2], count: usize, present: bool) -> Result<()> {
    call.on_cpu(&|cpu| (0..count).try_for_each(|n| cpu.set_edge(graph, ends[0].nth(n)?, ends[1].nth(n)?, present)))
}

fn update(call: &Invocation, executable: Handle, graph: Handle, answer: &dyn Fn(UpdateResult)) -> Result<()> {
    change(call, GraphChange::Copied { executable, graph }, &|cpu| {
        let (result, node) = match cpu.update_executable(executable, graph)? {
            None => (0, Handle::NULL),
            Some(UpdateFailure::Topology) => (2, Handle::NULL),
            Some(UpdateFailure::NodeKind(node)) => (3, node),
        };
        answer(UpdateResult { result, node, from_node: Handle::NULL });
        if result == 0 { Ok(()) } else { Err(Error::GRAPH_UPDATE_FAILURE) }
    })
}

entry_points! {
    fn cudaGraphCreate | cuGraphCreate(call, out: Out<Handle>, flags: u32) {
        only_flags(flags, 0)?;
        call.on_cpu(&|cpu| out.required()?.set(cpu.create_graph()))
    }

    fn cudaGraphClone | cuGraphClone(call, out: Out<Handle>, graph: Handle) {
        call.on_cpu(&|cpu| out.required()?.set(cpu.clone_graph(graph)?))
    }

    fn cudaGraphDestroy | cuGraphDestroy(call, graph: Handle) {
        change(call, GraphChange::Destroyed(graph), &|cpu| cpu.destroy_graph(graph))
    }

    fn cudaGraphDestroyNode | cuGraphDestroyNode(call, node: Handle) {
        change(call, GraphChange::Removed { node }, &|cpu| cpu.destroy_node(node))
    }

    #[means(asks)]
    fn cudaGraphNodeFindInClone | cuGraphNodeFindInClone(call, out: Out<Handle>, original: Handle, clone: Handle) {
        call.on_cpu(&|cpu| out.set(cpu.node_in_clone(original, clone)?))
    }

    #[means(asks)]
    fn cudaGraphNodeGetType | cuGraphNodeGetType(call, node: Handle, out: Out<u32>) {
        call.on_cpu(&|cpu| out.set(cpu.node_kind(node)? as u32))
    }

    /// A kernel node's attributes tune caches and scheduling, apart from the two that change how it is launched.
    fn cudaGraphKernelNodeSetAttribute | cuGraphKernelNodeSetAttribute(call, node: Handle, which: u32, value: usize) {
        call.on_cpu(&|cpu| match which {
            LaunchAttribute::COOPERATIVE | LaunchAttribute::CLUSTER => {
                Err(cpu.unsupported(Unsupported::CooperativeGraphNodes))
            }
            _ => cpu.node_launch(node).map(drop),
        })
    }

    #[means(asks)]
    fn cudaGraphGetNodes | cuGraphGetNodes(call, graph: Handle, out: Out<Handle>, count: Out<usize>) {
        call.on_cpu(&|cpu| out.set_list(count, &cpu.graph_nodes(graph, false)?))
    }

    #[means(asks)]
    fn cudaGraphGetRootNodes | cuGraphGetRootNodes(call, graph: Handle, out: Out<Handle>, count: Out<usize>) {
        call.on_cpu(&|cpu| out.set_list(count, &cpu.graph_nodes(graph, true)?))
    }

    #[means(asks)]
    fn cudaGraphGetEdges_cuda11 | cuGraphGetEdges(
        call, graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Out<usize>,
    ) {
        list_edges(call, graph, [from, to], Out::NULL, count)
    }

    #[means(asks)]
    fn cudaGraphGetEdges_cuda13 | cudaGraphGetEdges_v2 | cuGraphGetEdges_v2(
        call, graph: Handle, from: Out<Handle>, to: Out<Handle>, data: Out<u64>, count: Out<usize>,
    ) {
        list_edges(call, graph, [from, to], data, count)
    }

    #[means(asks)]
    fn cudaGraphNodeGetDependencies_cuda11 | cuGraphNodeGetDependencies(
        call, node: Handle, out: Out<Handle>, count: Out<usize>,
    ) {
        call.on_cpu(&|cpu| out.set_list(count, &cpu.node_dependencies(node)?))
    }

    #[means(asks)]
    fn cudaGraphNodeGetDependencies_cuda13 | cudaGraphNodeGetDependencies_v2 | cuGraphNodeGetDependencies_v2(
        call, node: Handle, out: Out<Handle>, data: Out<u64>, count: Out<usize>,
    ) {
        call.on_cpu(&|cpu| list_ends(out, data, count, &cpu.node_dependencies(node)?))
    }

    #[means(asks)]
    fn cudaGraphNodeGetDependentNodes_cuda11 | cuGraphNodeGetDependentNodes(
        call, node: Handle, out: Out<Handle>, count: Out<usize>,
    ) {
        call.on_cpu(&|cpu| out.set_list(count, &cpu.node_dependents(node)?))
    }

    #[means(asks)]
    fn cudaGraphNodeGetDependentNodes_cuda13 | cudaGraphNodeGetDependentNodes_v2 | cuGraphNodeGetDependentNodes_v2(
        call, node: Handle, out: Out<Handle>, data: Out<u64>, count: Out<usize>,
    ) {
        call.on_cpu(&|cpu| list_ends(out, data, count, &cpu.node_dependents(node)?))
    }

    fn cudaGraphAddDependencies_cuda11 | cuGraphAddDependencies(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, count: usize,
    ) {
        set_edges(call, graph, [from, to], count, true)
    }

    fn cudaGraphAddDependencies_cuda13 | cudaGraphAddDependencies_v2 | cuGraphAddDependencies_v2(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, data: usize, count: usize,
    ) {
        set_edges(call, graph, [from, to], count, true)
    }

    fn cudaGraphRemoveDependencies_cuda11 | cuGraphRemoveDependencies(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, count: usize,
    ) {
        set_edges(call, graph, [from, to], count, false)
    }

    fn cudaGraphRemoveDependencies_cuda13 | cudaGraphRemoveDependencies_v2 | cuGraphRemoveDependencies_v2(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, data: usize, count: usize,
    ) {
        set_edges(call, graph, [from, to], count, false)
    }

    fn cudaGraphConditionalHandleCreate(call, out: Out<Handle>, graph: Handle, default: u32, use_default: u32) {
        call.on_cpu(&|cpu| out.required()?.set(cpu.create_condition(graph, (use_default != 0).then_some(default))?))
    }

    fn cudaGraphConditionalHandleCreate_v2 | cuGraphConditionalHandleCreate(
        call, out: Out<Handle>, graph: Handle, context: Handle, default: u32, use_default: u32,
    ) {
        call.on_cpu(&|cpu| out.required()?.set(cpu.create_condition(graph, (use_default != 0).then_some(default))?))
    }

    fn cudaGraphInstantiate_cuda12 | cudaGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(
        call, out: Out<Handle>, graph: Handle, flags: u64,
    ) {
        instantiate_by(call, out, graph, &|cpu| instantiate(cpu, out, graph, flags))
    }

    fn cudaGraphInstantiate_cuda11 | cuGraphInstantiate | cuGraphInstantiate_v2(
        call, out: Out<Handle>, graph: Handle, failed_node: usize, log: usize, log_size: usize,
    ) {
        instantiate_by(call, out, graph, &|cpu| instantiate(cpu, out, graph, 0))
    }

    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz | cuGraphInstantiateWithParams
        | cuGraphInstantiateWithParams_ptsz(call, out: Out<Handle>, graph: Handle, parameters: Out<Instantiation>)
    {
        instantiate_by(call, out, graph, &|cpu| {
            let given = parameters.get()?;
            let result = instantiate(cpu, out, graph, given.flags);
            parameters.set(Instantiation { failed_node: Handle::NULL, result: result.is_err().into(), ..given })?;
            result
        })
    }

    #[means(asks)]
    fn cudaGraphExecGetFlags | cuGraphExecGetFlags(call, executable: Handle, out: Out<u64>) {
        call.on_cpu(&|cpu| out.set(cpu.executable_flags(executable)?))
    }

    fn cudaGraphExecUpdate_cuda11 | cuGraphExecUpdate(
        call, executable: Handle, graph: Handle, node: Out<Handle>, result: Out<u32>,
    ) {
        update(call, executable, graph, &|answer| {
            node.set_if_given(answer.node);
            result.set_if_given(answer.result);
        })
    }

    fn cudaGraphExecUpdate_cuda12 | cuGraphExecUpdate_v2(
        call, executable: Handle, graph: Handle, out: Out<UpdateResult>,
    ) {
        update(call, executable, graph, &|answer| out.set_if_given(answer))
    }

    fn cudaGraphNodeSetEnabled | cuGraphNodeSetEnabled(call, executable: Handle, node: Handle, enabled: u32) {
        let is_enabled = enabled != 0;
        change(call, GraphChange::Enabled { executable, node, is_enabled }, &|cpu| {
            cpu.enable_node(executable, node, Some(is_enabled)).map(drop)
        })
    }

    #[means(asks)]
    fn cudaGraphNodeGetEnabled | cuGraphNodeGetEnabled(call, executable: Handle, node: Handle, out: Out<u32>) {
        call.on_cpu(&|cpu| out.set(cpu.enable_node(executable, node, None)?.into()))
    }

    fn cudaGraphUpload | cudaGraphUpload_ptsz | cuGraphUpload | cuGraphUpload_ptsz(
        call, graph: Handle, stream: Handle,
    ) {
        call.in_context(&|cpu, context| {
            cpu.stream_info(context, call.stream(stream)).and(cpu.executable_flags(graph)).map(drop)
        })
    }

    fn cudaGraphLaunch | cudaGraphLaunch_ptsz | cuGraphLaunch | cuGraphLaunch_ptsz(
        call, graph: Handle, stream: Handle,
    ) {
        call.perform(Op::LaunchGraph { graph, stream: call.stream(stream) })
    }

    fn cudaGraphExecDestroy | cuGraphExecDestroy(call, executable: Handle) {
        change(call, GraphChange::Destroyed(executable), &|cpu| cpu.destroy_executable(executable))
    }

    /// Graphs reserve only what they use, so the attributes for the two are the same.
    #[means(asks)]
    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(call, device: i32, which: u32, out: Out<u64>) {
        call.on_cpu(&|cpu| match (which, cpu.graph_memory(cpu.device(device)?)) {
            (0 | 2, (now, _)) => out.set(now),
            (1 | 3, (_, most)) => out.set(most),
            _ => Err(Error::INVALID_VALUE),
        })
    }

    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(call, device: i32, which: u32, value: In<u64>) {
        call.on_cpu(&|cpu| match (which, value.get()?) {
            (1 | 3, 0) => cpu.device(device).map(|device| cpu.reset_graph_memory_peak(device)),
            _ => Err(Error::INVALID_VALUE),
        })
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(call, device: i32) {
        call.on_cpu(&|cpu| cpu.device(device).map(drop))
    }
}
