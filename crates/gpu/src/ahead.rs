//! Does earlier, in calls that are slow anyway, what would otherwise delay each kernel's first launch.
//!
//! The cache lists the twins that earlier runs of the same code needed, and those are loaded when the context is made.
//! Nothing is compiled on a guess, since the driver compiles one module at a time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cuvet_ptx::image::Image;

use crate::code::{Source, choose};
use crate::gpu::{Gpu, lock};
use crate::{cache, driver};

/// A program need not launch all that it did before.
const MOST_TIME: Duration = Duration::from_millis(200);
const MOST_THREADS: usize = 16;
const MOST_ALLOCATIONS: u32 = 64;

#[derive(Default)]
pub(crate) struct Ahead {
    is_waiting: AtomicBool,
    images: Mutex<Vec<Arc<Expected>>>,
    allocations: AtomicU32,
}

struct Expected {
    image: Image<'static>,
    source: OnceLock<Arc<Source>>,
}

impl Expected {
    fn source(&self) -> &Arc<Source> {
        self.source.get_or_init(|| Source::new(choose(Ok(self.image.clone())).map(|ptx| vec![ptx]), true))
    }
}

impl Ahead {
    /// The PTX of an expected image, for the library that the runtime makes of it.
    pub fn source(&self, image: &[u8]) -> Option<Arc<Source>> {
        let expected = lock(&self.images).iter().find(|it| it.image.bytes().as_ptr() == image.as_ptr()).cloned()?;
        Some(expected.source().clone())
    }

    pub fn has(&self, source: &Arc<Source>) -> bool {
        lock(&self.images).iter().filter_map(|expected| expected.source.get()).any(|own| Arc::ptr_eq(own, source))
    }
}

impl Gpu {
    /// The runtime will load this image of the program's executable.
    pub fn expect(&self, image: Image<'static>) {
        if self.config.check_kernels || self.config.replay.is_some() {
            lock(&self.ahead.images).push(Arc::new(Expected { image, source: OnceLock::new() }));
            self.ahead.is_waiting.store(true, Relaxed);
        }
    }

    /// Comes after a call that needs a context.
    pub(crate) fn load_ahead(&'static self) -> Option<()> {
        (self.ahead.is_waiting.load(Relaxed) && self.captures.load(Relaxed) == 0).then_some(())?;
        let (handle, deadline) = (self.live_context()?, Instant::now() + MOST_TIME);
        self.ahead.is_waiting.swap(false, Relaxed).then_some(())?;
        let images = lock(&self.ahead.images).clone();
        let listed = images.iter().map(|expected| expected.source()).flat_map(|source| {
            let twins = self.config.cache.iter().flat_map(|cache| cache::launched(cache, source.digest()));
            twins.filter(|(kernel, _)| self.selects(kernel)).map(move |(kernel, options)| (source, kernel, options))
        });
        for (source, kernel, options) in listed.take_while(|_| Instant::now() < deadline) {
            let context = driver::despite_capture(|| self.context(handle)).ok()?;
            source.survey(&kernel);
            if let Ok(mut loaded) = self.load_twin(source, &kernel, options) {
                loaded.link_early(&context);
                lock(&context.loaded_ahead).insert((source.digest(), kernel, options), loaded);
            }
        }
        Some(())
    }

    /// Comes after an allocation of device memory. While first launches are to come, they are spared its consequences.
    pub(crate) fn prepare_for_block(&'static self, size: u64) -> Option<()> {
        (self.ahead.allocations.load(Relaxed) < MOST_ALLOCATIONS && self.captures.load(Relaxed) == 0).then_some(())?;
        self.ahead.allocations.fetch_add(1, Relaxed);
        let context = self.current()?;
        let expected = Some(lock(&context.loaded_ahead).len()).filter(|twins| *twins > 0)?;
        context.refresh(&lock(&self.blocks).table).ok()?;
        self.config.replay.filter(|checks| checks.every_block.is_none())?;
        self.replays.pending.make_room(expected.min(MOST_THREADS));
        lock(&context.scratch).expect(size).ok()
    }
}
