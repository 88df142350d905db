//! Calls that take a device variable, and were given something else.

use cuvet_host::{Place, pages};
use cuvet_ops::{Address, Error};
use cuvet_report::{FindingId, Kind, Picture, Space};

use super::sizes::Overrun;
use crate::checker::Case;
use crate::draft::Draft;
use crate::ledger::Shadow;
use crate::names::{self, Element};
use crate::site::variable_name;
use crate::text::bytes;

pub(super) fn explain(case: &Case, symbol: Address) -> FindingId {
    case.report((Kind::InvalidSymbol, ""), |draft| {
        // The C++ overloads take a reference, so a pointer argument arrives as the address of a temporary that holds it.
        let pointee = pages::read_word(symbol);
        let ledger = case.ledger();
        let inside = ledger.shadow_at(symbol).cloned();
        let pointed_to = pointee.and_then(|pointee| ledger.shadow_at(pointee)).cloned();
        let spelled = [Some(symbol), pointee].into_iter().flatten().find_map(|text| {
            ledger.shadows.values().find(|shadow| is_string(text, &variable_name(&shadow.name))).cloned()
        });
        let block = [Some(symbol), pointee].into_iter().flatten().find_map(|address| ledger.live_at(address)).cloned();
        drop(ledger);
        let call = case.call.name;
        if let Some(shadow) = inside {
            inside_variable(case, draft, &shadow, symbol);
        } else if let Some(shadow) = pointed_to {
            address_of_variable(case, draft, &shadow, symbol);
        } else if let Some(shadow) = spelled {
            let name = variable_name(&shadow.name);
            draft.message(t!(
                "{call} is given the string \"{name}\" in place of the variable",
                "{call} 收到的是字符串 \"{name}\"，而不是变量"
            ));
            draft.label(t!(
                "CUDA has not looked symbols up by name since version 5",
                "从 CUDA 5 起就不再按名字查找符号"
            ));
            draft.help(t!("write `{name}`, without the quotes", "请去掉引号，直接写 `{name}`"));
        } else if let Some(block) = block {
            let title = block.title(block.name(Some(case.trace)).as_ref());
            draft.message(t!(
                "{call} is given {title}, which is a pointer and not a symbol",
                "{call} 收到的 {title} 是指针，不是符号"
            ));
            draft
                .label(t!("not a __device__ or __constant__ variable", "不是 __device__ 或 __constant__ 变量"))
                .history(&block);
            draft.help(t!(
                "memory that has a device pointer is copied with cudaMemcpy",
                "有设备指针的内存请用 cudaMemcpy 复制"
            ));
        } else {
            host_variable(case, draft, symbol);
        }
    })
}

fn is_string(address: Address, text: &str) -> bool {
    let mut found = vec![1; text.len() + 1];
    pages::read(address, &mut found) && found.strip_suffix(&[0]) == Some(text.as_bytes())
}

fn address_of_variable(case: &Case, draft: &mut Draft, shadow: &Shadow, symbol: Address) {
    let (call, name) = (case.call.name, variable_name(&shadow.name));
    let pointer = case.trace.place(symbol).variable(symbol).map(|variable| variable.whole.path);
    if let Some(pointer) = pointer {
        draft.message(t!(
            "{call} is given `{pointer}`, a host pointer to `{name}`, in place of `{name}` itself",
            "{call} 收到的是指向 `{name}` 的主机指针 `{pointer}`，而不是 `{name}` 本身"
        ));
        draft.help(t!(
            "pass `{name}` itself, or cast the pointer: `(const void*){pointer}`",
            "请直接传 `{name}`，或者转换指针类型：`(const void*){pointer}`"
        ));
    } else {
        draft.message(t!(
            "{call} is given `&{name}` in place of `{name}`",
            "{call} 收到的是 `&{name}`，而不是 `{name}`"
        ));
        draft.help(t!("write `{name}`, without the `&`", "请去掉 `&`，直接写 `{name}`"));
    }
    draft.label(t!("fails with cudaErrorInvalidSymbol", "以 cudaErrorInvalidSymbol 失败")).note(t!(
        "in C++ this function takes the variable by reference, so given a pointer it looks up the pointer, not `{name}`",
        "在 C++ 中该函数按引用接收变量，传入指针时它查找的是这个指针，而不是 `{name}`"
    ));
}

fn inside_variable(case: &Case, draft: &mut Draft, shadow: &Shadow, symbol: Address) {
    let (call, name, offset) = (case.call.name, variable_name(&shadow.name), symbol - shadow.host);
    if offset == 0 {
        draft.message(t!(
            "{call} cannot find `{name}` in the program's device code",
            "{call} 在程序的设备代码中找不到 `{name}`"
        ));
        draft.help(t!(
            "build the file that defines it for this GPU, with PTX",
            "请为这块 GPU 编译定义它的文件，并带上 PTX"
        ));
        return;
    }
    let distance = bytes(offset);
    draft.message(t!(
        "{call} is given a part of `{name}`, {distance} from its start",
        "{call} 收到的是 `{name}` 的一部分，距起点 {distance}"
    ));
    draft.label(t!("only a whole variable is a symbol", "只有完整的变量才是符号"));
    draft.help(if call.contains("Memcpy") {
        t!("pass `{name}`, and {offset} as the offset argument", "请传 `{name}`，并把偏移参数设为 {offset}")
    } else {
        t!("pass `{name}`, and add the offset to the address that comes back", "请传 `{name}`，再给返回的地址加上偏移")
    });
}

fn host_variable(case: &Case, draft: &mut Draft, symbol: Address) {
    let (call, place) = (case.call.name, case.trace.place(symbol));
    draft.message(t!(
        "{call} is given something that is no __device__ or __constant__ variable",
        "{call} 收到的不是 __device__ 或 __constant__ 变量"
    ));
    if !matches!(place, Place::Unknown) {
        let what = names::describe_host(draft, &place, symbol, None);
        draft.label(t!("the symbol is {what}", "这个符号是{what}"));
    }
    draft.help(if place.variable(symbol).is_some_and(|variable| variable.is_parameter) {
        t!("a parameter is a copy of the variable: take it by reference, or name the variable here", "形参只是变量的副本：请按引用传递，或者在这里直接写变量名")
    } else if call.contains("Memcpy") {
        t!(
            "declare the variable __device__ or __constant__ at file scope, and check the order: the destination comes first",
            "请在文件作用域把变量声明为 __device__ 或 __constant__，并检查参数顺序：目标在前"
        )
    } else {
        t!("declare the variable __device__ or __constant__ at file scope", "请在文件作用域把变量声明为 __device__ 或 __constant__")
    });
}

pub(super) fn explain_copy(
    case: &Case,
    symbol: Address,
    offset: u64,
    length: u64,
    write: bool,
    error: Error,
) -> Option<FindingId> {
    if error == Error::INVALID_SYMBOL {
        return Some(explain(case, symbol));
    }
    let variable = case.device().symbol(symbol).filter(|variable| offset.saturating_add(length) > variable.size)?;
    Some(case.report((Kind::DeviceBufferOverflow, "symbol"), |draft| {
        let name = variable_name(&variable.name);
        let declared = case.trace.place(symbol).variable(symbol);
        let ty = declared
            .as_ref()
            .map(|variable| &variable.whole.ty)
            .filter(|ty| !ty.name.is_empty() && ty.size == variable.size);
        let (title, element) = (format!("`{name}`"), ty.filter(|ty| ty.is_array()).and_then(Element::of));
        let declared_type = ty.map(|ty| ty.name.as_str());
        Overrun {
            call: case.call.name,
            write,
            title: &title,
            size: variable.size,
            offset,
            length,
            element: element.as_ref(),
            declared_type,
        }
        .word(draft);
        if ty.is_some_and(|ty| ty.is_pointer()) {
            draft.help(t!(
                "`{name}` is only a pointer: allocate the data with cudaMalloc, and copy that pointer into `{name}`",
                "`{name}` 只是一个指针：请用 cudaMalloc 分配数据，再把得到的指针复制进 `{name}`"
            ));
        }
        declared.iter().for_each(|variable| _ = draft.declared(variable));
        let is_constant = case.ledger().shadow_at(symbol).is_some_and(|shadow| shadow.constant);
        let space = if is_constant { Space::Constant } else { Space::Device };
        draft.picture(Picture {
            object: Some(name),
            space,
            size: variable.size,
            offset: offset as i64,
            length,
            ..Picture::default()
        });
    }))
}
