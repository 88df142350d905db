//! Races between the nodes of one graph, which only its edges order.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cuvet_ops::{NodeRun, Stream};

use super::clock::{Clock, MOST_SLOTS, Tick};
use super::history::{History, Stamp, Use};
use super::wording;
use crate::checker::Checker;

/// Lays the nodes out in chains, which then serve as streams. Past the last slot, chains merge and can only hide a race.
fn clocks(nodes: &[NodeRun]) -> Vec<(Tick, Clock)> {
    let mut placed: Vec<(Tick, Clock)> = Vec::with_capacity(nodes.len());
    let mut chains: Vec<(u64, Clock)> = Vec::new();
    for node in nodes {
        let mut clock = Clock::default();
        node.after.iter().for_each(|&earlier| clock.join(&placed[earlier].1));
        let ended = (0..).zip(&chains).position(|(slot, &(count, _))| clock.includes(Tick { slot, count }));
        let slot = ended.unwrap_or(chains.len()).min(MOST_SLOTS - 1);
        chains.resize(chains.len().max(slot + 1), Default::default());
        let tick = Tick { slot, count: chains[slot].0 + 1 };
        clock.join(&chains[slot].1);
        clock.advance(tick);
        chains[slot] = (tick.count, clock.clone());
        placed.push((tick, clock));
    }
    placed
}

pub(crate) fn compare(checker: &Checker, nodes: Vec<NodeRun>) {
    let mut history = History::default();
    for ((tick, after), node) in clocks(&nodes).into_iter().zip(nodes) {
        let Some(call) = node.call else { continue };
        let work = checker.ledger.lock().work(call).map(|work| (work.site, work.launch.clone()));
        let Some((site, launch)) = work else { continue };
        let kernel = launch.map(|launch| launch.kernel.clone());
        if kernel.as_ref().is_some_and(|kernel| !checker.checks_kernel(&kernel.name)) {
            continue;
        }
        let signals = AtomicBool::new(false);
        let stamp = Arc::new(Stamp { call, site, stream: Stream::GraphNode, tick, after, kernel, signals });
        let uses: Vec<_> = node.touched.into_iter().map(|touched| (touched.base, Use::of(&stamp, touched))).collect();
        uses.iter().for_each(|(base, used)| history.note_signals(*base, used));
        let conflicts = uses.iter().filter_map(|(base, used)| history.conflict(*base, used));
        conflicts.for_each(|conflict| wording::between_streams(checker, &conflict));
        uses.into_iter().for_each(|(base, used)| history.add(base, used, |_| false, true));
    }
}
