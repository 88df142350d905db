//! Where a function keeps its variables while it executes a given instruction.

use gimli::{AttributeValue, Expression, Operation, X86_64};

use super::{Die, Reader, Unit, types};
use crate::pages;
use crate::unwind::Frame;

const DEEPEST_SCOPE: u32 = 200;

#[derive(Clone, Copy)]
enum Base {
    Cfa,
    Sp,
    Bp,
}

/// An address in a frame, or the word that is stored there.
#[derive(Clone, Copy)]
struct Slot {
    base: Base,
    offset: i64,
    stored: bool,
}

impl Slot {
    fn value(self, frame: &Frame) -> Option<u64> {
        let base = match self.base {
            Base::Cfa => frame.cfa,
            Base::Sp => frame.registers.sp,
            Base::Bp => frame.registers.bp,
        };
        let address = base.wrapping_add_signed(self.offset);
        if self.stored { pages::read_word(address) } else { Some(address) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Local {
    pub die: Die,
    /// The function, perhaps inlined, that declares it.
    pub function: Die,
    pub is_parameter: bool,
    /// False for a variable of another scope, listed because optimised code may share its slot or its instructions.
    pub in_scope: bool,
    /// The debug info puts it in this slot elsewhere in the function, and nowhere at this instruction.
    pub is_lapsed: bool,
    address: Slot,
    /// The size; or, for an array of variable length, of one element.
    size: u64,
    last_index: Option<Slot>,
}

impl Local {
    /// Whether [`Local::extent`] reads the frame, which must then be live.
    pub fn is_dynamic(&self) -> bool {
        self.address.stored || self.last_index.is_some()
    }

    /// Its address and size in `frame`.
    pub fn extent(&self, frame: &Frame) -> Option<(u64, u64)> {
        let count = self.last_index.map_or(Some(1), |last| last.value(frame)?.checked_add(1))?;
        Some((self.address.value(frame)?, self.size.checked_mul(count)?))
    }
}

struct Collector {
    address: u64,
    line: u32,
    frame_base: Option<Slot>,
    optimised: bool,
    found: Vec<Local>,
}

/// `line` is the line of the instruction at `address`, in the innermost inlined function.
pub(super) fn collect(unit: Unit, address: u64, line: u32) -> Option<Vec<Local>> {
    let mut entries = unit.unit.entries();
    let root = Die { unit, offset: entries.next_dfs().ok()??.1.offset() };
    let function = loop {
        let entry = entries.next_dfs().ok()??.1;
        let die = Die { unit, offset: entry.offset() };
        if entry.tag() == gimli::DW_TAG_subprogram && covers(die, address) {
            break die;
        }
    };
    // Only GCC records its options.
    let producer = root.text(gimli::DW_AT_producer).unwrap_or_default();
    let optimised =
        !producer.starts_with("GNU") || producer.split(' ').any(|flag| flag.starts_with("-O") && flag != "-O0");
    let mut collector = Collector { address, line, frame_base: None, optimised, found: Vec::new() };
    collector.frame_base = frame_base(function);
    collector.scope(function, function, true, 0);
    Some(collector.found)
}

fn covers(scope: Die, address: u64) -> bool {
    let Some(mut ranges) = scope.entry().and_then(|entry| scope.unit.die_ranges(&entry).ok()) else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
}

fn register_base(register: gimli::Register) -> Option<Base> {
    match register {
        X86_64::RSP => Some(Base::Sp),
        X86_64::RBP => Some(Base::Bp),
        _ => None,
    }
}

fn frame_base(function: Die) -> Option<Slot> {
    let mut operations = function.own(gimli::DW_AT_frame_base)?.exprloc_value()?.operations(function.unit.encoding());
    let base = match operations.next().ok()?? {
        Operation::CallFrameCFA => Base::Cfa,
        Operation::Register { register } => register_base(register)?,
        _ => return None,
    };
    Some(Slot { base, offset: 0, stored: false })
}

impl Collector {
    /// Collects the variables of a scope, and returns the line of `function` that is being executed.
    fn scope(&mut self, scope: Die, function: Die, active: bool, depth: u32) -> u32 {
        let children = if depth < DEEPEST_SCOPE { scope.children() } else { Vec::new() };
        let mut line = self.line;
        for &child in &children {
            let inlined = child.tag() == gimli::DW_TAG_inlined_subroutine;
            if !inlined && child.tag() != gimli::DW_TAG_lexical_block {
                continue;
            }
            let entered = active && covers(child, self.address);
            if entered || self.optimised {
                let inner = self.scope(child, if inlined { child } else { function }, entered, depth + 1);
                if entered {
                    line = if inlined { child.number(gimli::DW_AT_call_line).unwrap_or(0) as u32 } else { inner };
                }
            }
        }
        for die in children {
            let is_parameter = die.tag() == gimli::DW_TAG_formal_parameter;
            if !is_parameter && die.tag() != gimli::DW_TAG_variable {
                continue;
            }
            // Until its declaration is reached, a variable's slot may hold a temporary of any size.
            let declared =
                is_parameter || line == 0 || die.number(gimli::DW_AT_decl_line).is_none_or(|at| at <= line.into());
            let in_scope = active && declared;
            let current =
                self.locations(die).find(|(is_current, _)| *is_current).and_then(|(_, at)| self.slot(die, at));
            let lapsed =
                || self.locations(die).find_map(|(_, at)| self.slot(die, at)).filter(|slot| in_scope && !slot.stored);
            if let Some((address, (size, last_index))) = current.or_else(lapsed).zip(self.size(die)) {
                let is_lapsed = current.is_none();
                let local = Local {
                    die,
                    function,
                    is_parameter,
                    in_scope: in_scope && !is_lapsed,
                    is_lapsed,
                    address,
                    size,
                    last_index,
                };
                self.found.extend((in_scope || self.optimised && !local.is_dynamic()).then_some(local));
            }
        }
        line
    }

    fn size(&self, variable: Die) -> Option<(u64, Option<Slot>)> {
        let ty = variable.target()?;
        if let Some(size) = types::size(ty) {
            return Some((size, None));
        }
        let (element_size, bound) = types::variable_length(ty)?;
        Some((element_size, Some(self.slot(variable, bound).filter(|slot| slot.stored)?)))
    }

    /// Each place that the variable has in the function, and whether it has it at this instruction.
    fn locations(&self, variable: Die) -> impl Iterator<Item = (bool, Expression<Reader>)> {
        let attribute = variable.own(gimli::DW_AT_location);
        let fixed =
            if let Some(AttributeValue::Exprloc(expression)) = attribute { Some((true, expression)) } else { None };
        let mut list = attribute.and_then(|list| variable.unit.attr_locations(list).ok()?);
        let listed = std::iter::from_fn(move || list.as_mut()?.next().ok()?);
        fixed
            .into_iter()
            .chain(listed.map(|entry| ((entry.range.begin..entry.range.end).contains(&self.address), entry.data)))
    }

    fn slot(&self, owner: Die, expression: Expression<Reader>) -> Option<Slot> {
        let mut operations = expression.operations(owner.unit.encoding());
        let mut slot = match operations.next().ok()?? {
            Operation::FrameOffset { offset } => Slot { offset, ..self.frame_base? },
            Operation::RegisterOffset { register, offset, .. } => {
                Slot { base: register_base(register)?, offset, stored: false }
            }
            _ => return None,
        };
        match operations.next().ok()? {
            Some(Operation::Deref { size: 8, space: false, .. }) => slot.stored = true,
            Some(_) => return None,
            None => {}
        }
        operations.next().ok()?.is_none().then_some(slot)
    }
}
