//! What nvcc's start-up code tells the runtime about a program's kernels and variables.

use cuvet_abi::{Out, Text};
use cuvet_host::image;
use cuvet_ops::{Address, Api, Handle, Op, Result};
use cuvet_ptx::image::image_at;

use crate::dispatch::{Invocation, Plain};
use crate::entry::entry_points;
use crate::{forward, watch};

fn register_variable(call: &Invocation<Plain<()>>, op: Op) -> Result<()> {
    if let Op::RegisterVariable { module, host, name, managed, .. } = op {
        call.register(|cpu| cpu.register_variable(module, host, name, managed))?;
    }
    call.announce(op);
    Ok(())
}

entry_points! {
    fn __cudaRegisterFatBinary(call, wrapper: *const u8) -> Plain<Handle> {
        // SAFETY: the wrapper and its code lie in a loaded file, whose shutdown code unregisters them.
        let image = || unsafe { image_at(wrapper) };
        if watch::on_gpu() && image::executable().is_some_and(|program| program.span.contains(&(wrapper as u64))) {
            image().into_iter().for_each(|image| forward::device().expect(image));
        }
        call.register(|cpu| Ok(cpu.register_module(image())))
    }

    fn __cudaRegisterFatBinaryEnd(call, module: Handle) -> Plain<()> {
        call.unwatched(|| ())
    }

    fn __cudaUnregisterFatBinary(call, module: Handle) -> Plain<()> {
        call.register(|cpu| cpu.unload_module(module))?;
        call.announce(Op::UnloadModule { module });
        Ok(())
    }

    fn __cudaRegisterFunction(
        call, module: Handle, stub: Handle, device_function: Text, name: Text, thread_limit: i32, thread: usize,
        block: usize, block_size: usize, grid_size: usize, warp_size: usize,
    ) -> Plain<()> {
        call.register(|cpu| cpu.register_function(module, stub, name.get()?))
    }

    fn __cudaRegisterVar(
        call, module: Handle, host: Address, device_address: Text, name: Text, external: i32, size: u64, constant: i32,
        global: i32,
    ) -> Plain<()> {
        let (name, constant) = (name.get()?, constant != 0);
        register_variable(call, Op::RegisterVariable { module, host, name, size, constant, managed: false })
    }

    fn __cudaRegisterManagedVar(
        call, module: Handle, host: Address, device_address: Text, name: Text, external: i32, size: u64, constant: i32,
        global: i32,
    ) -> Plain<()> {
        let (name, constant) = (name.get()?, constant != 0);
        register_variable(call, Op::RegisterVariable { module, host, name, size, constant, managed: true })
    }

    /// Host code calls this before it first uses a managed variable.
    fn __cudaInitModule(call, module: Handle) -> Plain<u8> {
        call.register(|cpu| {
            cpu.admit(Api::Runtime)?;
            for (pointer, variable) in cpu.initialise_module(&cpu.context(Api::Runtime)?, module)? {
                Out::at(pointer).set(variable.address)?;
            }
            Ok(1)
        })
    }

    /// A failure shows at the launch that follows.
    fn __cudaGetKernel(call, out: Out<Handle>, stub: Handle) {
        call.without_device(&|| out.set(stub))
    }
}
