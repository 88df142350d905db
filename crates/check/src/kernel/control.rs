//! Faults of a kernel's control flow: assertions, calls, barriers, warp masks and waits that never end.

use cuvet_fault::{Access, AccessKind, Actor, Object, Wait};
use cuvet_report::{FindingId, Kind, Location, Role};

use super::objects::Subject;
use super::{Incident, who};
use crate::draft::Draft;
use crate::site;
use crate::text::{number, position};

/// Reports a fault whose label is the thread that met it.
fn plain(incident: &Incident, kind: Kind, word: impl FnOnce(&mut Draft, &str)) -> FindingId {
    incident.send((kind, "kernel"), |draft| word(draft.label(who(&incident.fault.actor)), &incident.kernel())).0
}

pub(super) fn bad_free(incident: &Incident, address: u64, object: Option<&Object>, already_freed: bool) -> FindingId {
    plain(incident, if already_freed { Kind::DoubleFree } else { Kind::InvalidFree }, |draft, kernel| {
        let subject = object.map(|object| Subject::of(incident, object));
        subject
            .iter()
            .for_each(|subject| subject.illustrate(draft, &Access { kind: AccessKind::Write, address, size: 0 }));
        if already_freed {
            draft.message(t!("{kernel} frees a block a second time", "{kernel} 第二次释放同一块内存"));
            draft.help(t!(
                "every thread runs this line: let only one of them free a block that they share",
                "每个线程都会执行这一行：共享的内存块只能由其中一个线程释放"
            ));
        } else {
            let what = subject.map_or(format!("{address:#x}"), |subject| {
                let title = subject.title;
                t!("a pointer into {title}", "指向 {title} 的指针")
            });
            draft.message(t!(
                "{kernel} frees {what}, which the device's malloc did not return",
                "{kernel} 释放了 {what}，但它不是设备端 malloc 返回的指针"
            ));
            draft.help(t!(
                "in a kernel, free takes only the very pointer that malloc gave; memory from cudaMalloc is freed by the host",
                "核函数里的 free 只接受 malloc 原样返回的指针；cudaMalloc 分配的内存要由主机释放"
            ));
        }
    })
}

pub(super) fn bad_call(incident: &Incident, target: u64) -> FindingId {
    plain(incident, Kind::InvalidCall, |draft, kernel| {
        draft.message(t!(
            "{kernel} calls {target:#x}, which is no device function of this type",
            "{kernel} 调用了 {target:#x}，但它不是这种类型的设备函数"
        ));
        draft.help(t!(
            "a function's address taken on the host, or an object with virtual functions made there, is of no use on the device: make it in a kernel",
            "在主机上取得的函数地址，或在主机上构造的带虚函数的对象，在设备上都不能用：请在核函数里取得或构造"
        ));
    })
}

pub(super) fn bad_handle(incident: &Incident, what: &str, handle: u64) -> FindingId {
    plain(incident, Kind::InvalidHandle, |draft, kernel| {
        draft.message(t!(
            "{kernel} uses {handle:#x}, which is no live {what}",
            "{kernel} 使用的 {handle:#x} 不是有效的 {what}"
        ));
        draft.help(t!(
            "create it before the launch, and destroy it only after the kernel has ended",
            "请在启动之前创建它，并在核函数结束之后再销毁"
        ));
    })
}

pub(super) fn bad_child_launch(incident: &Incident, child: &str, grid: [u32; 3], block: [u32; 3]) -> FindingId {
    plain(incident, Kind::InvalidLaunch, |draft, kernel| {
        let (child, grid, block) = (crate::site::demangle(child), position(grid, 1), position(block, 1));
        draft.message(t!(
            "{kernel} launches `{child}` as <<<{grid}, {block}>>>, which no device can run",
            "{kernel} 以 <<<{grid}, {block}>>> 启动 `{child}`，没有设备能这样运行"
        ));
        draft.help(t!(
            "a grid needs at least one block, and a block 1 to 1,024 threads",
            "网格至少要有一个线程块，每个线程块要有 1 到 1,024 个线程"
        ));
    })
}

pub(super) fn stack_overflow(incident: &Incident, depth: u32) -> FindingId {
    plain(incident, Kind::StackOverflow, |draft, kernel| {
        let depth = number(depth);
        draft.message(t!("{kernel} runs out of stack, {depth} calls deep", "{kernel} 在 {depth} 层调用处耗尽了栈"));
        draft.help(t!(
            "make sure that the recursion ends, or turn it into a loop",
            "请确保递归能够终止，或者把它改写成循环"
        ));
    })
}

pub(super) fn assertion(incident: &Incident, condition: &str, file: &str, line: u32, function: &str) -> FindingId {
    let mut stack = incident.stack();
    // An assertion knows its own line even without line info.
    if stack[0].line.is_none() {
        stack[0] = Location {
            file: Some(file.to_owned()),
            line: Some(line),
            function: Some(function.to_owned()),
            ..Location::default()
        };
    }
    let word = |draft: &mut Draft| {
        let (kernel, who) = (incident.kernel(), who(&incident.fault.actor));
        draft.message(t!("the assertion `{condition}` fails in {kernel}", "{kernel} 中的断言 `{condition}` 失败"));
        draft.label(t!("false for {who}", "对{who} 不成立"));
        draft.help(t!(
            "check the arguments and the data that the launch gives the kernel",
            "请检查启动时传给核函数的实参和数据"
        ));
    };
    incident.send_at((Kind::DeviceAssert, ""), stack, word).0
}

pub(super) fn trap(incident: &Incident) -> FindingId {
    plain(incident, Kind::Trap, |draft, kernel| {
        draft.message(t!("{kernel} executes a trap", "{kernel} 执行了 trap 指令"));
        draft.help(t!(
            "the code called __trap(), or reached a place that the compiler took to be unreachable",
            "代码调用了 __trap()，或者执行到了编译器认为不可达的位置"
        ));
    })
}

pub(super) fn divergent_barrier(incident: &Incident, other: &Actor) -> FindingId {
    plain(incident, Kind::DivergentBarrier, |draft, kernel| {
        let (this, that) = (who(&incident.fault.actor), who(other));
        draft.message(t!(
            "threads of one block wait at different barriers in {kernel}",
            "{kernel} 中同一线程块的线程在不同的屏障处等待"
        ));
        draft.label(t!("{this} waits here", "{this} 在此等待"));
        draft.relate_to(Role::Waiting, site::innermost(&other.stack), t!("{that} waits here", "{that} 在此等待"));
        draft.help(t!(
            "every thread of a block must reach the same __syncthreads(): move it out of the branch, or out of a loop whose length differs by thread",
            "线程块的每个线程都必须到达同一个 __syncthreads()：请把它移出分支，或移出各线程次数不同的循环"
        ));
    })
}

pub(super) fn warp_mask(incident: &Incident, mask: u32, arrived: u32) -> FindingId {
    plain(incident, Kind::InvalidWarpMask, |draft, kernel| {
        let (unnamed, absent) = (arrived & !mask, mask & !arrived);
        let (lanes, is_unnamed) = if unnamed != 0 { (unnamed, true) } else { (absent, false) };
        let lane = lanes.trailing_zeros();
        draft.message(if is_unnamed {
            t!(
                "lane {lane} executes a warp operation in {kernel} whose mask, {mask:#010x}, leaves it out",
                "{kernel} 中的通道 {lane} 执行了线程束操作，但掩码 {mask:#010x} 不包含它"
            )
        } else {
            t!(
                "the mask {mask:#010x} of a warp operation in {kernel} names lane {lane}, which never joins it",
                "{kernel} 中线程束操作的掩码 {mask:#010x} 包含通道 {lane}，但该通道从未参与"
            )
        });
        draft.label(t!("the lanes that execute it are {arrived:#010x}", "实际执行它的通道是 {arrived:#010x}"));
        draft.help(t!(
            "the mask must name exactly the lanes that execute the call: compute it with __ballot_sync before the branch",
            "掩码必须恰好包含执行该调用的通道：请在分支之前用 __ballot_sync 计算它"
        ));
    })
}

fn waits(actor: &Actor, wait: Wait) -> String {
    let who = who(actor);
    match wait {
        Wait::Barrier { .. } => t!("{who} waits at this barrier", "{who} 在这个屏障处等待"),
        Wait::Warp { mask } => t!("{who} waits for the lanes {mask:#010x}", "{who} 在等待通道 {mask:#010x}"),
        Wait::Spin => t!("{who} polls memory that nothing will change", "{who} 在轮询一处不会再改变的内存"),
    }
}

pub(super) fn deadlock(incident: &Incident, waiting: Wait, others: &[(Actor, Wait)]) -> FindingId {
    plain(incident, Kind::Deadlock, |draft, kernel| {
        draft.message(t!("no thread of {kernel} can ever go on", "{kernel} 的所有线程都无法再继续执行"));
        draft.label(waits(&incident.fault.actor, waiting));
        for (actor, wait) in others.iter().take(3) {
            draft.relate_to(Role::Waiting, site::innermost(&actor.stack), waits(actor, *wait));
        }
        let spins = waiting == Wait::Spin || others.iter().any(|(_, wait)| *wait == Wait::Spin);
        draft.help(if spins {
            t!(
                "make sure that some thread can reach the store that ends the wait, and that every lock is released",
                "请确保有线程能执行到结束等待的那次写入，并且每个锁都会被释放"
            )
        } else {
            t!(
                "every thread that a barrier or a mask counts on must reach it",
                "屏障或掩码所等待的每个线程都必须到达它"
            )
        });
    })
}

pub(super) fn interrupted(incident: &Incident) -> FindingId {
    plain(incident, Kind::Timeout, |draft, kernel| {
        let who = who(&incident.fault.actor);
        draft.message(t!("{kernel} is still running when the time limit ends", "时间限制已到，{kernel} 仍在运行"));
        draft.label(t!("{who} is here", "{who} 正执行到这里"));
        draft.help(t!(
            "check that this loop ends for every thread, or raise --timeout",
            "请确认这个循环对每个线程都会结束，或者调高 --timeout"
        ));
    })
}
