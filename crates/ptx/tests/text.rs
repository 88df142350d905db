//! Parsing, printing and linking PTX text.

use cuvet_ptx::{Base, LabelKind, LinkError, Linkage, Module, Operand, Statement, Symbol, limits, link, parse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const HEAD: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn module(items: &str) -> Module {
    parse(&format!("{HEAD}{items}")).unwrap()
}

fn kernel(body: &str) -> String {
    format!(".entry k() {{ {body} }}")
}

fn refusal(items: &str) -> String {
    parse(&format!("{HEAD}{items}")).unwrap_err().to_string()
}

fn operands(module: &Module) -> Vec<Vec<Operand>> {
    module.functions.last().unwrap().instructions().map(|instruction| instruction.operands.clone()).collect()
}

#[test]
fn an_error_says_where_and_what() {
    let said = refusal(".entry k() {\n  .reg .b32 a;\n  add.s32 a, a 1;\n}");
    assert_eq!(said, "PTX line 6, column 16: expected `,` or `;`, found `1`");
    assert_eq!(refusal(".entry k() {\n bra nowhere; }"), "PTX line 5, column 6: `nowhere` is not declared");
    assert!(refusal(".global .b8 a[2] = {1, 2, 3};").ends_with("larger than its variable"));
    assert!(refusal("/* open").ends_with("found a comment that never ends"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = 100_000;
    for items in [
        kernel(&"{".repeat(deep)),
        kernel(&format!("mov.b32 _, {};", "{".repeat(deep))),
        kernel(&format!("mov.b32 _, {};", "[".repeat(deep))),
        kernel(&format!("mov.b32 _, {}1;", "-(".repeat(deep))),
        kernel(&format!("mov.b32 _, {}1;", "1?1:".repeat(deep))),
        format!(".global .b8 a[1] = {};", "{".repeat(deep)),
        format!(".global .b8 a{};", "[1]".repeat(deep)),
        format!(".global .b8 {};", "a".repeat(limits::NAME_BYTES + 1)),
        ".global .b8 a[2][0x10000000000] = {{1}, {1}};".to_owned(),
        kernel("t: .branchtargets L<4000000000>;"),
    ] {
        assert!(refusal(&items).contains("limit"), "{items:.60}: {}", refusal(&items));
    }
    assert_eq!(module(&kernel(".reg .b32 r<4000000000>; mov.b32 r3999999999, 0;")).functions[0].registers.len(), 1);
}

#[test]
fn inner_names_hide_outer_ones_and_come_out_unique() {
    let module = module(&kernel(".reg .b32 t; L: mov.b32 t, 0; { .reg .b64 t; bra L; L: mov.b64 t, 1; } bra L;"));
    let function = &module.functions[0];
    assert_ne!(function.registers[0].name, function.registers[1].name);
    let targets: Vec<_> = operands(&module).into_iter().map(|operands| operands[0].clone()).collect();
    assert_eq!(
        format!("{targets:?}"),
        "[Register(RegisterId(0)), Label(LabelId(1)), Register(RegisterId(1)), Label(LabelId(0))]"
    );
}

#[test]
fn constant_expressions_follow_c() {
    let values = ["1+2*3", "(1<<4)|3", "-1>>60", "-1U>>60", "7 % 4 == 3 ? 010 : 0b11", "WARP_SZ-1", "~0 < 0"];
    let module = module(&kernel(&values.map(|value| format!("mov.b64 _, {value};")).concat()));
    let found: Vec<_> = operands(&module).into_iter().map(|operands| operands[1].clone()).collect();
    assert_eq!(found, [7, 19, -1, 15, 8, 31, 0].map(Operand::Int));
}

#[test]
fn initializers_pad_rows_and_hold_addresses() {
    let module = module(
        ".global .s16 a[][3] = {{1, -2}, {3}}; .global .f32 f = 1.5; .global .u64 p[2] = {0, generic(a)+2};
         .global .u8 packed[9] = {7, 0xFF(f), 0xFF00(f), 0xFF0000(f), 0xFF000000(f), 0xFF00000000(f),
                                  0xFF0000000000(f), 0xFF000000000000(f), 0xFF00000000000000(f)};",
    );
    let [a, f, p, packed] = [0, 1, 2, 3].map(|index| module.variables[index].initializer.clone().unwrap());
    assert_eq!((module.variables[0].size(), a.bytes), (12, vec![1, 0, 0xfe, 0xff, 0, 0, 3, 0]));
    assert_eq!(f.bytes, 1.5f32.to_le_bytes());
    let relocations = p.relocations.iter().chain(&packed.relocations).map(|it| (it.offset, it.addend, it.generic));
    assert_eq!(relocations.collect::<Vec<_>>(), [(8, 2, true), (1, 0, false)]);
    assert_eq!(parse(&module.to_string()).unwrap(), module);
}

#[test]
fn line_info_keeps_its_chain_of_inlined_calls() {
    let module = module(
        ".entry k() { .loc 1 10 1\n .loc 2 20 2, function_name s, inlined_at 1 10 1
         .loc 2 30 3, function_name s+2, inlined_at 2 20 2\n ret; }
         .file 1 \"\\344\\270\\255.cu\"\n .file 2 \"b.h\", 0, 0\n .section .debug_str { s: .b8 102, 0, 103, 0 }",
    );
    for module in [parse(&module.to_string()).unwrap(), module] {
        let start = module.functions[0].instructions().next().unwrap().location;
        let chain = std::iter::successors(start, |id| module.locations[id.index()].inlined_at);
        let chain: Vec<_> =
            chain.map(|id| &module.locations[id.index()]).map(|it| (it.line, it.function.as_deref())).collect();
        assert_eq!(chain, [(30, Some("g")), (20, Some("f")), (10, None)]);
        assert_eq!(module.files[0].1, "中.cu");
    }
}

#[test]
fn old_ptx_has_register_parameters_and_vectors() {
    let text = ".version 1.4\n.target sm_10, map_f64_to_f32\n.func (.reg .f32 out) f(.reg .f32 in) {
        .reg .v2 .f32 v; .shared .f32 s[4]; mov.f32 v.y, in; ld.shared.v2.f32 v, s[2]; mov.f32 out, v.x; }";
    let module = parse(text).unwrap();
    let function = &module.functions[0];
    let formal = |id| Operand::Register(function.register_of(id).unwrap());
    let [first, second, third] = &operands(&module)[..] else { panic!() };
    assert_eq!(
        (module.address_size, &first[1], &third[0]),
        (32, &formal(function.parameters[0]), &formal(function.returns[0]))
    );
    assert_eq!(second[0], Operand::Vector(vec![third[1].clone(), first[0].clone()]));
    assert!(matches!(second[1], Operand::Address(Base::Symbol(_), 8)));
}

#[test]
fn linking_prefers_strong_names_and_keeps_internal_ones_apart() {
    let first = module(
        ".global .b32 own = 1; .extern .global .b32 g; .weak .func f() { trap; } .extern .func missing();
                        .visible .entry k() { call f; call missing; ld.global.b32 _, [g]; }",
    );
    let second =
        module(".global .b32 own = 2; .visible .global .b32 g = 3; .visible .func f() { ld.global.b32 _, [own]; }");
    let linked = link(vec![first, second.clone()]).unwrap();
    let loaded = |name: &str| {
        let function = linked.functions.iter().find(|function| function.name == name).unwrap();
        let Operand::Address(Base::Symbol(Symbol::Global(id)), _) = function.instructions().last().unwrap().operands[1]
        else {
            panic!()
        };
        linked.variables[id.index()].initializer.clone().unwrap().bytes[0]
    };
    assert_eq!((loaded("f"), loaded("k")), (2, 3));
    assert_eq!(linked.functions.iter().filter(|function| function.linkage == Linkage::Extern).count(), 1);
    assert_eq!(parse(&linked.to_string()).unwrap().variables, linked.variables);
    assert_eq!(link(vec![second.clone(), second]), Err(LinkError::Duplicate("g".into())));
}

fn statement() -> impl Strategy<Value = String> {
    let register = || "(%r[0-7]|t|v\\.[xy])";
    let operand = prop_oneof![
        register().prop_map(String::from),
        any::<i64>().prop_map(|value| value.to_string()),
        "0f[0-9A-F]{8}|0d[0-9A-F]{16}|%tid\\.[xyz]|_|!p|-%r1\\.h0|%r2\\|p|v|g\\+[0-9]|f",
        "\\[(%r[0-7]|g|s|12)(\\+-?[1-9])?\\]|\\[t, \\{%r1, %r2\\}\\]|\\{%r[0-7], _\\}",
    ];
    let instruction =
        ("(@!?p )?[a-bd-l][a-z]{1,4}(\\.[a-z0-9]{1,3}(::cta)?){0,3}", prop::collection::vec(operand, 0..4));
    let simple = prop_oneof![
        6 => instruction.prop_map(|(head, operands)| format!("{head} {};", operands.join(", "))),
        1 => "bra (top|end);|brx\\.idx t, table;|\\.pragma \"nounroll\";|call f;|call \\(t\\), %r1, \\(t, 4\\), shape;",
        1 => "\\.loc 1 [1-3] 0(, function_name name, inlined_at 1 [4-5] 0)?\n",
    ];
    simple.prop_recursive(3, 24, 5, |inner| {
        let opening = "(\\.reg \\.b64 t; )?(\\.local \\.align 8 \\.b8 s\\[16\\]; )?(top: )?";
        (opening, prop::collection::vec(inner, 0..5))
            .prop_map(|(opening, inner)| format!("{{ {opening}{} }}", inner.join(" ")))
    })
}

/// What an instruction means, with its locations spelled out, since printing may renumber those.
fn meaning(module: &Module) -> Vec<String> {
    let function = module.functions.last().unwrap();
    let describe = |statement: &Statement| match statement {
        Statement::Instruction(it) => {
            let chain = std::iter::successors(it.location, |id| module.locations[id.index()].inlined_at);
            let lines: Vec<_> = chain.map(|id| module.locations[id.index()].line).collect();
            let mut names = Vec::new();
            for operand in &it.operands {
                operand.leaves(&mut |leaf| match leaf {
                    Operand::Register(id) => names.push(format!("{:?}", function.registers[id.index()])),
                    Operand::Label(id) => names.push(function.labels[id.index()].name.to_string()),
                    Operand::Not(_) | Operand::Selected { .. } | Operand::Address(Base::Register(_), _) => {}
                    other => names.push(format!("{other:?}")),
                });
            }
            format!("{} {names:?} {lines:?} {:?}", it.mnemonic(), it.guard.map(|guard| guard.negated))
        }
        Statement::Label(id) => format!("{:?}", function.labels[id.index()].kind == LabelKind::Code),
        Statement::Pragma(text) => text.clone(),
    };
    function.body.iter().flatten().map(describe).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_parses_to_the_same(statements in prop::collection::vec(statement(), 0..8)) {
        let body = format!(
            ".reg .b32 %r<8>, t; .reg .pred p; .reg .v2 .f32 v; .shared .b32 s; table: .branchtargets top, end;
             shape: .callprototype (.reg .b32 _) _ (.reg .b32 _, .reg .b32 _); top: {} end:",
            statements.join("\n"),
        );
        let first = module(&format!(".global .b32 g; .func f(); {} .file 1 \"a\" .section .debug_str {{ name: .b8 97, 0 }}", kernel(&body)));
        let second = parse(&first.to_string()).unwrap();
        prop_assert_eq!(meaning(&second), meaning(&first));
        prop_assert_eq!(parse(&second.to_string()).unwrap().to_string(), second.to_string());
    }
}
