//! The events that order a kernel's accesses.
#![allow(unused)]

use crate::access::{Places, Target};
use crate::block::{Block, Mask, Pause};
use crate::code::{Access, Step};

#[derive(Default)]
pub struct Races;
#[derive(Default)]
pub struct GridRaces;

impl GridRaces {
    pub fn retire(&self, races: Races) {}
    pub fn conclude(&self, grid: &crate::grid::Grid, faults: &mut crate::faults::Faults) -> Vec<String> {
        Vec::new()
    }
}

impl Block<'_> {
    pub fn note_start(&mut self, batch: u64) {}
    pub fn note_access(&mut self, step: &Step, access: &Access, target: &Target, places: Places, lanes: &Mask) {}
    pub fn note_fence(&mut self, block_scope: bool) {}
    pub fn note_block_barrier(&mut self) {}
    pub fn note_warp_barrier(&mut self, warp: usize, lanes: u32) {}
    pub fn note_arrival(&mut self, barrier: u32, lanes: &Mask) {}
    pub fn note_departure(&mut self, barrier: u32, lanes: &Mask) {}
    pub fn note_pause(&mut self, pause: Pause) {}
    pub fn close_batch(&mut self, batch: std::ops::Range<u64>) {}
}
