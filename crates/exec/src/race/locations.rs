//! Ordering that passes through memory: a release at a location, and an acquire that later reads it.
//!
//! A thread's knowledge is not a clock for every other thread, which would grow with the grid. It is the few locations
//! that the thread has acquired, each with a time: it is ordered after every release made there until then.

use std::sync::Arc;

use rustc_hash::FxHashMap;

/// Stands for every location, in knowledge that has grown too long to list. That can hide a race, but not invent one.
const ANYWHERE: u64 = 0;
const MAX_KNOWN: usize = 48;

/// Locations in order, with their times.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Arc<[(u64, u64)]>>);

impl Knowledge {
    fn entries(&self) -> &[(u64, u64)] {
        self.0.as_deref().unwrap_or_default()
    }

    fn includes(&self, other: &Knowledge) -> bool {
        let own = self.entries();
        let time = |location: u64| own.binary_search_by_key(&location, |it| it.0).map_or(0, |index| own[index].1);
        std::ptr::eq(own, other.entries())
            || other.entries().iter().all(|&(at, since)| time(at).max(time(ANYWHERE)) >= since)
    }

    pub fn learn(&mut self, other: &Knowledge) {
        if other.0.is_none() || self.includes(other) {
            return;
        }
        if other.includes(self) {
            return self.clone_from(other);
        }
        let mut all = [self.entries(), other.entries()].concat();
        all.sort_unstable_by_key(|&(location, time)| (location, std::cmp::Reverse(time)));
        all.dedup_by_key(|entry| entry.0);
        if all.len() > MAX_KNOWN {
            all = vec![(ANYWHERE, all.iter().map(|entry| entry.1).max().unwrap_or(0))];
        }
        self.0 = Some(all.into());
    }
}

/// Which of a block's accesses a fence came after. Moments count the events of that block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cover {
    /// Those before these moments: by the fencing lane, by any of its warp, and by any of its block.
    pub own: u64,
    pub warp: u64,
    pub block: u64,
    /// It orders them only for threads of the same block.
    pub block_scope: bool,
}

#[derive(Clone, Copy)]
pub struct Release {
    pub cover: Cover,
    pub warp: u8,
    pub lanes: u32,
    /// In the block, and in the grid.
    pub moment: u64,
    pub time: u64,
}

/// An access in the past.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Past {
    pub block: u64,
    pub lane: Option<u16>,
    pub moment: u64,
}

#[derive(Default)]
pub struct Locations {
    /// What an acquire at each location learns.
    carried: FxHashMap<u64, Knowledge>,
    /// By block and location, in order.
    releases: FxHashMap<(u64, u64), Vec<Release>>,
    pub count: usize,
}

impl Locations {
    pub fn clear(&mut self) {
        if self.count > 0 {
            *self = Locations::default();
        }
    }

    pub fn carried(&self, location: u64) -> Option<&Knowledge> {
        self.carried.get(&location)
    }

    pub fn release(&mut self, block: u64, location: u64, release: Release, known: &Knowledge) {
        for key in [location, ANYWHERE] {
            let list = self.releases.entry((block, key)).or_default();
            match list.last_mut() {
                Some(last) if (last.time, last.warp, last.cover) == (release.time, release.warp, release.cover) => {
                    last.lanes |= release.lanes
                }
                _ => {
                    list.push(release);
                    self.count += 1;
                }
            }
        }
        let carried = self.carried.entry(location).or_default();
        carried.learn(known);
        if !carried.entries().contains(&(location, release.time)) {
            carried.learn(&Knowledge(Some([(location, release.time)].into())));
        }
    }

    /// Whether a thread of `block` with this knowledge is ordered after an access.
    pub fn orders(&self, past: Past, known: &Knowledge, block: u64) -> bool {
        let covers = |release: &Release| {
            let Cover { own, warp, block: everyone, block_scope } = release.cover;
            let reach = match past.lane {
                None => own.max(warp).max(everyone),
                Some(lane) if lane / 32 != u16::from(release.warp) => everyone,
                Some(lane) if release.lanes >> (lane % 32) & 1 == 0 => warp.max(everyone),
                Some(_) => own.max(warp).max(everyone),
            };
            past.moment < reach && (!block_scope || past.block == block)
        };
        known.entries().iter().any(|&(location, time)| {
            self.releases.get(&(past.block, location)).is_some_and(|list| {
                let later = &list[list.partition_point(|release| release.moment <= past.moment)..];
                later.iter().take_while(|release| release.time <= time).any(covers)
            })
        })
    }
}
