//! Copies a kernel, and all that it uses, into a module of its own.

use cuvet_gap::Reason;
use cuvet_ptx::{Function, FunctionId, GlobalId, Linkage, Module, Opcode, Operand, Space, Symbol};
use rustc_hash::FxHashMap;

use super::indirect_calls::{self, Tables};

/// What the driver supplies to any module.
const SYSTEM_CALLS: [&str; 5] = ["vprintf", "malloc", "free", "__assertfail", "cudaGraphSetConditional"];

pub struct Extracted {
    /// Callees come before their callers, except in recursion, so the kernel is last.
    pub module: Module,
    pub recursive: Vec<bool>,
    pub function_tables: Vec<String>,
}

fn callees(function: &Function) -> Result<Vec<FunctionId>, Reason> {
    if function.body.is_none() && !SYSTEM_CALLS.contains(&function.name.as_str()) {
        let launches = function.name.starts_with("__cudaCDP");
        return Err(if launches {
            Reason::FunctionPointers
        } else {
            Reason::ExternalFunction { function: function.name.to_string() }
        });
    }
    if let Some(hidden) =
        function.variables.iter().find(|variable| matches!(variable.space, Space::Global | Space::Const))
    {
        return Err(Reason::HiddenVariable { variable: hidden.name.to_string() });
    }
    if let Some(unknown) = function.directives.iter().find(|directive| directive.name.is_err()) {
        return Err(Reason::UnknownPtx { words: format!(".{}", unknown.spelling()) });
    }
    let mut callees = Vec::new();
    for instruction in function.instructions() {
        match (instruction.opcode, instruction.operands.get(1)) {
            (Opcode::Call, Some(Operand::Symbol(Symbol::Function(callee), _))) => callees.push(*callee),
            (_, Some(Operand::Symbol(Symbol::Function(_), _))) => {
                return Err(Reason::FunctionPointers);
            }
            (Opcode::Unknown, _) => return Err(Reason::UnknownPtx { words: instruction.mnemonic() }),
            _ => {}
        }
    }
    Ok(callees)
}

/// A copy of a function that the kernel reaches.
struct Reached {
    id: FunctionId,
    function: Function,
    is_recursive: bool,
}

/// The functions that `kernel` reaches, each after its callees.
fn post_order(module: &Module, tables: &mut Tables, kernel: FunctionId) -> Result<Vec<Reached>, Reason> {
    let mut enter = |id: FunctionId| {
        let mut function = module.functions[id.index()].clone();
        indirect_calls::resolve(tables, &mut function)?;
        callees(&function).map(|callees| (Reached { id, function, is_recursive: false }, callees))
    };
    let mut order = Vec::new();
    let mut seen = rustc_hash::FxHashSet::from_iter([kernel]);
    let mut open = vec![enter(kernel)?];
    while let Some((_, remaining)) = open.last_mut() {
        let Some(callee) = remaining.pop() else {
            order.extend(open.pop().map(|(reached, _)| reached));
            continue;
        };
        if module.functions[callee.index()].is_kernel {
            return Err(Reason::FunctionPointers);
        } else if seen.insert(callee) {
            open.push(enter(callee)?);
        } else if let Some(start) = open.iter().position(|(reached, _)| reached.id == callee) {
            open[start..].iter_mut().for_each(|(reached, _)| reached.is_recursive = true);
        }
    }
    Ok(order)
}

pub fn extract(module: &Module, kernel: &str) -> Result<Extracted, Reason> {
    let is_wanted = |function: &Function| function.is_kernel && function.name == kernel && function.body.is_some();
    let kernel = module.functions.iter().position(is_wanted).ok_or(Reason::NotInPtx)?;
    if module.address_size != 64 {
        return Err(Reason::NarrowAddresses);
    }
    let mut tables = Tables::new(module);
    let order = post_order(module, &mut tables, FunctionId(kernel as u32))?;
    let mut extracted =
        Module { version: module.version, target: module.target.clone(), address_size: 64, ..Module::default() };
    let mut renamed = FxHashMap::default();
    let recursive = order.iter().map(|reached| reached.is_recursive).collect();
    for Reached { id, mut function, .. } in order {
        renamed.insert(Symbol::Function(id), Symbol::Function(FunctionId(extracted.functions.len() as u32)));
        function.linkage = match (&function.body, function.is_kernel) {
            (None, _) => Linkage::Extern,
            (_, true) => Linkage::Visible,
            (_, false) => Linkage::Internal,
        };
        function.visit_symbols(|symbol| {
            if let Symbol::Global(id) = symbol {
                renamed.entry(symbol).or_insert_with(|| {
                    let mut variable = module.variables[id.index()].clone();
                    // A variable that holds addresses stays in the original module, so its contents do not matter.
                    variable.initializer.take_if(|initializer| !initializer.relocations.is_empty());
                    extracted.variables.push(variable);
                    Symbol::Global(GlobalId(extracted.variables.len() as u32 - 1))
                });
            }
        });
        extracted.functions.push(function);
    }
    extracted.map_symbols(|symbol| renamed.get(&symbol).copied().unwrap_or(symbol));
    Ok(Extracted { module: extracted, recursive, function_tables: tables.changeable })
}
