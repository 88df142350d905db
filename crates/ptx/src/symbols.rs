//! Finding and replacing the uses of a module's functions and variables.

use crate::{Base, Function, LabelKind, Module, Operand, Symbol, Variable};

impl Module {
    /// Replaces every use of a symbol, in code and in initializers.
    pub fn map_symbols(&mut self, map: impl Fn(Symbol) -> Symbol) {
        self.variables.iter_mut().for_each(|variable| variable.map_symbols(&map));
        self.functions.iter_mut().for_each(|function| function.map_symbols(&map));
    }
}

impl Variable {
    pub(crate) fn map_symbols(&mut self, map: &impl Fn(Symbol) -> Symbol) {
        for relocation in self.initializer.iter_mut().flat_map(|initializer| &mut initializer.relocations) {
            relocation.target = map(relocation.target);
        }
    }
}

impl Function {
    pub fn map_symbols(&mut self, map: &impl Fn(Symbol) -> Symbol) {
        self.variables.iter_mut().for_each(|variable| variable.map_symbols(map));
        for label in &mut self.labels {
            if let LabelKind::CallTargets(targets) = &mut label.kind {
                for target in targets {
                    if let Symbol::Function(id) = map(Symbol::Function(*target)) {
                        *target = id;
                    }
                }
            }
        }
        for operand in self.instructions_mut().flat_map(|instruction| &mut instruction.operands) {
            operand.leaves_mut(&mut |leaf| {
                if let Operand::Symbol(symbol, _) | Operand::Address(Base::Symbol(symbol), _) = leaf {
                    *symbol = map(*symbol);
                }
            });
        }
    }

    /// Calls `visit` for each use of a symbol by an instruction.
    pub fn visit_symbols(&self, mut visit: impl FnMut(Symbol)) {
        for operand in self.instructions().flat_map(|instruction| &instruction.operands) {
            operand.leaves(&mut |leaf| {
                if let Operand::Symbol(symbol, _) | Operand::Address(Base::Symbol(symbol), _) = leaf {
                    visit(*symbol);
                }
            });
        }
    }
}
