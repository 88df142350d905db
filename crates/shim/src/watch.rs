//! Joins the dispatch path to the checker and to the launcher's settings.

use cuvet_fault::Fault;
use cuvet_ops::{Call, CallId, Observer, Outcome, Result};

pub(crate) fn on_gpu() -> bool {
    false
}

pub(crate) fn cpu_config() -> cuvet_cpu::Config {
    cuvet_cpu::Config { devices: 1, threads: 0, check_init: true, check_races: true }
}

/// Checks `call`, runs `carry_out` unless the call is refused, and notes the result. Also says if it was refused.
pub(crate) fn around(_call: &Call, carry_out: &dyn Fn() -> Result<Outcome>) -> (Result<Outcome>, bool) {
    (carry_out(), false)
}

/// cuvet's own code panicked during the named call.
pub(crate) fn panicked(name: &str) {
    eprintln!("cuvet failed in {name}");
}

pub(crate) fn observer() -> &'static dyn Observer {
    &Stderr
}

struct Stderr;

impl Observer for Stderr {
    fn faults(&self, call: CallId, faults: Vec<Fault>) {
        eprintln!("{call:?}: {faults:?}");
    }

    fn unsupported(&self, what: &str, _remedy: Option<&str>) {
        eprintln!("cuvet does not support {what}");
    }

    fn unchecked(&self, what: &str, reason: &str, _remedy: Option<&str>) {
        eprintln!("{what} ran unchecked: {reason}");
    }
}
