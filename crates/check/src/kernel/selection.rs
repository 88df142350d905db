//! `--kernel` and `--skip-kernel`: the kernels whose faults the user does not want to hear of.

use crate::site::demangle;
use cuvet_report::Settings;
use parking_lot::Mutex;
use regex_lite::Regex;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Selection(Mutex<FxHashMap<String, bool>>);

impl Selection {
    /// Whether a kernel is checked. `on_first_skip` runs once for each one that is not.
    pub fn includes(&self, settings: &Settings, kernel: &str, on_first_skip: impl FnOnce(&str)) -> bool {
        if settings.kernels.is_empty() && settings.skip_kernels.is_empty() {
            return true;
        }
        if let Some(&known) = self.0.lock().get(kernel) {
            return known;
        }
        let names = [demangle(kernel), cuvet_host::demangle_with_parameters(kernel), kernel.to_owned()];
        let matches = |patterns: &[String]| {
            patterns
                .iter()
                .filter_map(|text| Regex::new(text).ok())
                .any(|pattern| names.iter().any(|name| pattern.is_match(name)))
        };
        let is_included =
            (settings.kernels.is_empty() || matches(&settings.kernels)) && !matches(&settings.skip_kernels);
        if self.0.lock().insert(kernel.to_owned(), is_included).is_none() && !is_included {
            on_first_skip(&names[0]);
        }
        is_included
    }
}
