//! Special registers, such as `%tid.x` and `%clock`.

use std::sync::LazyLock;
use std::time::Instant;

use super::{Lowered, Lowering, Unsupported};
use crate::block::{Block, Linear};
use crate::code::{Action, Class, Life, Reg, Regs, Step};
use crate::grid::{CLOCK_MEGAHERTZ, MULTIPROCESSORS};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

impl<'a> Lowering<'a> {
    pub(super) fn special(&mut self, name: &'a str) -> Lowered<Reg> {
        let known = self.draft.block_registers;
        let constant = match name {
            "ctaid.x" | "clusterid.x" => return Ok(known.index[0]),
            "ctaid.y" | "clusterid.y" => return Ok(known.index[1]),
            "ctaid.z" | "clusterid.z" => return Ok(known.index[2]),
            "smid" => return Ok(known.multiprocessor),
            "clock" | "clock64" => return Ok(self.timer(name == "clock64", |ns| ns * CLOCK_MEGAHERTZ / 1000)),
            "clock_hi" => return Ok(self.timer(false, |ns| (ns * CLOCK_MEGAHERTZ / 1000) >> 32)),
            "globaltimer" | "globaltimer_lo" => return Ok(self.timer(name == "globaltimer", |ns| ns)),
            "globaltimer_hi" => return Ok(self.timer(false, |ns| ns >> 32)),
            "nsmid" => MULTIPROCESSORS,
            "nwarpid" => 64,
            // Without a cluster launch, each block is a cluster of one.
            "cluster_nctaid.x" | "cluster_nctaid.y" | "cluster_nctaid.z" | "cluster_nctarank" => 1,
            "cluster_ctaid.x" | "cluster_ctaid.y" | "cluster_ctaid.z" | "cluster_ctarank" | "envreg0" => 0,
            "reserved_smem_offset_0" | "reserved_smem_offset_1" => self.reserved_shared_address()?,
            _ => return self.invariant(name),
        };
        Ok(self.constant(Class::Narrow, constant))
    }

    fn timer(&mut self, wide: bool, from_nanoseconds: fn(u64) -> u64) -> Reg {
        let result = self.temporary(if wide { Class::Wide } else { Class::Narrow });
        self.custom(&[result], &[], move |block, step| {
            block.spin.note_clock();
            block.assign(
                step.results[0],
                from_nanoseconds(START.elapsed().as_nanos() as u64 + block.grid.skipped_time()),
            );
        });
        result
    }

    fn invariant(&mut self, name: &'a str) -> Lowered<Reg> {
        if let Some(&known) = self.specials.get(name) {
            return Ok(known);
        }
        let set = invariant(name).ok_or_else(|| Unsupported(format!("the special register `%{name}`")))?;
        let register = self.new_register(if name == "gridid" { Class::Wide } else { Class::Narrow }, Life::Fixed, 0);
        let (results, sources) = ([register][..].into(), Regs::new());
        self.draft.prologue.push(Step { action: Action::Invariant(set), results, sources, site: self.site });
        self.specials.insert(name, register);
        Ok(register)
    }
}

fn invariant(name: &str) -> Option<fn(&mut Block, Reg)> {
    Some(match name {
        "tid.x" => {
            |block, to| block.regs.set_linear(to, Linear { base: 0, dx: u64::from(block.shape.width > 1), dy: 0 })
        }
        "tid.y" => |block, to| match block.launch.block {
            [_, height, 1] => block.regs.set_linear(to, Linear { base: 0, dx: 0, dy: u64::from(height > 1) }),
            _ => thread_axis(block, to, 1),
        },
        "tid.z" => |block, to| if block.launch.block[2] == 1 { block.assign(to, 0) } else { thread_axis(block, to, 2) },
        "ntid.x" => |block, to| block.assign(to, block.launch.block[0].into()),
        "ntid.y" => |block, to| block.assign(to, block.launch.block[1].into()),
        "ntid.z" => |block, to| block.assign(to, block.launch.block[2].into()),
        "nctaid.x" | "nclusterid.x" => |block, to| block.assign(to, block.launch.grid[0].into()),
        "nctaid.y" | "nclusterid.y" => |block, to| block.assign(to, block.launch.grid[1].into()),
        "nctaid.z" | "nclusterid.z" => |block, to| block.assign(to, block.launch.grid[2].into()),
        "laneid" => |block, to| block.assign_each(to, |_, lane| lane as u64 % 32),
        "warpid" => |block, to| block.assign_each(to, |_, lane| lane as u64 / 32),
        "lanemask_eq" => |block, to| block.assign_each(to, |_, lane| 1 << (lane % 32)),
        "lanemask_lt" => |block, to| block.assign_each(to, |_, lane| (1 << (lane % 32)) - 1),
        "lanemask_le" => |block, to| block.assign_each(to, |_, lane| (2 << (lane % 32)) - 1),
        "lanemask_gt" => |block, to| block.assign_each(to, |_, lane| !1 << (lane % 32)),
        "lanemask_ge" => |block, to| block.assign_each(to, |_, lane| !0 << (lane % 32)),
        "gridid" => |block, to| block.assign(to, block.grid.number),
        "dynamic_smem_size" => |block, to| block.assign(to, block.launch.dynamic_shared.into()),
        "total_smem_size" => |block, to| {
            let fixed: u64 = block.code.shared.iter().filter_map(|variable| variable.size).sum();
            block.assign(to, fixed + u64::from(block.launch.dynamic_shared));
        },
        // Cooperative groups find the workspace of a grid-wide barrier here.
        "envreg1" => |block, to| block.assign(to, block.grid.workspace >> 32),
        "envreg2" => |block, to| block.assign(to, block.grid.workspace),
        _ => return None,
    })
}

fn thread_axis(block: &mut Block, to: Reg, axis: usize) {
    block.assign_each(to, |block, lane| block.shape.thread(lane)[axis].into());
}
