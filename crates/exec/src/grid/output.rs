//! The text that a launch prints. It is held back and put in block order, so that every run prints the same.

use super::Grid;

/// As much as CUDA's own buffer holds by default.
const CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Output {
    texts: Vec<(u64, Vec<u8>)>,
    held: usize,
    assertion_bytes: usize,
}

impl Grid<'_> {
    pub fn print(&self, block: u64, text: Vec<u8>) {
        let mut output = self.output.lock();
        output.held += text.len().max(1);
        output.texts.push((block, text));
        if output.held > CAPACITY {
            drop(output);
            self.flush_output();
        }
    }

    pub fn print_assertion(&self, line: &str) {
        let mut output = self.output.lock();
        output.assertion_bytes += line.len();
        if output.assertion_bytes <= CAPACITY {
            self.environment.print_assertion(line.as_bytes());
        }
    }

    pub(super) fn flush_output(&self) {
        let mut output = self.output.lock();
        if std::mem::take(&mut output.held) > 0 {
            output.texts.sort_by_key(|(block, _)| *block);
            self.environment.print(&output.texts.drain(..).flat_map(|(_, text)| text).collect::<Vec<u8>>());
        }
    }
}
