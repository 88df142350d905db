//! Elementary functions, good to about 34 bits and free of branches, so that loops over them become vector code.
//! Unlike the C library's, they give the same bits on every host.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// Adding this rounds a number to a whole one, which then sits in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

/// `1 / n!` for `n` = `first`, `first + step` and so on.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut value, mut n) = ([0.0; N], 1.0, 0);
    while n < first + N * step - step + 1 {
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = value;
        }
        n += 1;
        value /= n as f64;
    }
    terms
}

#[inline(always)]
pub(crate) fn exp2(x: f64) -> f64 {
    let x = x.clamp(-200.0, 200.0);
    let shifted = x + ROUNDER;
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    polynomial((x - (shifted - ROUNDER)) * LN_2, const { inverse_factorials::<10>(0, 1) }) * power
}

/// For zero, and for numbers in the normal range.
#[inline(always)]
pub(crate) fn log2(x: f64) -> f64 {
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let fraction = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let ratio = (fraction - 1.0) / (fraction + 1.0);
    let series = polynomial(ratio * ratio, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0]);
    let exponent = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0);
    let special = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x < 0.0 {
        f64::NAN
    } else {
        x
    };
    if x > 0.0 && x < f64::INFINITY { exponent + 2.0 * LOG2_E * ratio * series } else { special }
}

/// The sine of `x` half turns.
#[inline(always)]
fn sine_of_half_turns(x: f64) -> f64 {
    let shifted = x + ROUNDER;
    let angle = (x - (shifted - ROUNDER)).clamp(-0.5, 0.5) * PI;
    let sine = angle * polynomial(-angle * angle, const { inverse_factorials::<8>(1, 2) });
    f64::from_bits(sine.to_bits() ^ shifted.to_bits() << 63)
}

#[inline(always)]
pub(crate) fn sin(turns: f64) -> f64 {
    sine_of_half_turns(2.0 * turns)
}

#[inline(always)]
pub(crate) fn cos(turns: f64) -> f64 {
    sine_of_half_turns(2.0 * turns + 0.5)
}

#[inline(always)]
pub(crate) fn tanh(x: f64) -> f64 {
    let growth = exp2(2.0 * LOG2_E * x);
    if x.abs() < 1e-3 { x * (1.0 - x * x / 3.0) } else { (growth - 1.0) / (growth + 1.0) }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    #[test]
    fn each_agrees_with_the_c_library() {
        type Function = fn(f64) -> f64;
        let pairs: [(Function, Function); 5] = [
            (super::exp2, f64::exp2),
            (super::log2, f64::log2),
            (|x| super::sin(x / TAU), f64::sin),
            (|x| super::cos(x / TAU), f64::cos),
            (super::tanh, f64::tanh),
        ];
        for x in (0..=u32::MAX).step_by(40_009).map(|bits| f64::from(f32::from_bits(bits))).filter(|x| x.abs() < 150.0)
        {
            for (index, (ours, theirs)) in pairs.into_iter().enumerate() {
                let (ours, theirs) = (ours(x), theirs(x));
                let close =
                    (ours - theirs).abs() <= 1e-10 * theirs.abs() + if index == 2 || index == 3 { 1e-13 } else { 0.0 };
                assert!(
                    close || ours == theirs || ours.is_nan() && theirs.is_nan(),
                    "{index} at {x}: {ours}, not {theirs}"
                );
            }
        }
    }
}
