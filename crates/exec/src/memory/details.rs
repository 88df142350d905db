//! What garbage a kernel has stored in each byte. Whole values, the usual case, take one entry for four bytes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::buffer::Buffer;
use super::origins::Origin;
use super::shadow::ByteState;

/// Garbage is looked for only in the chunks of this many bytes that have ever held any.
pub const CHUNK: u64 = 4096;
/// The bits of a word's entry that say which of its bytes it stands for.
const ALL_BYTES: u64 = 0xf;
/// The word is the second of a value of eight bytes.
const UPPER_HALF: u64 = 0x10;

/// An entry has an identity, an origin and a low byte. That holds a byte's defined bits, or a word's flags.
pub struct Details {
    entries: Buffer,
    size: u64,
}

/// Changes a stored byte's identity by its place in its value, so that different places do not pass for each other.
pub fn place_in_value(byte: u64) -> u32 {
    (byte as u32).wrapping_mul(0x9e37_79b9)
}

#[inline(always)]
fn entry(identity: u32, origin: Origin, low: u64) -> u64 {
    u64::from(identity) << 32 | u64::from(origin.bits() << 8) | low
}

impl Details {
    pub fn new(size: u64) -> Option<Details> {
        let entries = Buffer::zeroed((size + size.div_ceil(4) + size.div_ceil(CHUNK)) * 8).ok()?;
        Some(Details { entries, size })
    }

    /// Those of bytes, of words and of chunks. A byte's own entry counts only where its word's does not stand for it.
    #[inline]
    fn tables(&self) -> [&[AtomicU64]; 3] {
        // SAFETY: the buffer is aligned, zeroed, this long, and only ever used as these atomics.
        let all = unsafe { std::slice::from_raw_parts(self.entries.data().cast(), self.entries.len() as usize / 8) };
        let (bytes, rest) = all.split_at(self.size as usize);
        let (words, chunks) = rest.split_at(self.size.div_ceil(4) as usize);
        [bytes, words, chunks]
    }

    pub fn has_any_in_chunk(&self, start: u64) -> bool {
        self.tables()[2][(start / CHUNK) as usize].load(Relaxed) != 0
    }

    fn mark_chunks(&self, offset: u64, len: u64) {
        let chunks = &self.tables()[2][(offset / CHUNK) as usize..(offset + len).div_ceil(CHUNK) as usize];
        chunks.iter().for_each(|chunk| chunk.store(1, Relaxed));
    }

    #[inline]
    pub fn get(&self, offset: u64) -> ByteState {
        let [bytes, words, _] = self.tables();
        let (word, place) = (words[offset as usize / 4].load(Relaxed), offset % 4);
        let (found, undefined_bits, mark) = if word >> place & 1 == 1 {
            (word, 0xff, place_in_value(place + if word & UPPER_HALF == 0 { 0 } else { 4 }))
        } else {
            let own = bytes[offset as usize].load(Relaxed);
            (own, !(own as u8), 0)
        };
        ByteState {
            undefined_bits,
            origin: Origin::from_bits(found as u32 >> 8),
            identity: (found >> 32) as u32 ^ mark,
        }
    }

    pub fn set(&self, offset: u64, state: ByteState) {
        self.put(offset, entry(state.identity, state.origin, u64::from(!state.undefined_bits)));
        self.mark_chunks(offset, 1);
    }

    /// Makes a range untouched.
    pub fn forget(&self, offset: u64, len: u64) {
        (offset..offset + len).for_each(|byte| self.put(byte, 0));
    }

    /// Writes only what changes, so that unused pages stay unmapped.
    #[inline]
    fn put(&self, offset: u64, own: u64) {
        let [bytes, words, _] = self.tables();
        let (byte, word, bit) = (&bytes[offset as usize], &words[offset as usize / 4], 1 << (offset % 4));
        if byte.load(Relaxed) != own {
            byte.store(own, Relaxed);
        }
        if word.load(Relaxed) & bit != 0 {
            word.fetch_and(!bit, Relaxed);
        }
    }

    /// Stores values of `size` bytes side by side, each garbage throughout.
    #[inline]
    pub fn fill(&self, offset: u64, size: u64, identities: impl ExactSizeIterator<Item = u32>, origin: Origin) {
        self.mark_chunks(offset, identities.len() as u64 * size);
        let words = &self.tables()[1][offset as usize / 4..];
        match (size, offset % 4) {
            (4, 0) => {
                words.iter().zip(identities).for_each(|(word, it)| word.store(entry(it, origin, ALL_BYTES), Relaxed))
            }
            (8, 0) => words.chunks_exact(2).zip(identities).for_each(|(pair, it)| {
                pair[0].store(entry(it, origin, ALL_BYTES), Relaxed);
                pair[1].store(entry(it, origin, ALL_BYTES | UPPER_HALF), Relaxed);
            }),
            _ => (offset..).step_by(size as usize).zip(identities).for_each(|(start, it)| {
                (0..size).for_each(|byte| self.put(start + byte, entry(it ^ place_in_value(byte), origin, 0)));
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_the_same_by_words_as_by_bytes_and_gives_up_single_bytes() {
        let (details, origin) = (Details::new(32).unwrap(), Origin::from_bits(6));
        let states = |start: u64| (start..start + 8).map(|byte| details.get(byte)).collect::<Vec<_>>();
        details.fill(0, 8, [77].into_iter(), origin);
        details.fill(17, 8, [77].into_iter(), origin);
        let mut expected = states(17);
        assert_eq!(states(0), expected);
        assert_eq!(expected[0], ByteState { undefined_bits: 0xff, origin, identity: 77 });

        (expected[1], expected[6]) = (ByteState { undefined_bits: 3, origin, identity: 5 }, ByteState::UNTOUCHED);
        details.set(1, expected[1]);
        details.forget(6, 1);
        assert_eq!(states(0), expected);
    }
}
