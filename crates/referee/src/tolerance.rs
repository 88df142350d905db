//! How far an approximate result may lie from the GPU's. The bounds are the PTX manual's, where it has any.

use crate::Case;
use crate::image::ImageSetup;

pub struct Tolerance {
    /// The widths of the exponent and the fraction.
    layout: (u32, u32),
    pairs: bool,
    units_in_last_place: u64,
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    /// `None` for a case that must match bit for bit.
    pub fn of(case: &Case) -> Option<Tolerance> {
        let words: Vec<&str> = case.name.split(' ').next()?.split('.').collect();
        if let Some(image) = &case.image {
            return Tolerance::of_fetch(&words, image);
        }
        if !words.contains(&"approx") && !words.contains(&"full") {
            return None;
        }
        let ty = words[words.len() - 1];
        let element = ty.trim_end_matches("x2");
        let power = |exponent: f64| exponent.exp2();
        let (units_in_last_place, relative, absolute) = match (words[0], element) {
            ("rcp", "f32") => (1, 0.0, 0.0),
            ("div" | "ex2", "f32") => (2, 0.0, 0.0),
            ("sqrt", "f32") => (0, power(-23.0), 0.0),
            ("rsqrt", "f32") => (0, power(-22.9), 0.0),
            ("sin" | "cos", "f32") => (0, 0.0, power(-20.5)),
            ("lg2", "f32") => (0, power(-22.0), power(-22.0)),
            ("tanh", "f32") => (0, power(-11.0), 0.0),
            ("tanh", "f16") => (0, 0.0, power(-10.987)),
            ("tanh", "bf16") => (0, 0.0, power(-8.0)),
            // No result can meet a relative bound where it is subnormal, so one step is allowed.
            ("ex2", "f16") => (1, power(-9.9), 0.0),
            ("ex2", "bf16") => (0, power(-7.0), 0.0),
            // These give 20 bits of fraction.
            (_, "f64") if words.contains(&"ftz") => (1 << 32, 0.0, 0.0),
            _ => (1, 0.0, 0.0),
        };
        let layout = match element {
            "f16" => (5, 10),
            "bf16" => (8, 7),
            "f32" => (8, 23),
            _ => (11, 52),
        };
        Some(Tolerance { layout, pairs: element != ty, units_in_last_place, relative, absolute })
    }

    /// No manual gives the precision of these three, and cuvet's model of them is not exact.
    fn of_fetch(words: &[&str], image: &ImageSetup) -> Option<Tolerance> {
        let (relative, absolute) = if words.contains(&"grad") {
            // Two steps in the weight of a level.
            (0.0, 2.0 / 256.0)
        } else if image.is("srgb") {
            // The hardware keeps eight significant bits. A filtered result has those of its brightest texel, at most 1.
            if image.is("linear") { (0.0, 1.0 / 128.0) } else { (1.0 / 128.0, 0.0) }
        } else if image.is("s8x2") && image.is("linear") {
            // One step of the 16-bit result, and that step's own rounding.
            (0.0, 1.01 / 32767.0)
        } else {
            return None;
        };
        Some(Tolerance { layout: (8, 23), pairs: false, units_in_last_place: 0, relative, absolute })
    }

    pub fn allows(&self, expected: u64, actual: u64) -> bool {
        if self.pairs {
            return self.is_close(expected >> 16, actual >> 16) && self.is_close(expected & 0xffff, actual & 0xffff);
        }
        self.is_close(expected, actual)
    }

    fn is_close(&self, expected: u64, actual: u64) -> bool {
        let (gpu, ours) = (self.value(expected), self.value(actual));
        if gpu.is_nan() || ours.is_nan() {
            return expected == actual;
        }
        expected.abs_diff(actual) <= self.units_in_last_place
            || gpu.is_finite() && (gpu - ours).abs() <= self.absolute.max(self.relative * gpu.abs())
    }

    fn value(&self, bits: u64) -> f64 {
        let (exponent_bits, fraction_bits) = self.layout;
        let (exponent, fraction) =
            (bits >> fraction_bits & ((1 << exponent_bits) - 1), bits & ((1 << fraction_bits) - 1));
        let magnitude = match (exponent == (1 << exponent_bits) - 1, fraction) {
            (true, 0) => f64::INFINITY,
            (true, _) => f64::NAN,
            _ => {
                let significand = f64::from(exponent != 0) + fraction as f64 / (1u64 << fraction_bits) as f64;
                significand * 2f64.powi(exponent.max(1) as i32 - ((1 << (exponent_bits - 1)) - 1))
            }
        };
        if bits >> (exponent_bits + fraction_bits) == 0 { magnitude } else { -magnitude }
    }
}
