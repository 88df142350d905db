//! Which launches of a kernel to replay.

use std::time::{Duration, Instant};

/// The first launch in each of a kernel's first shapes is always replayed.
const SHAPES: usize = 4;
/// So is the first on each of its first streams, since it takes two to show a race between them.
const STREAMS: usize = 2;
/// All other replays together may take a share of the time since the first launch, and those of small launches this long too.
const HEAD_START: Duration = Duration::from_millis(5);
const SHARE: f64 = 0.01;
const LIKELY_SMALL_COST: Duration = Duration::from_millis(1);

/// The time that a process has for replays of what it has launched before.
#[derive(Default)]
pub struct Allowance {
    since: Option<Instant>,
    spent: Duration,
}

impl Allowance {
    pub fn take(&mut self, cost: Duration, is_small: bool) -> bool {
        let head_start = if is_small { HEAD_START } else { Duration::ZERO };
        let fits =
            self.spent + cost <= head_start + self.since.get_or_insert_with(Instant::now).elapsed().mul_f64(SHARE);
        self.spent += if fits { cost } else { Duration::ZERO };
        fits
    }
}

#[derive(Default)]
pub struct Schedule {
    launches: u64,
    first_launch: Option<Instant>,
    shapes: Vec<[[u32; 3]; 2]>,
    streams: Vec<u64>,
    /// What the latest replay took. `None` until one has ended.
    pub cost: Option<Duration>,
}

impl Schedule {
    /// Counts a launch. After the new shapes and streams come launches 2, 4, 8 and so on, if `can_afford` their cost.
    pub fn is_due(&mut self, shape: [[u32; 3]; 2], stream: u64, can_afford: impl FnOnce(Duration) -> bool) -> bool {
        self.launches += 1;
        let is_new = admits(&mut self.shapes, shape, SHAPES) | admits(&mut self.streams, stream, STREAMS);
        // The second launch often follows before the first one's replay has ended.
        let is_small = crate::is_small(shape[0], shape[1]);
        let is_early = self.launches == 2 && is_small;
        let cost = self.cost.or(is_early.then_some(LIKELY_SMALL_COST));
        // A short loop is not to pay with what the rest of the program has saved.
        let first_launch = *self.first_launch.get_or_insert_with(Instant::now);
        let is_earned = |cost: &Duration| is_small || *cost <= first_launch.elapsed().mul_f64(SHARE);
        is_new || self.launches.is_power_of_two() && cost.filter(is_earned).is_some_and(can_afford)
    }
}

fn admits<T: PartialEq>(seen: &mut Vec<T>, item: T, most: usize) -> bool {
    let is_new = seen.len() < most && !seen.contains(&item);
    seen.extend(is_new.then_some(item));
    is_new
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Schedule;

    #[test]
    fn new_shapes_are_always_due_and_repeats_ever_more_rarely() {
        let due = |width: fn(u32) -> u32, is_affordable: bool| {
            let mut schedule = Schedule { cost: Some(Duration::ZERO), ..Schedule::default() };
            (1..40)
                .filter(|&launch| schedule.is_due([[width(launch), 1, 1], [32, 1, 1]], 1, |_| is_affordable))
                .collect::<Vec<_>>()
        };
        assert_eq!(due(|_| 7, true), [1, 2, 4, 8, 16, 32]);
        assert_eq!(due(|launch| 1 + launch / 5, false), [1, 5, 10, 15]);
    }

    #[test]
    fn a_second_stream_is_due_whatever_it_costs() {
        let mut schedule = Schedule::default();
        let due = [7, 7, 8, 9].map(|stream| schedule.is_due([[1; 3]; 2], stream, |_| false));
        assert_eq!(due, [true, false, true, false]);
    }
}
