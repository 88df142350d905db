//! Turns one kernel of a module into a module of its own, in which every access is checked.
//!
//! The result is the kernel's twin. It takes one more parameter, uses the original module's variables in place, and
//! is launched in the kernel's stead. The program never sees it, so every handle, attribute and occupancy stays as is.

mod access;
mod bounds;
mod emitter;
mod extract;
mod flatten;
mod function;
mod fusion;
mod guard;
mod indices;
mod indirect_calls;
mod places;
mod rebind;
mod schedule;
mod slow;
mod spans;
mod support;

use cuvet_gap::Reason;
use cuvet_ptx::{Directive, DirectiveName, FunctionId, Module, Opcode, Order, Space, Type, Variable};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::plan::{ARGUMENT_HEADER_BYTES, Described, Plan};
use places::Places;
use support::Support;

/// The most bytes of parameters before PTX 8.1.
const SMALL_PARAMETER_LIMIT: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    /// Proofs may assume that no block is larger than this in any dimension.
    pub block: [u32; 3],
    /// The most registers that leave the twin with the original's occupancy.
    pub registers: u32,
    /// It may have so many more if its blocks cannot wait for each other. Spills cost more than fewer resident warps do.
    pub spare_registers: u32,
    /// Call the exact check through a pointer. That costs spills, but ptxas cannot make a direct call while all of the
    /// kernel's predicates are live, as they are in CUB's radix sort.
    pub calls_by_pointer: bool,
    /// The twin may have its own copy of `__constant__` variables, which the host then keeps up to date.
    pub mirrors_constants: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewritten {
    pub ptx: String,
    pub plan: Plan,
    /// The virtual architecture of the PTX, such as 90.
    pub architecture: Option<u32>,
}

/// The error says why the kernel can have no twin.
pub fn rewrite(module: &Module, kernel: &str, options: Options) -> Result<Rewritten, Reason> {
    let extracted = extract::extract(module, kernel)?;
    let mirrors_constants = options.mirrors_constants && rebind::can_mirror(&extracted.module);
    let mut twin = Twin::new(extracted.module, module, Options { mirrors_constants, ..options });
    twin.plan.is_recursive = extracted.recursive.contains(&true);
    twin.plan.uses_heap = twin.module.functions.iter().any(|function| function.name == "malloc");
    twin.plan.lets_next_start =
        twin.module.functions.iter().flat_map(|it| it.instructions()).any(|it| it.opcode == Opcode::Griddepcontrol);
    twin.plan.has_spare_registers = options.spare_registers > 0 && !may_poll(&twin.module, extracted.recursive.len());
    twin.plan.function_tables = extracted.function_tables;
    twin.recursive = extracted.recursive;
    twin.plan.functions.resize(twin.recursive.len(), Default::default());
    // Callees come first, so each call already knows which bounds its callee wants.
    for index in 0..twin.recursive.len() {
        function::instrument(&mut twin, FunctionId(index as u32));
    }
    Ok(twin.finish())
}

/// Whether one of the first `count` functions uses a value that it has read as a flag in global memory is read.
fn may_poll(module: &Module, count: usize) -> bool {
    module.functions[..count].iter().any(|function| {
        let read: FxHashSet<_> = function.instructions().flat_map(|instruction| instruction.reads()).collect();
        function.instructions().any(|instruction| {
            instruction.access().is_some_and(|it| it.order != Order::Weak && it.space != Some(Space::Shared))
                && instruction.writes().iter().any(|result| read.contains(result))
        })
    })
}

/// What the functions of one twin share while they are rewritten.
struct Twin<'a> {
    module: Module,
    options: Options,
    support: Support,
    plan: Plan,
    places: Places<'a>,
    /// For each of the program's functions, whether it can reach itself.
    recursive: Vec<bool>,
    /// For each function, the positions of the parameters whose bounds its callers pass.
    wants_bounds: FxHashMap<FunctionId, Vec<usize>>,
}

impl<'a> Twin<'a> {
    fn new(mut module: Module, original: &'a Module, options: Options) -> Twin<'a> {
        let support = Support::add_to(&mut module);
        let objects = vec![Described::Allocation { parameter: None }];
        Twin {
            module,
            options,
            support,
            plan: Plan { objects, argument_bytes: ARGUMENT_HEADER_BYTES, ..Plan::default() },
            places: Places::new(original),
            recursive: Vec::new(),
            wants_bounds: FxHashMap::default(),
        }
    }

    fn finish(mut self) -> Rewritten {
        let count = self.recursive.len();
        (self.plan.variables, self.plan.mirrored) =
            rebind::rebind(&mut self.module, count, self.support.links, self.options.mirrors_constants);
        let trades_registers =
            self.module.functions.iter().flat_map(|it| it.instructions()).any(|it| it.opcode == Opcode::Setmaxnreg);
        let kernel = &mut self.module.functions[count - 1];
        // Warps that trade registers count on the number that they start with.
        if !trades_registers {
            let spare = if self.plan.has_spare_registers { self.options.spare_registers } else { 0 };
            let budget =
                Directive { name: Ok(DirectiveName::MaxRegisters), values: vec![self.options.registers + spare] };
            kernel
                .directives
                .retain(|it| !matches!(it.name, Ok(DirectiveName::MaxRegisters | DirectiveName::MinBlocks)));
            kernel.directives.push(budget);
        }
        let own = self.plan.parameters.last().map_or(0, |(offset, size)| offset + size);
        if own.next_multiple_of(8) + self.plan.argument_bytes > SMALL_PARAMETER_LIMIT {
            self.module.version = self.module.version.max((8, 1));
        }
        // Sites are in the plan, and line info would only slow the driver's compiler.
        for function in &mut self.module.functions {
            function.instructions_mut().for_each(|instruction| instruction.location = None);
        }
        (self.plan.places, self.plan.strings) = self.places.finish();
        Rewritten { ptx: self.module.to_string(), plan: self.plan, architecture: self.module.architecture() }
    }
}

fn bytes(name: &str, space: Space, length: u64) -> Variable {
    Variable { align: 8, length: Some(length), ..scalar(name, space, Type::B8) }
}

fn scalar(name: &str, space: Space, element: Type) -> Variable {
    let (name, align) = (name.into(), element.size());
    Variable {
        name,
        linkage: Default::default(),
        space,
        element,
        align,
        length: None,
        managed: false,
        initializer: None,
    }
}

/// The offset and size of each parameter of a kernel.
fn parameter_layout(kernel: &cuvet_ptx::Function) -> Vec<(u32, u32)> {
    let mut end = 0u32;
    let place = |id: &cuvet_ptx::VariableId| {
        let parameter = &kernel.variables[id.index()];
        let (offset, size) = (end.next_multiple_of(parameter.align), parameter.size().min(1 << 16) as u32);
        end = offset + size;
        (offset, size)
    };
    kernel.parameters.iter().map(place).collect()
}
