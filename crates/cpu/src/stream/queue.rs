//! A queue of jobs that run in order, each on the caller's thread or on the queue's worker.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use cuvet_ops::{Error, Result};
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

/// A worker with nothing to do ends after this long.
const WORKER_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Queue {
    /// Jobs are numbered from 1.
    issued: AtomicU64,
    completed: AtomicU64,
    state: Mutex<State>,
    /// Wakes the worker.
    arrival: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<(Turn, Box<dyn FnOnce() + Send>)>,
    has_worker: bool,
    /// No more jobs will come.
    is_closed: bool,
    /// Each job that threads wait for has its own signal, so that its end wakes no others.
    awaited: BTreeMap<u64, Arc<Condvar>>,
}

/// The end of one job.
#[derive(Clone)]
pub(crate) struct Point {
    queue: Arc<Queue>,
    job: u64,
}

impl Point {
    pub fn is_reached(&self) -> bool {
        self.queue.completed.load(Acquire) >= self.job
    }

    pub fn wait(&self) {
        self.wait_until(None);
    }

    /// Returns whether the point was reached in time.
    pub fn wait_until(&self, deadline: Option<Instant>) -> bool {
        if self.is_reached() {
            return true;
        }
        let mut state = self.queue.state.lock();
        while !self.is_reached() {
            let ended = state.awaited.entry(self.job).or_default().clone();
            match deadline {
                None => ended.wait(&mut state),
                Some(deadline) if ended.wait_until(&mut state, deadline).timed_out() => return false,
                Some(_) => {}
            }
        }
        true
    }

    /// The end of the job so many before this one.
    pub fn earlier(&self, jobs: u64) -> Point {
        Point { queue: self.queue.clone(), job: self.job.saturating_sub(jobs) }
    }
}

/// A job's place in its queue. Dropping it ends the job, so a panic cannot leave the queue stuck.
pub(crate) struct Turn {
    end: Point,
    /// What must end first, the job before this one included.
    pub after: SmallVec<[Point; 2]>,
}

impl Turn {
    pub fn end(&self) -> Point {
        self.end.clone()
    }

    pub fn has_come(&self) -> bool {
        self.after.iter().all(Point::is_reached)
    }

    pub fn wait(&self) {
        self.after.iter().for_each(Point::wait);
    }

    /// Leaves `job` to the queue's worker. Turns must be deferred in the order in which they were taken.
    pub fn defer(self, job: Box<dyn FnOnce() + Send>) -> Result<()> {
        let queue = self.end.queue.clone();
        let mut state = queue.state.lock();
        if !state.has_worker {
            let served = queue.clone();
            if cuvet_host::threads::spawn_quietly("stream", move || served.serve()).is_err() {
                drop(state);
                self.wait();
                return Err(Error::OUT_OF_MEMORY);
            }
            state.has_worker = true;
        }
        state.jobs.push_back((self, job));
        drop(state);
        queue.arrival.notify_one();
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Point { queue, job } = &self.end;
        let mut state = queue.state.lock();
        queue.completed.store(*job, Release);
        if let Some(ended) = state.awaited.remove(job) {
            drop(state);
            ended.notify_all();
        }
    }
}

impl Queue {
    /// The end of all the jobs so far, unless they have ended.
    pub fn pending_end(self: &Arc<Self>) -> Option<Point> {
        (!self.is_idle()).then(|| Point { queue: self.clone(), job: self.issued.load(Acquire) })
    }

    pub fn is_idle(&self) -> bool {
        self.completed.load(Acquire) >= self.issued.load(Acquire)
    }

    /// Only one thread at a time may take a turn.
    pub fn take_turn(self: &Arc<Self>) -> Turn {
        let after = self.pending_end().into_iter().collect();
        let job = self.issued.load(Acquire) + 1;
        self.issued.store(job, Release);
        Turn { end: Point { queue: self.clone(), job }, after }
    }

    /// Lets the worker end after its last job. Programs that make a stream for each task would keep thousands.
    pub fn close(&self) {
        // After a fork, the lock may be held for good.
        if let Some(mut state) = self.state.try_lock_for(Duration::from_millis(1)) {
            state.is_closed = true;
            self.arrival.notify_one();
        }
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some((turn, job)) = state.jobs.pop_front() {
                drop(state);
                turn.wait();
                job();
                drop(turn);
                state = self.state.lock();
            } else if state.is_closed
                || self.arrival.wait_for(&mut state, WORKER_PATIENCE).timed_out() && state.jobs.is_empty()
            {
                state.has_worker = false;
                return;
            }
        }
    }
}
