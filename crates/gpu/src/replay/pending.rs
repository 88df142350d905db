//! The replays that run beside the program, and the threads that they run on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use cuvet_ops::{CallId, Error, Result};

use super::snapshot::Marker;
use crate::gpu::lock;

/// Each has a thread, since it may wait long for its stream.
const MOST_PENDING: usize = 32;
/// Unless it is awaited, a replay starts late. Its own calls would slow a short burst of the program's.
const NAP: Duration = Duration::from_millis(10);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Pending {
    state: Mutex<State>,
    has_work: Condvar,
    has_ended: Condvar,
    is_awaited: Condvar,
}

#[derive(Default)]
struct State {
    /// By launch, with the point that its stream must come to before it can start.
    unfinished: BTreeMap<CallId, Option<Arc<Marker>>>,
    queue: VecDeque<Job>,
    idle_threads: usize,
    waiters: usize,
}

impl Pending {
    /// Makes sure of threads for the next `replays`. False if there is none to be had.
    pub fn make_room(&'static self, replays: usize) -> bool {
        let mut state = lock(&self.state);
        if state.unfinished.len() >= MOST_PENDING {
            return false;
        }
        for _ in state.idle_threads..state.queue.len() + replays {
            state.idle_threads += usize::from(cuvet_host::threads::spawn_quietly("replay", || self.serve()).is_ok());
        }
        state.idle_threads > state.queue.len()
    }

    fn serve(&self) {
        loop {
            let waited = self.has_work.wait_while(lock(&self.state), |state| state.queue.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let job = state.queue.pop_front();
            state.idle_threads -= 1;
            drop(state);
            job.into_iter().for_each(|job| job());
            lock(&self.state).idle_threads += 1;
        }
    }

    /// `job` must not panic. It is given the launch's turn, which ends when it is dropped.
    pub fn start(&'static self, call: CallId, marker: Option<Marker>, job: impl FnOnce(Turn) + Send + 'static) {
        let mut state = lock(&self.state);
        state.unfinished.insert(call, marker.map(Arc::new));
        state.queue.push_back(Box::new(move || job(Turn { pending: self, call })));
        drop(state);
        self.has_work.notify_one();
    }

    /// Waits for the replays of launches before `call`, but not for one whose stream has yet to come to it. That
    /// stream may be waiting for the host.
    pub fn finish_before(&self, call: CallId) {
        let mut state = lock(&self.state);
        let can_start =
            |marker: &Option<Arc<Marker>>| marker.as_ref().is_none_or(|it| state_of(it) != Err(Error::NOT_READY));
        while state.unfinished.range(..call).any(|(_, marker)| can_start(marker)) {
            self.is_awaited.notify_all();
            state.waiters += 1;
            state = self.has_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiters -= 1;
        }
    }

    pub fn finish(&self) {
        self.finish_before(CallId(u64::MAX));
    }
}

fn state_of(marker: &Marker) -> Result<()> {
    crate::driver::despite_capture(|| marker.state())
}

/// One launch's place among the pending replays.
pub struct Turn {
    pending: &'static Pending,
    call: CallId,
}

impl Turn {
    /// Waits for the launch's stream. The driver's own wait would keep this thread inside it as the process ends.
    pub fn await_stream(&self) -> Result<()> {
        let Some(marker) = lock(&self.pending.state).unfinished.get(&self.call).cloned().flatten() else {
            return Ok(());
        };
        let mut is_first = true;
        loop {
            let state = lock(&self.pending.state);
            if !std::mem::take(&mut is_first) || state.waiters == 0 {
                drop(self.pending.is_awaited.wait_timeout(state, NAP));
            } else {
                drop(state);
            }
            match state_of(&marker) {
                Err(Error::NOT_READY) => {}
                state => return state,
            }
        }
    }

    /// Keeps findings in the order of their launches.
    pub fn await_earlier_replays(&self) {
        self.pending.finish_before(self.call);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.pending.state).unfinished.remove(&self.call);
        self.pending.has_ended.notify_all();
    }
}
