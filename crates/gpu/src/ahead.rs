//! Does while a context is made, which is slow anyway, what would otherwise delay each kernel's first launch.
//!
//! The cache lists the twins that earlier runs of the same code needed, and those are loaded now. A first run compiles
//! the twins that do not depend on their launch, side by side.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cuvet_ops::Handle;
use cuvet_ptx::image::Image;

use crate::code::{Source, choose};
use crate::context::Context;
use crate::gpu::{Gpu, lock};
use crate::twin::options_for;
use crate::{Options, cache, driver};

/// A program need not launch all that it holds. So nothing more is begun after this time, nor is a long kernel guessed at.
const MOST_TIME: Duration = Duration::from_millis(200);
const MOST_GUESSED_BYTES: usize = 200 << 10;

#[derive(Default)]
pub(crate) struct Ahead {
    is_waiting: AtomicBool,
    images: Mutex<Vec<Arc<Expected>>>,
}

struct Expected {
    image: Image<'static>,
    source: OnceLock<Arc<Source>>,
}

struct Wanted {
    source: Arc<Source>,
    kernel: String,
    options: Options,
    is_guess: bool,
}

impl Expected {
    fn source(&self) -> &Arc<Source> {
        self.source.get_or_init(|| Source::new(choose(Ok(self.image.clone())).map(|ptx| vec![ptx]), true))
    }

    fn guesses(&self) -> Option<Vec<(String, Options)>> {
        let architecture = driver::architecture().ok()?;
        let counts = self.image.register_counts(architecture).filter(|counts| counts.architecture == architecture)?;
        let guess = |name: &str| Some((name.to_owned(), options_for(*counts.by_kernel.get(name)?, [1; 3], true)));
        Some(
            self.source()
                .module()
                .ok()?
                .functions
                .iter()
                .filter(|it| it.is_kernel)
                .filter_map(|it| guess(&it.name))
                .collect(),
        )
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
    pub(crate) fn prepare(&'static self) -> Option<()> {
        (self.ahead.is_waiting.load(Relaxed) && self.captures.load(Relaxed) == 0).then_some(())?;
        let (handle, deadline) = (self.live_context()?, Instant::now() + MOST_TIME);
        self.ahead.is_waiting.swap(false, Relaxed).then_some(())?;
        let (images, mut wanted) = (lock(&self.ahead.images).clone(), Vec::new());
        for expected in images.iter().take_while(|_| Instant::now() < deadline) {
            let source = expected.source();
            // Each first launch looks at its kernel's code.
            if source.module().is_err() {
                continue;
            }
            let listed = self.config.cache.as_ref().and_then(|cache| cache::launched(cache, source.digest()));
            let is_guess = listed.is_none();
            let kernels = listed.or_else(|| expected.guesses()).into_iter().flatten();
            let kernels = kernels.filter(|(kernel, _)| self.selects(kernel));
            wanted.extend(kernels.map(|(kernel, options)| Wanted {
                source: source.clone(),
                kernel,
                options,
                is_guess,
            }));
        }
        wanted.first()?;
        let context = driver::despite_capture(|| self.context(handle)).ok()?;
        self.config.replay.map(|_| self.replays.pending.make_room(2));
        self.load_all(handle, &context, &wanted, deadline);
        Some(())
    }

    fn load_all(&self, handle: Handle, context: &Context, wanted: &[Wanted], deadline: Instant) {
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(wanted) = wanted.get(next.fetch_add(1, Relaxed)).filter(|_| Instant::now() < deadline) {
                _ = driver::in_context(handle, || Ok(self.load_one(context, wanted)));
            }
        };
        let guesses = wanted.iter().filter(|wanted| wanted.is_guess).count();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(guesses);
        std::thread::scope(|scope| {
            // If no thread can be had, the others do its share.
            (1..threads)
                .for_each(|_| _ = std::thread::Builder::new().name("cuvet-twins".into()).spawn_scoped(scope, work));
            work();
        });
    }

    fn load_one(&self, context: &Context, Wanted { source, kernel, options, is_guess }: &Wanted) -> Option<()> {
        let rewritten = self.rewritten(source, kernel, *options).ok()?;
        let is_likely = rewritten.plan.proved_for_block.is_none() && rewritten.ptx.len() <= MOST_GUESSED_BYTES;
        let mut loaded = (is_likely || !is_guess).then(|| self.load_twin(source, kernel, *options, rewritten))?.ok()?;
        loaded.is_listed = !is_guess;
        lock(&context.loaded_ahead).entry((source.digest(), kernel.clone())).or_default().push(loaded);
        Some(())
    }
}
