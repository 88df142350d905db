//! Joins separately compiled modules into one.

use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::{SmolStr, format_smolstr};

use crate::{Function, FunctionId, GlobalId, Linkage, LocationId, Module, Symbol, Variable};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("`{0}` is defined in more than one file")]
    Duplicate(SmolStr),
    #[error("`{0}` is a function in one file and a variable in another")]
    Mismatch(SmolStr),
}

/// Resolves external names. One that no module defines stays declared, as `vprintf` always does. An internal name
/// keeps its spelling in the first module that has it, unless an external name needs it, and else gains a suffix.
pub fn link(mut modules: Vec<Module>) -> Result<Module, LinkError> {
    if modules.len() == 1 {
        return Ok(modules.remove(0));
    }
    let mut linker = Linker::default();
    for module in &modules {
        let variables = module.variables.iter().map(|variable| (&variable.name, variable.linkage));
        let functions = module.functions.iter().map(|function| (&function.name, function.linkage));
        let external = variables.chain(functions).filter(|(_, linkage)| *linkage != Linkage::Internal);
        linker.taken.extend(external.map(|(name, _)| name.clone()));
    }
    for module in modules {
        linker.add(module)?;
    }
    Ok(linker.linked)
}

#[derive(Default)]
struct Linker {
    linked: Module,
    external: FxHashMap<SmolStr, Symbol>,
    taken: FxHashSet<SmolStr>,
    files: FxHashMap<String, u32>,
}

/// How firmly an item claims its name. The strongest claim wins, and the first among equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Declared,
    Weak,
    /// The largest of several common variables wins.
    Common(u64),
    Strong,
}

fn variable_claim(variable: &Variable) -> Claim {
    match variable.linkage {
        Linkage::Extern => Claim::Declared,
        Linkage::Weak => Claim::Weak,
        Linkage::Common => Claim::Common(variable.size()),
        Linkage::Visible | Linkage::Internal => Claim::Strong,
    }
}

fn function_claim(function: &Function) -> Claim {
    match function.linkage {
        _ if function.body.is_none() => Claim::Declared,
        Linkage::Weak => Claim::Weak,
        _ => Claim::Strong,
    }
}

fn settle<T>(
    items: &mut Vec<T>,
    index: usize,
    item: T,
    name: SmolStr,
    claim: fn(&T) -> Claim,
) -> Result<(), LinkError> {
    match items.get_mut(index) {
        None => items.push(item),
        Some(held) if claim(held) == Claim::Strong && claim(&item) == Claim::Strong => {
            return Err(LinkError::Duplicate(name));
        }
        Some(held) if claim(&item) > claim(held) => *held = item,
        Some(_) => {}
    }
    Ok(())
}

impl Linker {
    /// The symbol that `name` has in the linked module, which is `next` if it is new there.
    fn place(&mut self, name: &mut SmolStr, linkage: Linkage, next: Symbol) -> Symbol {
        if linkage != Linkage::Internal {
            return *self.external.entry(name.clone()).or_insert(next);
        }
        while !self.taken.insert(name.clone()) {
            *name = format_smolstr!("{name}${}", self.taken.len());
        }
        next
    }

    fn add(&mut self, mut module: Module) -> Result<(), LinkError> {
        let (mut variables, mut functions) = (Vec::new(), Vec::new());
        let mut next = GlobalId(self.linked.variables.len() as u32);
        for variable in &mut module.variables {
            let Symbol::Global(id) = self.place(&mut variable.name, variable.linkage, Symbol::Global(next)) else {
                return Err(LinkError::Mismatch(variable.name.clone()));
            };
            next.0 += u32::from(id == next);
            variables.push(id);
        }
        let mut next = FunctionId(self.linked.functions.len() as u32);
        for function in &mut module.functions {
            let Symbol::Function(id) = self.place(&mut function.name, function.linkage, Symbol::Function(next)) else {
                return Err(LinkError::Mismatch(function.name.clone()));
            };
            next.0 += u32::from(id == next);
            functions.push(id);
        }
        module.map_symbols(|symbol| match symbol {
            Symbol::Global(id) => Symbol::Global(variables[id.index()]),
            Symbol::Function(id) => Symbol::Function(functions[id.index()]),
            Symbol::Variable(_) => symbol,
        });
        self.add_header(&module);
        self.add_locations(&mut module);
        for (id, variable) in variables.into_iter().zip(module.variables) {
            let name = variable.name.clone();
            settle(&mut self.linked.variables, id.index(), variable, name, variable_claim)?;
        }
        for (id, function) in functions.into_iter().zip(module.functions) {
            let name = function.name.clone();
            settle(&mut self.linked.functions, id.index(), function, name, function_claim)?;
        }
        Ok(())
    }

    fn add_header(&mut self, module: &Module) {
        if self.linked.target.is_empty() || module.architecture() > self.linked.architecture() {
            self.linked.target = module.target.clone();
        }
        self.linked.version = self.linked.version.max(module.version);
        self.linked.address_size = self.linked.address_size.max(module.address_size);
    }

    fn add_locations(&mut self, module: &mut Module) {
        let mut files = FxHashMap::default();
        for (index, path) in module.files.drain(..) {
            let next = self.files.len() as u32 + 1;
            let linked = *self.files.entry(path.clone()).or_insert(next);
            if linked == next {
                self.linked.files.push((next, path));
            }
            files.insert(index, linked);
        }
        let first = self.linked.locations.len() as u32;
        let shift = |id: &mut Option<LocationId>| *id = id.map(|id| LocationId(id.0 + first));
        for mut location in module.locations.drain(..) {
            location.file = files.get(&location.file).copied().unwrap_or(0);
            shift(&mut location.inlined_at);
            self.linked.locations.push(location);
        }
        let instructions = module.functions.iter_mut().flat_map(Function::instructions_mut);
        instructions.for_each(|instruction| shift(&mut instruction.location));
    }
}
