//! Answers the checker's questions, from cuvet's own books or from the driver.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cuvet_abi::memory::{memory_type, pointer_attribute};
use cuvet_abi::{In, Out};
use cuvet_host::pages::{self, PAGE};
use cuvet_ops::{Address, CallId, Device, Extent, Handle, Kernel, MemoryKind, Stream, Variable, limits};

use crate::code::parameters;
use crate::driver::{self, attribute, function_attribute, get};
use crate::gpu::{Gpu, lock};

/// The memory around `address`, as the driver knows it.
pub fn driver_extent(address: Address) -> Option<Extent> {
    use pointer_attribute::{IS_MANAGED, MEMORY_TYPE, RANGE_SIZE, RANGE_START};
    let (wanted, mut values) = ([MEMORY_TYPE, IS_MANAGED, RANGE_START, RANGE_SIZE], [0u64; 4]);
    let outputs = values.each_mut().map(|value| Out::to(value).cast::<u8>());
    driver::cuPointerGetAttributes(4, In::of(&wanted), In::of(&outputs), address).ok()?;
    let [place, managed, base, size] = values;
    let kind = match place as u32 {
        0 => return None,
        _ if managed != 0 => MemoryKind::Managed,
        memory_type::HOST => MemoryKind::Pinned,
        _ => MemoryKind::Device,
    };
    Some(Extent { base, size, kind })
}

/// Whether a page of managed memory shows in the page map once the host has used it. The block is never freed, since
/// that would wait for the device.
fn try_managed_page() -> Option<bool> {
    const ATTACH_GLOBAL: u32 = 1;
    const CONCURRENT_MANAGED_ACCESS: u32 = 89;
    // Without that, a launch takes every managed page from the host.
    let device = get(driver::cuCtxGetDevice).ok()? as i32;
    get(|has| driver::cuDeviceGetAttribute(has, CONCURRENT_MANAGED_ACCESS, device)).ok().filter(|has| *has != 0)?;
    let page = get(|base| driver::cuMemAllocManaged(base, 2 << 20, ATTACH_GLOBAL)).ok()?.next_multiple_of(PAGE);
    Out::at(page).set(1u8).ok()?;
    Some(pages::were_used(page..page + PAGE))
}

impl Gpu {
    /// Calls a function of the runtime that maps a host address to a device one.
    fn ask_runtime(&self, name: &str, host: Address) -> Option<u64> {
        let function = (self.config.runtime_function)(host, name)?;
        // SAFETY: both functions that are asked for take a place for their answer, and a host address.
        let function = unsafe { std::mem::transmute::<usize, extern "C" fn(&mut u64, Address) -> u32>(function) };
        let mut answer = 0;
        (driver::despite_capture(|| function(&mut answer, host)) == 0).then_some(answer)
    }

    /// A kernel handle can be described before any context exists, as at a program's first launch.
    fn describe_without_context(&self, kernel: Handle) -> Option<Arc<Kernel>> {
        let (_, name) = lock(&self.code).kernels.get(&kernel)?.clone();
        let parameters = parameters(driver::cuKernelGetParamInfo, kernel);
        let (max_dynamic_shared, max_threads) = (u32::MAX.into(), limits::THREADS_PER_BLOCK);
        Some(Arc::new(Kernel { name, parameters, max_dynamic_shared, max_threads, ..Kernel::default() }))
    }
}

impl Device for Gpu {
    fn failure(&self) -> cuvet_ops::Failure {
        self.find_failure()
    }

    fn current_context(&self) -> Option<Handle> {
        driver::current_context()
    }

    fn primary_context(&self, device: u32) -> Option<Handle> {
        let state = |active| driver::cuDevicePrimaryCtxGetState(device as i32, Out::to(&mut 0), active);
        get(state).ok().filter(|active| *active != 0)?;
        let context = get(|context| driver::cuDevicePrimaryCtxRetain(context, device as i32)).ok()?;
        _ = driver::cuDevicePrimaryCtxRelease_v2(device);
        Some(context)
    }

    fn device_of(&self, context: Handle) -> Option<u32> {
        driver::in_context(context, || get(driver::cuCtxGetDevice)).ok()
    }

    fn kernel(&self, function: Handle) -> Option<Arc<Kernel>> {
        let by_stub = || {
            let known = self.known(Handle(self.ask_runtime("cudaGetFuncBySymbol", function.0)?), true)?;
            lock(&self.code).alias(function, &known);
            Some(known)
        };
        let Some(known) = self.known(function, false).or_else(by_stub) else {
            return self.describe_without_context(function);
        };
        let ask = |attribute| driver::despite_capture(|| function_attribute(known.function, attribute)).ok();
        let mut described = lock(&known.described);
        let max_dynamic_shared = match *described {
            Some(_) => function_attribute(known.function, attribute::MAX_DYNAMIC_SHARED).ok(),
            None => ask(attribute::MAX_DYNAMIC_SHARED),
        };
        if let Some(max_dynamic_shared) = max_dynamic_shared.map(u64::from)
            && described.as_ref().is_none_or(|kernel| kernel.max_dynamic_shared != max_dynamic_shared)
        {
            *described = Some(Arc::new(Kernel {
                name: known.name.clone(),
                parameters: parameters(driver::cuFuncGetParamInfo, known.function),
                static_shared: ask(attribute::STATIC_SHARED)?.into(),
                max_dynamic_shared,
                max_threads: ask(attribute::MAX_THREADS)?,
                registers: ask(attribute::REGISTERS),
                ..Kernel::default()
            }));
        }
        described.clone()
    }

    fn survey(&self, function: Handle) -> Option<cuvet_fault::Survey> {
        // A program's first launch may come before any context.
        let without_context = || {
            let code = lock(&self.code);
            let (library, name) = code.kernels.get(&function)?;
            Some((code.sources.get(library)?.clone(), name.clone()))
        };
        let (source, name) = match self.known(function, false) {
            Some(known) => (known.owner.as_ref()?.1.clone(), known.name.clone()),
            None => without_context()?,
        };
        source.survey(&name)
    }

    fn symbol(&self, symbol: Address) -> Option<Variable> {
        // Asking the runtime about anything but a real symbol would set the program's last error.
        let (name, size) = lock(&self.variables).get(&symbol)?.clone();
        Some(Variable { name, size, address: self.ask_runtime("cudaGetSymbolAddress", symbol)? })
    }

    fn memory_at(&self, address: Address) -> Option<Extent> {
        let block = lock(&self.blocks).around(address);
        match block {
            Some(block) if block.freed && block.pooled => driver_extent(address),
            Some(block) if block.freed || address >= block.base + block.size => None,
            Some(block) => Some(Extent { base: block.base, size: block.size, kind: block.kind }),
            None => driver_extent(address),
        }
    }

    fn aliased_arrays(&self, function: Handle) -> Option<cuvet_fault::AliasedArrays> {
        let known = self.known(function, false)?;
        let (module, name) = (known.owner.as_ref()?.1.module().ok()?, &known.name);
        cuvet_ptx::analysis::aliased_arrays(module, name)
    }

    fn graph_calls(&self, executable: Handle) -> Vec<CallId> {
        self.suspect_calls(executable)
    }

    fn maps_managed_pages_on_use(&self) -> bool {
        static ANSWER: OnceLock<bool> = OnceLock::new();
        *ANSWER.get_or_init(|| try_managed_page().unwrap_or(false))
    }

    fn array_element_size(&self, array: Handle) -> Option<u64> {
        let descriptor = get(|descriptor| driver::cuArray3DGetDescriptor_v2(descriptor, array)).ok()?;
        let (_, channel_bytes) = descriptor.channels.channel()?;
        Some((channel_bytes * descriptor.channels.channels).into())
    }

    fn is_capturing(&self, stream: Stream) -> bool {
        match stream {
            _ if self.captures.load(Relaxed) == 0 => false,
            Stream::Legacy | Stream::GraphNode => false,
            Stream::PerThread => driver::is_capturing(driver::PER_THREAD_STREAM),
            Stream::Created(handle) => driver::is_capturing(handle),
        }
    }
}
