//! Makes and loads the twin of a kernel at its first launch, or finds why it must run unchecked.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cuvet_abi::{In, Out, Text};
use cuvet_fault::{Object, ObjectKind};
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_names::demangle;
use cuvet_ops::{Error, Handle, limits};

use crate::code::{KnownKernel, Source};
use crate::context::Context;
use crate::driver::{self, attribute, function_attribute, get};
use crate::gpu::{Gpu, lock};
use crate::launch::Shape;
use crate::plan::LINKS;
use crate::variables::Mirror;
use crate::{Options, Plan, Rewritten, cache, rewrite};

pub struct Twin {
    pub function: Handle,
    pub plan: Arc<Plan>,
    pub context: Arc<Context>,
    /// Where each of [`Plan::variables`] lies.
    pub variables: Vec<Object>,
    pub mirror: Option<Mirror>,
    module: Handle,
    max_dynamic_shared: AtomicU32,
}

/// A twin's code in the driver, before it is tied to the kernel.
pub struct LoadedTwin {
    plan: Arc<Plan>,
    architecture: Option<u32>,
    module: Handle,
    function: Handle,
    /// Until they are filled in.
    links: Option<u64>,
}

/// A kernel's first twin may count on the size of its first launch's blocks, and on its stream. Any launch that it does
/// not serve gets one that counts on neither.
#[derive(Default)]
pub struct Twins {
    loaded: Vec<Arc<Twin>>,
    unchecked: bool,
}

fn driver_failed(error: Error) -> Reason {
    Reason::DriverFailed { error: format!("{error:?}") }
}

/// The most registers for each thread that let as many warps be resident as `used` does. Each quarter of a
/// multiprocessor has 512 for each lane, handed out in eights, and holds at most 16 warps.
fn register_budget(used: u32) -> u32 {
    let warps = 512 / used.clamp(32, 256).next_multiple_of(8);
    (512 / warps / 8 * 8).min(255)
}

/// For a kernel that uses so many registers.
fn options_for(used: u32, block: [u32; 3], mirrors_constants: bool) -> Options {
    /// The exact check has registers of its own.
    const FOR_CHECKS: u32 = 24;
    const WITH_ANY_BLOCK: u32 = 64;
    let registers = register_budget(used);
    let spare_registers = register_budget((used + FOR_CHECKS).min(WITH_ANY_BLOCK)).saturating_sub(registers);
    Options { block, registers, spare_registers, calls_by_pointer: false, mirrors_constants }
}

impl LoadedTwin {
    /// Only a twin with no variables can be linked before its kernel's own module is loaded.
    pub fn link_early(&mut self, context: &Context) {
        self.links.take_if(|links| self.plan.variables.is_empty() && context.link(*links, &self.plan, &[]).is_ok());
    }
}

impl Twin {
    fn serves(&self, shape: Shape, stream: Option<Handle>) -> bool {
        self.mirror.as_ref().is_none_or(|mirror| Some(mirror.stream) == stream)
            && self
                .plan
                .proved_for_block
                .is_none_or(|most| shape.block.iter().zip(most).all(|(size, most)| *size <= most))
            && !(shape.is_cooperative() && self.plan.has_spare_registers)
    }

    /// Copies the settings that the program has given its kernel.
    pub fn follow(&self, original: Handle) {
        for attribute in attribute::SETTABLE {
            let Ok(value) = function_attribute(original, attribute) else { continue };
            if function_attribute(self.function, attribute) != Ok(value) {
                _ = driver::cuFuncSetAttribute(self.function, attribute, value as i32);
            }
            if attribute == attribute::MAX_DYNAMIC_SHARED {
                self.max_dynamic_shared.store(value, Relaxed);
            }
        }
    }

    pub fn allows(&self, dynamic_shared: u32) -> bool {
        dynamic_shared <= self.max_dynamic_shared.load(Relaxed)
    }
}

impl KnownKernel {
    pub fn unload_twins(&self) {
        for twin in lock(&self.twins).loaded.drain(..) {
            _ = driver::in_context(self.context, || driver::cuModuleUnload(twin.module));
        }
    }
}

impl Gpu {
    /// `stream` is `None` for a launch that does not run now, or whose stream has no handle of its own.
    pub(crate) fn twin(&self, known: &KnownKernel, shape: Shape, stream: Option<Handle>) -> Option<Arc<Twin>> {
        let mut twins = lock(&known.twins);
        let is_valid = shape.block.iter().zip(limits::BLOCK).all(|(size, most)| (1..=most).contains(size));
        if twins.unchecked || !is_valid {
            return None;
        }
        if let Some(twin) = twins.loaded.iter().find(|twin| twin.serves(shape, stream)) {
            return Some(twin.clone());
        }
        let (block, stream) = if twins.loaded.is_empty() { (shape.block, stream) } else { (limits::BLOCK, None) };
        match driver::despite_capture(|| self.make_twin(known, block, stream, shape.is_cooperative())) {
            Ok(twin) => twins.loaded.push(Arc::new(twin)),
            Err(why) => {
                drop(twins);
                self.leave_unchecked(known, why);
                return None;
            }
        }
        twins.loaded.last().cloned()
    }

    pub(crate) fn leave_unchecked(&self, known: &KnownKernel, why: Reason) {
        lock(&known.twins).unchecked = true;
        (self.config.observer)().gap(Shortfall::Unchecked(Subject::Kernel(demangle(&known.name)), why));
    }

    fn rewritten(&self, source: &Source, kernel: &str, options: Options) -> Result<Rewritten, Reason> {
        let path = self.config.cache.as_ref().map(|cache| cache::path(cache, source.digest(), kernel, options));
        if let Some(cached) = path.as_deref().and_then(cache::load) {
            return Ok(cached);
        }
        let made = rewrite(source.module()?, kernel, options)?;
        path.and_then(|path| cache::store(&path, &made));
        Ok(made)
    }

    /// Loads it into the current context.
    pub(crate) fn load_twin(&self, source: &Source, kernel: &str, options: Options) -> Result<LoadedTwin, Reason> {
        let Rewritten { ptx, plan, architecture } = self.rewritten(source, kernel, options)?;
        let by_pointer = || self.rewritten(source, kernel, Options { calls_by_pointer: true, ..options });
        let module = load(&text(&ptx)?).or_else(|_| load(&text(&by_pointer()?.ptx)?))?;
        let name = text(kernel)?;
        let function =
            get(|function| driver::cuModuleGetFunction(function, module, Text::of(&name))).map_err(driver_failed)?;
        Ok(LoadedTwin { plan: plan.into(), architecture, module, function, links: Some(address_in(module, LINKS)?) })
    }

    /// A variable in the kernel's own module.
    fn variable(&self, known: &KnownKernel, name: &str) -> Result<Object, Reason> {
        let kind = ObjectKind::GlobalVariable(name.into());
        let missing = || Reason::VariableNotFound { variable: demangle(name) };
        let name = CString::new(name).map_err(|_| missing())?;
        let module = get(|module| driver::cuFuncGetModule(module, known.function)).map_err(driver_failed)?;
        let (mut address, mut size) = (0, 0);
        let (address_out, size_out) = (Out::to(&mut address), Out::to(&mut size));
        let library = known.owner.as_ref().filter(|(_, source)| source.is_library).map(|(library, _)| *library);
        library
            .map_or(Err(Error::NOT_FOUND), |library| {
                driver::cuLibraryGetManaged(address_out, size_out, library, Text::of(&name))
            })
            .or_else(|_| driver::cuModuleGetGlobal_v2(address_out, size_out, module, Text::of(&name)))
            .map_err(|_| missing())?;
        lock(&self.blocks).open(address, size);
        Ok(Object { kind, base: address, size })
    }

    fn make_twin(
        &self,
        known: &KnownKernel,
        block: [u32; 3],
        stream: Option<Handle>,
        is_cooperative: bool,
    ) -> Result<Twin, Reason> {
        if !self.selects(&known.name) {
            return Err(Reason::Deselected);
        }
        let (_, source) = known.owner.as_ref().ok_or(Reason::ModuleNotSeen)?;
        source.units.as_ref().map_err(Clone::clone)?;
        let used = function_attribute(known.function, attribute::REGISTERS).map_err(driver_failed)?;
        let mut options = options_for(used, block, stream.is_some());
        // All of such a launch's blocks must be resident at once.
        options.spare_registers *= u32::from(!is_cooperative);
        let context = self.with_room(|| self.context(known.context)).map_err(driver_failed)?;
        let ahead = lock(&context.loaded_ahead).remove(&(source.digest(), known.name.clone(), options));
        let load_now = || {
            let cache = self.config.cache.as_ref().filter(|_| self.ahead.has(source));
            let list =
                |_: &_| _ = cache.map(|cache| cache::note_launched(cache, source.digest(), &known.name, options));
            self.load_twin(source, &known.name, options).inspect(list)
        };
        let LoadedTwin { plan, architecture, module, function, links } = ahead.map_or_else(load_now, Ok)?;
        let running = function_attribute(known.function, attribute::PTX_ARCHITECTURE).map_err(driver_failed)?;
        if architecture != Some(running) {
            return Err(Reason::BuiltDifferently { architecture: running.to_string() });
        }
        let variables = plan.variables.iter().map(|name| self.variable(known, name)).collect::<Result<Vec<_>, _>>()?;
        let mirrored = |&index: &usize| {
            Ok([address_in(module, &plan.variables[index])?, variables[index].base, variables[index].size])
        };
        let mirrored = plan.mirrored.iter().map(mirrored).collect::<Result<Vec<_>, Reason>>()?;
        let mirror = stream.filter(|_| !mirrored.is_empty()).map(|stream| Mirror::new(stream, mirrored));
        links.map_or(Ok(()), |links| context.link(links, &plan, &variables)).map_err(driver_failed)?;
        if !plan.unchecked.is_empty() {
            let what = Subject::Instructions { opcodes: plan.unchecked.clone(), kernel: demangle(&known.name) };
            (self.config.observer)().gap(Shortfall::Unchecked(what, Reason::UncheckedAddresses));
        }
        let twin = Twin { function, plan, context, variables, mirror, module, max_dynamic_shared: AtomicU32::new(0) };
        twin.follow(known.function);
        lock(&self.code).add_twin(function, known);
        Ok(twin)
    }
}

fn text(text: &str) -> Result<CString, Reason> {
    CString::new(text).map_err(|_| driver_failed(Error::INVALID_PTX))
}

fn address_in(module: Handle, variable: &str) -> Result<u64, Reason> {
    let name = text(variable)?;
    get(|address| driver::cuModuleGetGlobal_v2(address, Out::NULL, module, Text::of(&name))).map_err(driver_failed)
}

fn load(ptx: &CStr) -> Result<Handle, Reason> {
    const ERROR_LOG_AND_ITS_SIZE: [u32; 2] = [5, 6];
    let mut log = [0u8; 512];
    // The driver stores the length of its log in the place of the size.
    let mut values = [log.as_mut_ptr() as usize, log.len() - 1];
    let (options, values) = (In::of(&ERROR_LOG_AND_ITS_SIZE), In::at(values.as_mut_ptr() as u64));
    get(|module| driver::cuModuleLoadDataEx(module, In::of(ptx.to_bytes_with_nul()), 2, options, values)).map_err(
        |error| {
            let first_line =
                String::from_utf8_lossy(log.split(|byte| matches!(byte, 0 | b'\n')).next().unwrap_or_default());
            Reason::RewrittenPtxRefused { error: format!("{error:?}"), log: first_line.into_owned() }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::register_budget;

    #[test]
    fn the_register_budget_never_costs_a_resident_warp() {
        let warps = |registers: u32| (512 / registers.next_multiple_of(8)).min(16);
        for used in 1..=255 {
            let budget = register_budget(used);
            assert!(budget >= used && warps(budget) == warps(used), "{used} gave {budget}");
            assert!(budget == 255 || warps(budget + 1) < warps(used), "{used} could have more than {budget}");
        }
    }
}
