//! Runs cases on a GPU, through NVIDIA's driver.

use std::ffi::{CString, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use cuvet_isa::texture::ChannelKind;
use cuvet_referee::image::{ImageSetup, Level};
use cuvet_referee::{BLOCK_SIZE, Case};

pub struct Driver(*mut c_void);

/// Calls a driver function whose arguments are all integers or pointers.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $driver.call(stringify!($name), &[$($argument as usize),*])
    };
}

/// As [`call`], for a function that returns a handle through its first argument.
macro_rules! create {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let mut handle = 0usize;
        call!($driver, $name(&raw mut handle $(, $argument)*)).map(|()| handle)
    }};
}

const PITCH: usize = 512;

impl Driver {
    pub fn open() -> Result<Driver> {
        // SAFETY: the name ends in NUL, and loading the driver has no preconditions.
        let driver = Driver(unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) });
        ensure!(!driver.0.is_null(), "recording needs NVIDIA's driver, libcuda.so.1");
        call!(driver, cuInit(0))?;
        let context = create!(driver, cuDevicePrimaryCtxRetain(0))?;
        call!(driver, cuCtxSetCurrent(context))?;
        Ok(driver)
    }

    fn call(&self, name: &str, arguments: &[usize]) -> Result<()> {
        type Function =
            extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> i32;
        let symbol = CString::new(name)?;
        // SAFETY: the handle is an open library and the name ends in NUL.
        let address = unsafe { libc::dlsym(self.0, symbol.as_ptr()) };
        ensure!(!address.is_null(), "the driver lacks {name}");
        // SAFETY: on x86-64 every integer argument takes a whole register or stack slot, and surplus ones are ignored.
        let function = unsafe { std::mem::transmute::<*mut c_void, Function>(address) };
        let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        let status = function(a, b, c, d, e, f, g, h, i, j, k);
        ensure!(status == 0, "{name} failed with error {status}");
        Ok(())
    }

    pub fn load(&self, ptx: String) -> Result<usize> {
        let text = CString::new(ptx)?;
        create!(self, cuModuleLoadData(text.as_ptr()))
    }

    fn upload(&self, bytes: &[u8]) -> Result<usize> {
        let address = create!(self, cuMemAlloc_v2(bytes.len().next_multiple_of(PITCH) + PITCH))?;
        call!(self, cuMemcpyHtoD_v2(address, bytes.as_ptr(), bytes.len())).map(|()| address)
    }

    fn download(&self, address: usize, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        call!(self, cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, size)).map(|()| bytes)
    }

    /// Nothing is freed: all the cases together take a few hundred megabytes.
    pub fn run(&self, module: usize, index: usize, case: &Case) -> Result<Vec<u8>> {
        let name = CString::new(format!("k{index}"))?;
        let kernel = create!(self, cuModuleGetFunction(module, name.as_ptr()))?;
        let (handle, array) = case.image.as_ref().map_or(Ok((0, 0)), |image| self.image(image))?;
        let (output, tile) = (self.upload(&vec![0; case.output_size()])?, self.upload(&case.tile)?);
        let arguments = [self.upload(&case.input)?, output, tile, handle];
        let pointers = arguments.each_ref().map(ptr::from_ref);
        call!(
            self,
            cuLaunchKernel(kernel, case.threads / BLOCK_SIZE, 1, 1, BLOCK_SIZE, 1, 1, 0, 0, pointers.as_ptr())
        )?;
        call!(self, cuCtxSynchronize())?;
        let memory = match &case.image {
            Some(image) if image.is("surface") => self.copy(array, &image.levels[0], false)?,
            _ => self.download(tile, case.tile.len())?,
        };
        Ok(case.outcome(&self.download(output, case.output_size())?, || memory))
    }

    /// Copies a level into its array or out of it, and returns the host's side.
    fn copy(&self, array: usize, level: &Level, to_device: bool) -> Result<Vec<u8>> {
        let (mut texels, [_, height, depth]) = (level.texels.clone(), level.extent);
        let row = texels.len() / height / depth;
        // One end of a CUDA_MEMCPY3D: x, y, z, level, memory type, host, device, array, reserved, pitch, height.
        let host = [0, 0, 0, 0, 1, texels.as_mut_ptr() as usize, 0, 0, 0, row, height];
        let device = [0, 0, 0, 0, 3, 0, 0, array, 0, 0, 0];
        let (source, target) = if to_device { (host, device) } else { (device, host) };
        let copy = [&source[..], &target, &[row, height, depth]].concat();
        call!(self, cuMemcpy3D_v2(copy.as_ptr())).map(|()| texels)
    }

    /// The texture or surface object, and its array if it has one.
    fn image(&self, image: &ImageSetup) -> Result<(usize, usize)> {
        let resource = self.resource(image)?;
        if image.is("surface") {
            return Ok((create!(self, cuSurfObjectCreate(resource.as_ptr()))?, resource[1]));
        }
        let sampler = &image.sampler;
        let as_integer = !sampler.normalized_values && image.format.kind != ChannelKind::Float;
        let flags =
            u32::from(as_integer) | u32::from(sampler.normalized_coordinates) << 1 | u32::from(sampler.srgb) << 4;
        let description = [
            &sampler.address_modes.map(|mode| mode as u32)[..],
            &[sampler.filter as u32, flags, 0, sampler.mipmap_filter as u32],
            &[sampler.level_bias, sampler.min_level, sampler.max_level].map(f32::to_bits),
            &sampler.border_color.map(f32::to_bits),
            &[0; 12],
        ]
        .concat();
        Ok((create!(self, cuTexObjectCreate(resource.as_ptr(), description.as_ptr(), 0))?, resource[1]))
    }

    /// The words of a CUDA_RESOURCE_DESC.
    fn resource(&self, image: &ImageSetup) -> Result<Vec<usize>> {
        let size_code = image.format.channel_bytes.ilog2() as usize;
        let format = match image.format.kind {
            ChannelKind::Unsigned => 1 + size_code,
            ChannelKind::Signed => 8 + size_code,
            ChannelKind::Float => 16 * size_code,
        } | (image.format.channels as usize) << 32;
        let ([width, height, depth], texels) = (image.extent, &image.levels[0].texels);
        let kinds = ["layered", "surface", "cubemap", "gather"];
        let flags: usize = kinds.iter().enumerate().map(|(bit, kind)| usize::from(image.is(kind)) << bit).sum();
        let array = [width, height, depth, format, flags];
        let mut words = if image.is("buffer") {
            vec![2, self.upload(texels)?, format, texels.len()]
        } else if image.is("pitched") {
            let rows = texels.chunks(texels.len() / height).flat_map(|row| [row, &vec![0; PITCH - row.len()]].concat());
            vec![3, self.upload(&rows.collect::<Vec<_>>())?, format, width, height, PITCH]
        } else if let [level] = &image.levels[..] {
            let array = create!(self, cuArray3DCreate_v2(array.as_ptr()))?;
            self.copy(array, level, true)?;
            vec![0, array]
        } else {
            let mipmap = create!(self, cuMipmappedArrayCreate(array.as_ptr(), image.levels.len()))?;
            for (index, level) in image.levels.iter().enumerate() {
                self.copy(create!(self, cuMipmappedArrayGetLevel(mipmap, index))?, level, true)?;
            }
            vec![1, mipmap]
        };
        words.resize(18, 0);
        Ok(words)
    }
}
