//! Points a twin at the original module's variables, so that the program and every kernel see one copy of each.
//!
//! A module cannot read another's constant bank, so constant memory is mirrored, or read through its global address.

use cuvet_ptx::{
    Base, GlobalId, Instruction, Linkage, Modifier, Module, Opcode, Operand, Space, Statement, Symbol, Type, Variable,
    Window,
};

use super::emitter::Emitter;
use crate::plan::LINK_FIRST_VARIABLE;

/// Literals and tables that the compiler made. Nothing writes them, so the twin can have its own.
fn is_literal(variable: &Variable) -> bool {
    let prefixes = ["$", "__unnamed", "__const", "__cudart_", "_$_str"];
    variable.initializer.is_some() && prefixes.iter().any(|prefix| variable.name.starts_with(prefix))
}

/// The bank must have room for the links too, and no address in it may outlive the kernel.
pub fn can_mirror(module: &Module) -> bool {
    const BANK_BYTES: u64 = 64 << 10;
    let constants = module.variables.iter().filter(|variable| variable.space == Space::Const);
    let bytes: u64 = constants.map(|variable| variable.size() + u64::from(variable.align)).sum();
    let mut instructions = module.functions.iter().flat_map(|function| function.instructions());
    bytes + 8 * (LINK_FIRST_VARIABLE + module.variables.len()) as u64 <= BANK_BYTES
        && !instructions.any(|it| it.opcode == Opcode::Cvta && it.has(Modifier::Window(Window::Const)))
}

/// Rewrites the first `count` functions. Gives the names whose addresses belong in `links`, in order, and the indices
/// of those that stay in the constant bank.
pub fn rebind(module: &mut Module, count: usize, links: GlobalId, mirrors: bool) -> (Vec<String>, Vec<usize>) {
    let (mut names, mut mirrored) = (Vec::new(), Vec::new());
    let mut link_of = vec![None; module.variables.len()];
    for (variable, link) in module.variables.iter_mut().zip(&mut link_of).take(links.index()) {
        if !matches!(variable.space, Space::Global | Space::Const) {
            continue;
        }
        let stays = mirrors && variable.space == Space::Const;
        if is_literal(variable) {
            (variable.space, variable.linkage) = (if stays { Space::Const } else { Space::Global }, Linkage::Internal);
        } else if stays {
            mirrored.push(names.len());
            names.push(variable.name.to_string());
            (variable.linkage, variable.initializer) = (Linkage::Visible, None);
        } else {
            *link = Some(LINK_FIRST_VARIABLE + names.len());
            names.push(variable.name.to_string());
            // Removing it would renumber the others, so it stays as one unused byte.
            *variable = super::scalar(&variable.name, Space::Global, Type::B8);
        }
    }
    let table = &mut module.variables[links.index()];
    (table.linkage, table.length) = (Linkage::Visible, Some(8 * (LINK_FIRST_VARIABLE + names.len()) as u64));
    for function in &mut module.functions[..count] {
        let Some(body) = function.body.take() else { continue };
        let mut code = Emitter::new(function);
        for mut statement in body {
            if let Statement::Instruction(instruction) = &mut statement {
                if !mirrors
                    && !matches!(instruction.operands.get(1), Some(Operand::Address(Base::Symbol(symbol), _)) if *symbol == Symbol::Global(links))
                {
                    const_to_global(instruction);
                }
                load_links(instruction, &link_of, links, &mut code);
            }
            code.push(statement);
        }
        function.body = Some(code.take());
    }
    (names, mirrored)
}

fn const_to_global(instruction: &mut Instruction) {
    let Some(at) = instruction.modifiers.iter().position(|modifier| *modifier == Modifier::Window(Window::Const))
    else {
        return;
    };
    match instruction.opcode {
        Opcode::Ld => drop(instruction.modifiers.splice(at..=at, [Modifier::Window(Window::Global), Modifier::Nc])),
        Opcode::Cvta => instruction.modifiers[at] = Modifier::Window(Window::Global),
        _ => {}
    }
}

fn load_links(instruction: &mut Instruction, link_of: &[Option<usize>], links: GlobalId, code: &mut Emitter) {
    for operand in &mut instruction.operands {
        let (Operand::Symbol(Symbol::Global(id), offset) | Operand::Address(Base::Symbol(Symbol::Global(id)), offset)) =
            *operand
        else {
            continue;
        };
        let Some(link) = link_of[id.index()] else { continue };
        let source = Operand::Address(Base::Symbol(Symbol::Global(links)), 8 * link as i64);
        let address = code.value(Type::B64, "ld.const.u64", [source]);
        *operand = match operand {
            Operand::Address(..) => Operand::Address(Base::Register(address), offset),
            _ => {
                Operand::Register(code.value(Type::B64, "add.s64", [Operand::Register(address), Operand::Int(offset)]))
            }
        };
    }
}
