//! Events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cuvet_ops::{Error, Handle, Result};
use parking_lot::Mutex;

use super::work::{Moment, Stamp};
use super::{Action, Point, Stream, Work};
use crate::graph::Capturing;
use crate::memory::SharedCounters;
use crate::{Context, Cpu, require};

const NO_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;

pub(crate) struct Event {
    pub context: Arc<Context>,
    flags: u32,
    state: Mutex<State>,
    /// Set once the event is shared with other processes.
    pub shared: OnceLock<Arc<SharedCounters>>,
}

#[derive(Clone)]
enum State {
    NeverRecorded,
    Recorded(Point, Moment),
    Captured(Capturing),
}

impl Event {
    /// The work that the event stands for at present.
    pub(super) fn end(&self) -> Result<Option<Point>> {
        match &*self.state.lock() {
            State::NeverRecorded => Ok(None),
            State::Recorded(end, _) => Ok(Some(end.clone())),
            State::Captured(capturing) if capturing.is_over() => Ok(None),
            State::Captured(capturing) => Err(capturing.invalidate(Error::CAPTURED_EVENT)),
        }
    }

    pub(super) fn record_at(&self, end: Point) -> Stamp {
        let moment = Moment::default();
        *self.state.lock() = State::Recorded(end, moment.clone());
        let shared = self.shared.get().map(|counters| (counters.clone(), counters.announce()));
        Arc::new(move || {
            _ = moment.set(Instant::now());
            shared.iter().for_each(|(counters, record)| counters.complete(*record));
        })
    }

    pub(super) fn is_pending_elsewhere(&self) -> bool {
        self.shared.get().is_some_and(|counters| !counters.has_completed(counters.announced()))
    }

    pub(super) fn await_other_process(&self) {
        self.shared.get().inspect(|counters| counters.wait(counters.announced()));
    }

    pub fn can_be_shared(&self) -> bool {
        self.flags & INTERPROCESS != 0
    }

    fn moment(&self) -> Result<Option<Instant>> {
        match &*self.state.lock() {
            State::Recorded(end, moment) if self.flags & NO_TIMING == 0 => {
                Ok(moment.get().copied().filter(|_| end.is_reached()))
            }
            _ => Err(Error::INVALID_HANDLE),
        }
    }
}

impl Cpu {
    pub(crate) fn create_event(&self, context: Arc<Context>, flags: u32) -> Result<Handle> {
        require(flags < 8 && (flags & INTERPROCESS == 0 || flags & NO_TIMING != 0))?;
        let state = Mutex::new(State::NeverRecorded);
        Ok(self.streams.events.add(Event { context, flags, state, shared: OnceLock::new() }))
    }

    pub(crate) fn create_shared_event(&self, context: Arc<Context>, counters: SharedCounters) -> Result<Handle> {
        let handle = self.create_event(context, INTERPROCESS | NO_TIMING)?;
        self.streams.events.get(handle)?.shared.get_or_init(|| Arc::new(counters));
        Ok(handle)
    }

    pub(crate) fn destroy_event(&self, event: Handle) -> Result<()> {
        self.streams.events.remove(event)?.context.known_status()
    }

    pub(crate) fn record_event(&'static self, stream: &Stream, event: Handle) -> Result<()> {
        let event = self.streams.events.get(event)?;
        if event.context.id != stream.context.id {
            return Err(Error::INVALID_HANDLE);
        }
        match self.capturing(stream)? {
            Some(capturing) => *event.state.lock() = State::Captured(capturing),
            None => self.submit(stream, Action::Record(event))?,
        }
        Ok(())
    }

    pub(crate) fn wait_for_event(&'static self, stream: &Stream, event: Handle) -> Result<()> {
        let event = self.streams.events.get(event)?;
        let state = event.state.lock().clone();
        match (state, self.capturing(stream)?) {
            (State::Captured(source), _) if !source.is_over() => self.join_capture(stream, &source),
            (State::Recorded(..), Some(capturing)) => Err(capturing.invalidate(Error::CAPTURE_ISOLATION)),
            (_, Some(_)) => Ok(()),
            (_, None) => match event.shared.get().cloned() {
                Some(counters) => {
                    let record = counters.announced();
                    self.submit(stream, Work::host(move |_| counters.wait(record)).0)
                }
                None => self.submit(stream, Action::Wait(event)),
            },
        }
    }

    pub fn elapsed_milliseconds(&self, start: Handle, end: Handle) -> Result<f32> {
        let (start, end) = (self.streams.events.get(start)?, self.streams.events.get(end)?);
        if start.context.id != end.context.id {
            return Err(Error::INVALID_HANDLE);
        }
        let (Some(from), Some(to)) = (start.moment()?, end.moment()?) else { return Err(Error::NOT_READY) };
        end.context.learn_status()?;
        Ok((to.saturating_duration_since(from).as_secs_f32() - from.saturating_duration_since(to).as_secs_f32()) * 1e3)
    }
}
