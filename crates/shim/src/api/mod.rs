//! CUDA's C entry points, by topic. Each decodes its arguments and hands them on.

mod errors;
mod unsupported;
mod unsupported_names;

use std::sync::OnceLock;

use crate::entry::Export;

static TOPICS: &[&&[Export]] = &[&errors::EXPORTS, &unsupported_names::EXPORTS];

/// The address of the entry point with this exact symbol, if CUDA has one.
pub(crate) fn entry_point(symbol: &str) -> Option<usize> {
    static SORTED: OnceLock<Vec<&Export>> = OnceLock::new();
    let sorted = SORTED.get_or_init(|| {
        let mut exports: Vec<&Export> = TOPICS.iter().flat_map(|topic| topic.iter()).collect();
        exports.sort_unstable_by_key(|export| export.0);
        exports
    });
    sorted.binary_search_by_key(&symbol, |export| export.0).ok().map(|index| sorted[index].1 as usize)
}
