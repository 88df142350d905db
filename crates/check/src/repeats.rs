//! On a GPU, lets a launch skip the rules if they have just seen one like it. A kernel of a few microseconds would
//! otherwise spend more time with them than on the device.
//!
//! Only its grid and its small numbers may differ, and any other call ends the series. So a repeat meets the same blocks
//! as before, and the host has waited for nothing since.

use cuvet_ops::{Call, Handle, Launch, Op, Parameter, Stream};
use parking_lot::Mutex;

use crate::checker::Checker;
use crate::ledger::Work;

/// A loop may take turns between so many launches.
const MOST_KNOWN: usize = 8;

#[derive(Default)]
pub(crate) struct Repeats(Mutex<Vec<Known>>);

struct Known {
    form: Form,
    arguments: Vec<u8>,
    times: u64,
    /// Set once the rules have seen it twice.
    work: Option<Work>,
}

type Form = (Handle, Option<u64>, [u32; 3], u64);

fn form(launch: &Launch) -> Form {
    (launch.function, launch.site, launch.block, launch.dynamic_shared)
}

impl Known {
    fn is(&self, launch: &Launch) -> bool {
        let is_same = |&Parameter { offset, size }: &Parameter| {
            let bytes = offset as usize..(offset + size) as usize;
            size < 8 || self.arguments.get(bytes.clone()) == launch.arguments.get(bytes)
        };
        self.form == form(launch) && launch.kernel.as_ref().is_some_and(|kernel| kernel.parameters.iter().all(is_same))
    }
}

/// With no `<<<>>>`, only a look at the stack tells one site from another.
fn plain_launch<'a>(checker: &Checker, call: &'a Call) -> Option<&'a Launch<'a>> {
    let Op::Launch(launch) = &call.op else { return None };
    let is_plain = launch.site.is_some() && launch.stream == Stream::Legacy && !cuvet_host::python::is_present();
    (is_plain && !checker.order.has_streams() && !checker.settings().trace).then_some(launch)
}

/// Whether the call is such a repeat. If so, it has been entered in the ledger.
pub(crate) fn admit(checker: &Checker, call: &Call) -> bool {
    if !checker.on_gpu() || matches!(call.op, Op::LastError { .. }) {
        return false;
    }
    let mut all = checker.repeats.0.lock();
    let Some(launch) = plain_launch(checker, call) else {
        all.clear();
        return false;
    };
    let Some(known) = all.iter_mut().find(|known| known.is(launch)) else {
        (all.len() == MOST_KNOWN).then(|| all.remove(0));
        all.push(Known { form: form(launch), arguments: launch.arguments.to_vec(), times: 1, work: None });
        return false;
    };
    known.times += 1;
    // Some rules look again at these.
    let Some(work) = known.work.clone().filter(|_| !known.times.is_power_of_two()) else { return false };
    drop(all);
    // A pool's blocks and the pages that are watched change with no call of CUDA's, or with every launch.
    let is_settled = !checker.clients.has_pools() && !cuvet_host::tripwire::is_wanted();
    let again = || Work { call: call.id, site: work.site, launch: work.launch.map(|it| it.again(launch).into()) };
    (is_settled && launch.has_valid_shape()).then(|| checker.ledger.lock().add_work(again(), false)).is_some()
}

/// The rules have seen the call, and it has succeeded.
pub(crate) fn note(checker: &Checker, call: &Call) -> Option<()> {
    let launch = plain_launch(checker, call).filter(|_| checker.on_gpu())?;
    let mut all = checker.repeats.0.lock();
    let known = all.iter_mut().find(|known| known.times > 1 && known.is(launch))?;
    known.work = checker.ledger.lock().work(call.id).cloned();
    Some(())
}

/// A call has been made that no rule sees.
pub(crate) fn forget(checker: &Checker) {
    checker.repeats.0.lock().clear();
}
