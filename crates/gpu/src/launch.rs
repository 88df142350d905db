//! Launches a kernel's twin in its place.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_abi::In;
use cuvet_abi::launch::argument_buffer;
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_ops::{Handle, Result, Stream};

use crate::gpu::{CALL, Gpu, lock};
use crate::replay::Job;
use crate::{Plan, driver, questions};

/// A kernel and its arguments, as the driver's calls take them.
#[derive(Clone, Copy)]
pub struct Target {
    pub function: Handle,
    /// A pointer to each argument.
    pub arguments: In<In<u8>>,
    /// Or a list of keys and values that gives them all in one buffer.
    pub extra: In<u64>,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    /// `None` for a node of a graph.
    pub queued: Option<Queued>,
}

#[derive(Clone, Copy)]
pub struct Queued {
    /// Never the null stream, whose meaning depends on the call.
    pub stream: Handle,
    pub is_cooperative: bool,
    pub has_clusters: bool,
    pub overlaps_previous: bool,
}

impl Shape {
    pub fn is_cooperative(&self) -> bool {
        self.queued.is_some_and(|queued| queued.is_cooperative)
    }
}

impl Target {
    /// A pointer to each argument, with room for the twin's own.
    fn pointers(&self, plan: &Plan) -> Option<Vec<In<u8>>> {
        let mut pointers = Vec::with_capacity(plan.parameters.len() + 1);
        match (self.arguments.is_null(), self.extra.is_null()) {
            _ if plan.parameters.is_empty() => {}
            (false, true) => pointers.extend(self.arguments.slice(plan.parameters.len()).ok()?),
            (true, false) => {
                let buffer = argument_buffer(self.extra).ok()?;
                plan.parameters.last().filter(|(offset, length)| (offset + length) as usize == buffer.len())?;
                pointers.extend(plan.parameters.iter().map(|&(offset, _)| In::of(&buffer[offset as usize..])));
            }
            _ => return None,
        }
        (!pointers.iter().any(|pointer: &In<u8>| pointer.is_null())).then_some(pointers)
    }
}

impl Gpu {
    /// Hands `real` the twin of `target`. If there is none or the driver will not have it, `real` gets `target` itself,
    /// so the program always has the answer that it would have had.
    pub(crate) fn launch(
        &'static self,
        target: Target,
        shape: Shape,
        real: &dyn Fn(Target) -> Result<()>,
    ) -> Result<()> {
        let call = CALL.get();
        self.last_launch.store(call.0, Relaxed);
        if !self.config.check_kernels && self.config.replay.is_none() {
            return real(target);
        }
        let is_captured = |queued: Queued| self.captures.load(Relaxed) > 0 && driver::is_capturing(queued.stream);
        let runs_now = shape.queued.filter(|queued| !is_captured(*queued));
        if runs_now.is_none() {
            self.note_kernel_node(None);
        }
        let Some(known) = self.known(target.function, target.function != Handle::NULL) else {
            let tell = || {
                (self.config.observer)().gap(Shortfall::Unchecked(Subject::UnknownKernel, Reason::KernelNotIdentified))
            };
            return real(target).map(|()| tell());
        };
        let stream = runs_now.map(|queued| queued.stream).filter(|stream| *stream != driver::PER_THREAD_STREAM);
        let Some(twin) = self.twin(&known, shape, stream) else { return real(target) };
        let Some(mut pointers) = target.pointers(&twin.plan) else { return real(target) };
        if self.variable_writes.have_changed_tables_of(&twin) {
            self.leave_unchecked(&known, Reason::FunctionPointers);
            return real(target);
        }
        if twin.plan.is_recursive {
            _ = twin.context.raise_stack_limit();
        }
        self.replay(&known, &twin, shape, &pointers);
        if !self.config.check_kernels {
            return real(target);
        }
        if runs_now.is_none() {
            self.note_kernel_node(Some(Job::new(&known, &twin, shape, &pointers)));
        }
        let pointer =
            |index: usize, offset: usize| In::at(pointers[index].address() + offset as u64).get().unwrap_or(0);
        let pooled = (self.config.observer)().pool_blocks();
        let blocks = lock(&self.blocks);
        let is_foreign = |address| questions::driver_extent(address).is_some();
        let argument = twin
            .plan
            .argument_in_pools(call, pointer, &pooled, |address| blocks.bounds(address, || is_foreign(address)));
        let refreshed = twin.context.refresh(&blocks.table);
        drop(blocks);
        let refreshed =
            twin.mirror.iter().fold(refreshed, |all, mirror| all.and(mirror.refresh(&self.variable_writes)));
        pointers.push(In::of(&argument).cast());
        if !twin.allows(shape.shared) {
            twin.follow(known.function);
        }
        let checked = Target { function: twin.function, arguments: In::of(&pointers), extra: In::NULL };
        let again = |_| {
            twin.follow(known.function);
            real(checked)
        };
        let Err(error) = refreshed.and_then(|()| real(checked).or_else(again)) else {
            if twin.plan.unchecked.is_empty() {
                if twin.plan.loads_pointers || twin.plan.has_unbounded_slot(&argument) {
                    let is_legacy = stream == Some(driver::LEGACY_STREAM);
                    self.variable_writes.note_if_exposed(if is_legacy { Stream::Legacy } else { Stream::PerThread });
                }
                crate::progress::CHECKED.set(call);
            }
            return Ok(());
        };
        real(target)?;
        self.leave_unchecked(&known, Reason::RewrittenLaunchRefused { error: format!("{error:?}") });
        Ok(())
    }
}
