//! Moves whole registers to and from memory in which each eight lanes are neighbours, or all read one value.

use std::arch::x86_64::*;

use super::lanes::source;
use crate::access::{Realm, Target};
use crate::block::{Block, Form, Linear, bits};
use crate::code::{Access, Class, Reg};

/// Whether an access moves one whole register, and the lanes of each group of eight are evenly spaced.
#[inline(always)]
pub fn moves_rows(block: &Block, access: &Access, register: Reg, places: Linear) -> bool {
    let element = if block.regs.slot(register).class == Class::Wide { 8 } else { 4 };
    access.count == 1 && access.element == element && (block.shape.regular || block.shape.is_flat(places))
}

/// How far a step's next access is likely to be from this one, in memory that may not be in the cache.
/// A block's steps do not overlap as a plain loop's do, so without this each would wait for its bytes.
#[inline(always)]
pub fn next_distance(block: &mut Block, access: &Access, target: &Target, places: Linear) -> usize {
    if target.realm == Realm::Shared {
        return 0;
    }
    places.base.wrapping_sub(std::mem::replace(&mut block.objects.recent[access.index as usize].place, places.base))
        as usize
}

/// Calls `group` with the lane and memory of each eight lanes of the full warps, and `single` for all other lanes.
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
#[inline]
fn each_group(
    block: &Block,
    data: *mut u8,
    places: Linear,
    ahead: usize,
    group: impl Fn(usize, *mut u8),
    single: impl Fn(usize, *mut u8),
) {
    let shape = block.shape;
    let (dx, dy) = (places.dx as usize, places.dy as usize);
    // The distances to the other groups of a warp, and to the next warp unless the rows are longer than one.
    let (second, third, next) = match shape.width {
        _ if shape.is_flat(places) => (dx.wrapping_mul(8), dx.wrapping_mul(16), Some(dx.wrapping_mul(32))),
        8 => (dy, dy.wrapping_mul(2), Some(dy.wrapping_mul(4))),
        16 => (dx.wrapping_mul(8), dy, Some(dy.wrapping_mul(2))),
        width => (dx.wrapping_mul(8), dx.wrapping_mul(16), (width == 32).then_some(dy)),
    };
    macro_rules! whole_warp {
        ($lane:expr, $first:expr) => {{
            let (lane, first): (usize, *mut u8) = ($lane, $first);
            if ahead != 0 {
                _mm_prefetch::<_MM_HINT_T0>(first.wrapping_add(ahead).cast());
                _mm_prefetch::<_MM_HINT_T0>(first.wrapping_add(third).wrapping_add(ahead).cast());
            }
            group(lane, first);
            group(lane + 8, first.wrapping_add(second));
            group(lane + 16, first.wrapping_add(third));
            group(lane + 24, first.wrapping_add(third).wrapping_add(second));
        }};
    }
    if let (Some(next), warps @ 1..) = (next, block.whole_warps) {
        for warp in 0..warps {
            whole_warp!(warp * 32, data.wrapping_add(places.base as usize).wrapping_add(next.wrapping_mul(warp)));
        }
        return;
    }
    for warp in block.active.warps() {
        let first = data.wrapping_add(places.at(shape, warp * 32) as usize);
        match block.active.word(warp) {
            u32::MAX => whole_warp!(warp * 32, first),
            word => {
                let groups = [0, second, third, second.wrapping_add(third)];
                for bit in bits(word) {
                    single(
                        warp * 32 + bit,
                        first.wrapping_add(groups[bit / 8 % 4]).wrapping_add(dx.wrapping_mul(bit % 8)),
                    );
                }
            }
        }
    }
}

/// `T` is an element, and `V` eight of them.
///
/// # Safety
/// The places must be checked, with a `dx` of nothing or one element, and the register's class must be that of `T`.
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
#[inline]
pub unsafe fn load_rows<T: Copy, V>(
    block: &mut Block,
    result: Reg,
    data: *mut u8,
    places: Linear,
    ahead: usize,
    splat: impl Fn(T) -> V,
) {
    if block.is_protected(result) {
        block.regs.spill_rarely(result);
    }
    let slot = block.regs.slot_mut(result);
    slot.form = Form::Lanes;
    let to = slot.data.cast::<T>();
    // SAFETY: the caller vouches for the places, and the array is aligned and has all lanes.
    unsafe {
        let single = |lane: usize, from: *mut u8| to.add(lane).write(from.cast::<T>().read_unaligned());
        if places.dx == 0 {
            let group =
                |lane: usize, from: *mut u8| to.add(lane).cast::<V>().write(splat(from.cast::<T>().read_unaligned()));
            each_group(block, data, places, 0, group, single);
        } else {
            let group = |lane: usize, from: *mut u8| to.add(lane).cast::<V>().write(from.cast::<V>().read_unaligned());
            each_group(block, data, places, ahead, group, single);
        }
    }
}

/// # Safety
/// As for [`load_rows`], with a `dx` of one element.
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
#[inline]
pub unsafe fn store_rows<T, V>(block: &mut Block, value: Reg, data: *mut u8, places: Linear, ahead: usize) {
    let values = source::<V>(block, value);
    // SAFETY: as in `load_rows`.
    unsafe {
        let from = |lane: usize| values.warp::<V>(lane / 32).cast::<T>().add(lane % 32);
        let group = |lane: usize, to: *mut u8| to.cast::<V>().write_unaligned(from(lane).cast::<V>().read());
        each_group(block, data, places, ahead, group, |lane, to| to.cast::<T>().write_unaligned(from(lane).read()));
    }
}
