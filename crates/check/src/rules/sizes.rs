//! Words an access that is longer than its buffer, with a guess at how the sizes came to differ.

use crate::draft::Draft;
use crate::names::Element;
use crate::text::{bytes, elements, number};

pub(super) struct Overrun<'a> {
    pub call: &'a str,
    pub write: bool,
    /// How the report names the buffer.
    pub title: &'a str,
    pub size: u64,
    /// Where in the buffer the access starts.
    pub offset: u64,
    pub length: u64,
    pub element: Option<&'a Element>,
    /// The type of a buffer that is a variable.
    pub declared_type: Option<&'a str>,
}

impl Overrun<'_> {
    pub fn word(&self, draft: &mut Draft) {
        let Overrun { call, title, .. } = *self;
        let (length, size) = (bytes(self.length), number(self.size));
        let excess = bytes(self.offset.saturating_add(self.length).saturating_sub(self.size));
        let offset = number(self.offset);
        draft.message(match (self.write, self.offset) {
            (true, 0) => t!(
                "{call} writes {length} into {title}, which holds {size}",
                "{call} 向 {title} 写入 {length}，但它只有 {size} 字节"
            ),
            (false, 0) => t!(
                "{call} reads {length} from {title}, which holds {size}",
                "{call} 从 {title} 读取 {length}，但它只有 {size} 字节"
            ),
            (true, _) => t!(
                "{call} writes {length} at offset {offset} of {title}, which holds {size}",
                "{call} 从 {title} 的偏移 {offset} 处写入 {length}，但它只有 {size} 字节"
            ),
            (false, _) => t!(
                "{call} reads {length} at offset {offset} of {title}, which holds {size}",
                "{call} 从 {title} 的偏移 {offset} 处读取 {length}，但它只有 {size} 字节"
            ),
        });
        draft.label(t!("{excess} too many", "多出 {excess}")).help(self.help());
    }

    fn help(&self) -> String {
        let Overrun { title, size, offset, length, .. } = *self;
        let (asked, room) = (bytes(length), bytes(size.saturating_sub(offset)));
        let ratio = (offset == 0 && size > 0 && length.is_multiple_of(size)).then(|| length / size);
        let element = self.element.filter(|element| length.is_multiple_of(element.size));
        match (element, self.declared_type, ratio) {
            _ if length >= 1 << 62 => {
                let signed = length as i64;
                t!(
                    "as a signed number the size is {signed}: look for a subtraction or an `int` product that overflowed",
                    "这个大小按有符号数看是 {signed}：请检查是否有减法或 `int` 乘法溢出"
                )
            }
            _ if offset > 0 && length <= size => {
                t!(
                    "only {room} are left from there: take the offset off the size",
                    "从该位置起只剩 {room}：请从大小中减去偏移量"
                )
            }
            (Some(element), Some(ty), _) => {
                let count = elements(length / element.size, &element.name);
                t!("{title} is {ty}; {asked} are {count}", "{title} 的类型是 {ty}；{asked}是 {count}")
            }
            (None, Some(ty), _) => {
                t!("{title} is {ty}: copy at most {room}", "{title} 的类型是 {ty}：最多只能复制 {room}")
            }
            (Some(Element { name, size: each }), None, Some(ratio)) if ratio == *each => {
                let count = number(size);
                t!(
                    "the allocation counts elements where it should count bytes: allocate {count} * sizeof({name})",
                    "分配时把元素个数当成了字节数：应分配 {count} * sizeof({name})"
                )
            }
            (_, None, _) if size == 8 && length > 16 => t!(
                "8 bytes is the size of a pointer: was it allocated with `sizeof` of a pointer in place of the array's size?",
                "8 字节正好是一个指针的大小：分配时是否对指针而不是数组用了 `sizeof`？"
            ),
            (Some(Element { name, size: 8 }), None, Some(2)) => {
                let (held, count) = (elements(size / 8, name), elements(length / 8, name));
                t!(
                    "{title} has room for {held}, not {count}: was it sized with the `sizeof` of a 4-byte type?",
                    "{title} 只能容纳 {held}，而不是 {count}：分配时是否用了 4 字节类型的 `sizeof`？"
                )
            }
            (Some(Element { name, size: each }), None, _) => {
                let (held, count) = (elements(size / each, name), elements(length / each, name));
                t!("{title} has room for {held}; {asked} are {count}", "{title} 只能容纳 {held}；{asked}是 {count}")
            }
            (None, None, Some(ratio @ (2 | 4 | 8 | 16))) => t!(
                "the size is exactly {ratio} times the allocation's: check that both count bytes, with the same `sizeof`",
                "这个大小正好是分配大小的 {ratio} 倍：请确认两处都以字节计，并且用了相同的 `sizeof`"
            ),
            _ => t!("allocate at least {asked}, or use at most {room}", "请至少分配 {asked}，或者最多使用 {room}"),
        }
    }
}
