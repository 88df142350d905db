//! Texture and surface objects.

use cuvet_cpu::texture::{AddressMode, Filter, Sampler, TexelFormat};
use cuvet_cpu::{Cpu, Resource};
use cuvet_ops::{Address, Error, Handle, Result};

use super::arguments::{In, Out};
use super::arrays::{Channels, DriverChannels};
use crate::dispatch::Invocation;
use crate::entry::entry_points;

/// `cudaResourceDesc` or `CUDA_RESOURCE_DESC`, as the largest member of its union. The others are prefixes of it.
#[derive(Clone, Copy)]
#[repr(C)]
struct ResourceDescription<C> {
    kind: u32,
    /// An array, a mipmap or an address.
    target: Address,
    channels: C,
    /// The size in bytes of linear memory; else the width, height and pitch.
    extent: [u64; 3],
}

impl<C> ResourceDescription<C> {
    fn resource(self, format: impl FnOnce(C) -> Result<TexelFormat>) -> Result<Resource> {
        let (address, [width, height, pitch]) = (self.target, self.extent);
        match self.kind {
            0 => Ok(Resource::Array(Handle(self.target))),
            1 => Ok(Resource::Mipmap(Handle(self.target))),
            2 => Ok(Resource::Linear { address, format: format(self.channels)?, size: width }),
            3 => Ok(Resource::Pitched { address, format: format(self.channels)?, width, height, pitch }),
            _ => Err(Error::INVALID_VALUE),
        }
    }
}

/// The fields for mipmaps, which the two APIs lay out alike.
#[derive(Clone, Copy)]
#[repr(C)]
struct Levels {
    anisotropy: u32,
    filter: u32,
    bias: f32,
    least: f32,
    most: f32,
}

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeSampler {
    address_modes: [u32; 3],
    filter: u32,
    reads_normalized: u32,
    srgb: u32,
    border_color: [f32; 4],
    normalized_coordinates: u32,
    levels: Levels,
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverSampler {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
    levels: Levels,
    border_color: [f32; 4],
}

impl From<DriverSampler> for RuntimeSampler {
    fn from(DriverSampler { address_modes, filter, flags, levels, border_color }: DriverSampler) -> RuntimeSampler {
        const READ_AS_INTEGER: u32 = 1;
        const NORMALIZED_COORDINATES: u32 = 2;
        const SRGB: u32 = 0x10;
        let (reads_normalized, srgb) = (!flags & READ_AS_INTEGER, flags & SRGB);
        let normalized_coordinates = flags & NORMALIZED_COORDINATES;
        RuntimeSampler { address_modes, filter, reads_normalized, srgb, border_color, normalized_coordinates, levels }
    }
}

impl RuntimeSampler {
    fn sampler(self) -> Result<Sampler> {
        fn numbered<T: Copy>(choices: &[T], number: u32) -> Result<T> {
            choices.get(number as usize).copied().ok_or(Error::INVALID_VALUE)
        }
        let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
        let filters = [Filter::Point, Filter::Linear];
        let [x, y, z] = self.address_modes.map(|mode| numbered(&modes, mode));
        Ok(Sampler {
            address_modes: [x?, y?, z?],
            filter: numbered(&filters, self.filter)?,
            normalized_coordinates: self.normalized_coordinates != 0,
            normalized_values: self.reads_normalized != 0,
            srgb: self.srgb != 0,
            border_color: self.border_color,
            mipmap_filter: numbered(&filters, self.levels.filter)?,
            level_bias: self.levels.bias,
            min_level: self.levels.least,
            max_level: self.levels.most,
        })
    }
}

fn create_texture(
    call: &Invocation,
    out: Out<Handle>,
    resource: &dyn Fn(&Cpu) -> Result<Resource>,
    sampler: RuntimeSampler,
    view: In<u8>,
) -> Result<()> {
    call.in_context(&|cpu, _| match view.is_null() {
        true => out.required()?.set(cpu.create_texture(resource(cpu)?, sampler.sampler()?)?),
        false => Err(cpu.unsupported("texture objects with a resource view", Some("use `--device gpu`"))),
    })
}

entry_points! {
    fn cudaCreateTextureObject(
        call, out: Out<Handle>, resource: In<ResourceDescription<Channels>>, sampler: In<RuntimeSampler>, view: In<u8>,
    ) {
        create_texture(call, out, &|cpu| resource.get()?.resource(|it| it.format(cpu)), sampler.get()?, view)
    }

    fn cuTexObjectCreate(
        call, out: Out<Handle>, resource: In<ResourceDescription<DriverChannels>>, sampler: In<DriverSampler>,
        view: In<u8>,
    ) {
        create_texture(call, out, &|cpu| resource.get()?.resource(|it| it.format(cpu)), sampler.get()?.into(), view)
    }

    /// Only an array can be a surface, so the channels play no part.
    fn cudaCreateSurfaceObject | cuSurfObjectCreate(call, out: Out<Handle>, resource: In<ResourceDescription<()>>) {
        call.in_context(&|cpu, _| {
            out.required()?.set(cpu.create_surface(resource.get()?.resource(|()| Err(Error::INVALID_VALUE))?)?)
        })
    }

    fn cudaDestroyTextureObject | cudaDestroySurfaceObject | cuTexObjectDestroy | cuSurfObjectDestroy(
        call, object: Handle,
    ) {
        call.in_context(&|cpu, context| cpu.destroy_texture_or_surface(context, object))
    }
}
