//! Vector clocks over streams: which operations are known to have ended before another starts.

use cuvet_ops::Handle;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Further streams share the last slot, which orders them with each other and so can only hide a race.
pub(super) const MOST_SLOTS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Clock(SmallVec<[u64; 4]>);

/// The place of an operation in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tick {
    pub slot: usize,
    pub count: u64,
}

impl Clock {
    pub fn includes(&self, tick: Tick) -> bool {
        self.0.get(tick.slot).is_some_and(|&count| count >= tick.count)
    }

    pub fn advance(&mut self, tick: Tick) {
        self.0.resize(self.0.len().max(tick.slot + 1), 0);
        self.0[tick.slot] = tick.count;
    }

    pub fn join(&mut self, other: &Clock) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StreamKey {
    Legacy(Handle),
    /// By context and thread.
    PerThread(Handle, usize),
    Created(Handle),
}

struct Timeline {
    clock: Clock,
    count: u64,
    context: Handle,
    is_blocking: bool,
    is_destroyed: bool,
}

#[derive(Default)]
pub(super) struct Clocks {
    /// What the host has waited for. Its threads share one clock, because cuvet does not see how they synchronise.
    pub host: Clock,
    timelines: Vec<Timeline>,
    slots: FxHashMap<StreamKey, usize>,
    /// Created streams: their context, and whether they are ordered with its legacy stream.
    created: FxHashMap<Handle, (Handle, bool)>,
    /// The events whose every record has been seen.
    events: FxHashMap<Handle, Clock>,
}

impl Clocks {
    pub fn create_stream(&mut self, stream: Handle, context: Handle, is_blocking: bool) {
        self.destroy_stream(stream);
        self.created.insert(stream, (context, is_blocking));
    }

    pub fn destroy_stream(&mut self, stream: Handle) {
        self.created.remove(&stream);
        if let Some(slot) = self.slots.remove(&StreamKey::Created(stream)).filter(|&slot| slot < MOST_SLOTS - 1) {
            self.timelines[slot].is_destroyed = true;
        }
    }

    /// Whether the stream's kind is known: one from a call that cuvet does not model may be ordered in any way.
    pub fn knows(&self, key: StreamKey) -> bool {
        !matches!(key, StreamKey::Created(stream) if !self.created.contains_key(&stream))
    }

    fn slot(&mut self, key: StreamKey) -> usize {
        if let Some(&slot) = self.slots.get(&key) {
            return slot;
        }
        let (context, is_blocking) = match key {
            StreamKey::Legacy(context) | StreamKey::PerThread(context, _) => (context, true),
            StreamKey::Created(stream) => self.created.get(&stream).copied().unwrap_or((Handle::NULL, true)),
        };
        let is_spent = |(slot, line): &(usize, &Timeline)| {
            line.is_destroyed && self.host.includes(Tick { slot: *slot, count: line.count })
        };
        let spent = self.timelines.iter().enumerate().find(is_spent).map(|(slot, _)| slot);
        let slot = spent.unwrap_or(self.timelines.len().min(MOST_SLOTS - 1));
        let fresh = Timeline { clock: Clock::default(), count: 0, context, is_blocking, is_destroyed: false };
        match self.timelines.get_mut(slot) {
            Some(line) if spent.is_some() => *line = Timeline { count: line.count, ..fresh },
            Some(shared) => (shared.context, shared.is_blocking) = (Handle::NULL, true),
            None => self.timelines.push(fresh),
        }
        self.slots.insert(key, slot);
        slot
    }

    /// The timelines of a context, with those whose context is not known.
    fn of_context(&self, context: Handle) -> impl Iterator<Item = &Timeline> {
        self.timelines
            .iter()
            .filter(move |line| line.context == context || line.context == Handle::NULL || context == Handle::NULL)
    }

    /// Puts an operation at the end of a stream, and returns its place and all that it comes after, itself included.
    pub fn enqueue(&mut self, key: StreamKey) -> (Tick, &Clock) {
        let slot = self.slot(key);
        let Timeline { context, is_blocking, .. } = self.timelines[slot];
        let mut clock = std::mem::take(&mut self.timelines[slot].clock);
        clock.join(&self.host);
        if matches!(key, StreamKey::Legacy(_)) || context == Handle::NULL {
            self.of_context(context).filter(|line| line.is_blocking).for_each(|line| clock.join(&line.clock));
        } else if let Some(&legacy) = self.slots.get(&StreamKey::Legacy(context)).filter(|_| is_blocking) {
            clock.join(&self.timelines[legacy].clock);
        }
        let line = &mut self.timelines[slot];
        line.count += 1;
        clock.0.resize(clock.0.len().max(slot + 1), 0);
        clock.0[slot] = line.count;
        line.clock = clock;
        (Tick { slot, count: line.count }, &line.clock)
    }

    /// All work so far in a context, or in every context for a null one.
    fn all_of(&self, context: Handle) -> Clock {
        let mut all = Clock::default();
        self.of_context(context).for_each(|line| all.join(&line.clock));
        all
    }

    pub fn create_event(&mut self, event: Handle) {
        self.events.insert(event, Clock::default());
    }

    /// For an event that is destroyed, or that a graph or another process may record.
    pub fn forget_event(&mut self, event: Handle) {
        self.events.remove(&event);
    }

    pub fn record(&mut self, event: Handle, key: StreamKey) {
        let clock = self.enqueue(key).1.clone();
        self.events.entry(event).and_modify(|known| *known = clock);
    }

    /// An event whose records are not all seen is taken to come after everything.
    fn of_event(&self, event: Handle) -> Clock {
        self.events.get(&event).cloned().unwrap_or_else(|| self.all_of(Handle::NULL))
    }

    pub fn stream_waits(&mut self, key: StreamKey, event: Handle) {
        let (awaited, slot) = (self.of_event(event), self.enqueue(key).0.slot);
        self.timelines[slot].clock.join(&awaited);
    }

    pub fn host_waits_for_event(&mut self, event: Handle) {
        self.host.join(&self.of_event(event));
    }

    pub fn host_waits_for_stream(&mut self, key: StreamKey) {
        let slot = self.enqueue(key).0.slot;
        self.host.join(&self.timelines[slot].clock);
    }

    pub fn host_waits_for_context(&mut self, context: Handle) {
        self.host.join(&self.all_of(context));
    }
}

#[cfg(test)]
mod tests {
    use cuvet_ops::Handle;

    use super::{Clocks, StreamKey};

    const CONTEXT: Handle = Handle(9);
    const LEGACY: StreamKey = StreamKey::Legacy(CONTEXT);

    fn streams(blocking: [bool; 2]) -> (Clocks, [StreamKey; 2]) {
        let mut clocks = Clocks::default();
        (1..).zip(blocking).for_each(|(handle, blocking)| clocks.create_stream(Handle(handle), CONTEXT, blocking));
        (clocks, [1, 2].map(|handle| StreamKey::Created(Handle(handle))))
    }

    #[test]
    fn the_legacy_stream_orders_blocking_streams_only() {
        for blocking in [true, false] {
            let (mut clocks, [first, second]) = streams([true, blocking]);
            let early = clocks.enqueue(first).0;
            assert!(!clocks.enqueue(second).1.includes(early));
            assert!(clocks.enqueue(LEGACY).1.includes(early));
            assert_eq!(clocks.enqueue(second).1.includes(early), blocking);
        }
    }

    #[test]
    fn an_event_covers_what_came_before_its_record() {
        let (mut clocks, [first, second]) = streams([false, false]);
        clocks.create_event(Handle(5));
        let before = clocks.enqueue(first).0;
        clocks.record(Handle(5), first);
        let after = clocks.enqueue(first).0;
        clocks.stream_waits(second, Handle(5));
        clocks.host_waits_for_stream(second);
        assert!(clocks.host.includes(before) && !clocks.host.includes(after));
    }

    #[test]
    fn a_finished_stream_gives_up_its_slot() {
        let mut clocks = Clocks::default();
        for handle in (1..1000).map(Handle) {
            clocks.create_stream(handle, CONTEXT, false);
            let tick = clocks.enqueue(StreamKey::Created(handle)).0;
            assert!(tick.slot == 0 && !clocks.host.includes(tick));
            clocks.host_waits_for_context(CONTEXT);
            clocks.destroy_stream(handle);
        }
    }
}
