//! A launch's arguments, by the names and types that the source gives them.

use cuvet_fault::{Frame, Value};
use cuvet_host::{Parameter, Place, Shape, Stack, Trace, Type, pages};
use cuvet_names::demangle;
use cuvet_ops::CallId;
use cuvet_ops::Launch;
use smallvec::SmallVec;

use crate::checker::{Case, Checker};
use crate::diagnosis::kernel::access::Number;
use crate::diagnosis::kernel::{Binding, Shown};
use crate::ledger::Launched;
use crate::names::without_innards;
use crate::source::{self, Source};

/// Thousands of launches are remembered, and a framework passes each of them kilobytes.
const MOST_BYTES: usize = 512;
/// Of an array inside an argument.
const MOST_ELEMENTS: u64 = 4;

/// What a launch was given, kept until a finding needs it.
pub(crate) struct Passed {
    pub dynamic_shared: u64,
    bytes: SmallVec<[u8; 64]>,
    /// It includes nvcc's stub, whose parameters are the kernel's.
    stack: Stack,
}

impl Passed {
    pub fn new(case: &Case, launch: &Launch) -> Passed {
        Passed::at(case.trace.stack(), launch)
    }

    fn at(stack: Stack, launch: &Launch) -> Passed {
        let bytes = SmallVec::from_slice(&launch.arguments[..launch.arguments.len().min(MOST_BYTES)]);
        Passed { dynamic_shared: launch.dynamic_shared, bytes, stack }
    }

    pub(super) fn stack(&self) -> Stack {
        self.stack
    }
}

impl Launched {
    /// For a launch from the same place with the same pointers.
    pub fn again(&self, launch: &Launch) -> Launched {
        let Launched { function, device, .. } = *self;
        let (kernel, arguments, passed) =
            (self.kernel.clone(), self.arguments.clone(), Passed::at(self.passed.stack, launch));
        Launched { kernel, function, device, grid: launch.grid, block: launch.block, arguments, passed }
    }

    /// The arguments that could be sizes, whatever their types are.
    pub fn integers(&self) -> Vec<u64> {
        let bytes = |parameter: &cuvet_ops::Parameter| {
            self.passed.bytes.get(parameter.offset as usize..)?.get(..parameter.size as usize)
        };
        let words = self.kernel.parameters.iter().filter_map(bytes).flat_map(|bytes| bytes.as_chunks::<4>().0);
        words.map(|word| u32::from_le_bytes(*word).into()).filter(|&word| word != 0).collect()
    }
}

/// A number or pointer that is an argument, or a member of one.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub parameter: u32,
    /// `None` where the source has no name for it, as inside a lambda.
    pub path: Option<String>,
    pub is_member: bool,
    pub ty: Type,
    pub value: Value,
    /// The type that nvcc makes for the lambda that captured it.
    pub closure: Option<String>,
}

impl Field {
    /// The last name of its path, which is what a line has before a subscript.
    pub fn own_name(&self) -> Option<&str> {
        self.path.as_deref()?.rsplit('.').next()
    }

    pub fn pointer(&self) -> Option<u64> {
        if let Value::Pointer(address) = self.value { Some(address) } else { None }
    }
}

#[derive(Default)]
pub(super) struct Arguments {
    pub fields: Vec<Field>,
}

impl Arguments {
    pub const NONE: &Arguments = &Arguments { fields: Vec::new() };

    /// `kernel` is the kernel's own frame, which tells where its source is.
    pub fn of(launch: &Launched, kernel: Option<&Frame>) -> Arguments {
        let (path, layout) = (demangle(&launch.kernel.name), &launch.kernel.parameters);
        let name = path.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let from_host = launch.passed.stack.parameters_of(|function| function.split('<').next() == Some(name));
        let from_host = from_host.filter(|parameters| parameters.len() == layout.len()).unwrap_or_default();
        let from_source = kernel
            .and_then(|frame| Source::open(frame.file.as_deref()?)?.parameters(&path, layout.len(), frame.line))
            .unwrap_or_default();

        let mut arguments = Arguments::default();
        for (index, place) in layout.iter().enumerate() {
            let known = || [from_host.get(index), from_source.get(index)].into_iter().flatten();
            let name = known().find_map(|it| it.name.clone().filter(|name| !name.starts_with("__cuda_")));
            let fits = |it: &'_ Parameter| it.ty.clone().filter(|ty| ty.size == u64::from(place.size));
            if let (Some(ty), Some(bytes)) = (known().find_map(fits), launch.passed.bytes.get(place.offset as usize..))
            {
                let value = Value::Bool(false);
                arguments.add(
                    Field { parameter: index as u32, path: name, is_member: false, ty, value, closure: None },
                    bytes,
                );
            }
        }
        for field in &mut arguments.fields {
            // A tensor goes by the name of its one pointer, and the numbers deep inside it by none.
            let is_pointer = field.pointer().is_some();
            field.path = field.path.take().and_then(|path| {
                let short = without_innards(&path);
                (is_pointer || short.len() == path.len()).then(|| short.to_owned())
            });
        }
        arguments
    }

    /// Adds a field with the value that `bytes` start with, or else its members.
    fn add(&mut self, field: Field, bytes: &[u8]) {
        let is_closure = ["__nv_dl_wrapper_t<", "__nv_hdl_wrapper_t<"].iter().any(|it| field.ty.name.starts_with(it));
        let closure = is_closure.then(|| field.ty.name.clone()).or_else(|| field.closure.clone());
        let mut add_part = |suffix: String, ty: &Type, offset: u64| {
            let path = field.path.as_ref().filter(|_| !is_closure).map(|path| format!("{path}{suffix}"));
            let (parameter, value, closure) = (field.parameter, field.value, closure.clone());
            let part = Field { parameter, path, is_member: true, ty: ty.clone(), value, closure };
            bytes.get(offset as usize..).into_iter().for_each(|bytes| self.add(part.clone(), bytes));
        };
        match &field.ty.shape {
            Shape::Record(members) => members.iter().for_each(|member| {
                let suffix = if member.name.is_empty() { String::new() } else { format!(".{}", member.name) };
                add_part(suffix, &member.ty, member.offset);
            }),
            Shape::Array(element) => (0..(field.ty.size / element.size.max(1)).min(MOST_ELEMENTS))
                .for_each(|index| add_part(format!("[{index}]"), element, index * element.size)),
            _ => self.fields.extend(read(&field.ty, bytes).map(|value| Field { value, ..field })),
        }
    }

    /// The positive integers, any of which may be a size.
    pub fn numbers(&self) -> Vec<Number> {
        let number = |field: &Field| {
            let Value::Integer(value @ 1..) = field.value else { return None };
            Some(Number { name: field.path.clone()?, value: value.try_into().ok()? })
        };
        self.fields.iter().filter_map(number).collect()
    }

    /// The pointer that `address` lies nearest above, among those that `is_candidate` accepts.
    pub fn pointer_below(&self, address: u64, is_candidate: impl Fn(&Field, u64) -> bool) -> Option<&Field> {
        let candidates = self.fields.iter().filter(|field| field.pointer().is_some_and(|at| is_candidate(field, at)));
        candidates.min_by_key(|field| address.wrapping_sub(field.pointer().unwrap_or(0)))
    }

    pub fn bindings(&self, checker: &Checker, call: CallId) -> Vec<Binding> {
        /// A larger struct is a library's or a whole configuration, and would bury the rest.
        const MOST_MEMBERS: usize = 8;
        let parameters = self.fields.chunk_by(|a, b| a.parameter == b.parameter);
        let binding = |field: &Field| {
            Some(Binding { name: field.path.clone()?, value: show(checker, call, field.value, field.ty.element())? })
        };
        parameters.filter(|fields| fields.len() <= MOST_MEMBERS).flatten().filter_map(binding).collect()
    }
}

fn read(ty: &Type, bytes: &[u8]) -> Option<Value> {
    let bits = bytes.get(..ty.size.min(8) as usize)?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Value::decode(bits, ty.size, source::encoding(ty)?)
}

/// `None` for a pointer of which nothing is known.
pub(super) fn show(checker: &Checker, call: CallId, value: Value, element: Option<&Type>) -> Option<Shown> {
    let Value::Pointer(address @ 1..) = value else { return Some(Shown::Plain(value)) };
    let allocation =
        checker.clients.as_given(call, address).or_else(|| checker.ledger.lock().block_at(address).cloned());
    let Some(allocation) = allocation else {
        let is_host =
            || pages::accessible(address, 1, false) == 1 || !matches!(Trace::empty().place(address), Place::Unknown);
        return is_host().then_some(Shown::HostAddress);
    };
    let name = allocation.name(None);
    let declared = name.as_ref().and_then(|name| name.element.as_ref()).map(|element| element.size);
    Some(Shown::Into {
        name: name.map(|name| name.path),
        size: allocation.size,
        offset: address - allocation.base,
        element: declared.or(element.map(|ty| ty.size)).unwrap_or(1).max(1),
    })
}
