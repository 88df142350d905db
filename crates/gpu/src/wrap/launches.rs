//! Calls that launch a kernel or put one in a graph.

use std::ptr::null;

use cuvet_ops::{Handle, Result};

use super::wrappers;
use crate::driver;
use crate::gpu::{Gpu, lock};
use crate::launch::Target;

/// The start of `CUlaunchConfig`.
#[repr(C)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    arguments: *const *const u8,
    extra: *const u64,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2` and `_v3`. The kernel and context count only if there is no function.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelNode2 {
    node: KernelNode,
    kernel: Handle,
    context: Handle,
}

/// `CUgraphNodeParams`, as it is when its kind is 0, a kernel.
#[derive(Clone, Copy)]
#[repr(C)]
struct AnyNode {
    kind: [u32; 4],
    kernel: KernelNode2,
    rest: [u64; 21],
}

const _: () = assert!(size_of::<AnyNode>() == 256);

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
        if self.kind[0] == 0 { self.kernel.kernel() } else { None }
    }
}

/// # Safety
/// `given` is null, or the node that the program passed to the driver.
unsafe fn with_twin<N: Node>(gpu: &Gpu, given: *const N, real: impl Fn(*const N) -> Result<()>) -> Result<()> {
    // SAFETY: the caller vouches for the node.
    let Some(mut copy) = (unsafe { given.as_ref() }).copied() else { return real(given) };
    let Some(&mut KernelNode { function, block, shared, arguments, extra, .. }) = copy.kernel() else {
        return real(given);
    };
    let substitute = |target: Target| {
        let mut copy = copy;
        let Some(node) = copy.kernel().filter(|_| target.function != function) else { return real(given) };
        (node.function, node.arguments, node.extra) = (target.function, target.arguments, target.extra);
        real(&copy)
    };
    // SAFETY: as above.
    unsafe { gpu.launch(Target { function, arguments, extra }, block, shared, &substitute) }
}

/// A node that holds a twin is shown with the program's own kernel. The twin's arguments start with the kernel's.
fn hide_twin(gpu: &Gpu, node: &mut KernelNode) -> Option<Handle> {
    let (function, kernel) = *lock(&gpu.code).originals.get(&node.function)?;
    node.function = function;
    Some(kernel)
}

wrappers! {
    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        gpu, real, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared: u32,
        stream: Handle, arguments: *const *const u8, extra: *const u64,
    ) {
        gpu.launch(Target { function, arguments, extra }, [x, y, z], shared, &|target| {
            real(target.function, grid_x, grid_y, grid_z, x, y, z, shared, stream, target.arguments, target.extra)
        })
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        gpu, real, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared: u32,
        stream: Handle, arguments: *const *const u8,
    ) {
        gpu.launch(Target { function, arguments, extra: null() }, [x, y, z], shared, &|target| {
            real(target.function, grid_x, grid_y, grid_z, x, y, z, shared, stream, target.arguments)
        })
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        gpu, real, configuration: *const Configuration, function: Handle, arguments: *const *const u8, extra: *const u64,
    ) {
        let Some(shape) = configuration.as_ref() else { return real(configuration, function, arguments, extra) };
        gpu.launch(Target { function, arguments, extra }, shape.block, shape.shared, &|target| {
            real(configuration, target.function, target.arguments, target.extra)
        })
    }

    fn cuGraphAddKernelNode(gpu, real, out: usize, graph: Handle, after: usize, count: u64, node: *const KernelNode) {
        with_twin(gpu, node, |node| real(out, graph, after, count, node))
    }

    fn cuGraphAddKernelNode_v2(gpu, real, out: usize, graph: Handle, after: usize, count: u64, node: *const KernelNode2) {
        with_twin(gpu, node, |node| real(out, graph, after, count, node))
    }

    fn cuGraphAddNode(gpu, real, out: usize, graph: Handle, after: usize, count: u64, node: *const AnyNode) {
        with_twin(gpu, node, |node| real(out, graph, after, count, node))
    }

    fn cuGraphAddNode_v2(gpu, real, out: usize, graph: Handle, after: usize, edges: usize, count: u64, node: *const AnyNode) {
        with_twin(gpu, node, |node| real(out, graph, after, edges, count, node))
    }

    fn cuGraphKernelNodeSetParams(gpu, real, handle: Handle, node: *const KernelNode) {
        with_twin(gpu, node, |node| real(handle, node))
    }

    fn cuGraphKernelNodeSetParams_v2(gpu, real, handle: Handle, node: *const KernelNode2) {
        with_twin(gpu, node, |node| real(handle, node))
    }

    fn cuGraphNodeSetParams(gpu, real, handle: Handle, node: *const AnyNode) {
        with_twin(gpu, node, |node| real(handle, node))
    }

    fn cuGraphExecKernelNodeSetParams(gpu, real, graph: Handle, handle: Handle, node: *const KernelNode) {
        with_twin(gpu, node, |node| real(graph, handle, node))
    }

    fn cuGraphExecKernelNodeSetParams_v2(gpu, real, graph: Handle, handle: Handle, node: *const KernelNode2) {
        with_twin(gpu, node, |node| real(graph, handle, node))
    }

    fn cuGraphExecNodeSetParams(gpu, real, graph: Handle, handle: Handle, node: *const AnyNode) {
        with_twin(gpu, node, |node| real(graph, handle, node))
    }

    fn cuGraphKernelNodeGetParams(gpu, real, handle: Handle, node: *mut KernelNode) {
        real(handle, node).map(|()| _ = hide_twin(gpu, &mut *node))
    }

    fn cuGraphKernelNodeGetParams_v2(gpu, real, handle: Handle, node: *mut KernelNode2) {
        real(handle, node)?;
        (*node).kernel = hide_twin(gpu, &mut (*node).node).unwrap_or((*node).kernel);
        Ok(())
    }
}
