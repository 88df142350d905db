//! Which blocks of a launch matter most, for a quick run and for the replay of a GPU's launch.

/// A launch with no more threads than this is taken whole.
const SMALL_LAUNCH: u64 = 8192;

pub fn is_small(grid: [u32; 3], block: [u32; 3]) -> bool {
    grid.iter().chain(&block).fold(1u64, |all, &side| all.saturating_mul(side.into())) <= SMALL_LAUNCH
}

/// The first and last blocks, where guards matter, those at the other corners, and neighbours, which race if any do.
/// `None` means all blocks. Each `round` takes another pair from the inside.
pub fn blocks(grid: [u32; 3], block: [u32; 3], round: u64) -> Option<Vec<[u32; 3]>> {
    if is_small(grid, block) {
        return None;
    }
    let last = grid.map(|side| side - 1);
    // Multiples of the golden ratio spread evenly, however many are taken.
    let inside = grid.map(|side| (((round.wrapping_mul(0x9e37_79b9) & 0xffff_ffff) * u64::from(side)) >> 32) as u32);
    let next = |[x, y, z]: [u32; 3]| [x + 1, y, z];
    let (neighbours, corners) = ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[last[0], 0, 0], [0, last[1], 0]]);
    // The most telling come first, since the replay may run out of time.
    let wanted = [[0; 3], last].into_iter().chain(neighbours).chain(corners).chain([inside, next(inside)]);
    let mut sample = Vec::new();
    for index in wanted.filter(|index| index.iter().zip(grid).all(|(at, side)| *at < side)) {
        if !sample.contains(&index) {
            sample.push(index);
        }
    }
    Some(sample)
}

#[cfg(test)]
mod tests {
    use super::blocks;

    #[test]
    fn a_small_launch_is_taken_whole_and_a_large_one_at_its_edges_with_no_block_twice() {
        assert_eq!(blocks([8, 4, 1], [16, 16, 1], 1), None);
        let line = blocks([100_000, 1, 1], [256, 1, 1], 1).unwrap();
        assert_eq!(line, [0, 99_999, 1, 61_803, 61_804].map(|x| [x, 0, 0]));
        let tall = blocks([1, 9, 1], [1024, 1, 1], 2).unwrap();
        assert_eq!(tall, [0, 8, 1, 2].map(|y| [0, y, 0]));
    }
}
