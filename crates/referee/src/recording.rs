//! What the GPU computed, in full and in the compact form that the project keeps.
//!
//! Both are a series of entries: the digest of a case's name, a length, and that many bytes. A full entry is the
//! case's outcome. A compact one is the outcome's digest, unless the case is approximate and needs the values.

use std::collections::HashMap;

use crate::tolerance::Tolerance;
use crate::{Case, digest};

pub struct Recording<'a>(HashMap<u64, &'a [u8]>);

pub fn entry(case: &Case, bytes: &[u8]) -> Vec<u8> {
    [&digest(case.name.as_bytes()).to_le_bytes()[..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

pub fn compact(case: &Case, outcome: &[u8]) -> Vec<u8> {
    match Tolerance::of(case) {
        Some(_) => outcome.to_vec(),
        None => digest(&settled(case, outcome)).to_le_bytes().to_vec(),
    }
}

/// Leaves out the sum or product of two double-precision NaNs. Which payload wins depends on the order in which the
/// assembler happens to put the operands.
fn settled(case: &Case, outcome: &[u8]) -> Vec<u8> {
    let mut outcome = outcome.to_vec();
    let commutes = ["add.", "sub.", "mul.", "fma.", "mad."].iter().any(|opcode| case.name.starts_with(opcode));
    if commutes && case.name.contains(".f64") {
        let nans = |thread| case.operands(thread).into_iter().filter(|bits| f64::from_bits(*bits).is_nan()).count();
        outcome
            .chunks_mut(8)
            .enumerate()
            .filter(|(thread, _)| nans(*thread) > 1)
            .for_each(|(_, result)| result.fill(0));
    }
    outcome
}

impl<'a> Recording<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Recording<'a>> {
        let mut entries = HashMap::new();
        while let Some((name, rest)) = bytes.split_first_chunk() {
            let (length, rest) = rest.split_first_chunk()?;
            let (entry, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            entries.insert(u64::from_le_bytes(*name), entry);
            bytes = rest;
        }
        bytes.is_empty().then_some(Recording(entries))
    }

    pub fn get(&self, case: &Case) -> Option<&'a [u8]> {
        self.0.get(&digest(case.name.as_bytes())).copied()
    }

    /// Holds an outcome to this compact recording. With the full one, a mismatch also names the operands.
    pub fn judge(&self, case: &Case, outcome: &[u8], full: Option<&Recording>) -> Result<(), String> {
        let recorded = self.get(case).ok_or("it was never recorded")?;
        let differences = match Tolerance::of(case) {
            Some(tolerance) => {
                differences(case, recorded, outcome, |expected, actual| tolerance.allows(expected, actual))
            }
            None if recorded == compact(case, outcome) => return Ok(()),
            None => match full.and_then(|full| full.get(case)) {
                Some(expected) => differences(case, &settled(case, expected), &settled(case, outcome), |_, _| false),
                None => return Err("the results differ".to_owned()),
            },
        };
        match differences.len() {
            0 => Ok(()),
            count => {
                let examples: Vec<_> = differences.into_iter().step_by(count.div_ceil(4)).collect();
                Err(format!("{count} results differ\n{}", examples.join("\n")))
            }
        }
    }
}

fn differences(case: &Case, expected: &[u8], actual: &[u8], allows: impl Fn(u64, u64) -> bool) -> Vec<String> {
    let sizes = if case.result_sizes.is_empty() { &[4][..] } else { &case.result_sizes };
    let (mut found, mut start) = (Vec::new(), 0);
    for (index, size) in sizes.iter().cycle().enumerate() {
        let number = |bytes: &[u8]| Some(crate::number(bytes.get(start..start + size)?));
        let (thread, result) = (index / sizes.len(), index % sizes.len());
        let Some(expected) = number(expected) else { break };
        match number(actual) {
            Some(actual) if actual == expected || allows(expected, actual) => {}
            actual => {
                let operands: Vec<u64> = case.operands(thread).into_iter().take(6).collect();
                found.push(format!(
                    "  thread {thread} result {result} of {operands:x?}: GPU {expected:x}, cuvet {actual:x?}"
                ));
            }
        }
        start += size;
    }
    found
}
