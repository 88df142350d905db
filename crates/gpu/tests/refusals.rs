//! What the rewriter does with PTX that it does not know.

use cuvet_gap::Reason;
use cuvet_gpu::{Options, rewrite};

#[test]
fn unknown_words_are_refused_by_name_and_cost_only_their_kernel() {
    let module = cuvet_ptx::parse(
        ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 g;
        .entry modifier() { st.global.bogus.u32 [g], 1; }
        .entry directive() .bogus 2 { ret; }
        .entry clustered() .reqnctapercluster 2, 1, 1 { barrier.cluster.arrive.release.aligned; }",
    )
    .unwrap();
    let twin = |kernel| {
        rewrite(
            &module,
            kernel,
            Options {
                block: [1; 3],
                registers: 32,
                spare_registers: 0,
                calls_by_pointer: false,
                mirrors_constants: false,
            },
        )
    };
    assert_eq!(twin("modifier"), Err(Reason::UnknownPtx { words: "st.global.bogus.u32".into() }));
    assert_eq!(twin("directive"), Err(Reason::UnknownPtx { words: ".bogus".into() }));
    let ptx = twin("clustered").unwrap().ptx;
    assert!(ptx.contains(".reqnctapercluster 2, 1, 1") && ptx.contains("barrier.cluster.arrive.release.aligned;"));
}
