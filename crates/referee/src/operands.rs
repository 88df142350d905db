//! Operand values: every pair of edge values first, then seeded random ones.

/// SplitMix64. The recording depends on this exact sequence, so it is not left to a crate.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * (self.below(1 << 24) as f32 / (1 << 24) as f32)
    }

    /// A coordinate, often on a texel's edge or centre, or halfway between two filter weights.
    fn coordinate(&mut self, low: f32, high: f32, grid: f32) -> u64 {
        let value = self.between(low, high);
        let snapped = |steps: f32| (value * steps).round() / steps;
        let value = match self.below(64) {
            0 => [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, -1e-20, 1e4][self.below(6) as usize],
            1..12 => snapped(grid),
            12..20 => snapped(grid * 512.0),
            _ => value,
        };
        u64::from(value.to_bits())
    }
}

const EDGES: usize = 24;

pub struct Source {
    pub kind: String,
    pub moderate: bool,
}

pub fn register_size(kind: &str) -> usize {
    match kind {
        "b8" | "u8" | "s8" | "b16" | "u16" | "s16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" => 2,
        "b64" | "u64" | "s64" | "f64" => 8,
        _ => 4,
    }
}

impl Source {
    pub fn value(&self, position: usize, thread: usize, normalized: bool, random: &mut Random) -> u64 {
        let edge = (thread < EDGES * EDGES).then(|| match position {
            0 => thread % EDGES,
            1 => thread / EDGES,
            _ => random.below(EDGES as u64) as usize,
        });
        let float = |layout: FloatLayout, edge: Option<usize>, random: &mut Random| match edge {
            _ if self.moderate => layout.moderate(thread / 32, random),
            Some(edge) => layout.edge(edge),
            None => layout.random(thread, random),
        };
        let pair = |layout, random: &mut Random| {
            float(layout, edge, random) | float(layout, edge.map(|edge| (edge * 7 + 3) % EDGES), random) << 16
        };
        let (half, brain) = (FloatLayout(5, 10), FloatLayout(8, 7));
        match self.kind.as_str() {
            "f16" => float(half, edge, random),
            "bf16" => float(brain, edge, random),
            "f32" => float(FloatLayout(8, 23), edge, random),
            "f64" => float(FloatLayout(11, 52), edge, random),
            "f16x2" => pair(half, random),
            "bf16x2" => pair(brain, random),
            "fp8" => random.next() & 0xbfbf_bfbf,
            "pred" => u64::from(thread / 32 % 4 == 1 || thread / 32 % 4 != 2 && random.below(2) == 1),
            "count" if random.below(8) == 0 => integer(32, None, random),
            "byte" if random.below(8) == 0 => random.below(256),
            "count" | "byte" => random.below(70),
            "lane" => random.below(32),
            "layer" => random.below(6),
            "index" => random.below(18).wrapping_sub(3),
            "offset" => random.below(18).wrapping_sub(2).wrapping_mul(8),
            "wide-offset" => random.below(18).wrapping_sub(2).wrapping_mul(16),
            "place" if normalized => random.coordinate(-1.25, 2.25, 32.0),
            "place" => random.coordinate(-2.0, 15.0, 2.0),
            "direction" => {
                u64::from(f32::from_bits(random.coordinate(-1.0, 1.0, 4.0) as u32).clamp(-1.0, 1.0).to_bits())
            }
            "thousandths" => u64::from((random.below(1000) as f32 / 1000.0).to_bits()),
            "level" => random.coordinate(-1.0, 4.5, 2.0),
            "slope" => u64::from(random.between(-0.3, 0.3).to_bits()),
            "angle" => random.coordinate(-3.125, 3.125, 2.0),
            // Later operands, of which matrices have many, are always random.
            kind => integer(register_size(kind) as u32 * 8, edge.filter(|_| position < 3), random),
        }
    }
}

fn integer(bits: u32, edge: Option<usize>, random: &mut Random) -> u64 {
    let top = 1i64 << (bits - 1);
    let edges: [i64; EDGES] = [
        0,
        1,
        2,
        3,
        -1,
        -2,
        -7,
        31,
        127,
        128,
        255,
        256,
        -128,
        -129,
        0x7fff,
        0x8000,
        0xffff,
        0x80_0000,
        0x100_0001,
        0xffff_ffff,
        top,
        top.wrapping_sub(1),
        top + 1,
        top >> 1,
    ];
    match (edge, random.below(4)) {
        (Some(edge), _) => edges[edge] as u64,
        (None, 0) => (random.next() as i64 >> (64 - u64::from(bits) + random.below(bits.into()))) as u64,
        (None, _) => random.next(),
    }
}

/// The widths of the exponent and of the fraction.
#[derive(Clone, Copy)]
struct FloatLayout(u64, u64);

impl FloatLayout {
    fn bias(self) -> u64 {
        (1 << (self.0 - 1)) - 1
    }

    fn compose(self, negative: u64, exponent: u64, fraction: u64) -> u64 {
        (negative << self.0 | exponent) << self.1 | fraction & ((1 << self.1) - 1)
    }

    fn edge(self, index: usize) -> u64 {
        let (one, special, half, all) = (self.bias(), 2 * self.bias() + 1, 1 << (self.1 - 1), u64::MAX);
        let power = |exponent: u64| (one + exponent).min(special - 2);
        let edges: [_; EDGES] = [
            (0, 0, 0),
            (1, 0, 0),
            (0, 0, 1),
            (1, 0, all),
            (0, 1, 0),
            (1, 1, 1),
            (0, one, 0),
            (1, one, 0),
            (0, one, 1),
            (0, one - 1, all),
            (0, one - 1, 0),
            (1, one, half),
            (0, one + 1, half >> 1),
            (0, one + 1, half),
            (0, special - 1, all),
            (1, special - 1, 0),
            (0, special, 0),
            (1, special, 0),
            (0, special, half | 5),
            (1, special, half >> 1 | 3),
            (0, power(31), 0),
            (1, power(63), 0),
            (0, power(15), all),
            (0, one - self.1 - 1, 0),
        ];
        let (negative, exponent, fraction) = edges[index];
        self.compose(negative, exponent, fraction)
    }

    /// A thread's operands share a style, so that they cancel, tie and underflow together.
    fn random(self, thread: usize, random: &mut Random) -> u64 {
        let around = |random: &mut Random, below: u64, above: u64| {
            (self.bias() + random.below(below + above)).saturating_sub(below).min(2 * self.bias())
        };
        let exponent = match thread % 8 {
            0 | 1 => random.below(2 * self.bias() + 1),
            2 if random.below(2) == 0 => random.below(3),
            2..5 => around(random, 2, 3),
            5 => around(random, 27, 18),
            6 => around(random, 2, 66),
            _ => around(random, 152, 1).min(self.bias().saturating_sub(124).max(2)),
        };
        let trailing_zeros = if random.below(3) == 0 { random.below(self.1) } else { 0 };
        self.compose(random.below(2), exponent, random.next() << trailing_zeros)
    }

    /// Later warps have wider exponents, and the last two some edge values.
    fn moderate(self, warp: usize, random: &mut Random) -> u64 {
        if warp >= 6 && random.below(24) == 0 {
            return self.edge(random.below(EDGES as u64) as usize);
        }
        let exponent = if warp == 5 { random.below(3) } else { self.bias() + 2 - random.below(2 + 2 * warp as u64) };
        self.compose(random.below(2), exponent, random.next() << if warp == 0 { self.1 - 2 } else { 0 })
    }
}
