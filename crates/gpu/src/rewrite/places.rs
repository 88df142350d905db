//! Collects the source lines that a twin's sites name.

use cuvet_ptx::{LocationId, Module};
use rustc_hash::FxHashMap;

use crate::plan::Place;

pub struct Places<'a> {
    module: &'a Module,
    places: Vec<Place>,
    known: FxHashMap<(u32, Option<LocationId>), u32>,
    strings: FxHashMap<String, u32>,
}

impl<'a> Places<'a> {
    pub fn new(module: &'a Module) -> Places<'a> {
        Places { module, places: Vec::new(), known: FxHashMap::default(), strings: FxHashMap::default() }
    }

    fn string(&mut self, text: &str) -> u32 {
        let next = self.strings.len() as u32;
        self.strings.get(text).copied().unwrap_or_else(|| *self.strings.entry(text.to_owned()).or_insert(next))
    }

    /// The place of an instruction of `function`.
    pub fn place(&mut self, function: &str, location: Option<LocationId>) -> u32 {
        let module = self.module;
        let outermost = self.string(function);
        let caller = |id: &Option<LocationId>| module.locations[(*id)?.index()].inlined_at.map(Some);
        let mut inlined_at = None;
        for id in std::iter::successors(Some(location), caller).collect::<Vec<_>>().into_iter().rev() {
            if let Some(known) = self.known.get(&(outermost, id)) {
                inlined_at = Some(*known);
                continue;
            }
            let mut place = Place { function: outermost, file: None, line: 0, column: 0, inlined_at };
            if let Some(location) = id.map(|id| &module.locations[id.index()]) {
                let path = module.files.iter().find(|(index, _)| *index == location.file);
                place.file = path.map(|(_, path)| self.string(path));
                place.function = location.function.as_ref().map_or(outermost, |name| self.string(name));
                (place.line, place.column) = (location.line, location.column);
            }
            inlined_at = Some(self.places.len() as u32);
            self.known.insert((outermost, id), self.places.len() as u32);
            self.places.push(place);
        }
        inlined_at.unwrap_or_default()
    }

    pub fn is_on_a_line(&self, location: Option<LocationId>) -> bool {
        location.is_some_and(|id| self.module.locations[id.index()].line != 0)
    }

    pub fn finish(self) -> (Vec<Place>, Vec<String>) {
        let mut strings: Vec<_> = self.strings.into_iter().collect();
        strings.sort_unstable_by_key(|(_, index)| *index);
        (self.places, strings.into_iter().map(|(text, _)| text).collect())
    }
}
