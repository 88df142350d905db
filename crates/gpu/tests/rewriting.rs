//! What the rewriter makes of small pieces of PTX.

use cuvet_gap::Reason;
use cuvet_gpu::{Options, rewrite};

const OPTIONS: Options =
    Options { block: [1; 3], registers: 32, spare_registers: 0, calls_by_pointer: false, mirrors_constants: false };

#[test]
fn unknown_words_are_refused_by_name_and_cost_only_their_kernel() {
    let module = cuvet_ptx::parse(
        ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 g;
        .entry modifier() { st.global.bogus.u32 [g], 1; }
        .entry directive() .bogus 2 { ret; }
        .entry clustered() .reqnctapercluster 2, 1, 1 { barrier.cluster.arrive.release.aligned; }",
    )
    .unwrap();
    let twin = |kernel| rewrite(&module, kernel, OPTIONS);
    assert_eq!(twin("modifier"), Err(Reason::UnknownPtx { words: "st.global.bogus.u32".into() }));
    assert_eq!(twin("directive"), Err(Reason::UnknownPtx { words: ".bogus".into() }));
    let ptx = twin("clustered").unwrap().ptx;
    assert!(ptx.contains(".reqnctapercluster 2, 1, 1") && ptx.contains("barrier.cluster.arrive.release.aligned;"));
}

#[test]
fn no_check_parts_a_product_from_its_sum() {
    let module = cuvet_ptx::parse(
        ".version 8.0\n.target sm_90\n.address_size 64
        .entry chase(.param .u64 p) {
            .reg .b64 a<3>; .reg .f32 x<5>;
            ld.param.u64 a0, [p]; ld.global.f32 x0, [a0]; mul.f32 x1, x0, x0; neg.f32 x4, x1;
            ld.volatile.global.u64 a1, [a0+8]; ld.global.f32 x2, [a1]; add.f32 x3, x4, x2; st.global.f32 [a0], x3;
        }",
    )
    .unwrap();
    let ptx = rewrite(&module, "chase", OPTIONS).unwrap().ptx;
    let between = ptx.split_once("mul.f32").unwrap().1.split_once("add.f32").unwrap().0;
    assert!(between.contains("neg.f32") && between.matches(';').count() == 2, "{ptx}");
}
