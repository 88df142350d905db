//! The GPU device's rewriter, with no GPU: its output must assemble, and on the CPU executor it must compute what the
//! original kernel does and report the faults that the executor itself finds in the original.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use cuvet_exec::{Environment, Launch, Memory, Placement, Program};
use cuvet_fault::{Cause, Fault};
use cuvet_gpu::plan::LINKS;
use cuvet_gpu::{CLAIMS_BYTES, Mailbox, Options, PaddedBlock, PaddedBlocks, RECORDS_BYTES, Rewritten, Table, rewrite};
use cuvet_ops::{CallId, Handle, MemoryKind};
use cuvet_ptx::Module;

use crate::support::{build_exactly, nvcc, repository, succeed};

const ACCESSES: &str = "tests/gpu/accesses.cu";
const SPANS: &str = "tests/gpu/spans.cu";
const N: u32 = 64;
const ARRAY_BYTES: u64 = 4 * N as u64;
const OPTIONS: Options =
    Options { block: [N, 1, 1], registers: 32, spare_registers: 0, calls_by_pointer: false, mirrors_constants: false };

fn module(path: &str, flag: &str) -> Arc<Module> {
    let text = fs::read_to_string(build_exactly(path, &["-ptx", "-lineinfo", flag]).executable).unwrap();
    Arc::new(cuvet_ptx::parse(&text).unwrap())
}

fn kernels(module: &Module) -> impl Iterator<Item = &str> {
    module.functions.iter().filter(|function| function.is_kernel).map(|function| function.name.as_str())
}

struct Silent;

impl Environment for Silent {
    fn print(&self, _: &[u8]) {}
}

/// The memory and the arguments that `main` in `accesses.cu` gives each kernel.
struct Scene {
    memory: Arc<Memory>,
    program: Program,
    blocks: PaddedBlocks,
    arguments: Vec<u8>,
    out: u64,
    blocks_in_grid: u32,
    threads: u32,
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl Scene {
    fn new(module: &Arc<Module>) -> Scene {
        let (memory, mut blocks) = (Memory::new(false), PaddedBlocks::default());
        let ramp: Vec<u8> = (0..2 * N).flat_map(u32::to_le_bytes).collect();
        let [a, b, freed, out, inner, loaded] =
            [ARRAY_BYTES, ARRAY_BYTES, ARRAY_BYTES, 2 * ARRAY_BYTES, 24, 32].map(|size| {
                let base = memory.allocate(size, Placement::Device(0)).unwrap();
                memory.write(base, &ramp[..size as usize]).unwrap();
                blocks.insert(PaddedBlock::new(base, size, MemoryKind::Device, Handle::NULL, false));
                base
            });
        memory.write(loaded, &bytes(&[a, b, freed, b + ARRAY_BYTES])).unwrap();
        assert!(memory.free(freed) && blocks.free(freed).is_some());
        let arguments = bytes(&[0, inner, loaded, freed, a, b, out, N.into()]);
        Scene {
            program: Program::load(module.clone(), &memory, 0).unwrap(),
            memory,
            blocks,
            arguments,
            out,
            blocks_in_grid: 2,
            threads: N,
        }
    }

    fn words(&self, address: u64, size: usize) -> Vec<u64> {
        let mut bytes = vec![0; size];
        self.memory.read(address, &mut bytes).unwrap();
        bytes.chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect()
    }

    fn run(&self, program: &Program, kernel: &str, arguments: Vec<u8>) -> Vec<Fault> {
        let launch = Launch {
            dynamic_shared: 4 * N,
            check_races: false,
            ..Launch::new([self.blocks_in_grid, 1, 1], [self.threads, 1, 1], arguments)
        };
        program.kernel(kernel).unwrap().run(&launch, &Silent).faults
    }

    /// Does for a twin what the GPU device does. Gives the faults that it reports, and those that the executor finds.
    fn run_twin(&mut self, kernel: &str, Rewritten { ptx, plan, .. }: Rewritten) -> (Vec<Fault>, Vec<Fault>) {
        let twin = Program::load(Arc::new(cuvet_ptx::parse(&ptx).unwrap()), &self.memory, 0).unwrap();
        let [table, claims, records] = [Table::BYTES, CLAIMS_BYTES as u64, RECORDS_BYTES as u64]
            .map(|size| self.memory.allocate(size, Placement::Device(0)).unwrap());
        self.memory.fill(table, Table::BYTES, &[0]).unwrap();
        self.memory.fill(claims, CLAIMS_BYTES as u64, &[0]).unwrap();
        self.memory.fill(records, RECORDS_BYTES as u64, &[0]).unwrap();
        let (mut mailbox, plan) = (Mailbox::default(), Arc::new(plan));
        let mut links = vec![table, claims, records, mailbox.enrol(plan.clone())];
        for name in &plan.variables {
            let variable = self.program.variable(name).unwrap();
            self.blocks.open(variable.address, variable.size);
            links.push(variable.address);
        }
        self.memory.write(twin.variable(LINKS).unwrap().address, &bytes(&links)).unwrap();
        for (offset, words) in self.blocks.table.changes(0) {
            self.memory
                .write(table + offset, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
                .unwrap();
        }
        let pointer = |parameter: usize, offset| {
            u64::from_le_bytes(
                self.arguments[plan.parameters[parameter].0 as usize + offset..][..8].try_into().unwrap(),
            )
        };
        let added = plan.argument(CallId(7), pointer, |pointer| self.blocks.bounds(pointer, || false));
        let found = self.run(&twin, kernel, [self.arguments.clone(), bytes(&added)].concat());
        let (records, claims) = (self.words(records, RECORDS_BYTES), self.words(claims, CLAIMS_BYTES));
        let reported = mailbox.collect(&records, &claims, CallId(9), |base| Some(self.blocks.at(base)?.size));
        assert!(reported.iter().all(|(call, _)| *call == CallId(7)));
        (reported.into_iter().map(|(_, fault)| fault).collect(), found)
    }
}

/// All that a report shows of a fault. Addresses differ between two runs, so the access is given by its offset.
fn gist(fault: &Fault) -> String {
    let cause = match &fault.cause {
        Cause::OutOfBounds { access, object } | Cause::UseAfterFree { access, object } => {
            let name = format!("{:?}", object.kind);
            let name = if name.starts_with("Allocation") { "an allocation" } else { &name };
            let (offset, freed) =
                (access.address.wrapping_sub(object.base) as i64, matches!(fault.cause, Cause::UseAfterFree { .. }));
            let spread = fault.evidence.spread.map(|it| [it.lowest, it.highest].map(|at| at.wrapping_sub(object.base)));
            format!(
                "{:?} of {} at {offset} of {spread:?} in {name} of {}, freed: {freed}, {} times",
                access.kind, access.size, object.size, fault.count
            )
        }
        Cause::Misaligned { access, .. } => format!("misaligned {:?} of {}", access.kind, access.size),
        Cause::WildAddress { access, .. } => format!("wild {:?} of {}", access.kind, access.size),
        other => format!("{other:?}"),
    };
    let lines: Vec<_> = fault.actor.stack.iter().map(|frame| frame.line).filter(|line| *line != 0).collect();
    format!("{cause} at lines {lines:?} by {:?} {:?}", fault.actor.block, fault.actor.thread)
}

fn twins_agree_with_the_executor(flag: &str) {
    let module = module(ACCESSES, flag);
    let source = fs::read_to_string(repository(ACCESSES)).unwrap();
    let mut marked: Vec<u32> =
        (1..).zip(source.lines()).filter(|(_, line)| line.contains("// FAULT")).map(|(line, _)| line).collect();
    let mut differences = Vec::new();
    for kernel in kernels(&module) {
        let (original, mut scene) = (Scene::new(&module), Scene::new(&module));
        let expected = original.run(&original.program, kernel, original.arguments.clone());
        let (reported, escaped) = scene.run_twin(kernel, rewrite(&module, kernel, OPTIONS).unwrap());
        let gists = |faults: &[Fault]| faults.iter().map(gist).collect::<Vec<_>>();
        let out = |scene: &Scene| scene.words(scene.out, 2 * ARRAY_BYTES as usize);
        // A twin lets a fatal access through, for the hardware to refuse.
        if gists(&reported) != gists(&expected)
            || escaped.is_empty() == kernel.starts_with("fatal")
            || out(&scene) != out(&original)
        {
            let same = out(&scene) == out(&original);
            differences.push(format!(
                "{kernel}: same results: {same}\n  executor {:?}\n  twin     {:?}\n  escaped  {:?}",
                gists(&expected),
                gists(&reported),
                gists(&escaped)
            ));
        }
        marked.retain(|line| !reported.iter().any(|fault| fault.actor.stack.iter().any(|frame| frame.line == *line)));
    }
    assert!(differences.is_empty() && marked.is_empty(), "{}\nno fault at lines {marked:?}", differences.join("\n"));
}

#[test]
fn optimised_twins_agree_with_the_executor() {
    twins_agree_with_the_executor("-O3");
}

#[test]
fn debug_twins_agree_with_the_executor() {
    twins_agree_with_the_executor("-G");
}

#[test]
fn partial_copies_and_matrix_tiles_are_checked_to_their_last_byte() {
    let (module, source) = (module(SPANS, "-O3"), fs::read_to_string(repository(SPANS)).unwrap());
    for (kernel, over) in kernels(&module).filter(|name| !name.starts_with("hopper")).flat_map(|it| [(it, 0), (it, 1)])
    {
        let mut scene = Scene { threads: 128, blocks_in_grid: 1, ..Scene::new(&module) };
        let [odd, whole] = [1000, 1024].map(|size| {
            let base = scene.memory.allocate(size, Placement::Device(0)).unwrap();
            scene.blocks.insert(PaddedBlock::new(base, size, MemoryKind::Device, Handle::NULL, false));
            base
        });
        scene.arguments = bytes(&[odd, whole, scene.out, over]);
        let (reported, escaped) =
            scene.run_twin(kernel, rewrite(&module, kernel, Options { block: [128, 1, 1], ..OPTIONS }).unwrap());
        let line = |fault: &Fault| source.lines().nth(fault.actor.stack[0].line as usize - 1).unwrap();
        let is_marked = |fault| line(fault).ends_with("// FAULT") && matches!(fault.cause, Cause::OutOfBounds { .. });
        assert!(reported.len() as u64 == over && reported.iter().all(is_marked), "{kernel}: {reported:?}");
        // A warp's collective access cannot be left out.
        assert_eq!(escaped.is_empty(), over == 0 || kernel.starts_with("copy"), "{kernel}: {escaped:?}");
    }
}

#[test]
fn twins_of_hoppers_own_instructions_assemble() {
    let module = module(SPANS, "-O3");
    for kernel in kernels(&module) {
        let twin = rewrite(&module, kernel, Options { block: [256, 1, 1], ..OPTIONS }).unwrap();
        let said = assemble(&twin.ptx);
        assert!(!said.contains("disabling ABI"), "{kernel}: {said}");
        assert_eq!(twin.plan.unchecked, if kernel == "hopper_product" { &["wgmma"][..] } else { &[] }, "{kernel}");
    }
}

/// Assembles for the H100, and gives what ptxas says of the result.
fn assemble(ptx: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("twin.ptx"), ptx).unwrap();
    let mut ptxas = Command::new("sh");
    ptxas.current_dir(&folder).args(["-c", "\"$0\" -v -arch=sm_90a twin.ptx 2>&1"]).arg(nvcc().with_file_name("ptxas"));
    succeed(&mut ptxas)
}

#[test]
fn printed_modules_and_their_twins_assemble() {
    for module in [module(ACCESSES, "-O3"), module(ACCESSES, "-G"), module("tests/gpu/forwarding.cu", "-O3")] {
        assemble(&module.to_string());
        for kernel in kernels(&module) {
            assert!(!assemble(&rewrite(&module, kernel, OPTIONS).unwrap().ptx).contains("disabling ABI"), "{kernel}");
        }
    }
}

#[test]
fn the_twin_of_a_load_with_gaps_assembles() {
    let twin = rewrite(&module("tests/kernels/bounds.cu", "-O3"), "_Z11gaps_kernelPKcPj", OPTIONS).unwrap();
    assert!(twin.ptx.contains("ld.global.u8") && !twin.ptx.contains("used_bytes_mask"), "{}", twin.ptx);
    assemble(&twin.ptx);
}

#[test]
fn a_twin_that_calls_its_checks_by_pointer_has_the_same_plan_and_assembles() {
    let (module, kernel) = (module(ACCESSES, "-O3"), "shared_through_calls");
    let twin = |calls_by_pointer| rewrite(&module, kernel, Options { calls_by_pointer, ..OPTIONS }).unwrap();
    assert!(twin(true).plan == twin(false).plan && twin(true).ptx.contains(".callprototype"));
    assert!(!assemble(&twin(true).ptx).contains("disabling ABI"));
}

#[test]
fn short_ifs_share_a_branch_and_plain_indices_are_compared_in_32_bits() {
    let twin = rewrite(&module(ACCESSES, "-O3"), "guarded_neighbours", OPTIONS).unwrap();
    let fast_path = twin.ptx.split_once("ret;").unwrap().0;
    assert!(fast_path.matches(" bra ").count() < twin.plan.sites.len(), "{fast_path}");
    assert!(twin.plan.windows.iter().any(|window| window.scale.is_some()), "{fast_path}");
}

#[test]
fn a_tiled_product_keeps_its_registers_and_checks_only_global_memory() {
    let (module, kernel) = (module("bench/kernels.cu", "-O3"), "_Z5sgemmiPKfS0_Pf");
    let twin = |block| rewrite(&module, kernel, Options { block, ..OPTIONS }).unwrap();
    let (tiled, any) = (twin([16, 16, 1]), twin([1024, 1024, 64]));
    assert_eq!((tiled.plan.sites.len(), tiled.plan.proved_for_block), (3, Some([16, 16, 1])));
    let said = assemble(&tiled.ptx);
    assert!(
        said.contains("Used 32 registers")
            && said.matches("spill stores").count() == said.matches(" 0 bytes spill stores").count(),
        "{said}"
    );
    // With no bound on the block nothing is proved, but the 16 reads of each tile share one comparison.
    assert_eq!((any.plan.sites.len(), any.plan.comparisons, any.plan.proved), (37, 7, 0));
}
