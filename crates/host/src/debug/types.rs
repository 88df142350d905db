//! Reads types from DWARF.

use gimli::{AttributeValue, Expression};

use super::{Die, Reader};
use crate::types::{Member, Shape, Type};

/// How deep types are followed. Beyond it, and in cyclic debug info, they are opaque.
const DEEPEST: u32 = 12;

/// The type behind typedefs and qualifiers; `None` for `void`.
fn underlying(ty: Die) -> Option<Die> {
    let is_alias = |ty: &Die| {
        matches!(
            ty.tag(),
            gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type
        )
    };
    std::iter::successors(Some(ty), |ty| ty.target()).take(32).find(|ty| !is_alias(ty))
}

fn is_pointer(ty: Die) -> bool {
    matches!(ty.tag(), gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type)
}

/// The length of each dimension, outermost first; `None` for one that is not a constant.
fn dimensions(array: Die) -> Vec<Option<u64>> {
    let length = |range: Die| {
        let first = range.number(gimli::DW_AT_lower_bound).unwrap_or(0);
        range
            .number(gimli::DW_AT_count)
            .or_else(|| range.number(gimli::DW_AT_upper_bound)?.checked_add(1)?.checked_sub(first))
    };
    array.children().into_iter().map(length).collect()
}

pub(super) fn size(mut ty: Die) -> Option<u64> {
    let mut count = 1u64;
    for _ in 0..DEEPEST {
        ty = underlying(ty)?;
        if let Some(size) = ty.number(gimli::DW_AT_byte_size).or(is_pointer(ty).then_some(8)) {
            return size.checked_mul(count);
        }
        (ty.tag() == gimli::DW_TAG_array_type).then_some(())?;
        count = dimensions(ty).into_iter().try_fold(count, |count, length| count.checked_mul(length?))?;
        ty = ty.target()?;
    }
    None
}

/// For `T a[n]`: the size of `T`, and the expression that gives `n - 1`.
pub(super) fn variable_length(ty: Die) -> Option<(u64, Expression<Reader>)> {
    let array = underlying(ty).filter(|ty| ty.tag() == gimli::DW_TAG_array_type)?;
    let [range] = array.children()[..] else { return None };
    let AttributeValue::Exprloc(bound) = range.own(gimli::DW_AT_upper_bound)? else { return None };
    range.own(gimli::DW_AT_lower_bound).is_none().then_some((size(array.target()?)?, bound))
}

/// The type of a variable of `size` bytes.
pub(super) fn describe(ty: Die, size: u64) -> Option<Type> {
    read(ty, Some(size), 0, true)
}

fn name(ty: Die, depth: u32) -> String {
    let inner = || ty.target().filter(|_| depth < DEEPEST).map_or("void".to_owned(), |target| name(target, depth + 1));
    match (ty.name(), ty.tag()) {
        (Some(name), _) => match name.split_once(", std::allocator<") {
            Some((container, _)) if container.matches('<').count() == 1 => format!("{container}>"),
            _ => plain_integer(&name).to_owned(),
        },
        (None, gimli::DW_TAG_pointer_type) => inner() + "*",
        (None, gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type) => inner() + "&",
        (None, gimli::DW_TAG_array_type) => inner() + "[]",
        (None, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type) => "struct".to_owned(),
        (None, gimli::DW_TAG_union_type) => "union".to_owned(),
        (None, _) => inner(),
    }
}

/// GCC's names for the integer types are not the ones that people write.
fn plain_integer(name: &str) -> &str {
    match name {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        other => other,
    }
}

fn read(named: Die, known_size: Option<u64>, depth: u32, follow: bool) -> Option<Type> {
    let ty = underlying(named)?;
    let size = size(ty).or(known_size)?;
    let shape = match ty.tag() {
        _ if depth >= DEEPEST => Shape::Scalar,
        _ if is_pointer(ty) => {
            let target = ty.target().filter(|_| follow).and_then(|target| read(target, None, depth + 1, false));
            Shape::Pointer { target: target.map(Box::new), is_reference: ty.tag() != gimli::DW_TAG_pointer_type }
        }
        gimli::DW_TAG_array_type => return read_array(ty, size, depth, follow),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
            let in_union = ty.tag() == gimli::DW_TAG_union_type;
            Shape::Record(
                ty.children().into_iter().filter_map(|child| read_member(child, in_union, depth, follow)).collect(),
            )
        }
        _ => Shape::Scalar,
    };
    // A container's `value_type` and the like say less than the type that they stand for.
    let spelled = name(named, 0);
    let is_internal = spelled.starts_with('_') || matches!(spelled.as_str(), "value_type" | "pointer");
    Some(Type { name: if is_internal { name(ty, 0) } else { spelled }, size, shape })
}

fn read_member(member: Die, in_union: bool, depth: u32, follow: bool) -> Option<Member> {
    matches!(member.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance).then_some(())?;
    let offset = member.number(gimli::DW_AT_data_member_location).or(in_union.then_some(0))?;
    Some(Member {
        name: member.name().unwrap_or_default(),
        offset,
        ty: read(member.target()?, None, depth + 1, follow)?,
    })
}

fn read_array(array: Die, size: u64, depth: u32, follow: bool) -> Option<Type> {
    let mut ty = read(array.target()?, None, depth + 1, follow)?;
    let split = ty.name.find('[').unwrap_or(ty.name.len());
    for length in dimensions(array).into_iter().rev() {
        let length = length.or_else(|| size.checked_div(ty.size))?;
        let name = format!("{}[{length}]{}", &ty.name[..split], &ty.name[split..]);
        ty = Type { name, size: ty.size.checked_mul(length)?, shape: Shape::Array(Box::new(ty)) };
    }
    Some(ty)
}
