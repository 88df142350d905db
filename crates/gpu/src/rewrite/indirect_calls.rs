//! Turns each call through a pointer into a choice among direct ones, so that a twin runs its own checked copy of the
//! callee.
//!
//! Pointers to functions keep the values that the original module gives them. Those are known from the variables that
//! start out with them, such as tables of virtual functions, so a target is recognised by comparing it with their
//! entries. Any other target is called as before, and fails as it would have.

use std::cell::OnceCell;

use cuvet_gap::Reason;
use cuvet_ptx::Operand::{Address, Label, Register};
use cuvet_ptx::{
    Base, Function, FunctionId, GlobalId, Instruction, LabelKind, Module, Opcode, Operand, Space, Statement, Symbol,
    Type, Variable, VariableId,
};
use rustc_hash::FxHashSet;

use super::emitter::{Emitter, opposite, when};

/// Each one adds a comparison and a call to every site.
const MOST_CANDIDATES: usize = 64;

/// The entries from which a twin learns the addresses of functions.
pub struct Tables<'a> {
    module: &'a Module,
    /// The variables that some kernel writes by name. Finding them takes time.
    written: OnceCell<FxHashSet<String>>,
    /// Those that the twin relies on, and that the host could change.
    pub changeable: Vec<String>,
}

/// A function that a call may reach, and a load of its address.
struct Candidate {
    function: FunctionId,
    load: &'static str,
    entry: Operand,
}

impl<'a> Tables<'a> {
    pub fn new(module: &'a Module) -> Tables<'a> {
        Tables { module, written: OnceCell::new(), changeable: Vec::new() }
    }

    fn is_written(&self, variable: &Variable) -> bool {
        let kernels = self.module.functions.iter().filter(|function| function.is_kernel);
        let written =
            || kernels.filter_map(|it| self.module.survey(&it.name)).flat_map(|it| it.written_variables).collect();
        self.written.get_or_init(written).contains(variable.name.as_str())
    }

    fn find(&mut self, function: FunctionId) -> Option<Candidate> {
        let is_virtual = |table: &Variable| table.name.starts_with("_ZTV");
        let entries = (0..).zip(&self.module.variables).filter_map(|(index, table)| {
            let entries = &table.initializer.as_ref()?.relocations;
            Some((GlobalId(index), table, entries.iter().find(|it| it.target == Symbol::Function(function))?.offset))
        });
        let lasting = entries.filter(|(_, table, _)| is_virtual(table) || !self.is_written(table));
        let (id, table, offset) = lasting.min_by_key(|(_, table, _)| !is_virtual(table))?;
        if !is_virtual(table) && !self.changeable.iter().any(|name| *name == table.name) {
            self.changeable.push(table.name.to_string());
        }
        let load = if table.space == Space::Const { "ld.const.u64" } else { "ld.global.u64" };
        Some(Candidate { function, load, entry: Address(Base::Symbol(Symbol::Global(id)), offset as i64) })
    }
}

pub fn resolve(tables: &mut Tables, function: &mut Function) -> Result<(), Reason> {
    for instruction in function.instructions_mut().filter(|it| it.opcode == Opcode::Mov) {
        if let [result, Operand::Symbol(Symbol::Function(id), _)] = &instruction.operands[..] {
            let Candidate { load, entry, .. } = tables.find(*id).ok_or(Reason::FunctionPointers)?;
            let Instruction { guard, location, .. } = *instruction;
            *instruction = Instruction { guard, location, ..Instruction::new(load, vec![result.clone(), entry]) };
        }
    }
    let is_indirect = |it: &Instruction| it.opcode == Opcode::Call && it.register(1).is_some();
    if !function.instructions().any(is_indirect) {
        return Ok(());
    }
    let mut rest = std::collections::VecDeque::from(function.body.take().unwrap_or_default());
    let (mut code, mut body) = (Emitter::new(function), Vec::new());
    while let Some(statement) = rest.pop_front() {
        match statement {
            Statement::Instruction(call) if is_indirect(&call) => {
                let candidates = candidates(tables, code.function, &call).ok_or(Reason::FunctionPointers)?;
                let stores = passing(body.iter().enumerate().rev(), &call.operands[2], 0);
                let loads = passing(rest.iter().enumerate(), &call.operands[0], 1);
                let mut sequence: Vec<Statement> = stores.into_iter().map(|at| body.remove(at)).collect();
                sequence.reverse();
                sequence.push(Statement::Instruction(call.clone()));
                sequence.extend(loads.into_iter().enumerate().filter_map(|(gone, at)| rest.remove(at - gone)));
                choose(&mut code, &call, &sequence, candidates);
                body.extend(code.take());
            }
            statement => body.push(statement),
        }
    }
    function.body = Some(body);
    Ok(())
}

/// `None` if the call may reach a function that is in no table.
fn candidates(tables: &mut Tables, caller: &Function, call: &Instruction) -> Option<Vec<Candidate>> {
    let module = tables.module;
    let (None, Some(Label(label))) = (call.guard, call.operands.get(3)) else { return None };
    let LabelKind::Prototype { returns, parameters } = &caller.labels[label.index()].kind else { return None };
    let fits = |id: &FunctionId| {
        let callee = &module.functions[id.index()];
        callee.body.is_some() && !callee.is_kernel && callee.has_shape(returns, parameters)
    };
    let candidates: Vec<Candidate> =
        module.address_taken().into_iter().filter(fits).map(|id| tables.find(id)).collect::<Option<_>>()?;
    (candidates.len() <= MOST_CANDIDATES).then_some(candidates)
}

/// The places of the instructions next to a call whose operand `position` lies in one of the call's `list`.
fn passing<'a>(nearby: impl Iterator<Item = (usize, &'a Statement)>, list: &Operand, position: usize) -> Vec<usize> {
    let Operand::List(passed) = list else { return Vec::new() };
    let instructions = nearby.filter_map(|(at, statement)| match statement {
        Statement::Instruction(instruction) => Some((at, instruction)),
        _ => None,
    });
    let passes = |instruction: &Instruction| {
        matches!(instruction.operands.get(position), Some(Address(Base::Symbol(symbol), _))
            if passed.contains(&Operand::Symbol(*symbol, 0)))
    };
    let straight = instructions.take_while(|(_, it)| !matches!(it.opcode, Opcode::Call | Opcode::Bra));
    straight.filter(|(_, instruction)| passes(instruction)).map(|(at, _)| at).collect()
}

/// `sequence` is the call between the stores of its arguments and the loads of its result, which no branch may part.
fn choose(code: &mut Emitter, call: &Instruction, sequence: &[Statement], candidates: Vec<Candidate>) {
    let done = code.label();
    for Candidate { function, load, entry } in candidates {
        let (address, next) = (code.value(Type::B64, load, [entry]), code.label());
        let is_it = code.value(Type::Pred, "setp.eq.u64", [call.operands[1].clone(), Register(address)]);
        code.emit_if(opposite(when(is_it)), "bra", [Label(next)]);
        let renamed = fresh_parameters(code.function, call);
        for mut statement in sequence.iter().cloned() {
            if let Statement::Instruction(instruction) = &mut statement {
                if instruction.opcode == Opcode::Call {
                    instruction.operands[1] = Operand::Symbol(Symbol::Function(function), 0);
                    instruction.operands.truncate(3);
                }
                instruction.operands.iter_mut().for_each(|operand| rename(operand, &renamed));
            }
            code.push(statement);
        }
        code.emit("bra", [Label(done)]);
        code.push(Statement::Label(next));
    }
    sequence.iter().for_each(|statement| code.push(statement.clone()));
    code.push(Statement::Label(done));
}

/// Pairs each variable that the call passes with a new one like it.
fn fresh_parameters(function: &mut Function, call: &Instruction) -> Vec<(VariableId, VariableId)> {
    let mut pairs = Vec::new();
    for operand in &call.operands {
        operand.leaves(&mut |leaf| {
            if let Operand::Symbol(Symbol::Variable(old), _) = *leaf {
                let new = VariableId(function.variables.len() as u32);
                let name = format!("__cuvet_passed{}", new.0).into();
                function.variables.push(Variable { name, ..function.variables[old.index()].clone() });
                pairs.push((old, new));
            }
        });
    }
    pairs
}

fn rename(operand: &mut Operand, pairs: &[(VariableId, VariableId)]) {
    operand.leaves_mut(&mut |leaf| {
        if let Operand::Symbol(Symbol::Variable(id), _) | Address(Base::Symbol(Symbol::Variable(id)), _) = leaf {
            *id = pairs.iter().find(|(old, _)| old == id).map_or(*id, |&(_, new)| new);
        }
    });
}
