//! Calls that launch a kernel or put one in a graph.

use cuvet_abi::graphs::{AnyNode, KernelNode, KernelNode2, node_kind};
use cuvet_abi::launch::{DriverConfiguration, LaunchAttribute};
use cuvet_abi::{In, Out};
use cuvet_ops::{Address, Handle, Result};

use super::wrappers;
use crate::driver;
use crate::gpu::{Gpu, lock};
use crate::launch::{Queued, Shape, Target};

trait Node: Copy {
    /// The kernel's description, with a handle in `function`, if this is a kernel for the current context.
    fn kernel(&mut self) -> Option<&mut KernelNode>;
}

impl Node for KernelNode {
    fn kernel(&mut self) -> Option<&mut KernelNode> {
        Some(self)
    }
}

impl Node for KernelNode2 {
    fn kernel(&mut self) -> Option<&mut KernelNode> {
        if self.node.function == Handle::NULL {
            (self.context == Handle::NULL || Some(self.context) == driver::current_context()).then_some(())?;
            self.node.function = self.kernel;
        }
        (self.kernel, self.context) = (Handle::NULL, Handle::NULL);
        Some(&mut self.node)
    }
}

impl Node for AnyNode {
    fn kernel(&mut self) -> Option<&mut KernelNode> {
        if self.kind == node_kind::KERNEL { self.kernel.kernel() } else { None }
    }
}

/// `real` is given the address of the node to pass on, which is `given` unless there is a twin.
fn with_twin<N: Node>(gpu: &'static Gpu, given: Address, real: impl Fn(Address) -> Result<()>) -> Result<()> {
    let Ok(mut copy) = In::<N>::at(given).get() else { return real(given) };
    let Some(&mut KernelNode { function, grid, block, shared, arguments, extra, .. }) = copy.kernel() else {
        return real(given);
    };
    let substitute = |target: Target| {
        let mut copy = copy;
        let Some(node) = copy.kernel().filter(|_| target.function != function) else { return real(given) };
        (node.function, node.arguments, node.extra) = (target.function, target.arguments, target.extra);
        real(&raw mut copy as Address)
    };
    gpu.launch(Target { function, arguments, extra }, Shape { grid, block, shared, queued: None }, &substitute)
}

/// A node that holds a twin is shown with the program's own kernel. The twin's arguments start with the kernel's.
fn hide_twin(gpu: &Gpu, node: &mut KernelNode) -> Option<Handle> {
    let (function, kernel) = *lock(&gpu.code).originals.get(&node.function)?;
    node.function = function;
    Some(kernel)
}

/// A plain launch that the call `symbol` puts on `stream`.
fn queued(symbol: &str, stream: Handle) -> Queued {
    let default = if symbol.ends_with("_ptsz") { driver::PER_THREAD_STREAM } else { driver::LEGACY_STREAM };
    let stream = if stream == Handle::NULL { default } else { stream };
    Queued { stream, is_cooperative: false, has_clusters: false, overlaps_previous: false }
}

fn configured(
    symbol: &str,
    DriverConfiguration { grid, block, shared, stream, attributes }: DriverConfiguration,
) -> Shape {
    let mut queued = queued(symbol, stream);
    for attribute in attributes.list.slice(attributes.count as usize).unwrap_or_default() {
        match attribute.id {
            LaunchAttribute::COOPERATIVE => queued.is_cooperative = attribute.value[0] != 0,
            LaunchAttribute::CLUSTER => queued.has_clusters = attribute.value[..3].iter().any(|side| *side > 1),
            LaunchAttribute::OVERLAPS_PREVIOUS => queued.overlaps_previous = attribute.value[0] != 0,
            _ => {}
        }
    }
    Shape { grid, block, shared, queued: Some(queued) }
}

wrappers! {
    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        gpu, real, function, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments, extra,
    ) {
        let queued = Some(queued(SYMBOL, stream));
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared, queued };
        gpu.launch(Target { function, arguments, extra }, shape, &|target| {
            real(target.function, grid_x, grid_y, grid_z, x, y, z, shared, stream, target.arguments, target.extra)
        })
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        gpu, real, function, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments,
    ) {
        let queued = Some(Queued { is_cooperative: true, ..queued(SYMBOL, stream) });
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared, queued };
        gpu.launch(Target { function, arguments, extra: In::NULL }, shape, &|target| {
            real(target.function, grid_x, grid_y, grid_z, x, y, z, shared, stream, target.arguments)
        })
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(gpu, real, configuration, function, arguments, extra) {
        let Ok(shape) = configuration.get() else { return real(configuration, function, arguments, extra) };
        gpu.launch(Target { function, arguments, extra }, configured(SYMBOL, shape), &|target| {
            real(configuration, target.function, target.arguments, target.extra)
        })
    }

    fn cuGraphAddKernelNode(gpu, real, out, graph, after, count, parameters) {
        with_twin::<KernelNode>(gpu, parameters.address(), |at| real(out, graph, after, count, In::at(at)))
    }

    fn cuGraphAddKernelNode_v2(gpu, real, out, graph, after, count, parameters) {
        with_twin::<KernelNode2>(gpu, parameters.address(), |at| real(out, graph, after, count, In::at(at)))
    }

    fn cuGraphAddNode(gpu, real, out, graph, after, count, parameters) {
        with_twin::<AnyNode>(gpu, parameters.address(), |at| real(out, graph, after, count, Out::at(at)))
    }

    fn cuGraphAddNode_v2 | cuGraphAddNode_v3(gpu, real, out, graph, after, edges, count, parameters) {
        with_twin::<AnyNode>(gpu, parameters.address(), |at| real(out, graph, after, edges, count, Out::at(at)))
    }

    fn cuGraphKernelNodeSetParams(gpu, real, node, parameters) {
        with_twin::<KernelNode>(gpu, parameters.address(), |at| real(node, In::at(at)))
    }

    fn cuGraphKernelNodeSetParams_v2(gpu, real, node, parameters) {
        with_twin::<KernelNode2>(gpu, parameters.address(), |at| real(node, In::at(at)))
    }

    fn cuGraphNodeSetParams | cuGraphNodeSetParams_v2(gpu, real, node, parameters) {
        with_twin::<AnyNode>(gpu, parameters.address(), |at| real(node, Out::at(at)))
    }

    fn cuGraphExecKernelNodeSetParams(gpu, real, executable, node, parameters) {
        with_twin::<KernelNode>(gpu, parameters.address(), |at| real(executable, node, In::at(at)))
    }

    fn cuGraphExecKernelNodeSetParams_v2(gpu, real, executable, node, parameters) {
        with_twin::<KernelNode2>(gpu, parameters.address(), |at| real(executable, node, In::at(at)))
    }

    fn cuGraphExecNodeSetParams(gpu, real, executable, node, parameters) {
        with_twin::<AnyNode>(gpu, parameters.address(), |at| real(executable, node, Out::at(at)))
    }

    fn cuGraphKernelNodeGetParams(gpu, real, node, out) {
        real(node, out)?;
        let mut found = out.get()?;
        hide_twin(gpu, &mut found);
        out.set(found)
    }

    fn cuGraphKernelNodeGetParams_v2(gpu, real, node, out) {
        real(node, out)?;
        let mut found = out.get()?;
        found.kernel = hide_twin(gpu, &mut found.node).unwrap_or(found.kernel);
        out.set(found)
    }
}
