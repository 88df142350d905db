//! Rewrites one function: decides which accesses need checks, and passes bounds and the call path to its callees.

use cuvet_ptx::Operand::{Int, Register};
use cuvet_ptx::analysis::{Alignments, Condition, Definitions, Origin, Origins, Ranges, Root, Step, Subwords};
use cuvet_ptx::{
    Base, DirectiveName, Function, FunctionId, Instruction, LocationId, Opcode, Operand, RegisterId, Space, Statement,
    Symbol, Type, VariableId,
};
use rustc_hash::FxHashMap;

use super::access::{Access, accesses};
use super::bounds::Bounds;
use super::emitter::{Emitter, opposite};
use super::flatten::flatten;
use super::fusion::sink_products;
use super::indices::indexed;
use super::slow::FRAME_BYTES;
use super::spans::Spans;
use super::{Twin, schedule};
use crate::plan::{Call, Event, PATH_UNKNOWN, Scale, Site};

/// A statement on its way to the new body.
pub struct Item {
    pub statement: Statement,
    pub checks: Vec<Check>,
    /// A load that cannot fault, whatever the registers hold.
    pub is_safe: bool,
}

pub struct Check {
    pub access: Access,
    /// A 32-bit count of bytes that is added to the access's address.
    pub further: Option<RegisterId>,
    /// Given if the base is a parameter plus this index.
    pub index: Option<(RegisterId, Scale)>,
    pub origin: Origin,
    pub site: u32,
    /// The registers that the check reads, the address first.
    pub inputs: Vec<RegisterId>,
}

pub struct Rewriter<'a, 't> {
    pub twin: &'a mut Twin<'t>,
    pub original: &'a Function,
    pub origins: &'a Origins,
    pub alignments: Alignments,
    subwords: Subwords,
    pub code: Emitter<'a>,
    pub shadows: FxHashMap<RegisterId, Bounds>,
    /// For an address that is a parameter plus an index, a copy of that index.
    pub indices: FxHashMap<RegisterId, (RegisterId, Scale)>,
    /// The bounds that callers pass for each parameter.
    pub passed: FxHashMap<VariableId, Bounds>,
    /// Local memory for the arguments of the exact check.
    pub frame: VariableId,
    /// Only a kernel has it.
    pub added_parameter: VariableId,
    /// A device function's parameter that holds the launch's number and the call path.
    token: RegisterId,
    id: FunctionId,
    pub definitions: &'a Definitions<'a>,
    /// The latest location that has a line. The compiler gives line 0 to code that it has moved or merged.
    location: Option<LocationId>,
}

pub fn instrument(twin: &mut Twin, id: FunctionId) {
    if twin.module.functions[id.index()].body.is_none() {
        return;
    }
    let mut original = std::mem::take(&mut twin.module.functions[id.index()]);
    flatten(&mut original);
    sink_products(&mut original);
    let mut function = Function { body: None, ..original.clone() };
    let definitions = Definitions::new(&original);
    let is_recursive = twin.recursive[id.index()];
    let origins = Origins::new(&definitions, &|id| {
        let is_scalar = original.variables[id.index()].length.is_none();
        original.parameters.contains(&id) && (original.is_kernel || is_scalar && !is_recursive)
    });
    function.variables.push(super::bytes("__cuvet_frame", Space::Local, FRAME_BYTES));
    let mut code = Emitter::new(&mut function);
    twin.plan.functions[id.index()].paths = 1;
    let mut rewriter = Rewriter {
        twin,
        original: &original,
        origins: &origins,
        alignments: Alignments::new(&definitions, &origins),
        subwords: Subwords::new(&original),
        shadows: FxHashMap::default(),
        indices: FxHashMap::default(),
        passed: FxHashMap::default(),
        frame: VariableId(original.variables.len() as u32),
        added_parameter: VariableId(original.variables.len() as u32 + 1),
        token: code.register(Type::B64),
        code,
        id,
        definitions: &definitions,
        location: None,
    };
    let items = rewriter.items();
    let body = rewriter.assemble(&items);
    rewriter.extend_signature();
    function.body = Some(body);
    twin.module.functions[id.index()] = function;
}

/// Where the statements that prepare a call start, if `items` ends just before it.
fn first_argument_store(items: &[Item]) -> usize {
    let straight = items.iter().enumerate().rev().map_while(|(index, item)| match &item.statement {
        Statement::Instruction(instruction) if !matches!(instruction.opcode, Opcode::Call | Opcode::Bra) => {
            Some((index, instruction))
        }
        _ => None,
    });
    let stores = straight
        .filter(|(_, instruction)| instruction.opcode == Opcode::St && instruction.space() == Some(Space::Param));
    stores.last().map_or(items.len(), |(index, _)| index)
}

impl Rewriter<'_, '_> {
    pub fn token(&mut self) -> RegisterId {
        if self.original.is_kernel { self.argument(Type::B64, 0) } else { self.token }
    }

    fn extend_signature(&mut self) {
        if self.original.is_kernel {
            self.twin.plan.parameters = super::parameter_layout(self.original);
            let added = super::bytes("__cuvet_argument", Space::Param, self.twin.plan.argument_bytes.into());
            self.code.function.variables.push(added);
            return self.code.function.parameters.push(self.added_parameter);
        }
        self.code.parameter(self.token);
        for (position, id) in self.original.parameters.iter().enumerate() {
            if let Some(bounds) = self.passed.get(id) {
                bounds.registers().into_iter().for_each(|register| self.code.parameter(register));
                self.twin.wants_bounds.entry(self.id).or_default().push(position);
            }
        }
    }

    fn assemble(&mut self, items: &[Item]) -> Vec<Statement> {
        let groups = schedule::groups(items);
        let (mut next, mut labels) = (0, Vec::new());
        for group in &groups {
            items[next..group.items.start].iter().for_each(|item| self.code.push(item.statement.clone()));
            labels.push(self.fast(group, items));
            next = group.items.end;
        }
        items[next..].iter().for_each(|item| self.code.push(item.statement.clone()));
        if !groups.is_empty() {
            let never_returns = self.original.directive(DirectiveName::NoReturn).is_some();
            self.code.emit(if never_returns { "trap" } else { "ret" }, []);
        }
        groups.iter().zip(labels).for_each(|(group, labels)| self.slow(group, items, labels));
        self.code.take()
    }

    /// The value that the statements before `index` last stored in each argument of the call there.
    fn arguments(&self, index: usize, call: &Instruction) -> Vec<Option<Operand>> {
        let Operand::List(arguments) = &call.operands[2] else { return Vec::new() };
        let before = &self.original.body.as_deref().unwrap_or_default()[..index];
        let stored = |argument: &Operand| {
            let Operand::Symbol(symbol, _) = argument else { return Some(argument.clone()) };
            let place = Operand::Address(Base::Symbol(*symbol), 0);
            let nearby = before.iter().rev().map_while(|statement| match statement {
                Statement::Instruction(instruction) if instruction.opcode != Opcode::Call => Some(instruction),
                _ => None,
            });
            nearby
                .filter(|store| store.operands.first() == Some(&place))
                .find_map(|store| store.operands.get(1).cloned())
        };
        arguments.iter().map(stored).collect()
    }

    /// The registers whose bounds the call's callee wants.
    fn bounded_arguments(&self, index: usize, call: &Instruction) -> Vec<Option<RegisterId>> {
        let Operand::Symbol(Symbol::Function(callee), _) = call.operands[1] else { return Vec::new() };
        let Some(positions) = self.twin.wants_bounds.get(&callee) else { return Vec::new() };
        let arguments = self.arguments(index, call);
        let register = |position: &usize| match arguments.get(*position) {
            Some(Some(Register(register))) => Some(*register),
            _ => None,
        };
        positions.iter().map(register).collect()
    }

    /// Which registers need shadows: those with a varying origin whose bounds an access or a call will ask for.
    fn shadowed(&self) -> Vec<bool> {
        let mut pending = Vec::new();
        for (index, statement) in self.original.body.iter().flatten().enumerate() {
            let Statement::Instruction(instruction) = statement else { continue };
            if instruction.opcode == Opcode::Call {
                pending.extend(self.bounded_arguments(index, instruction).into_iter().flatten());
            }
            for access in accesses(instruction, &self.subwords).0.iter().filter(|access| self.origin(access).is_some())
            {
                if let Base::Register(register) = access.base {
                    pending.push(register);
                }
            }
            let starts = Spans::of(instruction).into_iter().flat_map(|spans| spans.starts);
            pending.extend(starts.filter_map(|start| match start.base {
                Base::Register(register) => self.origin(&start).and(Some(register)),
                _ => None,
            }));
        }
        let mut sources = vec![Vec::new(); self.original.registers.len()];
        for (definition, step) in self.definitions.all.iter().zip(&self.origins.steps) {
            match *step {
                Step::Copy(source) => sources[definition.register.index()].push(source),
                Step::Select(arms) => sources[definition.register.index()].extend(arms.into_iter().flatten()),
                _ => {}
            }
        }
        let mut shadowed = vec![false; sources.len()];
        while let Some(register) = pending.pop() {
            if self.origins.of(register) == Origin::Varying {
                shadowed[register.index()] = true;
                pending.append(&mut sources[register.index()]);
            }
        }
        shadowed
    }

    fn items(&mut self) -> Vec<Item> {
        let shadowed = self.shadowed();
        let ranges = Ranges::new(self.definitions, self.twin.options.block);
        let mut tracked = self.definitions.all.iter().zip(&self.origins.steps).peekable();
        let (mut items, mut conditions) = (Vec::new(), Vec::new());
        let body = self.original.body.as_deref().unwrap_or_default();
        for (index, statement) in body.iter().enumerate() {
            let mut item = Item { statement: statement.clone(), checks: Vec::new(), is_safe: false };
            match &mut item.statement {
                Statement::Instruction(instruction) => {
                    if self.twin.places.is_on_a_line(instruction.location) {
                        self.location = instruction.location;
                    }
                    match (instruction.opcode, instruction.guard) {
                        (Opcode::Call, _) => {
                            // A report is a call too, so it must come before the stores of this call's arguments.
                            self.report_assertion(index, instruction);
                            let start = first_argument_store(&items);
                            items.splice(start..start, self.added_items());
                            self.call(index, instruction);
                        }
                        (Opcode::Trap, _) => self.stop(Event::Trap, instruction),
                        (Opcode::Bra, Some(guard)) => conditions.extend(ranges.untaken(guard)),
                        (_, guard) => {
                            if let Some((address, own, scale)) = indexed(self.definitions, index) {
                                let copy = self.code.value(Type::B32, "mov.b32", [Register(own)]);
                                self.indices.insert(address, (copy, scale));
                            }
                            let outer = conditions.len();
                            conditions.extend(opposite(guard).and_then(|skips| ranges.untaken(skips)));
                            (item.checks, item.is_safe) = self.checks(instruction, &ranges, &conditions);
                            conditions.truncate(outer);
                            if let Some(spans) = Spans::of(instruction) {
                                items.extend(self.span_checks(instruction, spans));
                            }
                        }
                    }
                }
                Statement::Label(_) => conditions.clear(),
                Statement::Pragma(_) => {}
            }
            items.extend(self.added_items());
            items.push(item);
            // No call may come between a call and the loads of its result.
            let takes_result =
                |next: &Statement| matches!(next, Statement::Instruction(next) if self.loads_result(next));
            if body.get(index + 1).is_some_and(takes_result) {
                continue;
            }
            while let Some((definition, step)) = tracked.next_if(|(definition, _)| definition.statement <= index) {
                if shadowed[definition.register.index()] {
                    self.track(definition.register, *step, definition.instruction);
                }
            }
            items.extend(self.added_items());
        }
        items
    }

    pub fn added_items(&mut self) -> impl Iterator<Item = Item> + use<> {
        self.code.take().into_iter().map(|statement| Item { statement, checks: Vec::new(), is_safe: true })
    }

    fn loads_result(&self, instruction: &Instruction) -> bool {
        let is_result =
            |id| !self.original.parameters.contains(&id) && self.original.variables[id.index()].space == Space::Param;
        matches!(instruction.operands.get(1), Some(Operand::Address(Base::Symbol(Symbol::Variable(id)), _)) if is_result(*id))
    }

    /// What the access is judged against, or `None` if nothing is known that it could be.
    pub fn origin(&self, access: &Access) -> Option<Origin> {
        let is_global = matches!(access.space, None | Some(Space::Global));
        let origin = match access.base {
            Base::Register(register) if is_global && self.code.size_of(register) < 8 => return None,
            Base::Register(register) if !is_global && !self.origins.may_be_variable(register) => return None,
            Base::Register(register) => self.origins.of(register),
            Base::Symbol(symbol) => Origin::Fixed(Root::Variable(symbol)),
            Base::Absolute => return is_global.then_some(Origin::None),
        };
        match origin {
            Origin::Fixed(root @ (Root::Variable(_) | Root::Local(_))) => {
                let own = self.storage(root)?.space;
                access.space.is_none_or(|space| space == own).then_some(origin)
            }
            _ => Some(origin),
        }
    }

    fn is_proved(&mut self, access: &Access, origin: Origin, ranges: &Ranges, conditions: &[Condition]) -> Option<()> {
        let Origin::Fixed(root) = origin else { return None };
        let storage = self.storage(root)?;
        let (symbol, [low, high], needs_block) = ranges.offsets(access.base, conditions)?;
        let size = i64::from(access.size);
        let (low, high) = (low + access.offset - storage.offset as i64, high + access.offset - storage.offset as i64);
        let keeps = matches!(access.base, Base::Register(base) if self.alignments.keeps(base, access.size));
        let aligned = storage.align >= access.size
            && if low == high { low % size == 0 } else { keeps && access.offset % size == 0 };
        (symbol == storage.symbol && aligned && low >= 0 && high + size <= storage.size? as i64).then_some(())?;
        self.twin.plan.proved += 1;
        if needs_block {
            self.twin.plan.proved_for_block = Some(self.twin.options.block);
        }
        Some(())
    }

    /// The checks that the instruction needs, and whether it is safe without any.
    fn checks(&mut self, instruction: &Instruction, ranges: &Ranges, conditions: &[Condition]) -> (Vec<Check>, bool) {
        let (accesses, partial) = accesses(instruction, &self.subwords);
        let unchecked = &mut self.twin.plan.unchecked;
        if partial && !unchecked.iter().any(|known| known == instruction.opcode.name()) {
            unchecked.push(instruction.opcode.name().to_owned());
        }
        let mut checks = Vec::new();
        let mut is_safe = match instruction.operands.get(1) {
            Some(Operand::Address(Base::Symbol(_), _)) if accesses.is_empty() => !self.loads_result(instruction),
            _ => !accesses.is_empty(),
        };
        for access in accesses {
            let Some(origin) = self.origin(&access) else {
                is_safe = false;
                continue;
            };
            if self.is_proved(&access, origin, ranges, conditions).is_none() {
                checks.push(self.check(access, origin));
            }
        }
        let is_safe = is_safe && checks.is_empty() && instruction.guard.is_none();
        (checks, is_safe)
    }

    pub fn check(&mut self, access: Access, origin: Origin) -> Check {
        let mut inputs = Vec::new();
        if let Base::Register(register) = access.base {
            inputs.push(register);
            inputs.extend(self.indices.get(&register).map(|(index, _)| *index));
            if origin == Origin::Varying {
                inputs.extend(self.shadow(register).registers());
            }
        }
        let site = self.site(Event::Access { kind: access.kind, size: access.size });
        let index =
            if let Base::Register(register) = access.base { self.indices.get(&register).copied() } else { None };
        Check { access, further: None, index, origin, site, inputs }
    }

    fn place(&mut self) -> u32 {
        self.twin.places.place(&self.original.name, self.location)
    }

    fn site(&mut self, event: Event) -> u32 {
        let place = self.place();
        self.twin.plan.sites.push(Site { event, place, function: self.id.0 });
        self.twin.plan.sites.len() as u32 - 1
    }

    fn stop(&mut self, event: Event, instruction: &Instruction) {
        let site = self.site(event);
        self.announce(site, instruction.guard);
    }

    /// The text of the string literal that `operand` points to.
    fn literal(&self, operand: Option<&Option<Operand>>) -> Option<String> {
        let Some(Some(Register(register))) = operand else { return None };
        let Origin::Fixed(Root::Variable(Symbol::Global(id))) = self.origins.of(*register) else { return None };
        let bytes = &self.twin.module.variables[id.index()].initializer.as_ref()?.bytes;
        Some(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next()?).into_owned())
    }

    fn report_assertion(&mut self, index: usize, call: &Instruction) {
        let Operand::Symbol(Symbol::Function(callee), _) = call.operands[1] else { return };
        // With `-G` the first of these calls the second, and only its caller has the strings at hand.
        let fails = |function: &Function| ["__assert_fail", "__assertfail"].contains(&function.name.as_str());
        if !fails(&self.twin.module.functions[callee.index()]) || fails(self.original) {
            return;
        }
        let arguments = self.arguments(index, call);
        let line = match arguments.get(2) {
            Some(Some(Register(register))) => self.definitions.only(*register).and_then(|set| set.operands.get(1)),
            other => other.and_then(Option::as_ref),
        };
        let line = if let Some(Int(line)) = line { *line as u32 } else { 0 };
        let [condition, file, function] = [0, 1, 3].map(|index| self.literal(arguments.get(index)).unwrap_or_default());
        self.stop(Event::Assert { condition, file, line, function }, call);
    }

    fn call(&mut self, index: usize, call: &mut Instruction) {
        let Operand::Symbol(Symbol::Function(callee), _) = call.operands[1] else { return };
        if callee != self.id && self.twin.module.functions[callee.index()].body.is_none() {
            return;
        }
        let (token, place) = (self.token(), self.place());
        let functions = &mut self.twin.plan.functions;
        let (first, more) = (functions[self.id.index()].paths, functions[callee.index()].paths);
        let token = if callee < self.id && first + more < PATH_UNKNOWN / 2 {
            functions[self.id.index()].paths += more;
            functions[self.id.index()].calls.push(Call { first, callee: callee.0, place });
            self.code.value(Type::B64, "add.s64", [Register(token), Int(first.into())])
        } else {
            let launch = self.code.value(Type::B64, "and.b64", [Register(token), Int(-1 << 32)]);
            self.code.value(Type::B64, "or.b64", [Register(launch), Int(PATH_UNKNOWN.into())])
        };
        let mut added = vec![token];
        for argument in self.bounded_arguments(index, call) {
            added.extend(self.bounds(argument).registers());
        }
        if let Operand::List(arguments) = &mut call.operands[2] {
            arguments.extend(added.into_iter().map(Register));
        }
    }
}
