//! Runs a case on the CPU device's executor, with its fast paths and all its checks.

use std::sync::Arc;

use cuvet_exec::{Environment, Launch, Memory, Placement, Program};
use cuvet_isa::texture::{Image, Texture};
use cuvet_referee::{BLOCK_SIZE, Case, module};

struct OneImage(Option<Arc<Texture>>);

impl Environment for OneImage {
    fn print(&self, _: &[u8]) {}

    fn texture(&self, _: u64) -> Option<Arc<Texture>> {
        self.0.clone()
    }

    fn surface(&self, _: u64) -> Option<Image> {
        Some(self.0.as_ref()?.levels[0])
    }
}

pub fn run(case: &Case) -> Result<Vec<u8>, String> {
    run_on(case, false)
}

/// With `portable`, takes no fast path.
pub fn run_on(case: &Case, portable: bool) -> Result<Vec<u8>, String> {
    let memory = Memory::new(true);
    let place = |bytes: &[u8]| {
        let address = memory.allocate(bytes.len().max(1) as u64, Placement::Device(0)).unwrap();
        memory.write(address, bytes).unwrap();
        address
    };
    let read = |address, size| {
        let mut bytes = vec![0; size];
        assert_eq!(memory.read(address, &mut bytes), Ok(Vec::new()));
        bytes
    };
    let module = cuvet_ptx::parse(&module(std::slice::from_ref(case))).map_err(|error| error.to_string())?;
    let kernel = Program::load(Arc::new(module), &memory, 0).unwrap().kernel("k0").unwrap();
    let environment = OneImage(case.image.as_ref().map(|image| Arc::new(image.texture(place))));
    let arguments = [place(&case.input), place(&vec![0; case.output_size()]), place(&case.tile), 1];
    let (grid, block) = ([(case.threads / BLOCK_SIZE) as u32, 1, 1], [BLOCK_SIZE as u32, 1, 1]);
    let launch = Launch { portable, ..Launch::new(grid, block, arguments.map(u64::to_le_bytes).concat()) };
    let outcome = kernel.run(&launch, &environment);
    if let Some(fault) = outcome.faults.first() {
        return Err(format!("{:?}", fault.cause));
    }
    Ok(case.outcome(&read(arguments[1], case.output_size()), || match (&environment.0, &case.image) {
        (Some(texture), Some(image)) => read(texture.levels[0].address, image.levels[0].texels.len()),
        _ => read(arguments[2], case.tile.len()),
    }))
}
