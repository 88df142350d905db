//! Compiles a solo's region to machine code, each step from a fixed pattern.
//!
//! The lane's registers stay in the frame, so the code can call the interpreter or stop between any two steps. A basic
//! block with bundles has a second copy, which goes on with single comparisons where that of a bundle fails.

mod access;
mod floats;
mod integers;

use std::mem::offset_of;

use iced_x86::code_asm::*;
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

use crate::block::caller_saved;
use crate::code::{Action, BasicBlock, Compute, End, Intrinsic, KernelCode, Op, Pc, Reg};
use crate::solo::{Bundle, Frame, Helpers, MOST_BUNDLES, Region, Stop};

/// What the code keeps in the processor's registers throughout. `rax`, `rcx` and `rdx` hold a step's operands.
const FRAME: AsmRegister64 = rbp;
const REGISTERS: AsmRegister64 = rbx;
const WINDOWS: AsmRegister64 = r12;
const STEPS: AsmRegister64 = r13;
const FUEL: AsmRegister64 = r14;
const TOP: AsmRegister64 = r15;
const KEPT: [AsmRegister64; 6] = [FRAME, REGISTERS, WINDOWS, STEPS, FUEL, TOP];
/// Where the lowest member of each of a block's bundles lies.
const BUNDLES: [AsmRegister64; MOST_BUNDLES] = [r8, r9, r10, r11];

type Emitted<T = ()> = Result<T, IcedError>;

pub struct Native(Mmap);

impl Native {
    /// `None` where the system gives no memory to run code in.
    pub fn compile(code: &KernelCode, region: &Region, helpers: Helpers) -> Option<Native> {
        let bytes = Compiler::assemble(code, region, helpers).expect("the patterns are valid instructions");
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        memory.make_exec().ok().map(Native)
    }

    /// # Safety
    /// The frame must fit the kernel's code and the helpers, and the processor must have the vector unit.
    pub unsafe fn run(&self, frame: *mut Frame) -> Stop {
        type Entry = unsafe extern "sysv64" fn(*mut Frame) -> Stop;
        // SAFETY: the memory starts with such a function, and the caller vouches for the rest.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.0.as_ptr())(frame) }
    }
}

/// Code that seldom runs, and so comes after all the rest.
enum Aside<'c> {
    Stop(Stop),
    /// Has the interpreter run a step.
    Help {
        step: Stop,
        back: CodeLabel,
    },
    Refuel {
        latch: Pc,
        head: CodeLabel,
    },
    Shadow(access::ShadowTest<'c>),
    /// The second copy of a block, from this step on, with the other steps at which it can be entered.
    Unbundled(Stop, Vec<(u32, CodeLabel)>),
}

struct Compiler<'c> {
    asm: CodeAssembler,
    code: &'c KernelCode,
    helpers: Helpers,
    constants: FxHashMap<Reg, u64>,
    blocks: FxHashMap<Pc, CodeLabel>,
    asides: Vec<(CodeLabel, Aside<'c>)>,
    exit: CodeLabel,
    /// The step that is being compiled, and its end if anything jumps there.
    step: Stop,
    step_end: Option<CodeLabel>,
    region: &'c Region,
    /// Those of the block that is being compiled, each with the index of its window. An aside has none.
    bundles: Option<Vec<(usize, &'c Bundle)>>,
    /// The ways into that block's second copy.
    fallbacks: Vec<(u32, CodeLabel)>,
}

fn field(offset: usize) -> AsmMemoryOperand {
    qword_ptr(FRAME + offset as i32)
}

fn slot(register: Reg) -> AsmMemoryOperand {
    REGISTERS + register.0 as i32 * 8
}

impl<'c> Compiler<'c> {
    fn assemble(code: &'c KernelCode, region: &'c Region, helpers: Helpers) -> Emitted<Vec<u8>> {
        let mut asm = CodeAssembler::new(64)?;
        let blocks = region.blocks.iter().map(|&pc| (pc, asm.create_label())).collect();
        let (exit, constants) = (asm.create_label(), code.constants.iter().copied().collect());
        let (asides, step) = (Vec::new(), Stop { pc: region.entry, index: 0 });
        let mut compiler = Compiler {
            asm,
            code,
            helpers,
            constants,
            blocks,
            asides,
            exit,
            step,
            step_end: None,
            region,
            bundles: None,
            fallbacks: Vec::new(),
        };
        compiler.enter(region.entry)?;
        region.blocks.iter().try_for_each(|&pc| compiler.block(pc))?;
        compiler.bundles = None;
        while let Some((label, aside)) = compiler.asides.pop() {
            compiler.place(label)?;
            compiler.aside(aside)?;
        }
        compiler.leave()?;
        compiler.asm.assemble(0)
    }

    fn enter(&mut self, entry: Pc) -> Emitted {
        KEPT.into_iter().try_for_each(|kept| self.asm.push(kept))?;
        // Calls need the stack aligned to 16.
        self.asm.sub(rsp, 8)?;
        self.asm.mov(FRAME, rdi)?;
        self.asm.mov(REGISTERS, field(offset_of!(Frame, registers)))?;
        self.asm.mov(WINDOWS, field(offset_of!(Frame, windows)))?;
        self.asm.mov(TOP, field(offset_of!(Frame, top)))?;
        self.load_counters()?;
        self.asm.vzeroupper()?;
        self.asm.jmp(self.blocks[&entry])
    }

    fn leave(&mut self) -> Emitted {
        self.place(self.exit)?;
        self.asm.mov(field(offset_of!(Frame, top)), TOP)?;
        self.store_counters()?;
        self.asm.add(rsp, 8)?;
        KEPT.into_iter().rev().try_for_each(|kept| self.asm.pop(kept))?;
        self.asm.ret()
    }

    fn load_counters(&mut self) -> Emitted {
        self.asm.mov(STEPS, field(offset_of!(Frame, steps)))?;
        self.asm.mov(FUEL, field(offset_of!(Frame, fuel)))
    }

    fn store_counters(&mut self) -> Emitted {
        self.asm.mov(field(offset_of!(Frame, steps)), STEPS)?;
        self.asm.mov(field(offset_of!(Frame, fuel)), FUEL)
    }

    fn place(&mut self, mut label: CodeLabel) -> Emitted {
        self.asm.set_label(&mut label)?;
        // An instruction takes only one label.
        self.asm.zero_bytes()
    }

    fn put_aside(&mut self, aside: Aside<'c>) -> CodeLabel {
        let label = self.asm.create_label();
        self.asides.push((label, aside));
        label
    }

    /// Where to jump, to have the interpreter run this step. Its results must not have changed yet.
    fn help(&mut self) -> CodeLabel {
        let back = *self.step_end.get_or_insert_with(|| self.asm.create_label());
        self.put_aside(Aside::Help { step: self.step, back })
    }

    fn target(&mut self, pc: Pc) -> CodeLabel {
        self.blocks.get(&pc).copied().unwrap_or_else(|| self.put_aside(Aside::Stop(Stop { pc, index: 0 })))
    }

    fn jump(&mut self, pc: Pc) -> Emitted {
        if pc == self.step.pc + 1 && self.blocks.contains_key(&pc) && self.bundles.is_some() {
            return Ok(());
        }
        let target = self.target(pc);
        self.asm.jmp(target)
    }

    fn call(&mut self, function: usize) -> Emitted {
        BUNDLES.into_iter().try_for_each(|place| self.asm.push(place))?;
        self.asm.mov(rax, function as u64)?;
        self.asm.call(rax)?;
        BUNDLES.into_iter().rev().try_for_each(|place| self.asm.pop(place))
    }

    fn stop(&mut self, Stop { pc, index }: Stop) -> Emitted {
        self.asm.mov(rax, u64::from(index) << 32 | u64::from(pc))?;
        self.asm.jmp(self.exit)
    }

    fn aside(&mut self, aside: Aside<'c>) -> Emitted {
        let (onward, stop) = match aside {
            Aside::Stop(stop) => return self.stop(stop),
            Aside::Shadow(test) => return self.test_shadow(test),
            Aside::Unbundled(first, entries) => return self.steps(first, &entries),
            Aside::Help { step, back } => {
                self.asm.mov(rdi, FRAME)?;
                self.asm.mov(esi, step.pc)?;
                self.asm.mov(edx, step.index)?;
                self.call(self.helpers.run_step as usize)?;
                (back, Stop { index: step.index + 1, ..step })
            }
            Aside::Refuel { latch, head } => {
                self.store_counters()?;
                self.asm.mov(rdi, FRAME)?;
                self.asm.mov(esi, latch)?;
                self.call(self.helpers.refuel as usize)?;
                self.load_counters()?;
                (head, Stop { pc: latch, index: 0 })
            }
        };
        self.asm.test(al, al)?;
        self.asm.jnz(onward)?;
        self.stop(stop)
    }

    fn block(&mut self, pc: Pc) -> Emitted {
        let block = &self.code.blocks[pc as usize];
        self.place(self.blocks[&pc])?;
        self.asm.add(STEPS, block.ops.len() as i32 + 1)?;
        if block.ops.iter().any(|op| matches!(op.step.action, Action::Store(access) if !access.private)) {
            self.asm.mov(byte_ptr(FRAME + offset_of!(Frame, has_stored) as i32), 1)?;
        }
        self.bundles = Some((self.code.accesses..).zip(&self.region.bundles).filter(|(_, it)| it.pc == pc).collect());
        self.steps(Stop { pc, index: 0 }, &[])?;
        let mut entries = std::mem::take(&mut self.fallbacks).into_iter();
        if let Some((index, label)) = entries.next() {
            self.asides.push((label, Aside::Unbundled(Stop { pc, index }, entries.collect())));
        }
        Ok(())
    }

    /// The rest of a block, with a label before some steps.
    fn steps(&mut self, Stop { pc, index: first }: Stop, entries: &[(u32, CodeLabel)]) -> Emitted {
        let block = &self.code.blocks[pc as usize];
        for (index, op) in (0..).zip(&block.ops).skip(first as usize) {
            self.step = Stop { pc, index };
            entries.iter().filter(|entry| entry.0 == index).try_for_each(|entry| self.place(entry.1))?;
            if !self.op(op, block)? {
                let help = self.help();
                self.asm.jmp(help)?;
            }
            self.step_end.take().map_or(Ok(()), |end| self.place(end))?;
        }
        self.step = Stop { pc, index: block.ops.len() as u32 };
        self.end(block)
    }

    /// Says whether the step has a pattern.
    fn op(&mut self, op: &'c Op, block: &BasicBlock) -> Emitted<bool> {
        match (&op.step.action, &block.end) {
            (Action::Compute(compute), _) => return self.compute(op, compute),
            (Action::Load(access) | Action::Store(access), _) => self.access(op, access)?,
            (Action::Intrinsic(Intrinsic::SaveRegisters), &End::Call { resume, .. }) => self.save(resume)?,
            (Action::Intrinsic(Intrinsic::RestoreRegisters), _) => self.restore()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn compute(&mut self, op: &Op, compute: &Compute) -> Emitted<bool> {
        let semantics = &compute.semantics;
        let is_simple = compute.is_exact && !semantics.reads_carry && semantics.identity.selectors.is_empty();
        if !is_simple || semantics.outputs.len() != 1 {
            return Ok(false);
        }
        Ok(self.on_integers(op, semantics)? || self.on_floats(op, semantics)?)
    }

    fn save(&mut self, resume: Pc) -> Emitted {
        let (registers, is_full) = (caller_saved(self.code, resume), self.put_aside(Aside::Stop(self.step)));
        self.asm.lea(rcx, TOP + registers.len() as i32 * 8)?;
        self.asm.cmp(rcx, field(offset_of!(Frame, limit)))?;
        self.asm.ja(is_full)?;
        for (index, register) in (0..).zip(registers) {
            self.asm.mov(rax, qword_ptr(slot(register)))?;
            self.asm.mov(qword_ptr(TOP + index * 8), rax)?;
        }
        self.asm.mov(TOP, rcx)
    }

    fn restore(&mut self) -> Emitted {
        let registers = caller_saved(self.code, self.step.pc);
        self.asm.sub(TOP, registers.len() as i32 * 8)?;
        (0..).zip(registers).try_for_each(|(index, register)| {
            self.asm.mov(rax, qword_ptr(TOP + index * 8))?;
            self.asm.mov(qword_ptr(slot(register)), rax)
        })
    }

    fn end(&mut self, block: &BasicBlock) -> Emitted {
        match block.end {
            End::Jump(next) => self.jump(next),
            End::Call { routine, .. } => self.jump(self.code.routines[routine as usize].entry),
            End::Branch { taken, other } => {
                self.fetch(rax, block.last.sources[0], cuvet_ptx::Type::Pred)?;
                self.asm.test(eax, eax)?;
                let flips = taken == self.step.pc + 1;
                let far = self.target(if flips { other } else { taken });
                if flips { self.asm.jz(far) } else { self.asm.jnz(far) }?;
                self.jump(if flips { taken } else { other })
            }
            End::Loop(head) => {
                let head = self.target(head);
                let refuel = self.put_aside(Aside::Refuel { latch: self.step.pc, head });
                self.asm.dec(FUEL)?;
                self.asm.jnz(head)?;
                self.asm.jmp(refuel)
            }
            End::Return => self.go_back(block),
            _ => unreachable!("a region has no block that waits or exits"),
        }
    }

    fn go_back(&mut self, from: &BasicBlock) -> Emitted {
        let calls_it = |block: &BasicBlock| match block.end {
            End::Call { routine, resume } if routine == from.routine => Some(resume),
            _ => None,
        };
        let resumes: Vec<Pc> = self.code.blocks.iter().filter_map(calls_it).collect();
        for (number, call) in (0..).zip(&self.code.calls).filter(|(_, call)| resumes.contains(&call.resume)) {
            let resume = self.target(call.resume);
            self.asm.cmp(dword_ptr(slot(from.last.sources[0])), number)?;
            self.asm.je(resume)?;
        }
        self.stop(self.step)
    }
}
