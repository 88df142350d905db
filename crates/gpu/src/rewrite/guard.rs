//! Emits the fast copy of a group, behind merged comparisons.

use cuvet_ptx::Operand::{Int, Label, Register};
use cuvet_ptx::analysis::{Origin, Root};
use cuvet_ptx::{Base, Guard, Instruction, LabelId, Operand, RegisterId, Space, Statement, Type};

use super::emitter::when;
use super::function::{Check, Item, Rewriter};
use super::schedule::Group;
use crate::plan::{Scale, WINDOW_BYTES, Window};

/// Accesses through one register, checked as one range.
struct Span {
    base: Base,
    further: Option<RegisterId>,
    index: Option<(RegisterId, Scale)>,
    space: Option<Space>,
    origin: Origin,
    guard: Option<Guard>,
    low: i64,
    high: i64,
    /// The size and offset of each access.
    parts: Vec<(u32, i64)>,
}

pub fn instruction(item: &Item) -> &Instruction {
    let Statement::Instruction(instruction) = &item.statement else { unreachable!("a group holds only instructions") };
    instruction
}

fn merge<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for item in items {
        for &Check { access, further, index, origin, .. } in &item.checks {
            let (base, space, guard) = (access.base, access.space, instruction(item).guard);
            let (low, high, part) =
                (access.offset, access.offset + i64::from(access.size), (access.size, access.offset));
            let key = (base, further, space, guard);
            match spans.iter_mut().find(|span| (span.base, span.further, span.space, span.guard) == key) {
                Some(span) => {
                    (span.low, span.high) = (span.low.min(low), span.high.max(high));
                    span.parts.push(part);
                }
                None => spans.push(Span { base, further, index, space, origin, guard, low, high, parts: vec![part] }),
            }
        }
    }
    spans
}

impl Rewriter<'_, '_> {
    /// Emits the fast copy, and gives the labels for the slow one: where it starts, and where it rejoins.
    pub fn fast(&mut self, group: &Group, items: &[Item]) -> (LabelId, LabelId) {
        let (slow, done) = (self.code.label(), self.code.label());
        let mut moved = vec![false; group.items.len()];
        for level in &group.levels {
            for index in &level.hoisted {
                moved[index - group.items.start] = true;
                self.code.push(items[*index].statement.clone());
            }
            let mut any = None;
            for span in merge(level.checked.iter().map(|index| &items[*index])) {
                let fails = self.fails(&span);
                any = Some(any.map_or(fails, |any| self.either(any, fails)));
            }
            if let Some(any) = any {
                self.code.emit_if(when(any), "bra", [Label(slow)]);
            }
        }
        for (item, _) in items[group.items.clone()].iter().zip(moved).filter(|(_, moved)| !moved) {
            self.code.push(item.statement.clone());
        }
        self.code.push(Statement::Label(done));
        (slow, done)
    }

    fn either(&mut self, a: RegisterId, b: RegisterId) -> RegisterId {
        self.code.value(Type::Pred, "or.pred", [Register(a), Register(b)])
    }

    pub fn base_register(&mut self, base: Base, space: Option<Space>) -> RegisterId {
        match base {
            Base::Register(register) => register,
            Base::Absolute => self.code.constant(Type::B64, 0),
            Base::Symbol(symbol) => {
                let address = self.code.value(Type::B64, "mov.b64", [Operand::Symbol(symbol, 0)]);
                let own = self.storage(Root::Variable(symbol)).map(|storage| storage.space);
                if space.is_none() { self.generic(address, own) } else { address }
            }
        }
    }

    /// A predicate that is false only if every access of the span is in bounds and aligned.
    fn fails(&mut self, span: &Span) -> RegisterId {
        self.twin.plan.comparisons += 1;
        let base = self.base_register(span.base, span.space);
        let pointer = self.advanced(base, span.further);
        let keeps = |(size, offset): &(u32, i64)| {
            offset % i64::from(*size) == 0
                && span.further.is_none()
                && (span.base != Base::Register(base) || self.alignments.keeps(base, *size))
        };
        let wanted = span.parts.iter().map(|(size, _)| *size).max().filter(|_| span.parts.iter().all(keeps));
        let (mut fails, aligned) = match span.origin {
            Origin::Fixed(Root::Parameter { variable, offset }) if self.original.is_kernel => {
                let slot = self.slot(variable, offset) as u32;
                (self.outside_window(pointer, slot, span, wanted.unwrap_or(1)), wanted.is_some())
            }
            Origin::Fixed(root) if !matches!(root, Root::Parameter { .. }) => {
                let align = self.storage(root).map_or(1, |storage| storage.align);
                (self.outside_storage(pointer, root, span), wanted.is_some_and(|wanted| wanted <= align))
            }
            _ => (self.outside_bounds(pointer, span), false),
        };
        let mut parts: Vec<_> =
            span.parts.iter().map(|(size, offset)| (*size, offset.rem_euclid((*size).into()))).collect();
        parts.sort_unstable();
        parts.dedup();
        for (size, residue) in parts.into_iter().filter(|(size, _)| !aligned && *size > 1) {
            let wide = self.code.size_of(pointer) == 8;
            let low = if wide { self.code.value(Type::B32, "cvt.u32.u64", [Register(pointer)]) } else { pointer };
            let low = self.code.value(Type::B32, "and.b32", [Register(low), Int((size - 1).into())]);
            let expected = Int((-residue).rem_euclid(size.into()));
            fails = self.code.value(Type::Pred, "setp.ne.or.u32", [Register(low), expected, Register(fails)]);
        }
        self.only_under(span.guard, fails)
    }

    pub fn only_under(&mut self, guard: Option<Guard>, holds: RegisterId) -> RegisterId {
        let Some(Guard { predicate, negated }) = guard else { return holds };
        let runs = if negated { self.code.value(Type::Pred, "not.pred", [Register(predicate)]) } else { predicate };
        self.code.value(Type::Pred, "and.pred", [Register(holds), Register(runs)])
    }

    pub fn advanced(&mut self, pointer: RegisterId, bytes: Option<RegisterId>) -> RegisterId {
        match bytes.map(Register) {
            None => pointer,
            Some(bytes) if self.code.size_of(pointer) < 8 => {
                self.code.value(Type::B32, "add.s32", [Register(pointer), bytes])
            }
            Some(bytes) => self.code.value(Type::B64, "mad.wide.s32", [bytes, Int(1), Register(pointer)]),
        }
    }

    /// The host has done all but one subtraction and one comparison, and the limits sit in the constant bank.
    fn outside_window(&mut self, pointer: RegisterId, slot: u32, span: &Span, align: u32) -> RegisterId {
        let plan = &mut self.twin.plan;
        let index = span.index.filter(|_| span.further.is_none());
        let scale = index.map(|(_, scale)| scale);
        let wanted = Window { slot, low: span.low, high: span.high, align, scale, at: plan.argument_bytes };
        let known = plan.windows.iter().find(|window| Window { at: wanted.at, ..**window } == wanted);
        let at = known.map(|window| window.at).unwrap_or_else(|| {
            plan.windows.push(wanted);
            plan.argument_bytes += WINDOW_BYTES;
            wanted.at
        });
        let (value, ty) = index.map_or((pointer, Type::B64), |(index, _)| (index, Type::B32));
        let ([first, count], bits) = ([at, at + 8].map(|at| Register(self.argument(ty, at))), ty.size() * 8);
        let distance = self.code.value(ty, &format!("sub.s{bits}"), [Register(value), first]);
        self.code.value(Type::Pred, &format!("setp.ge.u{bits}"), [Register(distance), count])
    }

    fn outside_storage(&mut self, pointer: RegisterId, root: Root, span: &Span) -> RegisterId {
        let Some(storage) = self.storage(root) else { return self.outside_bounds(pointer, span) };
        let ty = if self.code.size_of(pointer) == 8 { Type::B64 } else { Type::B32 };
        let bits = ty.size() * 8;
        let mut start = self.start(&storage, ty);
        if span.space.is_none() {
            start = self.generic(start, Some(storage.space));
        }
        let length = span.high - span.low;
        let count = match storage.size {
            Some(size) => Int((size as i64 - length + 1).max(0)),
            None => {
                let size = self.dynamic_shared_bytes(ty);
                let count = self.code.value(ty, &format!("sub.s{bits}"), [Register(size), Int(length - 1)]);
                Register(self.code.value(ty, &format!("max.s{bits}"), [Register(count), Int(0)]))
            }
        };
        let first = self.code.value(ty, &format!("sub.s{bits}"), [Register(start), Int(span.low)]);
        let distance = self.code.value(ty, &format!("sub.s{bits}"), [Register(pointer), Register(first)]);
        self.code.value(Type::Pred, &format!("setp.ge.u{bits}"), [Register(distance), count])
    }

    fn outside_bounds(&mut self, pointer: RegisterId, span: &Span) -> RegisterId {
        let bounds = self.bounds(if let Base::Register(base) = span.base { Some(base) } else { None });
        let pointer = self.generic(pointer, span.space);
        let [low, high] =
            [span.low, span.high].map(|at| self.code.value(Type::B64, "add.s64", [Register(pointer), Int(at)]));
        let below = self.code.value(Type::Pred, "setp.lt.s64", [Register(low), Register(bounds.base)]);
        self.code.value(Type::Pred, "setp.gt.or.s64", [high, bounds.end, below].map(Register))
    }
}
