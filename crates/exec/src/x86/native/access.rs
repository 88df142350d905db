//! The patterns of loads and stores. Whatever lies outside its step's window goes to the interpreter.

use std::mem::offset_of;

use cuvet_fault::AccessKind;
use cuvet_ptx::Type;
use iced_x86::code_asm::*;

use super::{Aside, BUNDLES, Compiler, Emitted, WINDOWS, slot};
use crate::code::{Access, Class, Op};
use crate::solo::Window;

/// The way of an index, in `rdx`, that is not among a window's plain ones.
pub(super) struct ShadowTest<'c> {
    access: &'c Access,
    good: CodeLabel,
    help: CodeLabel,
}

fn nth_window(index: usize, offset: usize) -> AsmMemoryOperand {
    qword_ptr(WINDOWS + (index * size_of::<Window>() + offset) as i32)
}

fn window(access: &Access, offset: usize) -> AsmMemoryOperand {
    nth_window(access.index as usize, offset)
}

impl<'c> Compiler<'c> {
    /// Turns the address in `rdx` into an index of a window, and jumps to `outside` unless it is a plain one.
    fn test_window(&mut self, window: usize, size: u64, outside: CodeLabel) -> Emitted {
        self.asm.sub(rdx, nth_window(window, offset_of!(Window, start)))?;
        // An offset that is not aligned becomes huge.
        if size > 1 {
            self.asm.ror(rdx, size.ilog2())?;
        }
        self.asm.cmp(rdx, nth_window(window, offset_of!(Window, plain)))?;
        self.asm.jae(outside)
    }

    /// The memory at that index.
    fn place_in(&mut self, window: usize, size: u64) -> Emitted<AsmMemoryOperand> {
        self.asm.mov(rcx, nth_window(window, offset_of!(Window, data)))?;
        if size > 8 {
            self.asm.shl(rdx, size.ilog2() - 3)?;
        }
        Ok(rcx + rdx * size.min(8) as u32)
    }

    fn single_place(&mut self, op: &Op, access: &'c Access) -> Emitted<AsmMemoryOperand> {
        let (good, help) = (self.asm.create_label(), self.help());
        let test = self.put_aside(Aside::Shadow(ShadowTest { access, good, help }));
        self.fetch(rdx, op.a, Type::U64)?;
        if access.shared {
            self.asm.add(edx, access.offset as i32)?;
        }
        self.test_window(access.index as usize, access.size(), test)?;
        self.place(good)?;
        self.place_in(access.index as usize, access.size())
    }

    /// `None` if the access is in no bundle. The first member makes the comparison for all.
    fn bundled_place(&mut self, op: &Op, access: &Access) -> Emitted<Option<AsmMemoryOperand>> {
        let mut bundles = self.bundles.iter().flatten().zip(BUNDLES);
        let found = bundles.find(|((_, bundle), _)| bundle.members.iter().any(|(step, _)| *step == self.step.index));
        let Some((&(window, bundle), lowest)) = found else { return Ok(None) };
        if bundle.members[0].0 == self.step.index {
            let fallback = self.asm.create_label();
            self.fallbacks.push((self.step.index, fallback));
            self.fetch(rdx, op.a, Type::U64)?;
            self.test_window(window, bundle.size(), fallback)?;
            let place = self.place_in(window, bundle.size())?;
            self.asm.lea(lowest, place)?;
        }
        Ok(Some(lowest + (access.offset - bundle.lowest_offset()) as i32))
    }

    pub(super) fn access(&mut self, op: &Op, access: &'c Access) -> Emitted {
        let first = self.bundled_place(op, access)?.map_or_else(|| self.single_place(op, access), Ok)?;
        let places = (0..).map(|index| first + index * i32::from(access.element));
        if access.kind == AccessKind::Read {
            return places.zip(&op.step.results).try_for_each(|(place, &result)| {
                self.load_extended(rax, place, access.element.into(), access.signed)?;
                self.asm.mov(qword_ptr(slot(result)), rax)
            });
        }
        for (place, &value) in places.zip(&op.step.sources[1..]) {
            let is_wide = self.code.registers[value.index()].class == Class::Wide;
            self.fetch(rax, value, if is_wide { Type::U64 } else { Type::U32 })?;
            match access.element {
                1 => self.asm.mov(byte_ptr(place), al),
                2 => self.asm.mov(word_ptr(place), ax),
                4 => self.asm.mov(dword_ptr(place), eax),
                _ => self.asm.mov(qword_ptr(place), rax),
            }?;
        }
        Ok(())
    }

    pub(super) fn test_shadow(&mut self, ShadowTest { access, good, help }: ShadowTest) -> Emitted {
        let size = access.size() as u32;
        self.asm.cmp(rdx, window(access, offset_of!(Window, shadowed)))?;
        self.asm.jae(help)?;
        self.asm.imul_3(rcx, rdx, size as i32)?;
        self.asm.add(rcx, window(access, offset_of!(Window, first)))?;
        self.asm.mov(rax, rcx)?;
        self.asm.shr(rax, 6)?;
        self.asm.mov(rsi, window(access, offset_of!(Window, bits)))?;
        // An aligned access has all its bits in one word.
        self.asm.shrx(rax, qword_ptr(rsi + rax * 8), rcx)?;
        self.asm.not(eax)?;
        self.asm.test(eax, u32::MAX >> (32 - size))?;
        self.asm.jz(good)?;
        if access.kind == AccessKind::Read {
            return self.asm.jmp(help);
        }
        self.asm.mov(qword_ptr(rsp), rdx)?;
        self.asm.lea(rdi, window(access, 0))?;
        self.asm.mov(rsi, rcx)?;
        self.asm.mov(edx, size)?;
        self.call(Window::define as *const () as usize)?;
        self.asm.mov(rdx, qword_ptr(rsp))?;
        self.asm.jmp(good)
    }
}
