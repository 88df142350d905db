//! The path of every call: ask the checker, carry the call out, tell the checker.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use cuvet_abi::Status;
use cuvet_cpu::{Context, Cpu};
use cuvet_gpu::GraphChange;
use cuvet_ops::{Api, Call, CallId, Device, Error, Handle, Op, Outcome, Result, Stream};

use crate::entry::Entry;
use crate::{forward, watch};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    /// The runtime's last error. On a GPU it holds only refusals, of which the real runtime has not heard.
    static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) };
}

static CPU: OnceLock<Cpu> = OnceLock::new();

/// The CPU device, made at its first use.
pub(crate) fn cpu() -> &'static Cpu {
    extern "C" fn in_child() {
        CPU.get().inspect(|cpu| cpu.note_fork());
    }
    CPU.get_or_init(|| {
        // SAFETY: the handler only stores a flag.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        Cpu::new(watch::cpu_config(), watch::observer())
    })
}

/// For the end of the process: gives work that the program never waited for a while to end, so that its faults are
/// found. Returns whether it all did.
pub(crate) fn finish_work(patience: std::time::Duration) -> bool {
    CPU.get().is_none_or(|cpu| cpu.finish(patience))
}

/// The device that the program runs on.
pub(crate) fn device() -> &'static dyn Device {
    if watch::on_gpu() { forward::device() } else { cpu() }
}

/// What a C function returns.
pub(crate) trait Answer {
    type Value;

    fn from_result(result: Result<Self::Value>) -> Self;
}

impl Answer for Status {
    type Value = ();

    fn from_result(result: Result<()>) -> Status {
        Status(result.err().map_or(0, |error| error.0))
    }
}

/// The answer of a function that has no way to fail.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Plain<T>(pub T);

impl<T: Default> Answer for Plain<T> {
    type Value = T;

    fn from_result(result: Result<T>) -> Plain<T> {
        Plain(result.unwrap_or_default())
    }
}

/// One call of an entry point.
pub(crate) struct Invocation<'a, A = Status> {
    pub entry: &'static Entry,
    /// On a GPU, calls the real function with the original arguments.
    real: Option<&'a dyn Fn() -> A>,
    watched: Cell<bool>,
}

/// Runs an entry point's body, unless the call is made on behalf of another. No panic gets past this.
pub(crate) fn enter<A: Answer>(
    entry: &'static Entry,
    call_real: &dyn Fn(usize) -> A,
    body: &dyn Fn(&Invocation<A>) -> Result<A::Value>,
) -> A {
    let own_code = cuvet_host::OwnCode::enter();
    let nested = INSIDE.replace(true);
    let run = || {
        if !watch::on_gpu() {
            let call = Invocation { entry, real: None, watched: Cell::new(false) };
            let result = body(&call).map_err(|error| error.for_api(entry.api));
            if let (Err(error), false) = (&result, call.watched.get()) {
                // The arguments could not be decoded, and the checker has yet to hear of the call.
                _ = call.watched_as(Op::Other, &|_| Err(*error));
            }
            return A::from_result(result);
        }
        let Some(real) = forward::real(entry) else { return A::from_result(Err(Error::NOT_SUPPORTED)) };
        if nested {
            return call_real(real);
        }
        let call = Invocation { entry, real: Some(&|| call_real(real)), watched: Cell::new(false) };
        match body(&call) {
            // What cuvet cannot decode is left for the real function to judge.
            Err(_) if !call.watched.get() => call_real(real),
            result => A::from_result(result),
        }
    };
    let answer = catch_unwind(AssertUnwindSafe(|| cuvet_host::with_room(run)));
    INSIDE.set(nested);
    let answer = answer.unwrap_or_else(|_| {
        watch::panicked(entry.name);
        A::from_result(Err(Error::UNKNOWN))
    });
    own_code.leave_armed();
    answer
}

impl<A> Invocation<'_, A> {
    /// Has the checker see `op` before and after `carry_out`, which does not run if the checker refuses.
    fn watched_as(&self, op: Op, carry_out: &dyn Fn(&Call) -> Result<Outcome>) -> Result<()> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        self.watched.set(true);
        let Entry { name, api, meaning, .. } = *self.entry;
        let call = Call { id: CallId(LAST_ID.fetch_add(1, Ordering::Relaxed) + 1), name, api, meaning, op };
        if !matches!(call.op, Op::RegisterVariable { .. } | Op::UnloadModule { .. }) {
            crate::time_limit::watch();
        }
        let on_device = || match self.real {
            Some(_) => forward::device().carry_out(&call, || carry_out(&call)),
            None => carry_out(&call),
        };
        let (result, refused) = watch::around(&call, &|| on_device().map_err(|error| error.for_api(api)));
        if let Err(error) = result
            && api == Api::Runtime
            && (refused || self.real.is_none())
            && error != Error::NOT_READY
            && !matches!(call.op, Op::LastError { .. })
        {
            LAST_ERROR.set(Some(error));
        }
        result.map(drop)
    }

    /// Tells the GPU device what a call that has succeeded did to a graph.
    pub fn changed_graph(&self, change: impl FnOnce() -> Result<GraphChange>) {
        self.real.and_then(|_| change().ok()).into_iter().for_each(|change| forward::device().graph_changed(change));
    }

    pub fn stream(&self, handle: Handle) -> Stream {
        match handle.0 {
            0 if self.entry.per_thread => Stream::PerThread,
            0 | 1 => Stream::Legacy,
            2 => Stream::PerThread,
            _ => Stream::Created(handle),
        }
    }
}

impl<T> Invocation<'_, Plain<T>> {
    /// The real function's answer on a GPU, or else `on_cpu`'s. The checker does not hear of the call.
    pub fn unwatched(&self, on_cpu: impl FnOnce() -> T) -> Result<T> {
        Ok(self.real.map_or_else(on_cpu, |real| real().0))
    }

    /// As [`Invocation::unwatched`], for the runtime's start-up code, which cannot be told of a failure.
    pub fn register(&self, on_cpu: impl FnOnce(&'static Cpu) -> Result<T>) -> Result<T>
    where
        T: Default,
    {
        self.unwatched(|| {
            Some(cpu()).filter(|cpu| !cpu.is_forked()).and_then(|cpu| on_cpu(cpu).ok()).unwrap_or_default()
        })
    }

    /// Tells the checker of something that has happened.
    pub fn announce(&self, op: Op) {
        _ = self.watched_as(op, &|_| Ok(Outcome::NONE));
    }
}

impl Invocation<'_> {
    /// Checks `op` and has the device carry it out.
    pub fn perform(&self, op: Op) -> Result<()> {
        self.perform_with(op, &|cpu, call| cpu.execute(call))
    }

    /// Checks one of several operations that the call asks for. On a GPU, [`Invocation::conclude`] carries them all out.
    pub fn perform_part(&self, op: Op) -> Result<()> {
        let real = self.real.map(|_| &(|| Status(0)) as &dyn Fn() -> Status);
        self.watched.set(true);
        Invocation { entry: self.entry, real, watched: Cell::new(false) }.perform(op)
    }

    pub fn conclude(&self) -> Result<()> {
        self.real.map_or(Ok(()), |_| self.perform(Op::Other))
    }

    /// A call that no rule looks into.
    pub fn on_cpu(&self, action: &dyn Fn(&'static Cpu) -> Result<()>) -> Result<()> {
        self.perform_with(Op::Other, &|cpu, _| action(cpu).map(|()| Outcome::NONE))
    }

    /// As [`Invocation::on_cpu`], for a call that needs a current context.
    pub fn in_context(&self, action: &dyn Fn(&'static Cpu, &Arc<Context>) -> Result<()>) -> Result<()> {
        self.on_cpu(&|cpu| action(cpu, &cpu.context(self.entry.api)?))
    }

    /// As [`Invocation::on_cpu`], before CUDA is initialised.
    pub fn perform_uninitialised(&self, action: &dyn Fn(&'static Cpu) -> Result<()>) -> Result<()> {
        self.carry_out(Op::Other, &|cpu, _| action(cpu).map(|()| Outcome::NONE))
    }

    /// A call that needs no device, and of which the checker does not hear.
    pub fn without_device(&self, on_cpu: &dyn Fn() -> Result<()>) -> Result<()> {
        self.watched.set(true);
        self.real.map_or_else(on_cpu, |real| Error::check(real().0))
    }

    /// Checks `op`, for which the CPU device needs more than the operation says.
    pub fn perform_with(&self, op: Op, on_cpu: &dyn Fn(&'static Cpu, &Call) -> Result<Outcome>) -> Result<()> {
        self.carry_out(op, &|cpu, call| cpu.admit(call.api).and_then(|()| on_cpu(cpu, call)))
    }

    fn carry_out(&self, op: Op, on_cpu: &dyn Fn(&'static Cpu, &Call) -> Result<Outcome>) -> Result<()> {
        self.watched_as(op, &|call| {
            let outputs = call.op.outputs().map(|address| address as *mut u64);
            let Some(real) = self.real else {
                let result = on_cpu(cpu(), call);
                let stored = match (result, &call.op) {
                    (Ok(Outcome { value, second }), _) => &[value, second][..],
                    (Err(Error::OUT_OF_MEMORY), Op::Allocate(_)) => &[0],
                    (Err(_), _) => &[],
                };
                for (out, &word) in outputs.iter().zip(stored).filter(|(out, _)| !out.is_null()) {
                    // SAFETY: the program passed `out` to be written, and the checker has not refused it.
                    unsafe { out.write_unaligned(word) };
                }
                return result;
            };
            Error::check(real().0)?;
            // SAFETY: the real function has just written there.
            let [value, second] = outputs.map(|out| if out.is_null() { 0 } else { unsafe { out.read_unaligned() } });
            Ok(Outcome { value, second })
        })
    }

    /// `cudaGetLastError` and `cudaPeekAtLastError`.
    pub fn last_error(&self, clears: bool) -> Result<()> {
        self.watched_as(Op::LastError { clears }, &|_| {
            let own = if clears { LAST_ERROR.take() } else { LAST_ERROR.get() };
            self.real.map_or(Ok(()), |real| Error::check(real().0))?;
            own.map_or(Ok(Outcome::NONE), Err)
        })
    }
}

/// Checks what a library's call asks for, and has the CPU device carry it out. On a GPU that is left to the library.
/// `None` if the checker refuses it.
pub(crate) fn for_library(
    entry: &'static Entry,
    op: Op,
    on_cpu: &dyn Fn(&'static Cpu, &Call) -> Result<Outcome>,
) -> Option<Result<()>> {
    let is_allowed = Cell::new(false);
    let allow = || {
        is_allowed.set(true);
        Status(0)
    };
    let real = watch::on_gpu().then_some(&allow as &dyn Fn() -> Status);
    // The libraries have runtimes of their own, so the program's last error stays as it is.
    let (nested, last_error) = (INSIDE.replace(true), LAST_ERROR.get());
    let result = Invocation { entry, real, watched: Cell::new(false) }.carry_out(op, &|cpu, call| {
        allow();
        cpu.admit(call.api).and_then(|()| on_cpu(cpu, call))
    });
    INSIDE.set(nested);
    LAST_ERROR.set(last_error);
    is_allowed.get().then_some(result)
}

/// Where a call goes that cuvet has no signature for.
#[repr(C)]
pub(crate) struct Route {
    /// The function to jump to, or 0.
    real: usize,
    /// What to return if there is none.
    status: u64,
}

impl Route {
    pub const REFUSED: Route = Route { real: 0, status: Error::NOT_SUPPORTED.0 as u64 };

    pub fn to(function: usize) -> Route {
        Route { real: function, status: 0 }
    }

    pub fn failing(status: Status) -> Route {
        Route { real: 0, status: status.0.into() }
    }

    /// To the real function on a GPU. The checker hears only what the call means.
    pub fn past_checks(entry: &'static Entry) -> Route {
        let _own_code = cuvet_host::OwnCode::enter();
        watch::checker().into_iter().for_each(|checker| checker.passed_through(entry.name, entry.meaning));
        forward::device().passed_through(entry.meaning);
        forward::real(entry).map_or(Route::REFUSED, Route::to)
    }
}

/// Fails a call that has been reported as unsupported.
pub(crate) fn refuse(entry: &Entry) -> Route {
    watch::checker().into_iter().for_each(|checker| checker.not_run(entry.meaning));
    if entry.api == Api::Runtime {
        LAST_ERROR.set(Some(Error::NOT_SUPPORTED));
    }
    Route::REFUSED
}
