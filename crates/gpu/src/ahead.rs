//! Does while a context is made, which is slow anyway, what would otherwise delay each kernel's first launch.
//!
//! The cache lists the twins that earlier runs of the same code needed, and those are loaded now.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cuvet_ptx::image::Image;
use rustc_hash::FxHashMap;

use crate::code::{Source, choose};
use crate::gpu::{Gpu, lock};
use crate::{cache, driver};

/// A program need not launch all that it did before.
const MOST_TIME: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(crate) struct Ahead {
    is_waiting: AtomicBool,
    images: Mutex<Vec<Image<'static>>>,
    /// By the address of the image.
    sources: Mutex<FxHashMap<usize, Arc<Source>>>,
}

impl Ahead {
    /// The PTX of a library's image, if that has been read.
    pub fn source(&self, image: &[u8]) -> Option<Arc<Source>> {
        lock(&self.sources).get(&(image.as_ptr() as usize)).cloned()
    }

    pub fn has(&self, source: &Arc<Source>) -> bool {
        lock(&self.sources).values().any(|own| Arc::ptr_eq(own, source))
    }
}

impl Gpu {
    /// The runtime will load this image of the program's executable when it is first needed.
    pub fn expect(&self, image: Image<'static>) {
        if self.config.check_kernels || self.config.replay.is_some() {
            lock(&self.ahead.images).push(image);
            self.ahead.is_waiting.store(true, Relaxed);
        }
    }

    /// Comes after a call that needs a context.
    pub(crate) fn prepare(&'static self) -> Option<()> {
        (self.ahead.is_waiting.load(Relaxed) && self.captures.load(Relaxed) == 0).then_some(())?;
        let (handle, started) = (self.live_context()?, Instant::now());
        self.ahead.is_waiting.store(false, Relaxed);
        let images = std::mem::take(&mut *lock(&self.ahead.images));
        let in_time = || started.elapsed() < MOST_TIME;
        for image in images.into_iter().take_while(|_| in_time()) {
            let address = image.bytes().as_ptr() as usize;
            let Ok(ptx) = choose(Ok(image)) else { continue };
            let source = Source::new(Ok(vec![ptx]), true);
            lock(&self.ahead.sources).insert(address, source.clone());
            if !source.module().is_ok_and(|module| module.functions.iter().any(|function| function.is_kernel)) {
                continue;
            }
            let context = driver::despite_capture(|| self.context(handle)).ok()?;
            let listed = self.config.cache.iter().flat_map(|cache| cache::launched(cache, source.digest()));
            for (kernel, options) in listed.take_while(|_| in_time()) {
                if let Ok(loaded) = self.load_twin(&source, &kernel, options) {
                    lock(&context.loaded_ahead).insert((source.digest(), kernel, options), loaded);
                }
            }
            self.config.replay.map(|_| self.replays.pending.make_room());
        }
        Some(())
    }
}
