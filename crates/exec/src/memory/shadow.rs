//! Which bytes of a piece of memory have been written, and where the others' garbage came from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use cuvet_fault::Written;

use super::OutOfMemory;
use super::buffer::Buffer;
use super::details::{CHUNK, Details};
use super::host_writes::HostWrites;
use super::origins::Origin;

/// One bit a byte, plus details for only those bytes that a kernel filled with garbage.
pub(crate) struct Shadow {
    defined: Buffer,
    size: u64,
    /// The number of bytes that are not wholly defined. At zero, accesses skip the shadow.
    missing: AtomicU64,
    details: OnceLock<Option<Details>>,
    has_details: AtomicBool,
    /// The origin of the latest computed garbage that was stored.
    latest_computed: AtomicU32,
    /// Only one thread ever uses it, so it needs no locked instructions.
    private: bool,
    /// For managed memory. The bits learn of the host's writes only when a byte seems unwritten.
    host: Option<Box<HostWrites>>,
}

/// The state of one byte.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct ByteState {
    pub undefined_bits: u8,
    /// [`Origin::NONE`] until a load has read the byte.
    pub origin: Origin,
    /// Tells this garbage from other garbage. Zero until a kernel stores it.
    pub identity: u32,
}

impl ByteState {
    pub const DEFINED: ByteState = ByteState { undefined_bits: 0, origin: Origin::NONE, identity: 0 };
    pub const UNTOUCHED: ByteState = ByteState { undefined_bits: 0xff, origin: Origin::NONE, identity: 0 };
}

/// The words at the ends of a range of bytes, each with the range's bits in it (perhaps none), and those between.
#[inline(always)]
fn split(offset: u64, len: u64) -> ([(usize, u64); 2], Range<usize>) {
    let (first, last) = ((offset / 64) as usize, ((offset + len) / 64) as usize);
    let (head, tail) = (!0u64 << (offset % 64), !(!0u64 << ((offset + len) % 64)));
    match (first == last, head) {
        (true, _) => ([(first, head & tail), (last, 0)], 0..0),
        (false, u64::MAX) => ([(first, 0), (last, tail)], first..last),
        (false, _) => ([(first, head), (last, tail)], first + 1..last),
    }
}

/// The words of a bitmap that a range of bytes covers, in order, each with the range's bits in it.
#[inline]
pub fn words_of(offset: u64, len: u64) -> impl Iterator<Item = (usize, u64)> {
    let ([head, tail], whole) = split(offset, len);
    [head].into_iter().chain(whole.map(|word| (word, !0))).chain([tail]).filter(|&(_, bits)| bits != 0)
}

/// A shadow's bits, for loops over the lanes of an access. Each method takes fewer than 64 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Bitmap<'a>(&'a [AtomicU64]);

impl Bitmap<'_> {
    pub fn as_ptr(self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    /// The first word of a range, and the range's bits in that word and in the next.
    #[inline(always)]
    fn locate(offset: u64, len: u64) -> (usize, u64, u64) {
        let (bits, shift) = ((1u64 << len) - 1, offset % 64);
        ((offset / 64) as usize, bits << shift, bits >> 1 >> (63 - shift))
    }

    #[inline(always)]
    pub fn has_few(self, offset: u64, len: u64) -> bool {
        let (word, bits, more) = Bitmap::locate(offset, len);
        !self.0[word].load(Relaxed) & bits == 0 && (more == 0 || !self.0[word + 1].load(Relaxed) & more == 0)
    }

    /// Only for a private shadow. Gives the number of new bytes, which [`Shadow::count_gained`] must be told.
    #[inline(always)]
    pub fn add_few(self, offset: u64, len: u64) -> u64 {
        let add = |word: &AtomicU64, bits: u64| {
            let old = word.load(Relaxed);
            word.store(old | bits, Relaxed);
            u64::from((bits & !old).count_ones())
        };
        let (word, bits, more) = Bitmap::locate(offset, len);
        add(&self.0[word], bits) + if more == 0 { 0 } else { add(&self.0[word + 1], more) }
    }
}

impl Shadow {
    pub fn undefined(size: u64, private: bool) -> Result<Shadow, OutOfMemory> {
        let defined = Buffer::zeroed(size.div_ceil(64) * 8)?;
        Ok(Shadow {
            defined,
            size,
            missing: size.into(),
            details: OnceLock::new(),
            has_details: false.into(),
            latest_computed: 0.into(),
            private,
            host: None,
        })
    }

    pub(super) fn shared_with(self, host: HostWrites) -> Shadow {
        Shadow { host: Some(Box::new(host)), ..self }
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the buffer is aligned, zeroed, this long, and only ever used as these atomics.
        unsafe { std::slice::from_raw_parts(self.defined.data().cast(), self.defined.len() as usize / 8) }
    }

    #[inline]
    pub fn bitmap(&self) -> Bitmap<'_> {
        Bitmap(self.words())
    }

    pub fn is_private(&self) -> bool {
        self.private
    }

    fn details(&self) -> Option<&Details> {
        self.details.get().filter(|_| self.has_details.load(Relaxed))?.as_ref()
    }

    /// The offset and length of each chunk, and whether it has ever held garbage.
    fn chunks(&self) -> impl Iterator<Item = (u64, u64, bool)> {
        let details = self.details();
        (0..self.size).step_by(CHUNK as usize).map(move |start| {
            let is_detailed = details.is_some_and(|it| it.has_any_in_chunk(start));
            (start, CHUNK.min(self.size - start), is_detailed)
        })
    }

    fn detailed_chunks(&self) -> impl Iterator<Item = (u64, u64, bool)> {
        self.has_details.load(Relaxed).then(|| self.chunks()).into_iter().flatten().filter(|chunk| chunk.2)
    }

    /// With `keeps_garbage`, only the bytes that nothing has written.
    pub fn define_all(&self, keeps_garbage: bool) {
        for (start, len, is_detailed) in self.chunks() {
            match is_detailed && keeps_garbage {
                true => self.blank_bytes(start, len).for_each(|byte| self.define(byte, 1)),
                false => self.define(start, len),
            }
        }
    }

    /// Defines the bytes in which a kernel has stored garbage.
    pub fn drop_garbage(&self) {
        for (start, len, _) in self.detailed_chunks() {
            let garbage = self.holes(start, len).filter(|&hole| self.get(hole) != ByteState::UNTOUCHED);
            garbage.for_each(|byte| self.define(byte, 1));
        }
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.missing.load(Relaxed) == 0
    }

    #[inline]
    pub fn is_defined(&self, offset: u64, len: u64) -> bool {
        self.is_marked(offset, len)
            || self.host.as_ref().is_some_and(|host| {
                host.tell(self, offset, len);
                self.is_marked(offset, len)
            })
    }

    /// The bytes of a range that neither a kernel nor a copy has written, with garbage or otherwise.
    pub(super) fn blank_bytes(&self, offset: u64, len: u64) -> impl Iterator<Item = u64> {
        let details = self.details();
        self.holes(offset, len).filter(move |&hole| details.is_none_or(|it| it.get(hole) == ByteState::UNTOUCHED))
    }

    #[inline]
    pub(super) fn is_marked(&self, offset: u64, len: u64) -> bool {
        let words = self.words();
        let (ends, whole) = split(offset, len);
        ends.iter().all(|&(word, bits)| bits == 0 || words[word].load(Relaxed) & bits == bits)
            && words[whole].iter().all(|word| word.load(Relaxed) == !0)
    }

    #[inline]
    pub fn define(&self, offset: u64, len: u64) {
        let words = self.words();
        let (ends, whole) = split(offset, len);
        let mut gained = 0;
        for (word, bits) in ends.into_iter().filter(|&(word, bits)| bits != 0 && !words[word].load(Relaxed) & bits != 0)
        {
            let old = words[word].load(Relaxed);
            if self.private {
                words[word].store(old | bits, Relaxed);
            }
            gained +=
                (bits & !if self.private { old } else { words[word].fetch_or(bits, Relaxed) }).count_ones() as u64;
        }
        // Another thread can touch these words only in a race, which at worst hides uninitialised bytes.
        for word in &words[whole] {
            match word.load(Relaxed) {
                u64::MAX => continue,
                0 => gained += 64,
                old => gained += u64::from(old.count_zeros()),
            }
            word.store(!0, Relaxed);
        }
        self.count_gained(gained);
    }

    #[inline]
    pub fn count_gained(&self, gained: u64) {
        if self.private {
            self.missing.store(self.missing.load(Relaxed) - gained, Relaxed);
        } else if gained > 0 {
            self.missing.fetch_sub(gained, Relaxed);
        }
    }

    /// Makes a range as it was when the memory was new.
    pub fn forget(&self, offset: u64, len: u64) {
        self.clear(offset, len);
        if let Some(details) = self.details() {
            details.forget(offset, len);
        }
    }

    /// Makes all of a private shadow as it was when it was new.
    pub fn reset(&self) {
        if self.has_details.load(Relaxed) {
            self.forget(0, self.size);
            self.has_details.store(false, Relaxed);
        } else if self.missing.load(Relaxed) != self.size {
            self.words().iter().for_each(|word| word.store(0, Relaxed));
            self.missing.store(self.size, Relaxed);
        }
    }

    fn clear(&self, offset: u64, len: u64) {
        let words = self.words();
        for (word, bits) in words_of(offset, len).filter(|&(word, bits)| words[word].load(Relaxed) & bits != 0) {
            let lost = words[word].fetch_and(!bits, Relaxed) & bits;
            self.missing.fetch_add(lost.count_ones().into(), Relaxed);
        }
    }

    pub fn get(&self, offset: u64) -> ByteState {
        if self.is_defined(offset, 1) {
            return ByteState::DEFINED;
        }
        self.details().map_or(ByteState::UNTOUCHED, |details| details.get(offset))
    }

    pub fn set(&self, offset: u64, state: ByteState) {
        match state {
            ByteState::UNTOUCHED => self.forget(offset, 1),
            ByteState { undefined_bits: 0, .. } => self.define(offset, 1),
            _ => self.store_garbage(offset, 1, state.origin, |details| details.set(offset, state)),
        }
    }

    /// Stores values of `size` bytes side by side, each garbage throughout.
    #[inline]
    pub fn spoil(&self, offset: u64, size: u64, identities: impl ExactSizeIterator<Item = u32>, origin: Origin) {
        let len = identities.len() as u64 * size;
        self.store_garbage(offset, len, origin, |details| details.fill(offset, size, identities, origin));
    }

    #[inline]
    fn store_garbage(&self, offset: u64, len: u64, origin: Origin, describe: impl FnOnce(&Details)) {
        // With no room for the details, garbage passes as defined: a miss costs less than a false alarm.
        let Some(details) = self.details.get_or_init(|| Details::new(self.size)) else {
            return self.define(offset, len);
        };
        describe(details);
        if origin.is_computed() {
            self.latest_computed.store(origin.bits(), Relaxed);
        }
        self.has_details.store(true, Relaxed);
        self.clear(offset, len);
    }

    /// Whether surely nothing has written any byte of a range.
    pub fn is_untouched(&self, offset: u64, len: u64) -> bool {
        self.host.is_none() && !self.has_details.load(Relaxed) && self.count_defined(offset, len) == 0
    }

    /// The offsets of the bytes in a range that are not wholly defined.
    fn holes(&self, offset: u64, len: u64) -> impl Iterator<Item = u64> {
        let words = self.words();
        words_of(offset, len).flat_map(move |(word, bits)| {
            let holes = bits & !words[word].load(Relaxed);
            (u64::from(holes.trailing_zeros())..64)
                .filter(move |bit| holes >> bit & 1 == 1)
                .map(move |bit| word as u64 * 64 + bit)
        })
    }

    /// The origin of each byte in a range that holds something computed from garbage.
    pub fn computed(&self, offset: u64, len: u64) -> impl Iterator<Item = Origin> {
        let len = if self.has_details.load(Relaxed) { len } else { 0 };
        self.holes(offset, len).map(|hole| self.get(hole).origin).filter(|origin| origin.is_computed())
    }

    /// For each origin of computed garbage, the offset of its first byte.
    pub fn first_computed(&self) -> BTreeMap<Origin, u64> {
        let mut firsts = BTreeMap::new();
        let holes = self.detailed_chunks().flat_map(|(start, len, _)| self.holes(start, len));
        for (origin, hole) in holes.map(|hole| (self.get(hole).origin, hole)).filter(|(it, _)| it.is_computed()) {
            firsts.entry(origin).or_insert(hole);
        }
        firsts
    }

    /// If no byte is defined and some were computed from garbage, the origin of those.
    pub fn only_garbage(&self) -> Option<Origin> {
        let latest = Origin::from_bits(self.latest_computed.load(Relaxed));
        (latest.is_computed() && self.missing.load(Relaxed) == self.size).then_some(latest)
    }

    /// Gives a range the states of a range of `source`, which may overlap it.
    pub fn copy_from(&self, offset: u64, source: &Shadow, from: u64, len: u64) {
        const STEP: u64 = 64;
        if source.is_complete() || source.is_defined(from, len) {
            return self.define(offset, len);
        }
        let backwards = std::ptr::eq(self, source) && offset > from;
        let steps = len.div_ceil(STEP);
        for step in 0..steps {
            let at = STEP * if backwards { steps - 1 - step } else { step };
            let len = STEP.min(len - at);
            if source.is_defined(from + at, len) {
                self.define(offset + at, len);
            } else if !source.has_details.load(Relaxed) && source.count_defined(from + at, len) == 0 {
                self.forget(offset + at, len);
            } else {
                let mut states = [ByteState::DEFINED; STEP as usize];
                (0..len).for_each(|byte| states[byte as usize] = source.get(from + at + byte));
                (0..len).for_each(|byte| self.set(offset + at + byte, states[byte as usize]));
            }
        }
    }

    fn count_defined(&self, offset: u64, len: u64) -> u64 {
        let words = self.words();
        words_of(offset, len).map(|(word, bits)| u64::from((words[word].load(Relaxed) & bits).count_ones())).sum()
    }

    pub fn written(&self, offset: u64, len: u64) -> Written {
        let whole = len == self.size;
        Written {
            bytes: if whole { len.saturating_sub(self.missing.load(Relaxed)) } else { self.count_defined(offset, len) },
            prefix: self.holes(offset, len).next().map_or(len, |hole| hole - offset),
        }
    }
}
