//! Work that writes a word of memory, or holds its stream until a word has a value.

use std::time::Duration;

use cuvet_ops::{Address, Error, Result};

use crate::{Cpu, Work, require};

const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// How a word must compare with the value that a stream waits for.
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    /// The difference, taken as signed, is not negative. So a counter may wrap.
    AtLeast,
    Equal,
    SharesABit,
    LacksABitInBoth,
}

impl Comparison {
    /// Both numbers stand in the top of their 64 bits, with `mask` marking the bits in use.
    fn holds(self, word: u64, value: u64, mask: u64) -> bool {
        match self {
            Comparison::AtLeast => word.wrapping_sub(value) as i64 >= 0,
            Comparison::Equal => word == value,
            Comparison::SharesABit => word & value != 0,
            Comparison::LacksABitInBoth => !(word | value) & mask != 0,
        }
    }
}

impl Cpu {
    fn check_word(&self, address: Address, size: usize) -> Result<()> {
        let block = self.block_at(address).ok_or(Error::INVALID_VALUE)?;
        require(address.is_multiple_of(size as u64) && address + size as u64 <= block.base + block.size)
    }

    /// `size` is 4 or 8.
    pub fn write_word_work(&'static self, address: Address, size: usize, value: u64) -> Result<Work> {
        self.check_word(address, size)?;
        Ok(Work::host(move |status| {
            // Memory that was freed since the call has no reader left.
            _ = status.map(|()| self.memory.write(address, &value.to_le_bytes()[..size]));
        }))
    }

    /// `size` is 4 or 8.
    pub fn await_word_work(&'static self, address: Address, size: usize, value: u64, how: Comparison) -> Result<Work> {
        self.check_word(address, size)?;
        let unused_bits = 64 - 8 * size;
        let must_wait = move || {
            let mut word = [0; 8];
            self.memory.read(address, &mut word[8 - size..]).is_ok()
                && !how.holds(u64::from_le_bytes(word), value << unused_bits, !0 << unused_bits)
        };
        Ok(Work::host(move |status| {
            while status.is_ok() && must_wait() && !self.observer.is_interrupted() {
                std::thread::sleep(POLL_INTERVAL);
            }
        }))
    }
}
