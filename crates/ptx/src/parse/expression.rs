//! Constant expressions, evaluated as they are read.

use super::lexer::{self, Lexer, Token};
use crate::Error;

#[derive(Clone, Copy)]
pub enum Value {
    Int { bits: i64, unsigned: bool },
    F32(u32),
    F64(f64),
}

fn signed(bits: impl Into<i64>) -> Value {
    Value::Int { bits: bits.into(), unsigned: false }
}

impl Value {
    pub fn float(self) -> f64 {
        match self {
            Value::Int { bits, .. } => bits as f64,
            Value::F32(bits) => f32::from_bits(bits).into(),
            Value::F64(value) => value,
        }
    }
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "*" | "/" | "%" => 10,
        "+" | "-" => 9,
        "<<" | ">>" => 8,
        "<" | ">" | "<=" | ">=" => 7,
        "==" | "!=" => 6,
        "&" => 5,
        "^" => 4,
        "|" => 3,
        "&&" => 2,
        "||" => 1,
        _ => return None,
    })
}

fn literal(digits: &str) -> Option<Value> {
    match digits.as_bytes() {
        [b'0', b'f' | b'F', ..] => u32::from_str_radix(&digits[2..], 16).ok().map(Value::F32),
        [b'0', b'd' | b'D', ..] => u64::from_str_radix(&digits[2..], 16).ok().map(f64::from_bits).map(Value::F64),
        _ => match lexer::integer(digits) {
            Some(bits) => Some(Value::Int { bits: bits as i64, unsigned: digits.ends_with('U') || (bits as i64) < 0 }),
            None if digits.contains(['.', 'e', 'E']) => digits.parse().ok().map(Value::F64),
            None => None,
        },
    }
}

fn compare(operator: &str, order: Option<std::cmp::Ordering>) -> Option<Value> {
    let Some(order) = order else { return Some(signed(operator == "!=")) };
    Some(signed(match operator {
        "<" => order.is_lt(),
        ">" => order.is_gt(),
        "<=" => order.is_le(),
        ">=" => order.is_ge(),
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        _ => return None,
    }))
}

fn apply(operator: &str, left: Value, right: Value) -> Option<Value> {
    let (Value::Int { bits: a, unsigned: left_unsigned }, Value::Int { bits: b, unsigned }) = (left, right) else {
        let (a, b) = (left.float(), right.float());
        return Some(Value::F64(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return compare(operator, a.partial_cmp(&b)),
        }));
    };
    let unsigned = left_unsigned || unsigned && !matches!(operator, "<<" | ">>");
    let bits = match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" if unsigned => (a as u64).checked_div(b as u64)? as i64,
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)? as i64,
        "<<" => a.wrapping_shl(b as u32),
        ">>" if unsigned => (a as u64).wrapping_shr(b as u32) as i64,
        ">>" => a.wrapping_shr(b as u32),
        "&" => a & b,
        "^" => a ^ b,
        "|" => a | b,
        "&&" => return Some(signed(a != 0 && b != 0)),
        "||" => return Some(signed(a != 0 || b != 0)),
        _ => return compare(operator, Some(if unsigned { (a as u64).cmp(&(b as u64)) } else { a.cmp(&b) })),
    };
    Some(Value::Int { bits, unsigned })
}

impl Lexer<'_> {
    pub fn expression(&mut self, depth: usize) -> Result<Value, Error> {
        let condition = self.binary(1, depth)?;
        if !self.punct("?") {
            return Ok(condition);
        }
        let depth = self.deeper(depth)?;
        let then = self.expression(depth)?;
        self.expect(":")?;
        let otherwise = self.expression(depth)?;
        Ok(if condition.float() != 0.0 { then } else { otherwise })
    }

    pub fn integer_expression(&mut self) -> Result<i64, Error> {
        let start = self.start;
        match self.expression(0)? {
            Value::Int { bits, .. } => Ok(bits),
            _ => Err(self.error_at(start, "expected an integer, found a floating-point number")),
        }
    }

    /// The `+ 4` or `- 4` after a name, or 0.
    pub fn offset(&mut self) -> Result<i64, Error> {
        if matches!(self.token, Token::Punct("+" | "-")) { self.integer_expression() } else { Ok(0) }
    }

    fn binary(&mut self, weakest: u8, depth: usize) -> Result<Value, Error> {
        let mut left = self.unary(depth)?;
        while let Token::Punct(operator) = self.token {
            let Some(strength) = precedence(operator).filter(|strength| *strength >= weakest) else { break };
            let start = self.start;
            self.advance();
            let right = self.binary(strength + 1, self.deeper(depth)?)?;
            left = apply(operator, left, right)
                .ok_or_else(|| self.error_at(start, format!("`{operator}` has no value for these operands")))?;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<Value, Error> {
        let start = self.start;
        let value = match self.token {
            Token::Number(digits) => literal(digits).ok_or_else(|| self.expected("a number"))?,
            Token::Word("WARP_SZ") => signed(32),
            Token::Punct("(") => return self.parenthesised(self.deeper(depth)?),
            Token::Punct(operator @ ("+" | "-" | "!" | "~")) => {
                self.advance();
                return Ok(match (operator, self.unary(self.deeper(depth)?)?) {
                    ("+", value) => value,
                    ("-", Value::Int { bits, unsigned }) => Value::Int { bits: bits.wrapping_neg(), unsigned },
                    ("-", Value::F32(bits)) => Value::F32(bits ^ 1 << 31),
                    ("-", Value::F64(value)) => Value::F64(-value),
                    ("!", Value::Int { bits, .. }) => signed(bits == 0),
                    ("~", Value::Int { bits, .. }) => Value::Int { bits: !bits, unsigned: true },
                    _ => return Err(self.error_at(start, format!("`{operator}` needs an integer"))),
                });
            }
            _ => return Err(self.expected("an operand")),
        };
        self.advance();
        Ok(value)
    }

    fn parenthesised(&mut self, depth: usize) -> Result<Value, Error> {
        self.expect("(")?;
        if let Token::Dotted(cast @ ("s64" | "u64")) = self.token {
            self.advance();
            self.expect(")")?;
            let Value::Int { bits, .. } = self.unary(depth)? else { return Err(self.error("a cast needs an integer")) };
            return Ok(Value::Int { bits, unsigned: cast == "u64" });
        }
        let value = self.expression(depth)?;
        self.expect(")")?;
        Ok(value)
    }
}
