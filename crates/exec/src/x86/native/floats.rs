//! The patterns of single and double precision, rounded to nearest. A GPU has NaNs and limits of its own, so a step
//! that meets one goes to the interpreter.

use cuvet_isa::Semantics;
use cuvet_ptx::Modifier::Rounding;
use cuvet_ptx::Rounding::{Rn, Rzi};
use cuvet_ptx::Type::{F32, F64, S16, S32, S64, U16, U32};
use cuvet_ptx::{Modifier, Opcode, Relation};
use iced_x86::code_asm::*;

use super::{Compiler, Emitted, slot};
use crate::code::Op;
use crate::x86::options;

/// Computes `xmm0` from `xmm0`, `xmm1` and `xmm2`, or from an integer in `rax`.
type Pattern = fn(&mut CodeAssembler) -> Emitted;

/// Taking it both ways round orders the two zeros. The test makes the result a NaN if an operand is one.
macro_rules! extreme {
    ($pick:ident, $join:ident, $test:ident) => {
        |asm| {
            asm.$test(xmm3, xmm0, xmm1, UNORDERED)?;
            asm.$pick(xmm2, xmm1, xmm0)?;
            asm.$pick(xmm0, xmm0, xmm1)?;
            asm.$join(xmm0, xmm0, xmm2)?;
            asm.vorps(xmm0, xmm0, xmm3)
        }
    };
}

const UNORDERED: u32 = 3;

/// Sets that bit of `xmm1`, and none below it.
fn sign_bit(asm: &mut CodeAssembler, position: u32) -> Emitted {
    asm.vpcmpeqd(xmm1, xmm1, xmm1).and(asm.vpsllq(xmm1, xmm1, position))
}

fn arithmetic(semantics: &Semantics) -> Option<Pattern> {
    use Opcode::*;
    let (input, output) = (*semantics.inputs.first()?, semantics.outputs[0]);
    Some(match (semantics.identity.opcode, &options(semantics)[..], semantics.inputs.len(), output) {
        (Add, [] | [Rounding(Rn)], 2, F32) if input == F32 => |asm| asm.vaddss(xmm0, xmm0, xmm1),
        (Add, [] | [Rounding(Rn)], 2, F64) => |asm| asm.vaddsd(xmm0, xmm0, xmm1),
        (Sub, [] | [Rounding(Rn)], 2, F32) if input == F32 => |asm| asm.vsubss(xmm0, xmm0, xmm1),
        (Sub, [] | [Rounding(Rn)], 2, F64) => |asm| asm.vsubsd(xmm0, xmm0, xmm1),
        (Mul, [] | [Rounding(Rn)], 2, F32) => |asm| asm.vmulss(xmm0, xmm0, xmm1),
        (Mul, [] | [Rounding(Rn)], 2, F64) => |asm| asm.vmulsd(xmm0, xmm0, xmm1),
        (Div, [Rounding(Rn)], 2, F32) => |asm| asm.vdivss(xmm0, xmm0, xmm1),
        (Div, [Rounding(Rn)], 2, F64) => |asm| asm.vdivsd(xmm0, xmm0, xmm1),
        (Fma | Mad, [Rounding(Rn)], 3, F32) if input == F32 => |asm| asm.vfmadd213ss(xmm0, xmm1, xmm2),
        (Fma | Mad, [Rounding(Rn)], 3, F64) => |asm| asm.vfmadd213sd(xmm0, xmm1, xmm2),
        (Sqrt, [Rounding(Rn)], 1, F32) => |asm| asm.vsqrtss(xmm0, xmm0, xmm0),
        (Sqrt, [Rounding(Rn)], 1, F64) => |asm| asm.vsqrtsd(xmm0, xmm0, xmm0),
        (Min, [], 2, F32) => extreme!(vminss, vorps, vcmpss),
        (Min, [], 2, F64) => extreme!(vminsd, vorps, vcmpsd),
        (Max, [], 2, F32) => extreme!(vmaxss, vandps, vcmpss),
        (Max, [], 2, F64) => extreme!(vmaxsd, vandps, vcmpsd),
        (Neg, [], 1, F32) => |asm| sign_bit(asm, 31).and(asm.vxorps(xmm0, xmm1, xmm0)),
        (Neg, [], 1, F64) => |asm| sign_bit(asm, 63).and(asm.vxorps(xmm0, xmm1, xmm0)),
        (Abs, [], 1, F32) => |asm| sign_bit(asm, 31).and(asm.vandnps(xmm0, xmm1, xmm0)),
        (Abs, [], 1, F64) => |asm| sign_bit(asm, 63).and(asm.vandnps(xmm0, xmm1, xmm0)),
        (Cvt, options, 1, _) => match (options, input, output) {
            ([Rounding(Rn)], S16 | U16 | S32 | U32 | S64, F32) => |asm| asm.vcvtsi2ss(xmm0, xmm15, rax),
            ([Rounding(Rn)], S16 | U16 | S32 | U32 | S64, F64) => |asm| asm.vcvtsi2sd(xmm0, xmm15, rax),
            ([], F32, F64) => |asm| asm.vcvtss2sd(xmm0, xmm0, xmm0),
            ([Rounding(Rn)], F64, F32) => |asm| asm.vcvtsd2ss(xmm0, xmm0, xmm0),
            _ => return None,
        },
        _ => return None,
    })
}

/// x86's number for a comparison that raises no exception.
fn predicate(relation: Relation) -> Option<u32> {
    use Relation::*;
    let numbers = [(Eq, 0), (Ne, 12), (Lt, 17), (Le, 18), (Gt, 30), (Ge, 29), (Equ, 8), (Neu, 4)];
    let more = [(Ltu, 25), (Leu, 26), (Gtu, 22), (Geu, 21), (Num, 7), (Nan, UNORDERED)];
    numbers.into_iter().chain(more).find(|it| it.0 == relation).map(|it| it.1)
}

impl Compiler<'_> {
    fn fetch_floats(&mut self, op: &Op, semantics: &Semantics) -> Emitted {
        for ((into, &source), &ty) in [xmm0, xmm1, xmm2].into_iter().zip(&op.step.sources).zip(&semantics.inputs) {
            if !ty.is_float() {
                self.fetch(rax, source, ty)?;
            } else if self.constants.contains_key(&source) {
                self.fetch(rax, source, ty).and(self.asm.vmovq(into, rax))?;
            } else {
                self.asm.vmovq(into, qword_ptr(slot(source)))?;
            }
        }
        Ok(())
    }

    /// Says whether the step has a pattern here.
    pub(super) fn on_floats(&mut self, op: &Op, semantics: &Semantics) -> Emitted<bool> {
        if let Some(pattern) = arithmetic(semantics) {
            self.fetch_floats(op, semantics)?;
            pattern(&mut self.asm)?;
            if semantics.inputs[0].is_float() {
                let help = self.help();
                if semantics.outputs[0] == F32 {
                    self.asm.vucomiss(xmm0, xmm0)
                } else {
                    self.asm.vucomisd(xmm0, xmm0)
                }?;
                self.asm.jp(help)?;
            }
            return self.asm.vmovq(qword_ptr(slot(op.d)), xmm0).map(|()| true);
        }
        match (semantics.identity.opcode, &options(semantics)[..], &semantics.inputs[..], semantics.outputs[0]) {
            (Opcode::Setp, &[Modifier::Relation(relation)], &[ty @ (F32 | F64), _], _) => {
                let Some(test) = predicate(relation) else { return Ok(false) };
                self.fetch_floats(op, semantics)?;
                if ty == F32 {
                    self.asm.vcmpss(xmm0, xmm0, xmm1, test)
                } else {
                    self.asm.vcmpsd(xmm0, xmm0, xmm1, test)
                }?;
                self.asm.vmovd(eax, xmm0)?;
                self.asm.and(eax, 1)?;
            }
            (Opcode::Cvt, [Rounding(Rzi)], &[ty @ (F32 | F64)], S32) => {
                let help = self.help();
                self.fetch_floats(op, semantics)?;
                if ty == F32 { self.asm.vcvttss2si(eax, xmm0) } else { self.asm.vcvttsd2si(eax, xmm0) }?;
                self.asm.cmp(eax, i32::MIN)?;
                self.asm.je(help)?;
            }
            _ => return Ok(false),
        }
        self.keep(op)
    }
}
