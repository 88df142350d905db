//! `mbarrier`: a word of shared memory that arrivals update with release order and waits read with acquire order.

use cuvet_fault::AccessKind;
use cuvet_isa::Update;
use cuvet_ptx::{Instruction, Operand, Type};

use super::memory::Address;
use super::operands::operand;
use super::{Lowered, Lowering, unknown};
use crate::code::{Access, Action, Atomic, Class, Order, Reg};

/// From the lowest bits up: the arrivals still due, those that each phase takes, the bytes still due, and the phase.
const COUNT_BITS: u64 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
const BYTES_MASK: u64 = (1 << 23) - 1;
const PHASE: u64 = 1 << 63;

fn arrive(state: u64, arrivals: u64, bytes: u64) -> u64 {
    let (due, expected) = (state.wrapping_sub(arrivals) & COUNT_MASK, state >> COUNT_BITS & COUNT_MASK);
    let bytes = (state >> (2 * COUNT_BITS)).wrapping_add(bytes) & BYTES_MASK;
    let (phase, due) = if due == 0 && bytes == 0 { (!state, expected) } else { (state, due) };
    phase & PHASE | bytes << (2 * COUNT_BITS) | expected << COUNT_BITS | due
}

fn arrive_and_drop(state: u64, arrivals: u64, bytes: u64) -> u64 {
    arrive(state.wrapping_sub((arrivals & COUNT_MASK) << COUNT_BITS), arrivals, bytes)
}

impl<'a> Lowering<'a> {
    pub(super) fn mbarrier(&mut self, instruction: &'a Instruction) -> Lowered {
        let [zero, one] = [0, 1].map(|number| self.constant(Class::Narrow, number));
        let has_result = !matches!(instruction.operands.first(), Some(Operand::Address(..)));
        let last = instruction.operands.get(usize::from(has_result) + 1);
        if instruction.has("pending_count") {
            let (state, mask) =
                (self.source(operand(instruction, 1)?, Type::B64)?, self.constant(Class::Wide, COUNT_MASK));
            let (count, result) =
                (self.value("and.b64", &[state, mask])?, self.result(operand(instruction, 0)?, Type::B32)?);
            return self.copy(result, count);
        }
        let barrier = self.address(operand(instruction, usize::from(has_result))?, instruction.space())?;
        if instruction.has("test_wait") || instruction.has("try_wait") {
            return self.test_phase(instruction, barrier);
        }
        let number = last.map_or(Ok(one), |last| self.source(last, Type::U32))?;
        let results = if has_result { self.results(operand(instruction, 0)?, Type::B64)? } else { Default::default() };
        let counts = if instruction.has("expect_tx") { [one, number] } else { [number, zero] };
        match instruction.modifiers.first().map_or("", |name| name) {
            "init" => {
                let both_counts = self.constant(Class::Narrow, 1 << COUNT_BITS | 1);
                let state = self.value("mul.wide.u32", &[number, both_counts])?;
                self.transfer(AccessKind::Write, barrier, Type::B64, &[state])
            }
            "inval" => Ok(()),
            "arrive" => self.update_barrier(barrier, arrive, &results, counts),
            "arrive_drop" => self.update_barrier(barrier, arrive_and_drop, &results, counts),
            "expect_tx" => self.update_barrier(barrier, arrive, &[], [zero, number]),
            "complete_tx" => self.deliver_bytes(barrier, number),
            _ => unknown(),
        }
    }

    pub(super) fn arrive_at(&mut self, barrier: Address, arrivals: u64) -> Lowered {
        let counts = [arrivals, 0].map(|number| self.constant(Class::Narrow, number));
        self.update_barrier(barrier, arrive, &[], counts)
    }

    pub(super) fn deliver_bytes(&mut self, barrier: Address, bytes: Reg) -> Lowered {
        let counts = [self.constant(Class::Narrow, 0), self.value("neg.s32", &[bytes])?];
        self.update_barrier(barrier, arrive, &[], counts)
    }

    fn update_barrier(
        &mut self,
        barrier: Address,
        update: Update,
        results: &[Reg],
        [arrivals, bytes]: [Reg; 2],
    ) -> Lowered {
        let plain = self.access(AccessKind::Atomic, barrier, Type::B64, 1)?;
        let atomic = Atomic { update, adds_integers: false, exchanges: false, validates: false };
        let action = Action::Atomic(Access { order: Order::Release, block_scope: true, ..plain }, atomic);
        self.emit(action, results, &[barrier.base, arrivals, bytes]);
        Ok(())
    }

    /// A phase is over once the barrier is in one of the other parity.
    fn test_phase(&mut self, instruction: &'a Instruction, barrier: Address) -> Lowered {
        let awaited = if instruction.has("parity") {
            let (parity, shift) = (self.source(operand(instruction, 2)?, Type::B32)?, self.constant(Class::Narrow, 63));
            let parity = self.resized(parity, Class::Wide)?;
            self.value("shl.b64", &[parity, shift])?
        } else {
            self.source(operand(instruction, 2)?, Type::B64)?
        };
        let (plain, state) = (self.access(AccessKind::Read, barrier, Type::B64, 1)?, self.temporary(Class::Wide));
        self.emit(
            Action::Load(Access { order: Order::Acquire, block_scope: true, ..plain }),
            &[state],
            &[barrier.base],
        );
        let operands = [self.value("xor.b64", &[state, awaited])?, self.constant(Class::Wide, 0)];
        let result = self.result(operand(instruction, 0)?, Type::Pred)?;
        self.compute("setp.lt.s64", result, &operands)
    }
}
