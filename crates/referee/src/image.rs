//! The texture or surface of a case, from the words after `@`.

use cuvet_isa::texture::{AddressMode, ChannelKind, Filter, Image, Sampler, Storage, TexelFormat, Texture};

use crate::operands::Random;

pub struct ImageSetup {
    words: String,
    pub format: TexelFormat,
    pub sampler: Sampler,
    /// As the driver takes it: 0 for a dimension that the image lacks.
    pub extent: [usize; 3],
    pub levels: Vec<Level>,
}

pub struct Level {
    /// At least 1 in each dimension.
    pub extent: [usize; 3],
    /// Without padding.
    pub texels: Vec<u8>,
}

impl ImageSetup {
    pub(crate) fn new(words: &str, random: &mut Random) -> ImageSetup {
        let format = TexelFormat { kind: ChannelKind::Float, channel_bytes: 4, channels: 1 };
        let sampler = Sampler { border_color: [0.25, 0.5, 0.75, 1.0], max_level: 16.0, ..Sampler::default() };
        let mut setup = ImageSetup { words: words.to_owned(), format, sampler, extent: [0; 3], levels: Vec::new() };
        let mut levels = 1;
        for word in words.split(' ') {
            let numbers: Vec<usize> = word.split(|c: char| !c.is_numeric()).flat_map(str::parse).collect();
            let sampler = &mut setup.sampler;
            match word {
                "wrap" => sampler.address_modes = [AddressMode::Wrap; 3],
                "clamp" => sampler.address_modes = [AddressMode::Clamp; 3],
                "mirror" => sampler.address_modes = [AddressMode::Mirror; 3],
                "border" => sampler.address_modes = [AddressMode::Border; 3],
                "linear" => sampler.filter = Filter::Linear,
                "mip-linear" => sampler.mipmap_filter = Filter::Linear,
                "normalized" => sampler.normalized_coordinates = true,
                "as-float" => sampler.normalized_values = true,
                "srgb" => sampler.srgb = true,
                "biased" => (sampler.level_bias, sampler.min_level, sampler.max_level) = (0.75, 0.25, 2.25),
                _ if numbers.is_empty() => {}
                _ if word.starts_with("levels=") => levels = numbers[0],
                _ if word.starts_with(char::is_numeric) => setup.extent[..numbers.len()].copy_from_slice(&numbers),
                _ => {
                    let kind = match &word[..1] {
                        "u" => ChannelKind::Unsigned,
                        "s" => ChannelKind::Signed,
                        _ => ChannelKind::Float,
                    };
                    setup.format =
                        TexelFormat { kind, channel_bytes: numbers[0] as u32 / 8, channels: numbers[1] as u32 };
                }
            }
        }
        setup.levels = (0..levels).map(|level| setup.level(level, random)).collect();
        setup
    }

    /// `buffer`, `pitched`, `layered`, `cubemap`, `gather`, `surface` or `marked`.
    pub fn is(&self, word: &str) -> bool {
        self.words.split(' ').any(|known| known == word)
    }

    /// `place` puts a level's texels in memory and returns their address.
    pub fn texture(&self, mut place: impl FnMut(&[u8]) -> u64) -> Texture {
        let storage = match self.extent[2] {
            0 if self.is("buffer") => Storage::Linear,
            0 => Storage::Flat,
            _ => Storage::Stacked,
        };
        let image = |level: &Level| {
            let [width, height, depth] = level.extent.map(|size| size as u32);
            let row_pitch = u64::from(width * self.format.size());
            Image { address: place(&level.texels), storage, format: self.format, width, height, depth, row_pitch }
        };
        Texture { levels: self.levels.iter().map(image).collect(), sampler: self.sampler }
    }

    fn level(&self, level: usize, random: &mut Random) -> Level {
        let mut extent = self.extent.map(|size| (size >> level).max(1));
        if self.is("layered") {
            extent[2] = self.extent[2];
        }
        let (marked, mut texels) = (self.is("marked"), Vec::new());
        for texel in 0..extent.iter().product() {
            let (x, y, z) = (texel % extent[0], texel / extent[0] % extent[1], texel / extent[0] / extent[1]);
            for channel in 0..self.format.channels as usize {
                let is_mark = channel == x % 2 + 2 * (y % 2) && (z + level).is_multiple_of(2);
                let value = if marked { f32::from(is_mark) } else { random.between(-4.0, 4.0) };
                let bits = match (self.format.kind, self.format.channel_bytes) {
                    (ChannelKind::Float, 2) if marked => 0x3c00 * u32::from(is_mark),
                    (ChannelKind::Float, 2) => random.next() as u32 & 0x8fff | 0x3000,
                    (ChannelKind::Float, _) => value.to_bits(),
                    _ => random.next() as u32,
                };
                texels.extend(&bits.to_le_bytes()[..self.format.channel_bytes as usize]);
            }
        }
        Level { extent, texels }
    }
}
