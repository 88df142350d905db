//! The checker's face: what the shim tells it, and the order in which the rules see a call.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use cuvet_fault::{Fault, Touched};
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_host::Trace;
use cuvet_ops::{Address, Call, CallId, Device, Error, Launch, Observer, Op, Outcome, Result};
use cuvet_report::{FindingId, Gap, Reporter, Settings};
use parking_lot::{Mutex, MutexGuard};

use crate::blame::{Blame, Harm};
use crate::diagnosis::call::{Held, Sequel};
use crate::findings::{Cause, Findings};
use crate::ledger::{Allocation, Ledger};
use crate::names::NameCache;
use crate::site::Site;
use crate::wording::Wording;
use crate::{clients, fresh, held_pointers, kernel, order, record, repeats, rules, text, trace};

pub struct Checker {
    pub(crate) reporter: &'static Reporter,
    make_device: fn() -> &'static dyn Device,
    device: OnceLock<&'static dyn Device>,
    /// Never held while the device is asked anything, because the device's own threads report faults through it.
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) blame: Blame,
    pub(crate) findings: Findings,
    pub(crate) fresh: fresh::Fresh,
    pub(crate) repeats: repeats::Repeats,
    pub(crate) ration: rules::silent::Ration,
    pub(crate) stand_ins: rules::by_name::StandIns,
    pub(crate) printing: rules::printing::Printing,
    pub(crate) short_launches: rules::coverage::ShortLaunches,
    pub(crate) last_upload: rules::upload::LastUpload,
    pub(crate) held_pointers: held_pointers::HeldPointers,
    pub(crate) names: NameCache,
    pub(crate) clients: clients::Clients,
    pub(crate) order: order::Order,
    pub(crate) kernels: kernel::History,
    pub(crate) hull: crate::process::Hull,
    selection: kernel::Selection,
    pub(crate) tracer: trace::Tracer,
}

/// One call, while it is being judged.
pub(crate) struct Case<'a> {
    pub checker: &'a Checker,
    pub call: &'a Call<'a>,
    pub trace: &'a Trace,
    pub site: Site,
}

/// A rule's objection to a call that has yet to be carried out.
#[derive(Clone, Copy)]
pub(crate) struct Objection {
    pub finding: FindingId,
    /// Carrying the call out would harm the host, or would succeed only because of cuvet's padding and quarantine.
    pub refuse: bool,
}

impl Case<'_> {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.checker.ledger.lock()
    }

    pub fn device(&self) -> &'static dyn Device {
        self.checker.device()
    }

    pub fn held(&self, allocation: &Allocation) -> Held {
        Held::of(allocation, Some(self.trace))
    }

    pub fn error<D: Wording>(&self, cause: Cause, diagnose: impl FnOnce() -> D) -> FindingId {
        self.checker.findings.error(cause, self.site, diagnose)
    }

    pub fn warn<D: Wording>(&self, cause: Cause, diagnose: impl FnOnce() -> D) -> FindingId {
        self.checker.findings.warning(cause, self.site, diagnose)
    }

    /// Reports a call that would corrupt or crash the host.
    pub fn refuse<D: Wording>(&self, cause: Cause, diagnose: impl FnOnce() -> D) -> Objection {
        Objection { finding: self.error(cause, diagnose), refuse: true }
    }

    /// An objection to a call that a device turns down by itself, unless cuvet has padded or held back the memory.
    pub fn doomed(&self, finding: FindingId) -> Objection {
        Objection { finding, refuse: self.checker.on_gpu() }
    }

    /// Folds this call's failure into the finding that it follows from.
    pub fn follows(&self, finding: FindingId) -> FindingId {
        self.checker.findings.sequel(finding, self.site, Sequel::CallFails { call: self.call.name });
        finding
    }
}

impl Checker {
    /// `device` is first called when a rule needs it, which is never before the program uses CUDA.
    pub fn new(reporter: &'static Reporter, device: fn() -> &'static dyn Device) -> Checker {
        text::set_language(reporter.settings().lang);
        crate::site::set_third_party(&reporter.settings().third_party);
        let mut ledger = Ledger::default();
        ledger.packs_blocks = reporter.settings().device == cuvet_report::Device::Gpu;
        Checker {
            reporter,
            make_device: device,
            device: OnceLock::new(),
            ledger: Mutex::new(ledger),
            blame: Blame::default(),
            findings: Findings::new(reporter),
            fresh: Default::default(),
            repeats: Default::default(),
            ration: Default::default(),
            stand_ins: Default::default(),
            printing: Default::default(),
            short_launches: Default::default(),
            last_upload: Default::default(),
            held_pointers: held_pointers::HeldPointers::default(),
            names: NameCache::default(),
            clients: clients::Clients::default(),
            order: order::Order::default(),
            kernels: kernel::History::default(),
            hull: Default::default(),
            selection: kernel::Selection::default(),
            tracer: trace::Tracer::default(),
        }
    }

    pub(crate) fn device(&self) -> &'static dyn Device {
        *self.device.get_or_init(self.make_device)
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.reporter.settings()
    }

    pub(crate) fn on_gpu(&self) -> bool {
        self.settings().device == cuvet_report::Device::Gpu
    }

    /// Blames `finding` for what has become of the allocation around `address`, if there is one.
    pub(crate) fn blame_at(&self, address: Address, harm: Harm, finding: FindingId) {
        if let Some(allocation) = self.harmed_at(address, harm) {
            self.blame.harm(&allocation, harm, finding);
        }
    }

    pub(crate) fn blamed_at(&self, address: Address, harm: Harm) -> Option<FindingId> {
        self.blame.for_harm(&self.harmed_at(address, harm)?, harm)
    }

    /// Streams race on whole allocations. Other harm stays with a pool's block.
    fn harmed_at(&self, address: Address, harm: Harm) -> Option<Allocation> {
        let pooled = (harm != Harm::Raced).then(|| self.clients.block_at(address)).flatten();
        pooled.or_else(|| self.ledger.lock().block_at(address).cloned())
    }

    /// Whether something that cuvet could not run may be what would have written `object`. If so, the report says it.
    pub(crate) fn excuses_unwritten(&self, object: &cuvet_fault::Object) -> bool {
        use cuvet_gap::{Reason, Subject};
        let allocated = || self.ledger.lock().block_at(object.base).map_or(CallId(0), |block| block.call);
        let is_excused = matches!(object.kind, cuvet_fault::ObjectKind::Allocation { .. })
            && self.blame.may_lack_writes(allocated());
        if is_excused {
            self.gap(Shortfall::Unchecked(Subject::UnwrittenReads, Reason::WriterUnsupported));
        }
        is_excused
    }

    /// On a GPU the device makes this choice itself, when it rewrites the kernel.
    pub(crate) fn checks_kernel(&self, kernel: &str) -> bool {
        let tell = |name: &str| self.gap(Shortfall::Unchecked(Subject::Named(name.to_owned()), Reason::Deselected));
        self.on_gpu() || self.selection.includes(self.settings(), kernel, tell)
    }

    /// Judges `call`, has `carry_out` do it unless it is refused, and notes what came of it.
    /// Returns the call's result, and whether the checker refused it.
    pub fn around(&self, call: &Call, carry_out: &dyn Fn() -> Result<Outcome>) -> (Result<Outcome>, bool) {
        self.printing.note(call);
        if matches!(call.op, Op::RegisterVariable { .. } | Op::UnloadModule { .. }) {
            rules::by_name::module_changed(self, &call.op);
            record::module(&mut self.ledger.lock(), &call.op);
            self.order.module_changed(&call.op);
            return (carry_out(), false);
        }
        self.reporter.cuda_used();
        let is_repeat = repeats::admit(self, call);
        if is_repeat || matches!(call.op, Op::Other | Op::LastError { .. }) && !self.settings().trace {
            let result = carry_out();
            order::passed_through(self, call.name, call.meaning);
            if matches!(call.op, Op::Other) {
                fresh::passed_through(self, call.meaning);
            }
            if let Some(error) = result
                .err()
                .filter(|error| !matches!(call.op, Op::LastError { .. }) || self.on_gpu() && error.is_sticky())
            {
                let trace = Trace::capture();
                rules::explain(&self.case(call, &trace), error);
            }
            return (result, false);
        }
        // Other calls are given host memory, whose extent may lie in any frame.
        let is_brief = matches!(
            call.op,
            Op::Launch(_)
                | Op::LaunchGraph { .. }
                | Op::RecordEvent { .. }
                | Op::WaitEvent { .. }
                | Op::Query(_)
                | Op::Synchronize(_)
                | Op::Fill(_)
        );
        let trace = if is_brief { Trace::capture_briefly() } else { Trace::capture() };
        self.judge(&self.case(call, &trace), carry_out)
    }

    /// Where a debugger should stop, if there is a finding since it last asked: the address that `call` returns to, and
    /// how many frames lie between that and the user's own.
    pub fn take_stop(&self, call: &Call) -> Option<(u64, usize)> {
        let trace = self.findings.take_news().then(Trace::capture)?;
        let inner = trace.stack().source().len().saturating_sub(self.case(call, &trace).site.depth());
        Some((trace.return_address()?, inner))
    }

    fn case<'a>(&'a self, call: &'a Call, trace: &'a Trace) -> Case<'a> {
        let stack = match call.op {
            Op::Launch(Launch { site: Some(site), .. }) => trace.stack_returning_to(site),
            _ => trace.stack(),
        };
        let mut site = Site { call: call.name, stack };
        // The C++ header turns cudaMallocHost into this call.
        if call.name == "cudaHostAlloc"
            && !site.is_in_library()
            && stack.source().first().is_some_and(|frame| frame.function.starts_with("cudaMallocHost"))
        {
            site.call = "cudaMallocHost";
        }
        Case { checker: self, call, trace, site }
    }

    fn judge(&self, case: &Case, carry_out: &dyn Fn() -> Result<Outcome>) -> (Result<Outcome>, bool) {
        self.blame.note_call(case.call.id);
        let line = self.settings().trace.then(|| self.tracer.begin(case));
        let mut objection = clients::before(case).or_else(|| rules::guard(case)).or_else(|| held_pointers::guard(case));
        let mut result = Err(Error::INVALID_VALUE);
        if !objection.is_some_and(|objection| objection.refuse) {
            if objection.is_none() {
                rules::silent::inspect(case);
            }
            record::managed_variables(case);
            let queued = order::before(case);
            let pending = record::before(case, objection.is_none());
            let at_risk = rules::overwrite::pointers_at_risk(case);
            result = carry_out();
            if let Some(overwritten) = at_risk.filter(|_| result.is_ok()).and_then(|pointers| pointers.verify(case)) {
                (objection, result) = (Some(overwritten), Err(Error::INVALID_VALUE));
            }
            record::after(case, pending, result);
            order::after(case, queued, result);
            if let Ok(outcome) = result {
                fresh::after(case, outcome);
                objection.is_none().then(|| repeats::note(self, case.call));
            }
        }
        if let Err(error) = result {
            let finding = objection.map(|objection| objection.finding).or_else(|| rules::explain(case, error));
            let writes = matches!(
                case.call.op,
                Op::Launch(_) | Op::LaunchGraph { .. } | Op::Copy(_) | Op::Fill(_) | Op::Routine(_)
            );
            if writes && finding.is_none() && self.blame.met_unsupported() {
                self.blame.unsupported();
            }
            record::failure(case, finding);
        }
        if let Some(line) = line {
            self.reporter.operation(self.tracer.finish(case, line, result));
        }
        (result, objection.is_some_and(|objection| objection.refuse))
    }

    /// Hears of a call that has been reported as unsupported.
    pub fn not_run(&self, meaning: cuvet_ops::Meaning) {
        self.blame.not_run(meaning);
    }

    /// Hears of a call that goes to the device without being decoded.
    pub fn passed_through(&self, name: &str, meaning: cuvet_ops::Meaning) {
        self.printing.passed_through(name, meaning);
        repeats::forget(self);
        order::passed_through(self, name, meaning);
        fresh::passed_through(self, meaning);
    }

    /// The process is about to end with `status`, and all of its destructors have run.
    pub fn at_exit(&self, status: i32, work_has_ended: bool) {
        order::at_exit(self);
        if !work_has_ended {
            self.gap(Shortfall::Unchecked(Subject::RemainingWork, Reason::ProgramEnded));
        }
        fresh::forget_all(self);
        rules::silent::at_exit(self);
        // A program that gives up after an error is not expected to tidy up.
        let has_cause = self.findings.any_error() || self.findings.unknowns.have_reached_host();
        if self.settings().checks.leak && !(status != 0 && has_cause) {
            rules::leak::report_all(self);
        }
    }

    /// The gap's location is the calling thread's, if that is in the middle of a call.
    fn located_gap(&self, shortfall: &Shortfall) -> Gap {
        let gap = Gap::new(shortfall, self.settings().lang);
        // It is true of the whole run, and finding a line would hold up the first launch.
        if matches!(shortfall, Shortfall::Unchecked(Subject::UnreplayedBlocks, _)) {
            return gap;
        }
        let site = Site { call: "", stack: Trace::capture().stack() };
        // Naming the frames of a framework would mean reading all its symbols.
        let location = (!site.is_in_library() || site.stack.has_python()).then(|| site.location());
        let location = location.filter(|location| location.line.is_some()).unwrap_or_default();
        let help = if self.on_gpu() && site.is_in_nvidia_library() { String::new() } else { gap.help };
        Gap { help, location, ..gap }
    }
}

impl Observer for Checker {
    fn faults(&self, call: CallId, faults: Vec<Fault>) {
        let faults = faults.into_iter().filter(|fault| !held_pointers::claim(self, call, fault)).collect();
        kernel::report(self, call, &clients::as_the_user_sees(self, call, faults));
    }

    fn pool_blocks(&self) -> Vec<cuvet_fault::PoolBlock> {
        clients::blocks_of_this_launch()
    }

    fn gap(&self, shortfall: Shortfall) {
        let shortfall = clients::summarised(clients::in_pytorchs_terms(shortfall));
        let gap = self.located_gap(&shortfall);
        match shortfall {
            Shortfall::Unsupported(what) => {
                use cuvet_gap::Unsupported as What;
                self.reporter.cuda_used();
                match what {
                    // `not_run` hears what these mean.
                    What::Call(_) | What::ReplacedCall { .. } | What::CudaVersion { .. } => {}
                    What::PrivateInterface { .. } | What::UnknownCall(_) | What::UnpatchableRuntime { .. } => {
                        self.blame.shut_out()
                    }
                    _ => self.blame.unsupported(),
                }
                self.reporter.unsupported(gap);
            }
            Shortfall::Unchecked(..) => self.reporter.unchecked(gap),
        }
    }

    fn partly_written(&self, call: CallId, start: Address, length: u64, written: cuvet_fault::Written) {
        rules::unwritten::reached_host(self, call, start, length, written);
    }

    fn unknown_reached_host(&self, may_steer: bool) {
        self.findings.unknowns.note(may_steer);
    }

    fn unwritten(&self) -> Vec<std::ops::Range<Address>> {
        fresh::unwritten(self)
    }

    fn replay_is_pending(&self, call: CallId) {
        fresh::await_replay(self, call);
    }

    fn stored_garbage(&self, call: CallId, garbage: Vec<cuvet_fault::Garbage>) {
        fresh::stored(self, call, garbage);
    }

    fn printed(&self, call: CallId) {
        rules::printing::printed(self, call);
    }

    fn wants_footprint(&self, call: CallId) -> bool {
        if self.on_gpu() { self.order.has_streams() } else { self.order.wants_footprint(call) }
    }

    fn independent_launch(&self, call: CallId, touched: Option<Vec<Touched>>) {
        self.order.independent_launch(call, touched);
    }

    fn footprint(&self, call: CallId, touched: Vec<Touched>) {
        match self.on_gpu() {
            true => order::samples::arrived(self, call, touched),
            false => order::running::footprint(self, call, touched),
        }
    }

    fn graph_footprint(&self, call: CallId, nodes: Vec<(CallId, Vec<Touched>)>) {
        order::running::graph_footprint(self, call, nodes);
    }

    fn on_host(&self, call: CallId, run: &mut dyn FnMut()) {
        order::running::on_host(self, call, run);
    }

    fn polling(&self, call: CallId, polling: cuvet_ops::Polling) {
        match polling {
            cuvet_ops::Polling::Ended => order::pace::resumed(self, call),
            _ => order::pace::stalled(self, call, polling == cuvet_ops::Polling::InVain),
        }
    }

    fn unwritten_operand(&self, call: CallId, operand: &cuvet_ops::Operand, unwritten: u64, bytes: u64) {
        crate::operands::unwritten(self, call, operand, unwritten, bytes);
    }

    fn overlapped(&self, ahead: (CallId, &[Touched]), dependent: (CallId, &[Touched])) {
        crate::dependent_launch::judge(self, ahead, dependent);
    }

    fn graph_ran(&self, nodes: Vec<cuvet_ops::NodeRun>) {
        order::graphs::compare(self, nodes);
    }

    fn while_running(&self, kernel: &str, run: &mut dyn FnMut(cuvet_ops::Progress)) {
        let shown = self.reporter.running_kernel(kernel);
        run(&|done, all| shown.progress(done, all));
    }

    fn is_interrupted(&self) -> bool {
        self.reporter.interrupted().load(Ordering::Relaxed)
    }

    fn panicked(&self) {
        self.blame.unsupported();
        self.reporter.internal_error("some work on a stream was abandoned".to_owned());
    }
}
