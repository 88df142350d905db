//! Turns a short `if` around an access into guarded instructions.
//!
//! The driver's compiler does the same, so that the loads of several `if`s overlap, but not where a check branches
//! inside. Without the branches, these accesses can share a group.

use cuvet_ptx::{Function, Guard, Instruction, Modifier, Opcode, Operand, Order, RegisterId, Space, Statement, Type};

use super::emitter::{Emitter, opposite};
use super::fusion::{could_fuse_anew, may_fuse};
use super::schedule::is_pure;

const MOST_INSTRUCTIONS: usize = 16;

fn is_access(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Ld | Opcode::St)
        && instruction.access().is_some_and(|it| it.order == Order::Weak && it.space != Some(Space::Param))
}

fn is_cheap(instruction: &Instruction) -> bool {
    is_pure(instruction.opcode)
        && !matches!(instruction.opcode, Opcode::Div | Opcode::Rem)
        && !instruction.has(Modifier::Cc)
}

/// How often the function names each register and each label.
struct Mentions {
    registers: Vec<usize>,
    labels: Vec<usize>,
}

fn mentioned(instruction: &Instruction) -> impl Iterator<Item = RegisterId> {
    instruction.reads().into_iter().chain(instruction.writes())
}

impl Mentions {
    fn count(function: &Function) -> Mentions {
        let (mut registers, mut labels) = (vec![0; function.registers.len()], vec![0; function.labels.len()]);
        for instruction in function.instructions() {
            mentioned(instruction).for_each(|register| registers[register.index()] += 1);
            if let (Opcode::Bra, Some(Operand::Label(label))) = (instruction.opcode, instruction.operands.first()) {
                labels[label.index()] += 1;
            }
        }
        let returned = function.returns.iter().chain(&function.parameters).filter_map(|id| function.register_of(*id));
        returned.for_each(|register| registers[register.index()] += 1);
        Mentions { registers, labels }
    }

    /// Whether only the rest of `arm` sees what its first instruction writes, so that it may as well always run.
    fn is_private(&self, arm: &[&Instruction]) -> bool {
        let (first, rest) = (arm[0], &arm[1..]);
        first.writes().into_iter().all(|result| {
            let later = rest.iter().flat_map(|it| it.reads()).filter(|read| *read == result).count();
            self.registers[result.index()] == 1 + later
        })
    }
}

/// The instructions that the branch at the start of `code` skips, and their guard, if they suit.
fn arm<'a>(code: &'a [Statement], mentions: &Mentions) -> Option<(Vec<&'a Instruction>, Option<Guard>)> {
    let Statement::Instruction(branch) = &code[0] else { return None };
    let (Opcode::Bra, Some(guard), [Operand::Label(end)]) = (branch.opcode, branch.guard, &branch.operands[..]) else {
        return None;
    };
    let suits = |it: &Instruction| {
        it.guard.is_none() && (is_cheap(it) || is_access(it)) && !it.writes().contains(&guard.predicate)
    };
    let instructions = code[1..].iter().take(MOST_INSTRUCTIONS).map_while(|statement| match statement {
        Statement::Instruction(instruction) if suits(instruction) => Some(instruction),
        _ => None,
    });
    let arm: Vec<_> = instructions.collect();
    // A guard would keep a product from fusing with the sum that uses it.
    let parts_a_pair = |at: usize| {
        let is_used = || arm[at + 1..].iter().any(|it| it.reads().contains(&arm[at].writes()[0]));
        may_fuse(arm[at]) && arm[at].opcode == Opcode::Mul && !mentions.is_private(&arm[at..]) && is_used()
    };
    let is_whole = code.get(1 + arm.len()) == Some(&Statement::Label(*end));
    (is_whole && arm.iter().any(|it| is_access(it)) && !(0..arm.len()).any(parts_a_pair))
        .then_some((arm, opposite(Some(guard))))
}

pub fn flatten(function: &mut Function) {
    let has_tables = function.instructions().any(|instruction| instruction.opcode == Opcode::Brx);
    if has_tables || function.body.as_deref().is_none_or(could_fuse_anew) {
        return;
    }
    let mentions = Mentions::count(function);
    let (body, mut at) = (function.body.take().unwrap_or_default(), 0);
    let mut code = Emitter::new(function);
    while at < body.len() {
        let Some((arm, guard)) = arm(&body[at..], &mentions) else {
            code.push(body[at].clone());
            at += 1;
            continue;
        };
        for (index, &instruction) in arm.iter().enumerate() {
            let mut copy = instruction.clone();
            match instruction.register(0) {
                _ if is_cheap(instruction) && mentions.is_private(&arm[index..]) => {
                    code.push(Statement::Instruction(copy))
                }
                // A sum fuses only if it has no guard.
                Some(result) if may_fuse(instruction) => {
                    let ty = [Type::B16, Type::B32, Type::B64][code.size_of(result).ilog2() as usize - 1];
                    copy.operands[0] = Operand::Register(code.register(ty));
                    let operands = vec![Operand::Register(result), copy.operands[0].clone()];
                    code.push(Statement::Instruction(copy));
                    code.emit_if(guard, &format!("mov.{}", ty.name()), operands);
                }
                _ => code.push(Statement::Instruction(Instruction { guard, ..copy })),
            }
        }
        at += 1 + arm.len();
        at += usize::from(matches!(&body[at], Statement::Label(end) if mentions.labels[end.index()] == 1));
    }
    function.body = Some(code.take());
}
