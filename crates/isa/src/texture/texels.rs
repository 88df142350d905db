//! From the bytes of texels to the values that a fetch returns, with the precision that an H100 has.

use super::{ChannelKind, Sampler, TexelFormat};
use crate::arrays::Each;
use crate::soft::{Format, Rounding};

/// The bits of four channels, each a float or an integer.
pub(super) type Texel = [u32; 4];

/// The bytes of a texel as a little-endian number, and its weight in 256ths.
pub(super) type Tap = (u128, u32);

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

    /// The border is stored like a texel, so it has only the format's precision.
    pub(super) fn border(&self, format: TexelFormat) -> u128 {
        let bits = format.channel_bytes * 8;
        let stored = |color: f32| match format.kind {
            ChannelKind::Float if bits == 16 => Format::F16.nearest(color.into()) as u32,
            _ if bits == 32 || !self.normalized_values => color.to_bits(),
            ChannelKind::Signed => (color.clamp(-1.0, 1.0) * ((1 << (bits - 1)) - 1) as f32 - 0.5).ceil() as i32 as u32,
            _ => (color.clamp(0.0, 1.0) * ((1 << bits) - 1) as f32 - 0.5).ceil() as u32,
        };
        let channels = self.border_color[..format.channels as usize].iter().rev();
        channels.fold(0, |bytes, color| bytes << bits | u128::from(stored(*color) & u32::MAX >> (32 - bits)))
    }

    /// The mean of texels whose weights add up to 256. Formats of less than 32 bits give 16 bits of result.
    #[inline(always)]
    pub(super) fn blend(&self, format: TexelFormat, taps: &[Tap]) -> Texel {
        let mut means = [0.0; 4];
        for &(bytes, weight) in taps.iter().filter(|(_, weight)| *weight != 0) {
            let values = if format.kind == ChannelKind::Float || self.srgb {
                self.convert(format, bytes).each(|bits| f64::from(f32::from_bits(bits)))
            } else {
                Sampler::default().convert(format, bytes).each(|bits| f64::from(bits as i32))
            };
            means = [0, 1, 2, 3].each(|channel| means[channel] + values[channel] * (f64::from(weight) / 256.0));
        }
        let unused = 32 - format.channel_bytes * 8;
        let fixed = |mean: f64, largest: u32, steps: f64| {
            (((mean * steps / f64::from(largest) + 0.5).floor() / steps).max(-1.0) as f32).to_bits()
        };
        means.each(
            #[inline(always)]
            |mean| match format.kind {
                ChannelKind::Float if format.channel_bytes == 2 => nearest_half(mean).to_bits(),
                // The lowest bit breaks a tie away from zero.
                _ if format.channel_bytes == 4 || self.srgb => {
                    (f64::from_bits(mean.to_bits() | u64::from(mean.is_finite())) as f32).to_bits()
                }
                ChannelKind::Signed => fixed(mean, i32::MAX as u32 >> unused, 32767.0),
                _ => fixed(mean, u32::MAX >> unused, 65535.0),
            },
        )
    }
}

fn nearest_half(value: f64) -> f32 {
    let exact = Format::F64.unpack(value.to_bits());
    Format::F16.to_f64(Format::F16.round(exact, Rounding::NearestAway)) as f32
}

fn linear_light(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { ((srgb + 0.055) / 1.055).powf(2.4) }
}
