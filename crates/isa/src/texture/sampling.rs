//! Sampling one image: addressing, and the hardware's 8-bit filter weights.

use super::texels::{Tap, Texel};
use super::{AddressMode, ChannelKind, Filter, Image, Sampler};
use crate::arrays::Each;

/// How many values a normalised coordinate can take from 0 to 1, along an axis of `size` texels. It is rounded down.
#[inline(always)]
pub(super) fn coordinate_steps(size: f64) -> f64 {
    f64::from(1 << (21 + u32::from(size > 8192.0) + u32::from(size > 65536.0)))
}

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
        let repeats =
            || point.normalized && matches!(self.sampler.address_modes[axis], AddressMode::Wrap | AddressMode::Mirror);
        if !coordinate.is_finite() && (coordinate.is_nan() || repeats()) {
            return 0.0;
        }
        let coordinate = coordinate.clamp(-1e8, 1e8);
        if point.normalized {
            let size = self.size(axis) as f64;
            floor(coordinate * coordinate_steps(size)) as f64 * (size * 256.0 / coordinate_steps(size))
        } else {
            coordinate * 256.0
        }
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
    fn bytes(&mut self, place: Place) -> u128 {
        let format = self.image.format;
        let [Some(x), Some(y), Some(z)] = place else { return self.sampler.border(format) };
        (self.read)(self.image.address_of(u64::from(x) * u64::from(format.size()), y, z))
    }

    /// A fetch by integer coordinates, which gives zero outside the image.
    #[inline(always)]
    pub fn load(&mut self, point: &Point, indices: [i32; 3]) -> Texel {
        let inside =
            |axis: usize| u32::try_from(indices[axis]).ok().filter(|index| i64::from(*index) < self.size(axis));
        let place = Self::place(point, inside);
        if place.contains(&None) { [0; 4] } else { self.sampler.convert(self.image.format, self.bytes(place)) }
    }

    #[inline(always)]
    fn interpolates(&self) -> bool {
        let is_float = self.image.format.kind == ChannelKind::Float || self.sampler.normalized_values;
        self.sampler.filter == Filter::Linear && is_float
    }

    #[inline(always)]
    fn nearest(&mut self, point: &Point) -> u128 {
        self.bytes(Self::place(
            point,
            #[inline(always)]
            |axis| self.resolve(point, axis, floor(self.scaled(point, axis)) >> 8),
        ))
    }

    #[inline(always)]
    pub fn sample(&mut self, point: &Point) -> Texel {
        let (sampler, format) = (self.sampler, self.image.format);
        if !self.interpolates() {
            return sampler.convert(format, self.nearest(point));
        }
        match &self.taps(point, 256)[..1 << point.dimensions] {
            [(bytes, 256), ..] => sampler.convert(format, *bytes),
            taps => sampler.blend(format, taps),
        }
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
    fn corner(&mut self, point: &Point, around: &[(i64, u32); 3], corner: usize) -> u128 {
        self.bytes(Self::place(
            point,
            #[inline(always)]
            |axis| self.resolve(point, axis, around[axis].0 + (corner >> axis & 1) as i64),
        ))
    }

    /// The texels that make up a sample, with weights that add up to `total`.
    pub fn taps(&mut self, point: &Point, total: u32) -> [Tap; 8] {
        let mut taps = [(0, 0); 8];
        if !self.interpolates() {
            taps[0] = (self.nearest(point), total);
            return taps;
        }
        let around = self.neighbourhood(point);
        // Past a clamped edge the weight is zero, which shows in how the others are rounded.
        let [x, y, z] = [0, 1, 2].each(|axis| match around[axis] {
            (_, 0) => 0,
            (index, _)
                if self
                    .resolve(point, axis, index)
                    .is_some_and(|first| self.resolve(point, axis, index + 1) == Some(first)) =>
            {
                0
            }
            (_, weight) => weight,
        });
        let split = |whole: u32, part: u32| (whole * part + 128) >> 8;
        let far = split(total, z);
        for (slice, whole) in [total - far, far].into_iter().enumerate().filter(|(_, whole)| *whole != 0) {
            let right = split(whole, x);
            let (upper_left, lower_right) = (split(whole - right, 256 - y), split(right, y));
            let weights = [upper_left, right - lower_right, whole - right - upper_left, lower_right];
            for (corner, weight) in (slice * 4..).zip(weights).filter(|(_, weight)| *weight != 0) {
                taps[corner] = (self.corner(point, &around, corner), weight);
            }
        }
        taps
    }

    pub fn gather(&mut self, point: &Point, channel: usize) -> Texel {
        let (around, sampler, format) = (self.neighbourhood(point), self.sampler, self.image.format);
        [2, 3, 1, 0].each(|corner| sampler.convert(format, self.corner(point, &around, corner))[channel])
    }
}

/// Without the call that `f64::floor` is on the oldest x86-64.
#[inline(always)]
fn floor(value: f64) -> i64 {
    value as i64 - i64::from((value as i64 as f64) > value)
}
