//! A set of small numbers that grows as needed.

#[derive(Clone, Default)]
pub struct BitSet(Vec<u64>);

impl BitSet {
    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.0.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Says whether the number is new.
    pub fn insert(&mut self, number: u32) -> bool {
        let word = number as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        let new = !self.contains(number);
        self.0[word] |= 1 << (number % 64);
        new
    }

    /// Adds what is in `other` and not in `except`, and says whether any of it is new.
    pub fn absorb(&mut self, other: &BitSet, except: &BitSet) -> bool {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        let mut grew = false;
        for (index, (word, other)) in self.0.iter_mut().zip(&other.0).enumerate() {
            let new = other & !except.0.get(index).unwrap_or(&0) & !*word;
            *word |= new;
            grew |= new != 0;
        }
        grew
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let words = (0..).zip(&self.0).filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit))
    }
}
