//! Remembers where each module and kernel handle came from, so that a launch can find its PTX.

use std::ffi::{CStr, OsStr};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use cuvet_abi::Out;
use cuvet_fault::Survey;
use cuvet_gap::Reason;
use cuvet_ops::{Handle, Kernel, Parameter, Result, is_nvidia_library};
use cuvet_ptx::Module;
use cuvet_ptx::image::{Image, LoadError, NoPtx, Ptx};
use rustc_hash::FxHashMap;

use crate::driver::{self, get};
use crate::gpu::{Gpu, lock};
use crate::replay::KernelReplays;
use crate::twin::Twins;

pub type Units = std::result::Result<Vec<Ptx<'static>>, Reason>;

/// The PTX of one module or library.
pub struct Source {
    pub units: Units,
    pub is_library: bool,
    parsed: OnceLock<std::result::Result<Arc<Module>, LoadError>>,
    digest: OnceLock<u64>,
    surveys: Mutex<FxHashMap<String, Option<Survey>>>,
}

impl Source {
    pub fn new(units: Units, is_library: bool) -> Arc<Source> {
        Arc::new(Source {
            units,
            is_library,
            parsed: OnceLock::new(),
            digest: OnceLock::new(),
            surveys: Mutex::default(),
        })
    }

    pub fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| digest(self.units.as_deref().unwrap_or_default()))
    }

    pub fn survey(&self, kernel: &str) -> Option<Survey> {
        lock(&self.surveys).entry(kernel.to_owned()).or_insert_with(|| self.module().ok()?.survey(kernel)).clone()
    }

    pub fn module(&self) -> std::result::Result<&Arc<Module>, Reason> {
        let units = self.units.as_ref().map_err(Clone::clone)?;
        let parse =
            || Ok(cuvet_ptx::link(units.iter().map(Ptx::module).collect::<std::result::Result<_, _>>()?)?.into());
        self.parsed.get_or_init(parse).as_ref().map_err(|error| Reason::UnreadablePtx(error.clone().into()))
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// One kernel in one context.
pub struct KnownKernel {
    pub name: String,
    pub context: Handle,
    pub function: Handle,
    /// The module or library that holds it, if cuvet saw that loaded.
    pub owner: Option<(Handle, Arc<Source>)>,
    pub described: Mutex<Option<Arc<Kernel>>>,
    pub twins: Mutex<Twins>,
    pub(crate) replays: KernelReplays,
}

#[derive(Default)]
pub struct LoadedModules {
    /// By module or library.
    pub sources: FxHashMap<Handle, Arc<Source>>,
    /// The library and name of each context-free kernel handle.
    pub kernels: FxHashMap<Handle, (Handle, String)>,
    /// The module or library of each function handle, and its name.
    pub functions: FxHashMap<Handle, (Handle, String)>,
    /// The library behind each module that was taken from one.
    pub libraries: FxHashMap<Handle, Handle>,
    /// The inputs so far of each link in progress.
    pub links: FxHashMap<Handle, Vec<std::result::Result<Ptx<'static>, Reason>>>,
    /// The inputs of each finished link, by the digest of its cubin.
    pub linked: FxHashMap<u64, Units>,
    /// The function and the kernel handle that each twin stands in for.
    pub originals: FxHashMap<Handle, (Handle, Handle)>,
    /// By context and by the handle that the program launches.
    known: FxHashMap<(Handle, Handle), Arc<KnownKernel>>,
}

impl LoadedModules {
    /// Lets the address of a host stub stand for its kernel.
    pub fn alias(&mut self, stub: Handle, known: &Arc<KnownKernel>) {
        self.known.insert((known.context, stub), known.clone());
    }

    pub fn add_twin(&mut self, twin: Handle, known: &KnownKernel) {
        let owner = known.owner.as_ref().map(|(owner, _)| *owner);
        let kernel = self.kernels.iter().find(|(_, (library, name))| Some(*library) == owner && *name == known.name);
        self.originals.insert(twin, (known.function, kernel.map_or(Handle::NULL, |(kernel, _)| *kernel)));
    }

    pub fn forget_context(&mut self, context: Handle) {
        self.known.retain(|_, known| known.context != context);
        self.originals.retain(|_, (function, _)| self.known.values().any(|known| known.function == *function));
    }

    /// Forgets a module or library, and gives its kernels.
    pub fn unload(&mut self, owner: Handle) -> Vec<Arc<KnownKernel>> {
        self.sources.remove(&owner);
        self.kernels.retain(|_, (library, _)| *library != owner);
        self.functions.retain(|_, (holder, _)| *holder != owner);
        self.libraries.retain(|_, library| *library != owner);
        let is_gone = |known: &KnownKernel| known.owner.as_ref().is_none_or(|(holder, _)| *holder == owner);
        let gone: Vec<_> = self.known.extract_if(|_, known| is_gone(known)).map(|(_, known)| known).collect();
        self.originals.retain(|_, (function, _)| !gone.iter().any(|known| known.function == *function));
        gone
    }
}

/// The PTX of an image, copied, since the program may free the image once it is loaded.
pub fn choose(image: std::result::Result<Image, NoPtx>) -> std::result::Result<Ptx<'static>, Reason> {
    let architecture = driver::architecture().unwrap_or(u32::MAX);
    let ptx = image
        .and_then(|image| image.ptx(architecture))
        .map_err(|why| Reason::NoUsablePtx { why: why.into(), architecture })?;
    if let Some(architecture) = ptx.unmatched_target() {
        return Err(Reason::BuiltDifferently { architecture });
    }
    Ok(ptx.into_owned())
}

/// The executable or shared library that is loaded at `address`.
pub fn file_holding(address: *const u8) -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, `dladdr` takes any address, and the name that it gives is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address.cast(), &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

pub fn parameters(query: fn(Handle, usize, Out<u64>, Out<u64>) -> Result<()>, handle: Handle) -> Vec<Parameter> {
    let parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        query(handle, index, Out::to(&mut offset), Out::to(&mut size)).ok()?;
        Some(Parameter { offset: offset as u32, size: size as u32 })
    };
    (0..).map_while(parameter).collect()
}

impl Gpu {
    pub(crate) fn loaded(&self, owner: Handle, is_library: bool, image: std::result::Result<Image, NoPtx>) {
        let bytes = image.as_ref().map_or(&[][..], Image::bytes);
        let prepared = self.ahead.source(bytes).filter(|_| is_library);
        let linked = || {
            let code = lock(&self.code);
            (!code.linked.is_empty()).then(|| code.linked.get(&digest(bytes)).cloned()).flatten()
        };
        let chosen = || match file_holding(bytes.as_ptr()).is_some_and(|file| is_nvidia_library(&file)) {
            true => Err(Reason::NvidiaLibrary),
            false => choose(image).map(|ptx| vec![ptx]),
        };
        let source = prepared.unwrap_or_else(|| Source::new(linked().unwrap_or_else(chosen), is_library));
        // The handle may have been another's, in a context that is gone.
        let mut code = lock(&self.code);
        if code.sources.contains_key(&owner) {
            code.unload(owner);
        }
        code.sources.insert(owner, source);
    }

    /// The kernel behind a function or kernel handle, in the current context. A handle that cuvet has not seen handed
    /// out is put to the driver only if `is_handle`, since it may be the address of a host stub.
    pub(crate) fn known(&self, handle: Handle, is_handle: bool) -> Option<Arc<KnownKernel>> {
        let context = self.live_context()?;
        let code = lock(&self.code);
        if let Some(known) = code.known.get(&(context, handle)) {
            return Some(known.clone());
        }
        let (kernel, function) = (code.kernels.get(&handle).cloned(), code.functions.get(&handle).cloned());
        drop(code);
        let as_kernel = || driver::despite_capture(|| get(|function| driver::cuKernelGetFunction(function, handle)));
        let (function, owner, name) = match (kernel, function) {
            (Some((library, name)), _) => (as_kernel().ok()?, library, name),
            (_, Some((owner, name))) => (handle, owner, name),
            _ if !is_handle => return None,
            _ => match (
                get(|module| driver::cuFuncGetModule(module, handle)),
                driver::name(driver::cuFuncGetName, handle),
            ) {
                (Ok(module), Ok(name)) => (handle, module, name),
                _ => {
                    let library = get(|library| driver::cuKernelGetLibrary(library, handle)).unwrap_or_default();
                    (as_kernel().ok()?, library, driver::name(driver::cuKernelGetName, handle).ok()?)
                }
            },
        };
        let mut code = lock(&self.code);
        let owner = code.libraries.get(&owner).copied().unwrap_or(owner);
        let known = code.known.get(&(context, function)).cloned().unwrap_or_else(|| {
            let owner = code.sources.get(&owner).map(|source| (owner, source.clone()));
            Arc::new(KnownKernel {
                name,
                context,
                function,
                owner,
                described: Mutex::default(),
                twins: Mutex::default(),
                replays: KernelReplays::default(),
            })
        });
        code.known.extend([handle, function].map(|handle| ((context, handle), known.clone())));
        Some(known)
    }
}
