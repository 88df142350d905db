//! The calls that a lane is inside of.

use smallvec::SmallVec;

use super::Block;
use crate::code::{Life, Reg, SiteId, Spot};

/// A report shows no deeper stack.
const MAX_CALLERS: usize = 64;

impl Block<'_> {
    #[inline]
    pub fn spot(&self, site: SiteId, lane: usize) -> Spot {
        if self.code.routines.len() == 1 { self.code.sites.spot(site, &[]) } else { self.spot_among_calls(site, lane) }
    }

    fn spot_among_calls(&self, site: SiteId, lane: usize) -> Spot {
        let mut callers: SmallVec<[SiteId; 16]> = SmallVec::new();
        let mut inner = site;
        while let Some(return_to) = self.code.routines[self.code.sites.get(inner).routine as usize].return_to
            && let Some(call) = self.code.calls.get(self.get(return_to, lane) as usize)
            && callers.len() < MAX_CALLERS
            // A recursive function knows only its latest caller, so the chain ends where it repeats.
            && !callers.contains(&call.site)
        {
            callers.push(call.site);
            inner = call.site;
        }
        self.code.sites.spot(site, &callers)
    }

    fn caller_saved(&self, routine: u32) -> impl DoubleEndedIterator<Item = Reg> + use<'_> {
        let registers = self.code.routines[routine as usize].registers.clone().map(Reg);
        registers.filter(|register| self.code.registers[register.index()].life != Life::Always)
    }

    /// Comes before a call that may enter `routine` again.
    pub fn save_registers(&mut self, routine: u32) {
        let mut saved = std::mem::take(&mut self.saved);
        saved.resize(self.shape.lanes, Vec::new());
        for lane in self.active.lanes() {
            saved[lane].extend(self.caller_saved(routine).map(|register| self.get(register, lane)));
        }
        self.saved = saved;
    }

    pub fn restore_registers(&mut self, routine: u32) {
        let active = self.active.clone();
        for register in self.caller_saved(routine).rev().collect::<Vec<_>>() {
            self.assign_each(register, |block, lane| block.saved[lane].pop().unwrap_or(0));
            self.taints.cleanse(register, &active);
        }
    }
}
