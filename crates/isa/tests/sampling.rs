//! Texture sampling, against values worked out from the formulas in CUDA's programming guide.

use cuvet_isa::texture::{AddressMode, ChannelKind, Fetch, Filter, Image, Sampler, Storage, TexelFormat, Texture};

/// Levels of 4, 2 and 1 texels a side, in which texel (x, y, z) of level l is `1000 l + 100 z + 10 y + x`.
fn fetch(form: &str, sampler: Sampler, operands: &[u32]) -> [f32; 4] {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {{\n.reg .b32 %r;\n.reg .b64 %h;\n{form};\n}}"
    );
    let module = cuvet_ptx::parse(&text.replace("OUT", "{%r, %r, %r, %r}")).unwrap();
    let fetch = Fetch::decode(module.functions[0].instructions().next().unwrap()).unwrap();
    let format = TexelFormat { kind: ChannelKind::Float, channel_bytes: 4, channels: 1 };
    let level = |level: u64| Image {
        address: 4000 * level,
        storage: if form.contains(".s32") { Storage::Linear } else { Storage::Stacked },
        format,
        width: 4 >> level,
        height: 4 >> level,
        depth: 6,
        row_pitch: 40,
    };
    let texture = Texture { levels: (0..3).map(level).collect(), sampler };
    let read = |address: u64| {
        let (level, row, x) = (address / 4000, address % 4000 / 40, address % 40 / 4);
        let (z, y) = (row / (4 >> level), row % (4 >> level));
        u128::from(((1000 * level + 100 * z + 10 * y + x) as f32).to_bits())
    };
    let results = fetch.apply(&texture, &|index| operands[index - 1].into(), read);
    [0, 1, 2, 3].map(|index| f32::from_bits(results[index]))
}

fn bits<const N: usize>(values: [f32; N]) -> [u32; N] {
    values.map(f32::to_bits)
}

const PLANE: &str = "tex.2d.v4.f32.f32 OUT, [%h, {%r, %r}]";

#[test]
fn coordinates_outside_follow_the_address_mode() {
    use AddressMode::{Border, Clamp, Mirror, Wrap};
    for (mode, normalized, expected) in
        [(Wrap, true, 31.0), (Mirror, true, 2.0), (Clamp, true, 3.0), (Border, true, 0.5), (Wrap, false, 1.0)]
    {
        let sampler = Sampler {
            address_modes: [mode; 3],
            normalized_coordinates: normalized,
            border_color: [0.5; 4],
            ..Sampler::default()
        };
        assert_eq!(fetch(PLANE, sampler, &bits([1.3, -0.1]))[0], expected, "{mode:?}");
    }
}

#[test]
fn filter_weights_have_eight_bits() {
    let linear = Sampler { filter: Filter::Linear, ..Sampler::default() };
    assert_eq!(fetch(PLANE, linear, &bits([1.75, 2.0]))[0], 16.25);
    assert_eq!(fetch(PLANE, linear, &bits([0.6, 0.5]))[0], 26.0 / 256.0);
    assert_eq!(fetch("tex.3d.v4.f32.f32 OUT, [%h, {%r, %r, %r, %r}]", linear, &bits([1.0, 1.0, 2.0, 0.0]))[0], 155.5);
}

#[test]
fn layers_faces_and_gathers_pick_their_texels() {
    let (plain, [x, y]) = (Sampler::default(), bits([1.5, 2.5]));
    assert_eq!(fetch("tex.a2d.v4.f32.f32 OUT, [%h, {%r, %r, %r, %r}]", plain, &[9, x, y, 0])[0], 521.0);
    assert_eq!(fetch("tex.cube.v4.f32.f32 OUT, [%h, {%r, %r, %r, %r}]", plain, &bits([-1.0, 0.9, 0.3, 0.0]))[0], 102.0);
    assert_eq!(fetch("tld4.r.2d.v4.f32.f32 OUT, [%h, {%r, %r}]", plain, &bits([2.0, 1.0])), [11.0, 12.0, 2.0, 1.0]);
    assert_eq!(fetch("tex.1d.v4.f32.s32 OUT, [%h, {%r}]", plain, &[3])[0], 3.0);
    assert_eq!(fetch("tex.1d.v4.f32.s32 OUT, [%h, {%r}]", plain, &[4])[0], 0.0);
}

#[test]
fn levels_are_chosen_or_blended() {
    let nearest = Sampler { normalized_coordinates: true, max_level: 2.0, ..Sampler::default() };
    let form = "tex.level.2d.v4.f32.f32 OUT, [%h, {%r, %r}], %r";
    assert_eq!(fetch(form, nearest, &bits([0.6, 0.1, 1.25]))[0], 1001.0);
    assert_eq!(fetch(form, Sampler { mipmap_filter: Filter::Linear, ..nearest }, &bits([0.6, 0.1, 0.5]))[0], 501.5);
    let form = "tex.grad.2d.v4.f32.f32 OUT, [%h, {%r, %r}], {%r, %r}, {%r, %r}";
    assert_eq!(fetch(form, nearest, &bits([0.6, 0.1, 0.5, 0.0, 0.0, 0.25]))[0], 1001.0);
}
