//! Launches that the device turns down.

use cuvet_ops::{Api, Error, Launch, limits};
use cuvet_report::{FindingId, Kind};

use crate::checker::Case;
use crate::site::demangle;
use crate::text::{bytes, number, position};

struct Reason {
    cause: &'static str,
    what: String,
    help: String,
}

pub(super) fn explain(case: &Case, launch: &Launch, error: Error) -> Option<FindingId> {
    let Reason { cause, what, help } = shape(launch).or_else(|| resources(launch, error))?;
    Some(case.report((Kind::InvalidLaunch, cause), |draft| {
        let kernel = launch
            .kernel
            .as_ref()
            .map_or(t!("a kernel", "核函数"), |kernel| format!("`{}`", demangle(&kernel.name)));
        draft.message(t!("{kernel} is launched with {what}", "启动 {kernel} 时使用了{what}"));
        draft.label(t!("the kernel never runs", "核函数根本不会运行")).help(help);
        if launch.site.is_some() && case.call.api == Api::Runtime {
            draft.note(t!(
                "`<<<>>>` returns nothing, and cudaDeviceSynchronize does not report this: only cudaGetLastError does",
                "`<<<>>>` 没有返回值，cudaDeviceSynchronize 也不会报告这个错误：只有 cudaGetLastError 会"
            ));
        }
    }))
}

fn product(dimensions: [u32; 3]) -> u128 {
    dimensions.into_iter().map(u128::from).product()
}

fn shape(launch: &Launch) -> Option<Reason> {
    let (grid, block, threads) = (position(launch.grid, 1), position(launch.block, 1), product(launch.block));
    let over = |dimensions: [u32; 3], limits: [u32; 3]| {
        (0..3).find(|&axis| dimensions[axis] > limits[axis]).map(|axis| (["x", "y", "z"][axis], number(limits[axis])))
    };
    let own_limit = launch.kernel.as_ref().map(|kernel| kernel.max_threads).filter(|&limit| limit > 0);
    let (cause, what, help) = if product(launch.grid) == 0 {
        let help = t!(
            "round the division up, as in `(n + threads - 1) / threads`, and skip the launch when n is 0",
            "请把除法向上取整，如 `(n + threads - 1) / threads`，并在 n 为 0 时跳过启动"
        );
        ("empty grid", t!("a grid of {grid} blocks", "{grid} 个线程块的网格"), help)
    } else if threads == 0 {
        let help = t!(
            "every dimension of a block must be at least 1, the unused ones too",
            "线程块的每一维都至少是 1，不用的维度也一样"
        );
        ("empty block", t!("blocks of {block} threads", "{block} 个线程的线程块"), help)
    } else if threads > limits::THREADS_PER_BLOCK.into() {
        let (count, most) = (number(threads), number(limits::THREADS_PER_BLOCK));
        let help = if launch.block[1..] != [1, 1] {
            t!(
                "the dimensions {block} multiply: use a smaller block, such as (16, 16), and more blocks",
                "{block} 的各维是相乘的：请改用更小的线程块，如 (16, 16)，并增加线程块数"
            )
        } else if (32..=1024).contains(&product(launch.grid)) && product(launch.grid).is_multiple_of(32) {
            t!(
                "the number of blocks comes first: did you mean <<<{block}, {grid}>>>?",
                "线程块数在前：是否本想写 <<<{block}, {grid}>>>？"
            )
        } else {
            let blocks = (threads * product(launch.grid)).div_ceil(256);
            t!(
                "spread the threads over more blocks: <<<{blocks}, 256>>>",
                "请把线程分到更多的线程块中：<<<{blocks}, 256>>>"
            )
        };
        (
            "threads",
            t!("{count} threads in a block, and the limit is {most}", "每块 {count} 个线程，而上限是 {most}"),
            help,
        )
    } else if let Some((axis, most)) = over(launch.block, limits::BLOCK) {
        let what = t!(
            "blocks of {block} threads, and the limit in {axis} is {most}",
            "{block} 个线程的线程块，而 {axis} 方向的上限是 {most}"
        );
        ("block", what, t!("put the long dimension in x", "请把最长的维度放在 x 方向"))
    } else if let Some((axis, most)) = over(launch.grid, limits::GRID) {
        let what = t!(
            "a grid of {grid} blocks, and the limit in {axis} is {most}",
            "{grid} 个线程块的网格，而 {axis} 方向的上限是 {most}"
        );
        let help = if launch.grid.iter().any(|&length| length > i32::MAX as u32) {
            t!(
                "a negative number was converted to unsigned: check how the grid is computed",
                "有负数被转换成了无符号数：请检查网格大小的计算"
            )
        } else {
            t!(
                "put the long dimension in x, or let each block loop over several rows",
                "请把最长的维度放在 x 方向，或者让每个线程块循环处理多行"
            )
        };
        ("grid", what, help)
    } else {
        let most = own_limit.filter(|&limit| threads > limit.into())?;
        let what = t!(
            "{threads} threads in a block, and this kernel allows {most}",
            "每块 {threads} 个线程，而该核函数最多允许 {most} 个"
        );
        (
            "bounds",
            what,
            t!(
                "use smaller blocks, or raise the kernel's __launch_bounds__",
                "请减小线程块，或者调高核函数的 __launch_bounds__"
            ),
        )
    };
    Some(Reason { cause, what, help })
}

fn resources(launch: &Launch, error: Error) -> Option<Reason> {
    let shared_limit =
        launch.kernel.as_ref().map(|kernel| kernel.max_dynamic_shared).filter(|&limit| launch.dynamic_shared > limit);
    let wanted = launch.kernel.as_ref().map_or(0, |kernel| kernel.argument_bytes());
    let (cause, what, help) = match (shared_limit, error) {
        (Some(limit), _) => {
            let (asked, most) = (bytes(launch.dynamic_shared), number(limit));
            let help = t!(
                "use less, or raise the limit with cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)",
                "请减少用量，或者用 cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes) 调高上限"
            );
            (
                "shared",
                t!(
                    "{asked} of dynamic shared memory, and its limit is {most}",
                    "{asked}动态共享内存，而它的上限是 {most} 字节"
                ),
                help,
            )
        }
        (_, Error::COOPERATIVE_LAUNCH_TOO_LARGE) => {
            let blocks = number(product(launch.grid));
            let help = t!(
                "size the grid by cudaOccupancyMaxActiveBlocksPerMultiprocessor times the number of multiprocessors",
                "请用 cudaOccupancyMaxActiveBlocksPerMultiprocessor 的结果乘以多处理器数量来确定网格大小"
            );
            (
                "cooperative",
                t!(
                    "{blocks} cooperating blocks, more than can run at once",
                    "{blocks} 个协作线程块，超过了能同时运行的数量"
                ),
                help,
            )
        }
        (_, Error::LAUNCH_OUT_OF_RESOURCES) if launch.arguments.len() > wanted => {
            let (given, wanted) = (bytes(launch.arguments.len() as u64), number(wanted as u64));
            let help = t!(
                "the size must end with the last parameter, and leave out a struct's trailing padding",
                "大小必须止于最后一个形参，不能包含结构体末尾的填充"
            );
            let what = t!(
                "{given} of arguments, and its parameters take {wanted}",
                "{given}的实参，而它的形参只占 {wanted} 字节"
            );
            ("arguments", what, help)
        }
        (_, Error::LAUNCH_OUT_OF_RESOURCES) => {
            let help = t!(
                "use smaller blocks, or give the kernel __launch_bounds__",
                "请减小线程块，或者给核函数加上 __launch_bounds__"
            );
            ("registers", t!("more threads in a block than its registers allow", "超出寄存器容量的每块线程数"), help)
        }
        (_, Error::INVALID_DEVICE_FUNCTION | Error::INVALID_HANDLE) if launch.kernel.is_none() => {
            let help = t!(
                "pass a __global__ function, or a handle whose module is still loaded",
                "请传入 __global__ 函数，或者所属模块尚未卸载的句柄"
            );
            ("function", t!("a function that is no kernel", "一个不是核函数的函数"), help)
        }
        _ => return None,
    };
    Some(Reason { cause, what, help })
}
