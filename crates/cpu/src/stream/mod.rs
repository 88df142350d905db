//! Streams: the order of their work, the default-stream rules, and waiting for them.

mod activity;
mod event;
mod queue;
mod value;
mod work;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) use activity::{Activity, Stall};
use cuvet_ops::{Api, Error, Handle, Outcome, Result, Target};
pub(crate) use event::Event;
use parking_lot::Mutex;
pub(crate) use queue::Point;
use queue::{Queue, Turn};
use rustc_hash::FxHashMap;
pub(crate) use work::Action;
pub use work::Work;
pub(crate) use work::forbid_in_host_function;

use crate::code::Tail;
use crate::graph::Capturing;
use crate::handles::Table;
use crate::{Context, Cpu, facts};

/// The host waits when it gets this many jobs ahead of a stream, which bounds the memory that they take.
const MOST_PENDING: u64 = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Legacy,
    Blocking,
    NonBlocking,
}

/// A stream, apart from its context.
pub(crate) struct Lane {
    pub id: u64,
    kind: Kind,
    priority: i32,
    queue: Arc<Queue>,
    pub capture: Mutex<Option<Capturing>>,
    /// Set while the latest work on it is a kernel, which the next may overlap.
    pub last_kernel: Mutex<Option<Arc<Tail>>>,
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Lane {
    fn new(kind: Kind, priority: i32) -> Arc<Lane> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        Arc::new(Lane {
            id,
            kind,
            priority,
            queue: Arc::default(),
            capture: Mutex::new(None),
            last_kernel: Mutex::new(None),
        })
    }

    pub fn is_legacy(&self) -> bool {
        self.kind == Kind::Legacy
    }

    /// The legacy stream and the blocking streams wait for each other.
    pub fn is_tied_to(&self, other: &Lane) -> bool {
        matches!((self.kind, other.kind), (Kind::Legacy, Kind::Blocking) | (Kind::Blocking, Kind::Legacy))
    }
}

#[derive(Clone)]
pub(crate) struct Stream {
    pub context: Arc<Context>,
    pub lane: Arc<Lane>,
}

/// The streams of one context.
pub(crate) struct Schedule {
    legacy: Arc<Lane>,
    per_thread: Mutex<FxHashMap<u64, Arc<Lane>>>,
    /// The streams that may have work. Turns are taken under this lock, so that no two can wait for each other.
    busy: Mutex<Vec<Arc<Lane>>>,
}

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule { legacy: Lane::new(Kind::Legacy, 0), per_thread: Mutex::default(), busy: Mutex::default() }
    }
}

impl Schedule {
    fn pending(&self, counts: impl Fn(&Lane) -> bool) -> Vec<Point> {
        self.busy.lock().iter().filter(|lane| counts(lane)).filter_map(|lane| lane.queue.pending_end()).collect()
    }

    /// Gives `then` the stream's next turn, while no other can be taken.
    fn take_turn<T>(&self, lane: &Arc<Lane>, then: impl FnOnce(Turn) -> T) -> T {
        let mut busy = self.busy.lock();
        let mut turn = lane.queue.take_turn();
        busy.retain(|other| !other.queue.is_idle());
        turn.after.extend(busy.iter().filter(|it| it.is_tied_to(lane)).filter_map(|it| it.queue.pending_end()));
        if !busy.iter().any(|other| Arc::ptr_eq(other, lane)) {
            busy.push(lane.clone());
        }
        then(turn)
    }
}

#[derive(Default)]
pub(crate) struct Streams {
    created: Table<Stream>,
    pub events: Table<Event>,
    pub activity: Activity,
    /// Counts the host's waits and the legacy stream's copies and fills. Either may come between two kernels of a stream.
    pub breaks: AtomicU64,
}

impl Streams {
    /// Hears of work that is put on a stream or captured from it.
    pub fn note(&self, lane: &Lane, action: &Action) {
        let kernel = if let Action::Launch(launch) = action { Some(launch.tail()) } else { None };
        if kernel.is_none() && lane.is_legacy() {
            self.breaks.fetch_add(1, Relaxed);
        }
        *lane.last_kernel.lock() = kernel;
    }

    pub fn forget_context(&self, context: &Context) {
        self.created.remove_if(|stream| stream.context.id == context.id);
        self.events.remove_if(|event| event.context.id == context.id);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StreamInfo {
    pub id: u64,
    pub context: Handle,
    pub device: u32,
    pub blocking: bool,
    pub priority: i32,
}

/// A number for the calling thread that no other thread ever has.
pub(crate) fn thread_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(LAST.fetch_add(1, Relaxed) + 1);
    }
    NUMBER.get()
}

impl Cpu {
    pub(crate) fn create_stream(&self, context: Arc<Context>, blocking: bool, priority: i32) -> Handle {
        let priority = priority.clamp(*facts::STREAM_PRIORITIES.start(), *facts::STREAM_PRIORITIES.end());
        let lane = Lane::new(if blocking { Kind::Blocking } else { Kind::NonBlocking }, priority);
        self.streams.created.add(Stream { context, lane })
    }

    /// The stream's work goes on.
    pub(crate) fn destroy_stream(&self, stream: Handle) -> Result<()> {
        let stream = self.streams.created.remove(stream)?;
        self.abandon_captures(|origin| origin.lane.id == stream.lane.id);
        stream.context.known_status()
    }

    pub(crate) fn stream(&self, api: Api, stream: cuvet_ops::Stream) -> Result<Stream> {
        forbid_in_host_function()?;
        let stream = self.stream_in(|| self.context(api), stream)?;
        stream.context.known_status().map(|()| stream)
    }

    /// `current` is asked only for a default stream: the others know their context.
    pub(crate) fn stream_in(
        &self,
        current: impl FnOnce() -> Result<Arc<Context>>,
        stream: cuvet_ops::Stream,
    ) -> Result<Stream> {
        if let cuvet_ops::Stream::Created(handle) = stream {
            return Ok(Stream::clone(&*self.streams.created.get(handle)?));
        }
        let context = current()?;
        let lane = if stream == cuvet_ops::Stream::PerThread {
            let mut lanes = context.schedule.per_thread.lock();
            lanes.entry(thread_number()).or_insert_with(|| Lane::new(Kind::Blocking, 0)).clone()
        } else {
            context.schedule.legacy.clone()
        };
        Ok(Stream { context, lane })
    }

    pub fn stream_info(&self, context: &Arc<Context>, stream: cuvet_ops::Stream) -> Result<StreamInfo> {
        let Stream { context, lane } = self.stream_in(|| Ok(context.clone()), stream)?;
        let (blocking, priority) = (lane.kind != Kind::NonBlocking, lane.priority);
        Ok(StreamInfo { id: lane.id, context: context.handle, device: context.device, blocking, priority })
    }

    pub fn enqueue(&'static self, api: Api, stream: cuvet_ops::Stream, work: Work) -> Result<Outcome> {
        let stream = self.stream(api, stream)?;
        if !self.capture(&stream, &work.0)? {
            self.submit(&stream, work.0)?;
        }
        Ok(Outcome::NONE)
    }

    /// Puts work on a stream that is not capturing. What is quick, and need not wait, is done at once.
    pub(crate) fn submit(&'static self, stream: &Stream, mut action: Action) -> Result<()> {
        let context = &stream.context;
        self.streams.note(&stream.lane, &action);
        let end = context.schedule.take_turn(&stream.lane, |mut turn| {
            let end = turn.end();
            action.join_events(&end, &mut |point| turn.after.push(point));
            let Some(turn) = self.run_if_quick(context, turn, &action) else { return Ok(end) };
            let context = context.clone();
            turn.defer(Box::new(move || self.run_guarded(&context, &action))).map(|()| end)
        })?;
        self.streams.activity.wait_for([end.earlier(MOST_PENDING)]);
        Ok(())
    }

    /// Gives the turn back unless it was used. This runs under the schedule's lock, so other threads never see quick
    /// work pending: they would queue up behind it, and from then on each call would cost a switch of threads.
    fn run_if_quick(&self, context: &Context, turn: Turn, action: &Action) -> Option<Turn> {
        if !(action.is_quick() && turn.has_come()) {
            return Some(turn);
        }
        self.run(context, action);
        None
    }

    fn run_guarded(&self, context: &Context, action: &Action) {
        let _running = self.streams.activity.running();
        if catch_unwind(AssertUnwindSafe(|| self.run(context, action))).is_err() {
            self.observer.panicked();
            context.fail(Error::UNKNOWN);
        }
    }

    /// Waits for the stream to come to this work, and does it on the calling thread.
    pub(crate) fn run_in_order(&self, stream: &Stream, action: &Action) {
        let context = &stream.context;
        self.streams.note(&stream.lane, action);
        if let Some(turn) = context.schedule.take_turn(&stream.lane, |turn| self.run_if_quick(context, turn, action)) {
            self.streams.activity.wait_for(turn.after.iter().cloned());
            self.run(context, action);
        }
    }

    /// As [`Cpu::run_in_order`], for a call that is known to wait.
    pub(crate) fn run_and_wait(&self, stream: &Stream, action: &Action) -> Result<()> {
        self.run_in_order(stream, action);
        self.conclude_wait(&stream.context)
    }

    /// Whether work put on the stream now could start at once.
    pub(crate) fn is_clear(&self, stream: &Stream) -> bool {
        ends_of(stream).is_empty()
    }

    fn conclude_wait(&self, context: &Context) -> Result<()> {
        self.streams.breaks.fetch_add(1, Relaxed);
        self.code.printed.flush();
        context.learn_status()
    }

    /// Waits for all the work of a context.
    pub(crate) fn drain(&self, context: &Context) -> Result<()> {
        forbid_in_host_function()?;
        self.await_work_of(context);
        self.conclude_wait(context)
    }

    pub(crate) fn await_work_of(&self, context: &Context) {
        self.streams.activity.wait_for(context.schedule.pending(|_| true));
    }

    pub fn synchronize(&self, context: &Context) -> Result<()> {
        self.forbid_in_capture_of(context)?;
        self.drain(context)
    }

    pub(crate) fn await_target(&self, api: Api, target: Target, wait: bool) -> Result<()> {
        let (context, ends) = match target {
            Target::Context => return self.synchronize(&*self.context(api)?),
            Target::Stream(stream) => {
                let stream = self.stream(api, stream)?;
                self.forbid_in_capture(&stream)?;
                if wait {
                    self.forbid_in_strict_capture()?;
                }
                let ends = ends_of(&stream);
                (stream.context, ends)
            }
            Target::Event(event) => {
                forbid_in_host_function()?;
                let event = self.streams.events.get(event)?;
                if !wait && event.is_pending_elsewhere() {
                    return Err(Error::NOT_READY);
                }
                event.await_other_process();
                (event.context.clone(), event.end()?.into_iter().collect())
            }
        };
        if !wait && !ends.iter().all(Point::is_reached) {
            // The program is polling, and the worker may need this core.
            std::thread::yield_now();
            return context.known_status().and(Err(Error::NOT_READY));
        }
        self.streams.activity.wait_for(ends);
        self.conclude_wait(&context)
    }

    /// For the end of the process: lets work that was never waited for end, so that its faults are found.
    /// Returns whether it all did in time.
    pub fn finish(&self, patience: Duration) -> bool {
        let Some(finished) = self.settle(patience) else { return true };
        self.code.printed.flush();
        if finished {
            self.report_all_left_over();
        }
        finished
    }

    /// Whether all work has ended in time. `None` where no wait is possible.
    pub(crate) fn settle(&self, patience: Duration) -> Option<bool> {
        // A host function that calls `exit` would wait for itself.
        if self.is_forked() || forbid_in_host_function().is_err() {
            return None;
        }
        let deadline = Some(Instant::now() + patience);
        let mut ends = self.contexts.live.all().into_iter().flat_map(|context| context.schedule.pending(|_| true));
        Some(ends.all(|end| end.wait_until(deadline)))
    }
}

/// The work that a wait for the stream covers. For the legacy stream that includes every blocking stream's.
fn ends_of(stream: &Stream) -> Vec<Point> {
    let own = &stream.lane;
    stream.context.schedule.pending(|lane| lane.id == own.id || (own.is_legacy() && lane.is_tied_to(own)))
}
