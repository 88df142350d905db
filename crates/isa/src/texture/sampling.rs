//! Sampling one image: addressing, conversion of texels, and filtering with the hardware's 8-bit weights.

use super::{AddressMode, ChannelKind, Filter, Image, Sampler, TexelFormat};
use crate::arrays::Each;
use crate::soft::Format;

/// The bits of four channels, each a float or an integer.
pub(super) type Texel = [u32; 4];

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub coordinates: [f32; 3],
    pub offsets: [i32; 3],
    pub dimensions: usize,
    pub layer: u32,
    pub normalized: bool,
}

pub(super) struct Lookup<'a, R> {
    pub image: &'a Image,
    pub sampler: &'a Sampler,
    pub read: &'a mut R,
}

/// A place along each axis; `None` lies in the border.
type Place = [Option<u32>; 3];

impl<R: FnMut(u64) -> u128> Lookup<'_, R> {
    #[inline(always)]
    fn size(&self, axis: usize) -> i64 {
        [self.image.width, self.image.height, self.image.depth][axis].max(1).into()
    }

    /// A coordinate in 256ths of a texel, not yet rounded.
    #[inline(always)]
    fn scaled(&self, point: &Point, axis: usize) -> f64 {
        let coordinate = f64::from(point.coordinates[axis]);
        let texels = if point.normalized { coordinate * self.size(axis) as f64 } else { coordinate };
        if texels.is_nan() { 0.0 } else { texels.clamp(-1e12, 1e12) * 256.0 }
    }

    #[inline(always)]
    fn resolve(&self, point: &Point, axis: usize, index: i64) -> Option<u32> {
        let (index, size) = (index + i64::from(point.offsets[axis]), self.size(axis));
        let index = match self.sampler.address_modes[axis] {
            _ if (0..size).contains(&index) => index,
            AddressMode::Border => return None,
            AddressMode::Wrap if point.normalized => index.rem_euclid(size),
            AddressMode::Mirror if point.normalized => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
            _ => index.clamp(0, size - 1),
        };
        Some(index as u32)
    }

    #[inline(always)]
    fn place(point: &Point, along: impl Fn(usize) -> Option<u32>) -> Place {
        let others = [0, 0, point.layer];
        [0, 1, 2].each(
            #[inline(always)]
            |axis| if axis < point.dimensions { along(axis) } else { Some(others[axis]) },
        )
    }

    #[inline(always)]
    fn texel(&mut self, place: Place) -> Texel {
        let format = self.image.format;
        let [Some(x), Some(y), Some(z)] = place else {
            let color = self.sampler.border_color.each(f32::to_bits);
            return [0, 1, 2, 3].each(
                #[inline(always)]
                |channel| if channel < format.channels { color[channel as usize] } else { 0 },
            );
        };
        let bytes = (self.read)(self.image.address_of(u64::from(x) * u64::from(format.size()), y, z));
        self.sampler.convert(format, bytes)
    }

    /// A fetch by integer coordinates, which gives zero outside the image.
    #[inline(always)]
    pub fn load(&mut self, point: &Point, indices: [i32; 3]) -> Texel {
        let inside =
            |axis: usize| u32::try_from(indices[axis]).ok().filter(|index| i64::from(*index) < self.size(axis));
        let place = Self::place(point, inside);
        if place.contains(&None) { [0; 4] } else { self.texel(place) }
    }

    #[inline(always)]
    pub fn sample(&mut self, point: &Point) -> Texel {
        let is_float = self.image.format.kind == ChannelKind::Float || self.sampler.normalized_values;
        if self.sampler.filter == Filter::Linear && is_float {
            return self.interpolate(point);
        }
        self.texel(Self::place(
            point,
            #[inline(always)]
            |axis| self.resolve(point, axis, floor(self.scaled(point, axis)) >> 8),
        ))
    }

    /// The texel before the point along each axis, and the weight of the one after it.
    #[inline(always)]
    fn neighbourhood(&self, point: &Point) -> [(i64, u32); 3] {
        [0, 1, 2].each(
            #[inline(always)]
            |axis| {
                let fixed = if axis < point.dimensions { floor(self.scaled(point, axis) + 0.5) - 128 } else { 0 };
                (fixed >> 8, fixed as u32 & 255)
            },
        )
    }

    #[inline(always)]
    fn corner(&mut self, point: &Point, around: &[(i64, u32); 3], corner: usize) -> Texel {
        self.texel(Self::place(
            point,
            #[inline(always)]
            |axis| self.resolve(point, axis, around[axis].0 + (corner >> axis & 1) as i64),
        ))
    }

    fn interpolate(&mut self, point: &Point) -> Texel {
        let around = self.neighbourhood(point);
        let [x, y, z] = around.each(|(_, weight)| weight);
        if x | y | z == 0 {
            return self.corner(point, &around, 0);
        }
        let split = |whole: u32, part: u32| (whole * part + 128) >> 8;
        let mut terms = [([0; 4], 0); 8];
        for (slice, whole) in [256 - z, z].into_iter().enumerate().filter(|(_, whole)| *whole != 0) {
            let right = split(whole, x);
            let (lower_left, lower_right) = (split(whole - right, y), split(right, y));
            let lower_left = if whole == 256 { y - lower_right } else { lower_left };
            let weights = [whole - right - lower_left, right - lower_right, lower_left, lower_right];
            for (corner, weight) in (slice * 4..).zip(weights).filter(|(_, weight)| *weight != 0) {
                terms[corner] = (self.corner(point, &around, corner), weight);
            }
        }
        blend(&terms[..1 << point.dimensions])
    }

    pub fn gather(&mut self, point: &Point, channel: usize) -> Texel {
        let around = self.neighbourhood(point);
        [2, 3, 1, 0].each(|corner| self.corner(point, &around, corner)[channel])
    }
}

impl Sampler {
    /// The channels of a texel, given its bytes as a little-endian number.
    #[inline(always)]
    pub fn convert(&self, format: TexelFormat, bytes: u128) -> Texel {
        if format.channel_bytes == 4 {
            return [0, 32, 64, 96].each(|shift| (bytes >> shift) as u32);
        }
        let unused = 32 - format.channel_bytes * 8;
        [0, 1, 2, 3].each(
            #[inline(always)]
            |channel| {
                let top = ((bytes as u64 >> (channel * format.channel_bytes * 8)) as u32) << unused;
                let value = match format.kind {
                    ChannelKind::Float => return (Format::F16.to_f64((top >> 16).into()) as f32).to_bits(),
                    ChannelKind::Signed if !self.normalized_values => return (top as i32 >> unused) as u32,
                    ChannelKind::Unsigned if !self.normalized_values => return top >> unused,
                    ChannelKind::Signed => ((top as i32 >> unused) as f32 / (i32::MAX >> unused) as f32).max(-1.0),
                    ChannelKind::Unsigned => (top >> unused) as f32 / (u32::MAX >> unused) as f32,
                };
                (if self.srgb && channel < 3 { linear_light(value) } else { value }).to_bits()
            },
        )
    }
}

/// Without the call that `f64::floor` is on the oldest x86-64.
#[inline(always)]
fn floor(value: f64) -> i64 {
    value as i64 - i64::from((value as i64 as f64) > value)
}

/// The mean of float texels whose weights add up to 256.
#[inline(always)]
pub(super) fn blend(terms: &[(Texel, u32)]) -> Texel {
    [0, 1, 2, 3].each(
        #[inline(always)]
        |channel| {
            let term = |(texel, weight): &(Texel, u32)| f64::from(f32::from_bits(texel[channel])) * f64::from(*weight);
            ((terms.iter().map(term).sum::<f64>() / 256.0) as f32).to_bits()
        },
    )
}

fn linear_light(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { ((srgb + 0.055) / 1.055).powf(2.4) }
}
