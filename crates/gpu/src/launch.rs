//! Launches a kernel's twin in its place.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_ops::{Handle, Result};

use crate::gpu::{CALL, Gpu, lock};
use crate::twin::Unchecked;
use crate::{Plan, questions};

/// A kernel and its arguments, as the driver's calls take them.
#[derive(Clone, Copy)]
pub struct Target {
    pub function: Handle,
    /// A pointer to each argument.
    pub arguments: *const *const u8,
    /// Or a list of keys and values that gives them all in one buffer.
    pub extra: *const u64,
}

impl Target {
    /// # Safety
    /// The pointers are null, or what the driver would read for a kernel with the plan's parameters.
    unsafe fn pointers(&self, plan: &Plan) -> Option<Vec<*const u8>> {
        const BUFFER: u64 = 1;
        const SIZE: u64 = 2;
        let mut pointers = Vec::with_capacity(plan.parameters.len() + 1);
        // SAFETY: the caller vouches for the lists, and the second ends with a zero key.
        unsafe {
            match (self.arguments.is_null(), self.extra.is_null()) {
                _ if plan.parameters.is_empty() => {}
                (false, true) => pointers.extend(std::slice::from_raw_parts(self.arguments, plan.parameters.len())),
                (true, false) => {
                    let pairs = || (0..).map(|pair| self.extra.add(2 * pair)).take_while(|key| **key != 0);
                    let value =
                        |wanted| pairs().find(|key| **key == wanted).map(|key| *key.add(1)).filter(|value| *value != 0);
                    let (buffer, size) = (value(BUFFER)? as *const u8, *(value(SIZE)? as *const u64));
                    plan.parameters.last().filter(|(offset, length)| u64::from(offset + length) == size)?;
                    pointers.extend(plan.parameters.iter().map(|(offset, _)| buffer.add(*offset as usize)));
                }
                _ => return None,
            }
        }
        (!pointers.iter().any(|pointer| pointer.is_null())).then_some(pointers)
    }
}

impl Gpu {
    /// Hands `real` the twin of `target`. If there is none or the driver will not have it, `real` gets `target` itself,
    /// so the program always has the answer that it would have had.
    ///
    /// # Safety
    /// `target` is what the program passed to the driver.
    pub(crate) unsafe fn launch(
        &self,
        target: Target,
        block: [u32; 3],
        shared: u32,
        real: &dyn Fn(Target) -> Result<()>,
    ) -> Result<()> {
        let call = CALL.get();
        self.last_launch.store(call.0, Relaxed);
        if !self.config.check_kernels {
            return real(target);
        }
        let Some(known) = self.known(target.function, target.function != Handle::NULL) else {
            let tell = || (self.config.observer)().unchecked("a kernel", "the driver does not say which it is", None);
            return real(target).map(|()| tell());
        };
        let Some(twin) = self.twin(&known, block) else { return real(target) };
        // SAFETY: the twin was made from this kernel's PTX, so it has the same parameters.
        let Some(mut pointers) = (unsafe { target.pointers(&twin.plan) }) else { return real(target) };
        // SAFETY: a slot lies within its parameter.
        let pointer = |index: usize, offset| unsafe { pointers[index].add(offset).cast::<u64>().read_unaligned() };
        let blocks = lock(&self.blocks);
        let is_foreign = |address| questions::driver_extent(address).is_some();
        let argument = twin.plan.argument(call, pointer, |address| blocks.bounds(address, || is_foreign(address)));
        let refreshed = twin.context.refresh(&blocks.table);
        drop(blocks);
        pointers.push(argument.as_ptr().cast());
        if !twin.allows(shared) {
            twin.follow(known.function);
        }
        let checked = Target { function: twin.function, arguments: pointers.as_ptr(), extra: std::ptr::null() };
        let again = |_| {
            twin.follow(known.function);
            real(checked)
        };
        let Err(error) = refreshed.and_then(|()| real(checked).or_else(again)) else { return Ok(()) };
        real(target)?;
        let reason = format!("the driver refused to launch its rewritten form, with {error:?}");
        self.leave_unchecked(&known, &Unchecked::but_on_the_cpu(reason));
        Ok(())
    }
}
