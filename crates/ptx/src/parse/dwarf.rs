//! Finds the source variables inside each local depot, from the DWARF that `-G` appends to a module.

use gimli::{AttributeValue, EndianSlice, LittleEndian, Operation, UnitOffset};
use rustc_hash::FxHashMap;

use super::debug::DebugInfo;
use crate::{Local, Module, Space, VariableId};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a, 'u> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'a>>;

/// Real types are a few typedefs and dimensions deep. This bounds the work on a cyclic or hostile one.
const MOST_STEPS: u32 = 64;

/// DWARF that cannot be read costs only precision, so errors end the search and are not reported.
pub fn find_locals(debug: &DebugInfo, module: &mut Module) {
    let section = |name| debug.sections.get(name).map(|bytes| EndianSlice::new(bytes, LittleEndian));
    let (Some(info), Some(abbreviations)) = (section("debug_info"), section("debug_abbrev")) else { return };
    let mut depots = FxHashMap::default();
    for (index, function) in module.functions.iter().enumerate() {
        for (id, variable) in function.variables.iter().enumerate() {
            if variable.space == Space::Local {
                depots.insert(variable.name.clone(), (index, VariableId(id as u32)));
            }
        }
    }
    let Ok(Some(header)) = gimli::DebugInfo::from(info).units().next() else { return };
    let Ok(abbreviations) = header.abbreviations(&abbreviations.into()) else { return };
    let unit = Unit { header, abbreviations };
    let mut entries = unit.header.entries(&unit.abbreviations);
    while let Ok(Some((_, entry))) = entries.next_dfs() {
        let Some((symbol, offset)) = unit.place(entry) else { continue };
        let depot = debug.symbols.get((symbol as usize).wrapping_sub(1)).and_then(|name| depots.get(*name));
        let (Some(&(function, depot)), Some((name, size))) = (depot, unit.describe(entry)) else { continue };
        let function = &mut module.functions[function];
        if size > 0 && offset.saturating_add(size) <= function.variables[depot.index()].size() {
            function.locals.push(Local { name: name.into(), depot, offset, size });
        }
    }
    module.functions.iter_mut().for_each(|function| keep_disjoint(&mut function.locals));
}

/// Variables that share bytes have no bounds of their own, unless they are the very same bytes.
fn keep_disjoint(locals: &mut Vec<Local>) {
    locals.sort_by_key(|local| (local.depot, local.offset, local.size));
    locals.dedup_by_key(|local| (local.depot, local.offset, local.size));
    let mut reach = (VariableId(0), 0);
    let mut keep = Vec::with_capacity(locals.len());
    for (index, local) in locals.iter().enumerate() {
        let end = (local.depot, local.offset + local.size);
        let clear_of_next = locals.get(index + 1).is_none_or(|next| end <= (next.depot, next.offset));
        keep.push(reach <= (local.depot, local.offset) && clear_of_next);
        reach = reach.max(end);
    }
    let mut keep = keep.into_iter();
    locals.retain(|_| keep.next() == Some(true));
}

struct Unit<'a> {
    header: gimli::UnitHeader<Bytes<'a>>,
    abbreviations: gimli::Abbreviations,
}

fn attribute<'a>(entry: &Entry<'a, '_>, name: gimli::DwAt) -> Option<AttributeValue<Bytes<'a>>> {
    entry.attr_value(name).ok()?
}

impl<'a> Unit<'a> {
    /// The symbol's index and the offset, for a variable that lives at `symbol + offset`.
    fn place(&self, entry: &Entry<'a, '_>) -> Option<(u64, u64)> {
        let expression = attribute(entry, gimli::DW_AT_location)?.exprloc_value()?;
        let mut operations = expression.operations(self.header.encoding());
        let Operation::Address { address } = operations.next().ok()?? else { return None };
        match (operations.next().ok()?, operations.next().ok()?) {
            (None, _) => Some((address, 0)),
            (Some(Operation::PlusConstant { value }), None) => Some((address, value)),
            _ => None,
        }
    }

    fn follow(&self, entry: &Entry<'a, '_>, name: gimli::DwAt) -> Option<Entry<'a, '_>> {
        let offset = match attribute(entry, name)? {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => UnitOffset(offset.0),
            _ => return None,
        };
        self.header.entry(&self.abbreviations, offset).ok()
    }

    fn describe(&self, entry: &Entry<'a, '_>) -> Option<(&'a str, u64)> {
        let origin = self.follow(entry, gimli::DW_AT_abstract_origin);
        let entry = origin.as_ref().unwrap_or(entry);
        let AttributeValue::String(name) = attribute(entry, gimli::DW_AT_name)? else { return None };
        Some((name.to_string().ok()?, self.size(entry)?))
    }

    fn size(&self, variable: &Entry<'a, '_>) -> Option<u64> {
        let mut count = 1u64;
        let mut ty = self.follow(variable, gimli::DW_AT_type)?;
        for _ in 0..MOST_STEPS {
            if let Some(size) = attribute(&ty, gimli::DW_AT_byte_size) {
                return count.checked_mul(size.udata_value()?);
            }
            match ty.tag() {
                gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                    return count.checked_mul(8);
                }
                gimli::DW_TAG_array_type => count = count.checked_mul(self.elements(&ty)?)?,
                gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => {}
                gimli::DW_TAG_restrict_type => {}
                _ => return None,
            }
            ty = self.follow(&ty, gimli::DW_AT_type)?;
        }
        None
    }

    fn elements(&self, array: &Entry<'a, '_>) -> Option<u64> {
        let mut cursor = self.header.entries_at_offset(&self.abbreviations, array.offset()).ok()?;
        cursor.next_entry().ok()?;
        let mut count = None;
        for _ in 0..MOST_STEPS {
            cursor.next_entry().ok()?;
            let Some(range) = cursor.current() else { return count };
            let length = match attribute(range, gimli::DW_AT_count) {
                Some(length) => length.udata_value()?,
                None => attribute(range, gimli::DW_AT_upper_bound)?.udata_value()?.checked_add(1)?,
            };
            count = Some(count.unwrap_or(1u64).checked_mul(length)?);
        }
        None
    }
}
