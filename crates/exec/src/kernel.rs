//! A kernel that is ready to launch.

use std::sync::Arc;

use cuvet_fault::{Actor, Cause, Fault};
use cuvet_ptx::{Function, FunctionId};

use crate::program::Image;
use crate::{Environment, Launch, Outcome};

/// The place of one argument in [`Launch::parameters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}

pub struct Kernel {
    image: Arc<Image>,
    id: FunctionId,
    parameters: Vec<Parameter>,
}

impl Kernel {
    pub(crate) fn new(image: Arc<Image>, id: FunctionId) -> Kernel {
        let function = &image.module.functions[id.index()];
        let mut end = 0u32;
        let place = |variable: &cuvet_ptx::VariableId| {
            let variable = &function.variables[variable.index()];
            let parameter =
                Parameter { offset: end.next_multiple_of(variable.align.max(1)), size: variable.size() as u32 };
            end = parameter.offset + parameter.size;
            parameter
        };
        let parameters = function.parameters.iter().map(place).collect();
        Kernel { image, id, parameters }
    }

    fn function(&self) -> &Function {
        &self.image.module.functions[self.id.index()]
    }

    pub fn name(&self) -> &str {
        &self.function().name
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The numbers of a directive such as `maxntid` or `reqntid`.
    pub fn directive(&self, name: &str) -> Option<&[u32]> {
        self.function().directives.iter().find(|(known, _)| known == name).map(|(_, numbers)| numbers.as_slice())
    }

    /// The bytes of static shared memory that a block needs.
    pub fn shared_size(&self) -> u64 {
        self.size_in(cuvet_ptx::Space::Shared)
    }

    /// The bytes of local memory that a thread needs.
    pub fn local_size(&self) -> u64 {
        self.size_in(cuvet_ptx::Space::Local)
    }

    fn size_in(&self, space: cuvet_ptx::Space) -> u64 {
        self.function().variables.iter().filter(|variable| variable.space == space).map(|it| it.size()).sum()
    }

    /// Runs the whole grid, and returns when it has ended.
    pub fn run(&self, _launch: &Launch, _environment: &dyn Environment) -> Outcome {
        let cause = Cause::Unsupported { what: "kernels on the CPU device".into() };
        Outcome { faults: vec![Fault { cause, actor: Actor::default(), count: 1 }], ..Outcome::default() }
    }
}
