//! The executable and the libraries that are loaded now.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::binary::Binary;

/// One loaded object.
pub struct Image {
    name: PathBuf,
    /// What the loader added to the file's addresses.
    pub bias: u64,
    pub span: Range<u64>,
    segments: Vec<Segment>,
    pub(crate) eh_frame_hdr: Option<Range<u64>>,
    binary: OnceLock<&'static Binary>,
    pub(crate) is_frameworks: OnceLock<bool>,
}

struct Segment {
    range: Range<u64>,
    writable: bool,
}

static LOADED: RwLock<Vec<Arc<Image>>> = RwLock::new(Vec::new());

impl Image {
    pub fn is_executable(&self) -> bool {
        self.name.as_os_str().is_empty()
    }

    pub fn binary(&self) -> &'static Binary {
        self.binary.get_or_init(|| {
            if self.is_executable() {
                let link = Path::new("/proc/self/exe");
                Binary::open(link, link.read_link().unwrap_or_default())
            } else {
                Binary::open(&self.name, std::path::absolute(&self.name).unwrap_or_default())
            }
        })
    }

    /// The end of the segment that holds `address`, and whether it may be written.
    pub(crate) fn segment(&self, address: u64) -> Option<(u64, bool)> {
        let segment = self.segments.iter().find(|segment| segment.range.contains(&address))?;
        Some((segment.range.end, segment.writable))
    }

    /// # Safety
    /// `info` comes from `dl_iterate_phdr`, which has not returned yet.
    unsafe fn describe(info: &libc::dl_phdr_info) -> Option<Image> {
        // SAFETY: the loader gives a name that ends in NUL and `dlpi_phnum` headers.
        let (name, headers) = unsafe {
            (CStr::from_ptr(info.dlpi_name), std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let range = |header: &libc::Elf64_Phdr| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr);
            start..start + header.p_memsz
        };
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        let segments: Vec<_> = of_type(libc::PT_LOAD)
            .map(|header| Segment { range: range(header), writable: header.p_flags & libc::PF_W != 0 })
            .collect();
        Some(Image {
            name: OsStr::from_bytes(name.to_bytes()).into(),
            bias: info.dlpi_addr,
            span: segments.first()?.range.start..segments.last()?.range.end,
            segments,
            eh_frame_hdr: of_type(libc::PT_GNU_EH_FRAME).next().map(range),
            binary: OnceLock::new(),
            is_frameworks: OnceLock::new(),
        })
    }
}

/// Asks the loader what is loaded now, and returns the images that were not there before.
pub fn refresh() -> Vec<Arc<Image>> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: `refresh` passes its vector, and the loader a valid description.
        unsafe { (*found.cast::<Vec<Image>>()).extend(Image::describe(&*info)) };
        0
    }
    let mut found: Vec<Image> = Vec::new();
    // SAFETY: `visit` takes its last argument for the vector that it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found.sort_unstable_by_key(|image| image.span.start);

    let mut loaded = LOADED.write();
    let before = std::mem::take(&mut *loaded);
    let mut added = Vec::new();
    for image in found {
        let known =
            find_in(&before, image.span.start).filter(|known| known.span == image.span && known.name == image.name);
        loaded.push(known.cloned().unwrap_or_else(|| {
            added.push(Arc::new(image));
            added[added.len() - 1].clone()
        }));
    }
    let some_left = loaded.len() - added.len() < before.len();
    drop(loaded);
    if some_left {
        crate::unwind::forget_rules();
        crate::stack::forget_addresses();
    }
    added
}

fn find_in(images: &[Arc<Image>], address: u64) -> Option<&Arc<Image>> {
    let image = images[..images.partition_point(|image| image.span.start <= address)].last()?;
    image.span.contains(&address).then_some(image)
}

/// The image that holds `address`, as of the last [`refresh`].
pub fn containing(address: u64) -> Option<Arc<Image>> {
    find_in(&LOADED.read(), address).cloned()
}

pub fn executable() -> Option<Arc<Image>> {
    LOADED.read().iter().find(|image| image.is_executable()).cloned()
}

/// The calling thread's block of thread-local storage that holds `address`, and the image that it belongs to.
pub(crate) fn thread_locals_around(address: u64) -> Option<(Range<u64>, Arc<Image>)> {
    /// The address, and then the block with an address in its image.
    type Search = (u64, Option<(Range<u64>, u64)>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the caller passes its search, and the loader a valid description with `dlpi_phnum` headers.
        let (info, (address, found)) = unsafe { (&*info, &mut *search.cast::<Search>()) };
        // SAFETY: as above.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let start = info.dlpi_tls_data as u64;
        let storage = headers.iter().find(|header| start != 0 && header.p_type == libc::PT_TLS);
        let block = storage.map(|header| (start..start + header.p_memsz, info.dlpi_phdr as u64));
        *found = block.filter(|(block, _)| block.contains(address));
        found.is_some().into()
    }
    let mut search: Search = (address, None);
    // SAFETY: `visit` takes its last argument for the search that it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1.and_then(|(block, inside)| Some((block, containing(inside)?)))
}

/// Whether the program may get heap memory in a way that the allocator's hooks do not see.
pub(crate) fn may_pass_the_allocator_by() -> bool {
    const WAYS: [&str; 8] = [
        "__libc_malloc",
        "__libc_calloc",
        "__libc_realloc",
        "__libc_memalign",
        "__libc_valloc",
        "__libc_pvalloc",
        "sbrk",
        "brk",
    ];
    let (images, own) = (LOADED.read().clone(), own().map(|own| own.span.start));
    let mut others = images.iter().filter(|image| Some(image.span.start) != own);
    others.any(|image| WAYS.iter().any(|name| image.binary().imports(name.as_bytes())))
}

/// The images as of the last [`refresh`].
pub fn all() -> Vec<Arc<Image>> {
    LOADED.read().clone()
}

/// The image that holds cuvet's own code.
pub fn own() -> Option<&'static Image> {
    static OWN: OnceLock<Option<Arc<Image>>> = OnceLock::new();
    OWN.get_or_init(|| containing(own as *const () as u64)).as_deref()
}
