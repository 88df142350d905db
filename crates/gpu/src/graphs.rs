//! Remembers which call made each node of a graph, so that its memory can be judged again at each launch.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_abi::{In, Out};
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_ops::{CallId, Handle};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blocks::PaddedBlock;
use crate::driver;
use crate::gpu::{CALL, Gpu, lock};
use crate::replay::Job;

/// What the program's latest call on this thread has done to a graph, or to an executable one.
#[derive(Clone, Copy, Debug)]
pub enum GraphChange {
    Added {
        graph: Handle,
        node: Handle,
    },
    /// A child graph or a condition, whose own nodes are not followed.
    Nested {
        graph: Handle,
    },
    /// With no `executable`, the node's own graph has changed.
    Replaced {
        executable: Option<Handle>,
        node: Handle,
    },
    Removed {
        node: Handle,
    },
    Enabled {
        executable: Handle,
        node: Handle,
        is_enabled: bool,
    },
    /// Instantiated or updated.
    Copied {
        executable: Handle,
        graph: Handle,
    },
    Destroyed(Handle),
}

#[derive(Clone)]
struct Node {
    call: CallId,
    /// With the blocks that its arguments pointed into.
    kernel: Option<Arc<(Job, Vec<PaddedBlock>)>>,
    is_launch: bool,
}

#[derive(Clone, Default)]
struct Graph {
    nodes: FxHashMap<Handle, Node>,
    disabled: FxHashSet<Handle>,
    hides_nodes: bool,
    /// The nodes that need a look at each launch, as of so many frees.
    suspects: Option<(u64, Vec<Node>)>,
}

#[derive(Default)]
pub(crate) struct Graphs {
    /// Executable ones too.
    graphs: FxHashMap<Handle, Graph>,
    holders: FxHashMap<Handle, Handle>,
    /// The launches that calls in progress are making nodes of. `None` for one with no twin.
    launches: BTreeMap<CallId, Option<Job>>,
}

impl Gpu {
    /// The present call is about to make a launch into a node.
    pub(crate) fn note_kernel_node(&self, job: Option<Job>) {
        /// Those of calls that fail are never taken.
        const MOST_IN_PROGRESS: usize = 64;
        let launches = &mut lock(&self.graphs).launches;
        launches.insert(CALL.get(), job);
        (launches.len() > MOST_IN_PROGRESS).then(|| launches.pop_first());
    }

    /// The present call has put work on a stream, which may be captured. A library's routine has yet to.
    pub(crate) fn note_captured(&self, stream: Handle, is_routine: bool) -> Option<()> {
        const ACTIVE: u32 = 1;
        let (mut status, mut graph, mut nodes, mut count) = (0, Handle::NULL, std::ptr::null(), 0);
        let (status_out, graph_out) = (Out::to(&mut status), Out::to(&mut graph));
        let (nodes_out, count_out) = (Out::to(&mut nodes), Out::to(&mut count));
        driver::cuStreamGetCaptureInfo_v2(stream, status_out, Out::NULL, graph_out, nodes_out, count_out).ok()?;
        let latest = (status == ACTIVE).then(|| In::<Handle>::at(nodes as u64).slice(count).ok())??;
        // A routine has many nodes, and a copy of nothing has none. No real handle has the top bit set.
        let is_new = |node: &Handle| !is_routine && !lock(&self.graphs).holders.contains_key(node);
        let node = latest.first().copied().filter(is_new).unwrap_or(Handle(CALL.get().0 | 1 << 63));
        self.graph_changed(GraphChange::Added { graph, node });
        Some(())
    }

    pub fn graph_changed(&self, change: GraphChange) {
        let launch = lock(&self.graphs).launches.remove(&CALL.get());
        let with_blocks = |job: Job| {
            let blocks = lock(&self.blocks);
            let given = job.words().filter_map(|word| blocks.around(word)).filter(|it| !it.freed && !it.pooled);
            let given = given.collect();
            Arc::new((job, given))
        };
        let made = Node { call: CALL.get(), is_launch: launch.is_some(), kernel: launch.flatten().map(with_blocks) };
        let Graphs { graphs, holders, .. } = &mut *lock(&self.graphs);
        match change {
            GraphChange::Added { graph, node } => {
                holders.insert(node, graph);
                graphs.entry(graph).or_default().nodes.insert(node, made);
            }
            GraphChange::Nested { graph } => graphs.entry(graph).or_default().hides_nodes = true,
            GraphChange::Replaced { executable, node } => {
                let holder = executable.or_else(|| holders.get(&node).copied());
                let Some(graph) = holder.and_then(|holder| graphs.get_mut(&holder)) else { return };
                match graph.nodes.get_mut(&node) {
                    Some(old) => (*old, graph.suspects) = (made, None),
                    None => *graph = Graph { hides_nodes: true, ..Graph::default() },
                }
            }
            GraphChange::Removed { node } => {
                holders.remove(&node).and_then(|holder| graphs.get_mut(&holder)?.nodes.remove(&node));
            }
            GraphChange::Enabled { executable, node, is_enabled } => {
                let Some(graph) = graphs.get_mut(&executable) else { return };
                if !graph.nodes.contains_key(&node) {
                    *graph = Graph { hides_nodes: true, ..Graph::default() };
                }
                _ = if is_enabled { graph.disabled.remove(&node) } else { graph.disabled.insert(node) };
                graph.suspects = None;
            }
            GraphChange::Copied { executable, graph } => {
                // An update leaves disabled nodes so, and the new graph calls them otherwise.
                let is_followed = graphs.get(&executable).is_none_or(|old| old.disabled.is_empty());
                let copy = graphs.get(&graph).filter(|_| is_followed).cloned();
                graphs.insert(executable, copy.unwrap_or(Graph { hides_nodes: true, ..Graph::default() }));
            }
            GraphChange::Destroyed(graph) => {
                let nodes = graphs.remove(&graph).into_iter().flat_map(|graph| graph.nodes.into_keys());
                nodes.for_each(|node| {
                    _ = holders.get(&node).is_some_and(|it| *it == graph).then(|| holders.remove(&node))
                });
            }
        }
    }

    fn freed_since(&self, given: &[PaddedBlock]) -> Vec<PaddedBlock> {
        let blocks = lock(&self.blocks);
        given.iter().filter(|block| blocks.around(block.base).is_none_or(|now| now.freed)).copied().collect()
    }

    /// The copies and fills of an executable graph, and the kernels that were given a block which is gone.
    fn suspects(&self, executable: Handle) -> Vec<Node> {
        let frees = lock(&self.blocks).frees;
        let graphs = &mut lock(&self.graphs).graphs;
        let Some(Graph { nodes, disabled, suspects, .. }) = graphs.get_mut(&executable) else { return Vec::new() };
        suspects.take_if(|(seen, _)| *seen != frees);
        let find = || {
            let is_stale = |node: &Node| node.kernel.as_ref().is_some_and(|it| !self.freed_since(&it.1).is_empty());
            let enabled = nodes.iter().filter(|(handle, _)| !disabled.contains(handle)).map(|(_, node)| node);
            let mut found: Vec<_> = enabled.filter(|node| !node.is_launch || is_stale(node)).cloned().collect();
            found.sort_unstable_by_key(|node| node.call);
            (frees, found)
        };
        suspects.get_or_insert_with(find).1.clone()
    }

    pub(crate) fn suspect_calls(&self, executable: Handle) -> Vec<CallId> {
        self.suspects(executable).into_iter().map(|node| node.call).collect()
    }

    pub(crate) fn before_graph_launch(&'static self, executable: Handle) {
        if lock(&self.graphs).graphs.get(&executable).is_some_and(|graph| graph.hides_nodes) {
            (self.config.observer)().gap(Shortfall::Unchecked(Subject::GraphCopies, Reason::OnlyWhenMade));
        }
        for kernel in self.suspects(executable).into_iter().filter_map(|node| node.kernel) {
            driver::despite_capture(|| self.replay_stale_node(&kernel.0, &self.freed_since(&kernel.1)));
        }
    }
}
