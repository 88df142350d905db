//! Words what ran without checks, and why.

use cuvet_gap::{Reason, Subject};

use super::unsupported::unloadable;
use crate::Lang;

pub(super) fn subject(subject: &Subject, lang: Lang) -> String {
    match subject {
        Subject::Named(name) => name.clone(),
        Subject::Kernel(name) => t!(lang, "kernel `{name}`", "核函数 `{name}`"),
        Subject::UnknownKernel => t!(lang, "a kernel", "一个核函数"),
        Subject::Instructions { opcodes, kernel } => {
            let opcodes = opcodes.join("`, `");
            t!(lang, "`{opcodes}` in kernel `{kernel}`", "核函数 `{kernel}` 中的 `{opcodes}`")
        }
        Subject::Allocation => t!(lang, "an allocation", "一块分配的内存"),
        Subject::PoolBlocks => t!(lang, "the blocks of a pool allocator", "内存池分配器的内存块"),
        Subject::Pool(library) => t!(lang, "the blocks of {library}'s pool", "{library} 内存池中的内存块"),
        Subject::LibraryKernels => t!(lang, "the kernels of frameworks and libraries", "框架和库自带的核函数"),
        Subject::Framework(module) => t!(lang, "part of what `{module}` does", "`{module}` 的部分操作"),
        Subject::GraphCopies => t!(lang, "the copies and fills of a graph", "图中的复制和填充"),
        Subject::UnwrittenManaged => t!(lang, "reads of unwritten managed memory", "对未写入的托管内存的读取"),
        Subject::UnwrittenReads => t!(lang, "some reads of unwritten device memory", "某些对未写入的设备内存的读取"),
        Subject::Architecture => t!(lang, "the choice of code by architecture", "按架构选择代码的逻辑"),
        Subject::RandomNumbers => t!(lang, "the use of a generator's exact numbers", "对生成器具体数值的使用"),
        Subject::UnreplayedBlocks => t!(lang, "races and barriers in some blocks", "部分线程块中的竞争和屏障"),
        Subject::RacesOf(name) => t!(lang, "races and barriers in kernel `{name}`", "核函数 `{name}` 中的竞争和屏障"),
        Subject::LibraryRoutines => t!(lang, "the results of large library calls", "大型库调用的结果"),
        Subject::Suspicion(kind) => t!(lang, "a possible `{kind}`", "一处可能的 `{kind}`"),
        Subject::LaterStreamOrder => t!(lang, "the order of later work in streams", "流中后续工作的顺序"),
        Subject::CopyOfArray(name) => t!(lang, "a copy that may overrun `{name}`", "一次可能越过 `{name}` 末尾的复制"),
        Subject::Process(name) => t!(lang, "the program `{name}`", "程序 `{name}`"),
        Subject::StreamOrder => t!(lang, "the order of some work in streams", "流中部分工作的顺序"),
        Subject::HostAccesses => {
            t!(lang, "some host accesses to memory that work in flight uses", "主机对未完成工作所用内存的部分访问")
        }
        Subject::RemainingWork => t!(lang, "the rest of the work on the device", "设备上剩余的工作"),
    }
}

pub(super) fn reason(reason: &Reason, lang: Lang) -> String {
    match reason {
        Reason::Deselected => {
            t!(lang, "`--kernel` or `--skip-kernel` leaves it out", "`--kernel` 或 `--skip-kernel` 排除了它")
        }
        Reason::Quick(omission) => super::quick::reason(*omission, lang),
        Reason::ProgramEnded => t!(lang, "the program ended without waiting for it", "程序没有等它结束就退出了"),
        Reason::OrderedByUnknownCall { call } => {
            t!(lang, "cuvet does not follow how {call} orders it", "cuvet 无法跟踪 {call} 建立的顺序")
        }
        Reason::Order(limit) => super::order::reason(*limit, lang),
        Reason::SharedStackSlot => t!(
            lang,
            "the optimiser has put a longer variable at the same address, and either may be meant",
            "优化器把一个更长的变量放在了同一地址上，无法确定指的是哪一个"
        ),
        Reason::OutOfReach => t!(
            lang,
            "it is started as another user, or in a sandbox, where cuvet cannot follow",
            "它以另一个用户的身份或在沙箱中启动，cuvet 无法跟随"
        ),
        Reason::RaceBudgetSpent => t!(
            lang,
            "races late in a launch that has more than 16 million global accesses, or too many fences and flags to follow",
            "一次启动的全局内存访问超过 1600 万次，或者栅栏和标志多到无法跟踪，其后的竞争不再检查"
        ),
        Reason::RaceHistoryDropped => t!(
            lang,
            "races between accesses of one block that lie millions of accesses apart, with no barrier between them",
            "同一线程块中相隔数百万次访问、中间又没有屏障的两次访问，不检查它们之间的竞争"
        ),
        Reason::EntryTooShort => t!(lang, "its entry is too short to take a jump", "它的入口太短，放不下跳转指令"),
        Reason::OpaquePool { .. } => {
            t!(lang, "cuvet sees only the segments that they lie in", "cuvet 只能看到它们所在的整段内存")
        }
        Reason::SharedWithGraphs => t!(
            lang,
            "where a graph uses blocks that the pool has taken back, other kernels are held only to the segment",
            "如果图使用了已还给内存池的内存块，其他核函数在那里只按整段内存的边界检查"
        ),
        Reason::Prebuilt => t!(
            lang,
            "they come ready-built, with no PTX that cuvet may check",
            "它们是预先编译好的，没有可供 cuvet 检查的 PTX"
        ),
        Reason::UnknownVersion => t!(
            lang,
            "cuvet does not know this version, so kernels may lack lines, and arrays their own bounds",
            "cuvet 不认识这个版本，因此核函数可能没有行号，数组也可能没有各自的边界"
        ),
        Reason::OnlyWhenMade => t!(
            lang,
            "on a GPU, the nodes of clones, child graphs and conditions are checked when they are made, and not at each launch",
            "在 GPU 上，克隆图、子图和条件体中的节点只在生成时检查，而不是每次启动都检查"
        ),
        Reason::NewerThanPresented { built_for, presented } => t!(
            lang,
            "a module for compute_{built_for} arrived after the program had been shown sm_{presented}",
            "程序已看到 sm_{presented} 之后，才加载了面向 compute_{built_for} 的模块"
        ),
        Reason::TooManyNodes => t!(lang, "cuvet remembers only the latest 131,072", "cuvet 只记住最近的 131,072 个"),
        Reason::OtherGenerator => t!(
            lang,
            "with no GPU this kind of generator gives other numbers, of the same distribution",
            "没有 GPU 时，这种生成器给出的数值不同，但分布相同"
        ),
        Reason::NoPageMap => t!(
            lang,
            "/proc/self/pagemap does not tell which pages the host has touched",
            "无法从 /proc/self/pagemap 得知主机访问过哪些页"
        ),
        Reason::WriterUnsupported => t!(
            lang,
            "what cuvet could not run may be what would have written it",
            "cuvet 未能运行的部分可能正是本该写入它的"
        ),
        Reason::StagedLaunch => t!(lang, "on a GPU its kernel is launched as it is", "在 GPU 上它的核函数会原样启动"),
        Reason::NoRoomForPadding => t!(lang, "the GPU had no room for its padding", "GPU 上没有空间容纳它的保护填充"),
        Reason::KernelNotIdentified => t!(lang, "the driver does not say which it is", "驱动没有说明它是哪一个"),
        Reason::ModuleNotSeen => t!(lang, "cuvet did not see its module loaded", "cuvet 没有看到它的模块被加载"),
        Reason::NvidiaLibrary => t!(lang, "it belongs to one of NVIDIA's libraries", "它属于 NVIDIA 的库"),
        Reason::NoUsablePtx { why, .. } => {
            let why = unloadable(why, lang);
            t!(lang, "its module has no usable PTX: {why}", "它的模块没有可用的 PTX：{why}")
        }
        Reason::UnreadablePtx(why) => {
            let why = unloadable(why, lang);
            t!(lang, "cuvet cannot read its PTX: {why}", "cuvet 无法读取它的 PTX：{why}")
        }
        Reason::BuiltDifferently { .. } => t!(
            lang,
            "its PTX is for another architecture than the machine code that runs, so it may differ",
            "它的 PTX 与实际运行的机器码面向不同的架构，两者可能不一致"
        ),
        Reason::DriverFailed { error } => t!(
            lang,
            "the driver answered {error} while cuvet prepared its checks",
            "cuvet 准备检查时，驱动返回了 {error}"
        ),
        Reason::RewrittenPtxRefused { error, log } => t!(
            lang,
            "the driver refused its rewritten PTX with {error} {log}",
            "驱动拒绝了改写后的 PTX，返回 {error} {log}"
        )
        .trim_end()
        .to_owned(),
        Reason::RewrittenLaunchRefused { error } => t!(
            lang,
            "the driver refused to launch its rewritten form, with {error}",
            "驱动拒绝启动改写后的核函数，返回 {error}"
        ),
        Reason::VariableNotFound { variable } => {
            t!(lang, "the driver does not tell where `{variable}` is", "驱动没有给出 `{variable}` 的位置")
        }
        Reason::UncheckedAddresses => t!(
            lang,
            "the GPU device checks the kernel's other accesses, but does not follow these addresses",
            "GPU 设备会检查这个核函数的其他访问，但无法跟踪这些地址"
        ),
        Reason::Sampled => t!(
            lang,
            "on a GPU, cuvet replays up to 9 blocks of a large launch, for 50 ms at most, in a kernel's first launches \
             and ever fewer later ones; in graphs, it checks only what depends on no data",
            "在 GPU 上，cuvet 对较大的启动最多重放 9 个线程块、最长 50 毫秒，只针对核函数最初的几次启动和之后越来越少的启动，\
             对图中的启动只检查与数据无关的部分"
        ),
        Reason::ReplayLeftOut => t!(
            lang,
            "a launch that is in a graph, waits for the host or makes a bad access is not replayed to its end",
            "位于图中、等待主机或有非法访问的启动不会被完整重放"
        ),
        Reason::NotReplayable => t!(
            lang,
            "it uses textures, clusters, `malloc`, function pointers or an instruction that a replay on the CPU lacks",
            "它使用了纹理、集群、`malloc`、函数指针或 CPU 重放不支持的指令"
        ),
        Reason::NotInPtx => t!(lang, "its module's PTX does not define it", "它所在模块的 PTX 没有定义它"),
        Reason::NarrowAddresses => t!(lang, "its PTX has 32-bit addresses", "它的 PTX 使用 32 位地址"),
        Reason::FunctionPointers => t!(
            lang,
            "it launches kernels, or uses a function pointer whose value no unchanged variable gives",
            "它启动核函数，或使用了无法从未被改动的变量得知其值的函数指针"
        ),
        Reason::ExternalFunction { function } => {
            t!(lang, "it calls `{function}`, which the PTX does not define", "它调用了 PTX 中没有定义的 `{function}`")
        }
        Reason::UnknownPtx { words } => {
            t!(lang, "it uses `{words}`, which cuvet does not know", "它使用了 cuvet 不认识的 `{words}`")
        }
        Reason::HiddenVariable { variable } => t!(
            lang,
            "it keeps `{variable}` inside a function, where cuvet cannot reach it",
            "它把 `{variable}` 放在函数内部，cuvet 无法访问"
        ),
    }
}

pub(super) fn remedy(reason: &Reason, lang: Lang) -> Option<String> {
    let build_for = |architecture: &str| {
        t!(
            lang,
            "build it with `-gencode arch=compute_{architecture},code=compute_{architecture}`",
            "请用 `-gencode arch=compute_{architecture},code=compute_{architecture}` 编译它"
        )
    };
    Some(match reason {
        Reason::OpaquePool { setting } => t!(lang, "`{setting}` turns the pool off", "`{setting}` 可以关闭这个内存池"),
        Reason::ProgramEnded => {
            t!(lang, "call cudaDeviceSynchronize before the program ends", "请在程序结束之前调用 cudaDeviceSynchronize")
        }
        Reason::Order(limit) => super::order::remedy(*limit, lang)?,
        Reason::SharedStackSlot => {
            t!(lang, "build with `-Xcompiler -fstack-reuse=none`", "请用 `-Xcompiler -fstack-reuse=none` 编译")
        }
        Reason::OutOfReach => {
            t!(
                lang,
                "start `cuvet run` as that user, or inside the sandbox",
                "请以该用户的身份或在沙箱内部运行 `cuvet run`"
            )
        }
        Reason::NewerThanPresented { built_for, .. } => {
            t!(lang, "add `--arch sm_{built_for}`", "请加上 `--arch sm_{built_for}`")
        }
        Reason::OtherGenerator => {
            t!(lang, "use XORWOW or Philox, in the default ordering", "请使用 XORWOW 或 Philox，并采用默认的排列顺序")
        }
        Reason::Sampled => t!(lang, "`--every-block` replays all of them", "`--every-block` 会重放全部线程块"),
        Reason::Quick(_) => t!(lang, "a run without `--quick` checks it all", "不带 `--quick` 运行即可全部检查"),
        Reason::EntryTooShort => t!(lang, "link with `-cudart shared`", "请用 `-cudart shared` 链接"),
        Reason::StagedLaunch | Reason::OnlyWhenMade => {
            t!(lang, "use `--device cpu`", "请使用 `--device cpu`")
        }
        Reason::NoUsablePtx { architecture, .. } => build_for(&architecture.to_string()),
        Reason::BuiltDifferently { architecture } => {
            let build = build_for(architecture);
            t!(lang, "{build} too", "另外，{build}")
        }
        Reason::DriverFailed { .. }
        | Reason::RewrittenPtxRefused { .. }
        | Reason::RewrittenLaunchRefused { .. }
        | Reason::VariableNotFound { .. }
        | Reason::ReplayLeftOut
        | Reason::NotInPtx
        | Reason::NarrowAddresses
        | Reason::FunctionPointers
        | Reason::ExternalFunction { .. }
        | Reason::HiddenVariable { .. } => t!(lang, "run it with `--device cpu`", "请用 `--device cpu` 检查它"),
        _ => return None,
    })
}
