//! The accesses of one basic block that go through the same register, so that one comparison can serve them all.

use super::Window;
use crate::code::{Access, Action, BasicBlock, Intrinsic, Pc, Reg};

/// Each takes one of the processor's registers.
pub const MOST_BUNDLES: usize = 4;
const LEAST_MEMBERS: usize = 2;

pub struct Bundle {
    pub pc: Pc,
    pub base: Reg,
    /// By the index of their steps, in order. All are of one size.
    pub members: Vec<(u32, Access)>,
}

impl Bundle {
    pub fn size(&self) -> u64 {
        self.members[0].1.size()
    }

    fn offsets(&self) -> impl Iterator<Item = i64> {
        self.members.iter().map(|(_, access)| access.offset)
    }

    pub fn lowest_offset(&self) -> i64 {
        self.offsets().min().unwrap_or(0)
    }

    /// The window that the lowest member must be in for every member to be in its own, which `windows` has.
    pub fn window(&self, windows: &[Window]) -> Window {
        let own = |(_, access): &(u32, Access)| {
            let window = &windows[access.index as usize];
            (window.start.wrapping_add_signed(access.offset), window.plain, window.data)
        };
        let (first @ (base, plain, data), lowest) = (own(&self.members[0]), self.lowest_offset());
        if self.members.iter().any(|member| own(member) != first) {
            return Window::EMPTY;
        }
        let reach = (self.offsets().max().unwrap_or(0) - lowest) as u64 / self.size();
        Window { start: base.wrapping_sub(lowest as u64), plain: plain.saturating_sub(reach), data, ..Window::EMPTY }
    }
}

pub fn find_bundles(pc: Pc, block: &BasicBlock) -> Vec<Bundle> {
    let (mut open, mut ended) = (Vec::<Bundle>::new(), Vec::new());
    for (index, op) in (0..).zip(&block.ops) {
        match op.step.action {
            // It changes windows.
            Action::Intrinsic(Intrinsic::OpenFrame | Intrinsic::RestoreRegisters) => ended.append(&mut open),
            Action::Load(access) | Action::Store(access)
                if !access.shared && access.offset.unsigned_abs() < 1 << 24 =>
            {
                let fits = |bundle: &&mut Bundle| {
                    let distance = access.offset - bundle.members[0].1.offset;
                    (bundle.base, bundle.size(), distance % access.size() as i64) == (op.a, access.size(), 0)
                };
                match open.iter_mut().find(fits) {
                    Some(bundle) => bundle.members.push((index, access)),
                    None => open.push(Bundle { pc, base: op.a, members: vec![(index, access)] }),
                }
            }
            _ => {}
        }
        ended.extend(open.extract_if(.., |bundle| op.step.results.contains(&bundle.base)));
    }
    ended.append(&mut open);
    ended.retain(|bundle| bundle.members.len() >= LEAST_MEMBERS);
    ended.sort_by_key(|bundle| std::cmp::Reverse(bundle.members.len()));
    ended.truncate(MOST_BUNDLES);
    ended
}
