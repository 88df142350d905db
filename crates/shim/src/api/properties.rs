//! `cudaDeviceProp`, laid out from the device's attributes.

use cuvet_cpu::facts;

const SIZE_IN_CUDA_12: usize = 1032;
const SIZE_IN_CUDA_13: usize = 1008;

/// A run of fields, each given by the number of the attribute that it repeats.
enum Fields {
    Ints(&'static [u32]),
    Sizes(&'static [u32]),
    /// `int` fields that CUDA 13 dropped.
    Old(&'static [u32]),
    /// `int` fields that CUDA 13 added.
    New(&'static [u32]),
}

/// The fields after `totalGlobalMem`, in order.
#[rustfmt::skip]
const LAYOUT: &[Fields] = {
    use Fields::{Ints, New, Old, Sizes};
    &[
        // Limits on a block and a grid, and the compute capability.
        Sizes(&[8]), Ints(&[12, 10]), Sizes(&[11]), Ints(&[1, 2, 3, 4, 5, 6, 7]), Old(&[13]), Sizes(&[9]),
        Ints(&[75, 76]), Sizes(&[14, 51]), Old(&[15]), Ints(&[16]), Old(&[17]), Ints(&[18, 19]), Old(&[20]),
        // Textures.
        Ints(&[21, 77]), Old(&[69]), Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49]),
        Ints(&[52, 42, 43, 27, 28, 29, 53, 54]),
        // Surfaces.
        Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Sizes(&[30]),
        // The board and its memory.
        Ints(&[31, 32, 33, 34, 50, 35, 40, 41]), Old(&[36]), Ints(&[37, 38, 108, 39, 78, 79, 80]), Sizes(&[81]),
        Ints(&[82, 83, 84, 85, 86]), Old(&[87]), Ints(&[88, 89, 90, 91, 95]), Old(&[96]), Sizes(&[97]),
        Ints(&[100, 101, 106, 109]), Sizes(&[111]),
        // Optional features.
        Ints(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
        New(&[130, 131, 133, 134, 139, 140, 143]),
    ]
};

pub(super) fn properties(device: u32, cuda_12: bool) -> Vec<u8> {
    let mut bytes = facts::NAME.as_bytes().to_vec();
    bytes.resize(256, 0);
    bytes.extend(facts::uuid(device));
    // The Windows-only `luid` and its mask, and padding.
    bytes.extend([0; 16]);
    bytes.extend(facts::TOTAL_MEMORY.to_le_bytes());
    for fields in LAYOUT {
        let (attributes, width) = match *fields {
            Fields::Sizes(attributes) => (attributes, 8),
            Fields::Old(_) if !cuda_12 => continue,
            Fields::New(_) if cuda_12 => continue,
            Fields::Ints(attributes) | Fields::Old(attributes) | Fields::New(attributes) => (attributes, 4),
        };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        for &attribute in attributes {
            let value = i64::from(facts::attribute(device, attribute).unwrap_or(0));
            bytes.extend(&value.to_le_bytes()[..width]);
        }
    }
    bytes.resize(if cuda_12 { SIZE_IN_CUDA_12 } else { SIZE_IN_CUDA_13 }, 0);
    bytes
}
