//! Words the limits of the checks on streams and the host.

use cuvet_gap::OrderLimit;

use crate::Lang;

pub(super) fn reason(limit: OrderLimit, lang: Lang) -> String {
    match limit {
        OrderLimit::TooManyStreams => t!(
            lang,
            "past 1,024 streams, or branches of a graph, the others count as ordered with each other",
            "流或图的分支超过 1,024 个之后，其余的被视为彼此有序"
        ),
        OrderLimit::TooManyRows => t!(
            lang,
            "a copy or fill of more than 4 million rows is not compared",
            "超过 400 万行的复制或填充不参与比较"
        ),
        OrderLimit::TooMuchInFlight => t!(
            lang,
            "only a stream's latest 32,768 operations on a block are compared",
            "只比较一个流对同一块内存最近的 32,768 次操作"
        ),
        OrderLimit::UntracedLaunch => t!(
            lang,
            "a kernel is given memory that another stream uses meanwhile, and accesses are not recorded before the first stream is made",
            "某个核函数得到的内存同时也被另一个流使用，而在创建第一个流之前，不会记录核函数的访问"
        ),
        OrderLimit::SampledLaunch => t!(
            lang,
            "a kernel is given memory that another stream uses meanwhile, and on a GPU only replayed blocks are compared",
            "某个核函数得到的内存同时也被另一个流使用，而在 GPU 上只比较被重放的线程块"
        ),
        OrderLimit::HostBesideGpu => t!(
            lang,
            "on a GPU, the host's own use of pinned and managed memory is watched only beside replayed blocks and first copies, and only with protection keys",
            "在 GPU 上，只在被重放的线程块和最初几次复制附近监视主机对锁页内存和托管内存的读写，且需要内存保护键"
        ),
        OrderLimit::HostBesideKernel => t!(
            lang,
            "the host went on before it was known which memory a kernel uses",
            "在得知核函数使用哪些内存之前，主机已经继续执行"
        ),
        OrderLimit::NoDiversion => t!(
            lang,
            "a page that the work uses only in part takes Linux 5.11 to watch",
            "对于设备只用到一部分的内存页，需要 Linux 5.11 才能监视"
        ),
        OrderLimit::NoProtectionKeys => t!(
            lang,
            "beside other threads, a page that the work uses only in part takes a processor with protection keys to watch",
            "有其他线程时，对于设备只用到一部分的内存页，需要带内存保护键的处理器才能监视"
        ),
        OrderLimit::Debugger => t!(
            lang,
            "a page that the work uses only in part is not watched under a debugger",
            "在调试器下，不会监视设备只用到一部分的内存页"
        ),
        OrderLimit::TooManyHostAccesses => t!(
            lang,
            "after a million harmless ones beside that work, only the first few after each call were watched",
            "在这些工作附近发生一百万次无害的访问之后，只监视每次调用之后最先的一些访问"
        ),
        OrderLimit::PagesNotGuarded => t!(
            lang,
            "some pages could not be watched: there were too many, or they are registered and may hold a stack",
            "有些内存页无法监视：它们数量太多，或者是可能含有栈的已注册内存"
        ),
    }
}

pub(super) fn remedy(limit: OrderLimit, lang: Lang) -> Option<String> {
    match limit {
        OrderLimit::UntracedLaunch => {
            Some(t!(lang, "make the streams before the first launch", "请在第一次启动核函数之前创建流"))
        }
        OrderLimit::SampledLaunch | OrderLimit::HostBesideGpu => {
            Some(t!(lang, "`--device cpu` sees every access", "`--device cpu` 能看到每一次访问"))
        }
        _ => None,
    }
}
