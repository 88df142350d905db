//! Floating-point arithmetic in integers, for any format and rounding mode.
//!
//! Operations work on exact values and round once, in [`Format::round`].

use cuvet_ptx::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u32,
    pub fraction_bits: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Nan,
    Infinite { negative: bool },
    Finite(Exact),
}

/// `significand * 2^exponent`. Where bits were lost, the lowest is set, far below any place that is rounded to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Format {
    /// The one format with no infinity: its top exponent holds numbers too.
    pub const E4M3: Format = Format { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Format = Format { exponent_bits: 5, fraction_bits: 2 };
    pub const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
    pub const TF32: Format = Format { exponent_bits: 8, fraction_bits: 10 };
    pub const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    /// The format of a type's elements.
    pub fn of(ty: Type) -> Option<Format> {
        match ty {
            Type::F16 | Type::F16x2 => Some(Format::F16),
            Type::Bf16 | Type::Bf16x2 => Some(Format::BF16),
            Type::F32 => Some(Format::F32),
            Type::F64 => Some(Format::F64),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline(always)]
    pub fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits)
    }

    #[inline(always)]
    pub fn largest(self) -> u64 {
        if self == Format::E4M3 { self.sign() - 2 } else { self.infinity() - 1 }
    }

    #[inline(always)]
    pub fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    /// The NaN that an invalid operation gives.
    #[inline(always)]
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    #[inline(always)]
    pub fn quiet(self, nan: u64) -> u64 {
        nan | 1 << (self.fraction_bits - 1)
    }

    #[inline(always)]
    pub fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline(always)]
    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > if self == Format::E4M3 { self.largest() } else { self.infinity() }
    }

    /// With `ftz`, a subnormal becomes the zero of its sign.
    #[inline(always)]
    pub fn flush(self, bits: u64, ftz: bool) -> u64 {
        if ftz && bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// An integer that orders numbers as their values do, with both zeros equal.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> i64 {
        let magnitude = self.magnitude(bits) as i64;
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// `.sat`: clamps to [0, 1], with NaN as 0.
    #[inline(always)]
    pub fn saturate(self, bits: u64) -> u64 {
        if self.is_nan(bits) || bits & self.sign() != 0 { 0 } else { bits.min(self.one()) }
    }

    /// `.relu`: negative numbers become 0.
    #[inline(always)]
    pub fn rectify(self, bits: u64) -> u64 {
        if bits & self.sign() != 0 && !self.is_nan(bits) { 0 } else { bits }
    }

    #[inline(always)]
    pub fn unpack(self, bits: u64) -> Value {
        let (negative, magnitude) = (bits & self.sign() != 0, self.magnitude(bits));
        if magnitude > self.largest() {
            return if self.is_nan(bits) { Value::Nan } else { Value::Infinite { negative } };
        }
        let field = (magnitude >> self.fraction_bits).max(1);
        let significand = u128::from(magnitude - ((field - 1) << self.fraction_bits));
        let exponent = field as i32 - self.bias() - self.fraction_bits as i32;
        Value::Finite(Exact { negative, significand, exponent })
    }

    pub fn round(self, value: Value, rounding: Rounding) -> u64 {
        let sign = |negative| if negative { self.sign() } else { 0 };
        let exact = match value {
            Value::Nan => return self.nan(),
            Value::Infinite { negative } => return sign(negative) | (self.largest() + 1),
            Value::Finite(exact) if exact.significand == 0 => return sign(exact.negative),
            Value::Finite(exact) => exact,
        };
        let top = exact.top().max(1 - self.bias());
        let significand = exact.in_units(top - self.fraction_bits as i32, rounding);
        // The leading one, and any carry out of it, add into the exponent field.
        let magnitude = (((top + self.bias() - 1) as u128) << self.fraction_bits) + significand;
        let limit = self.largest() + u64::from(rounding.overflows(exact.negative));
        sign(exact.negative) | magnitude.min(u128::from(limit)) as u64
    }

    /// Rounds as `.ftz` does: a result is zero if it is still below the normal range at full precision.
    pub fn round_flushing(self, value: Value, rounding: Rounding, ftz: bool) -> u64 {
        if let (true, Value::Finite(exact)) = (ftz, value)
            && exact.significand != 0
            && exact.top() < 1 - self.bias()
        {
            let carries = exact.in_units(exact.top() - self.fraction_bits as i32, rounding) >> self.fraction_bits > 1;
            if !carries || exact.top() < -self.bias() {
                return if exact.negative { self.sign() } else { 0 };
            }
        }
        self.round(value, rounding)
    }

    #[inline(always)]
    pub fn to_f64(self, bits: u64) -> f64 {
        let magnitude = match self.magnitude(bits) {
            magnitude if magnitude <= self.largest() => {
                let rebias = f64::from_bits(((2046 - self.bias()) as u64) << 52);
                f64::from_bits(magnitude << (52 - self.fraction_bits)) * rebias
            }
            _ if self.is_nan(bits) => f64::NAN,
            _ => f64::INFINITY,
        };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// The quick way to round a double to a smaller format, for zero and for results in the normal range.
    #[inline(always)]
    pub fn narrow(self, value: f64, rounding: Rounding) -> Option<u64> {
        let (negative, dropped) = (value.is_sign_negative(), 52 - self.fraction_bits);
        let sign = if negative { self.sign() } else { 0 };
        let rebiased = value.abs().to_bits().wrapping_sub(((1023 - self.bias()) as u64) << 52);
        if !(1 << self.fraction_bits..self.largest()).contains(&(rebiased >> dropped)) || dropped == 0 {
            return (value == 0.0).then_some(sign);
        }
        let increment = match rounding {
            Rounding::Nearest => (1 << (dropped - 1)) - 1 + (rebiased >> dropped & 1),
            Rounding::NearestAway => 1 << (dropped - 1),
            _ => u64::from(rounding.overflows(negative)) * ((1 << dropped) - 1),
        };
        Some(sign | (rebiased + increment) >> dropped)
    }

    #[inline(always)]
    pub fn nearest(self, value: f64) -> u64 {
        let slowly = || self.round(Format::F64.unpack(value.to_bits()), Rounding::Nearest);
        self.narrow(value, Rounding::Nearest).unwrap_or_else(slowly)
    }
}

impl Rounding {
    /// Whether a number too large for its format becomes infinite; for a directed mode, whether it rounds away from zero.
    #[inline(always)]
    pub fn overflows(self, negative: bool) -> bool {
        match self {
            Rounding::Nearest | Rounding::NearestAway => true,
            Rounding::Zero => false,
            Rounding::Down => negative,
            Rounding::Up => !negative,
        }
    }
}

impl Exact {
    pub fn integer(value: i128) -> Exact {
        Exact { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 }
    }

    /// The exponent of the leading bit.
    pub fn top(self) -> i32 {
        self.exponent + 127 - self.significand.leading_zeros() as i32
    }

    /// The magnitude as a whole number of `2^unit`, which the caller knows to fit.
    pub fn in_units(self, unit: i32, rounding: Rounding) -> u128 {
        let dropped = unit - self.exponent;
        if dropped <= 0 {
            return self.significand.unbounded_shl(dropped.unsigned_abs());
        }
        let kept = self.significand.unbounded_shr(dropped as u32);
        let rest = self.significand - kept.unbounded_shl(dropped as u32);
        let half = 1u128 << (dropped - 1).min(127);
        let away = match rounding {
            Rounding::Nearest => rest > half || (rest == half && kept & 1 == 1),
            Rounding::NearestAway => rest >= half,
            _ => rest != 0 && rounding.overflows(self.negative),
        };
        kept + u128::from(away)
    }

    /// The same value, with its leading bit at `place`.
    fn normalized(self, place: i32) -> Exact {
        let exponent = self.top() - place;
        Exact { significand: self.in_units(exponent, Rounding::Zero), exponent, ..self }
    }

    fn sum(self, other: Exact, rounding: Rounding) -> Exact {
        let zero = |negative| Exact { negative, significand: 0, exponent: 0 };
        match (self.significand, other.significand) {
            (0, 0) if self.negative != other.negative => return zero(rounding == Rounding::Down),
            (_, 0) => return self,
            (0, _) => return other,
            _ => {}
        }
        let exponent = self.top().max(other.top()) - 124;
        let signed = |term: Exact| {
            let kept = term.in_units(exponent, Rounding::Zero);
            let lost =
                exponent > term.exponent && (term.significand.trailing_zeros() as i32) < exponent - term.exponent;
            (kept as i128 | i128::from(lost)) * if term.negative { -1 } else { 1 }
        };
        match signed(self) + signed(other) {
            0 => zero(rounding == Rounding::Down),
            total => Exact { exponent, ..Exact::integer(total) },
        }
    }
}

impl Value {
    fn is_zero(self) -> bool {
        matches!(self, Value::Finite(Exact { significand: 0, .. }))
    }

    fn is_negative(self) -> bool {
        matches!(self, Value::Infinite { negative: true } | Value::Finite(Exact { negative: true, .. }))
    }

    /// The rounding mode decides only the sign of a zero.
    pub fn sum(self, other: Value, rounding: Rounding) -> Value {
        match (self, other) {
            (Value::Finite(a), Value::Finite(b)) => Value::Finite(a.sum(b, rounding)),
            (Value::Nan, _) | (_, Value::Nan) => Value::Nan,
            (Value::Infinite { negative: a }, Value::Infinite { negative: b }) if a != b => Value::Nan,
            (Value::Infinite { .. }, _) => self,
            _ => other,
        }
    }

    pub fn product(self, other: Value) -> Value {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Value::Finite(a), Value::Finite(b)) => Value::Finite(Exact {
                negative,
                significand: a.significand * b.significand,
                exponent: a.exponent + b.exponent,
            }),
            (Value::Nan, _) | (_, Value::Nan) => Value::Nan,
            _ if self.is_zero() || other.is_zero() => Value::Nan,
            _ => Value::Infinite { negative },
        }
    }

    pub fn quotient(self, other: Value) -> Value {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Value::Nan, _) | (_, Value::Nan) | (Value::Infinite { .. }, Value::Infinite { .. }) => Value::Nan,
            _ if self.is_zero() && other.is_zero() => Value::Nan,
            (Value::Finite(a), Value::Finite(b)) if b.significand != 0 => {
                let a = a.normalized(124);
                let significand = (a.significand / b.significand) | u128::from(a.significand % b.significand != 0);
                Value::Finite(Exact { negative, significand, exponent: a.exponent - b.exponent })
            }
            (_, Value::Infinite { .. }) => Value::Finite(Exact { negative, significand: 0, exponent: 0 }),
            _ => Value::Infinite { negative },
        }
    }

    pub fn square_root(self) -> Value {
        match self {
            _ if self.is_zero() => self,
            _ if self.is_negative() => Value::Nan,
            Value::Finite(exact) => {
                let square = exact.normalized(124 + (exact.top() & 1));
                let root = square.significand.isqrt();
                let significand = root | u128::from(root * root != square.significand);
                Value::Finite(Exact { negative: false, significand, exponent: square.exponent / 2 })
            }
            _ => self,
        }
    }
}
