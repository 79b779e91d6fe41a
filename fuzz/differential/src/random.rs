//! Choices that a seed or a fuzzer makes.

use std::cell::{RefCell, RefMut};
use std::ops::RangeInclusive;
use std::vec;

use fastrand::Rng;

/// A source of choices. It takes `&self`, so that one choice can be an argument of another.
pub struct Random {
    generator: RefCell<Rng>,
    guide: RefCell<vec::IntoIter<u8>>,
}

impl Random {
    /// The choices of a seed.
    pub fn new(seed: u64) -> Self {
        Self { generator: Rng::with_seed(seed).into(), guide: RefCell::default() }
    }

    /// Each of a fuzzer's bytes settles one choice, so that a small change has a small effect.
    pub fn guided(bytes: &[u8]) -> Self {
        Self { guide: Vec::from(bytes).into_iter().into(), ..Self::new(0) }
    }

    fn generator(&self) -> RefMut<'_, Rng> {
        let mut generator = self.generator.borrow_mut();
        if let Some(byte) = self.guide.borrow_mut().next() {
            generator.seed(byte.into());
        }
        generator
    }

    /// Choices of their own, for bulk data that would use up a fuzzer's bytes.
    pub(crate) fn fork(&self) -> Self {
        Self::new(self.generator().u64(..))
    }

    pub(crate) fn below(&self, bound: usize) -> usize {
        self.generator().u64(..bound as u64) as usize
    }

    pub(crate) fn within(&self, range: RangeInclusive<i64>) -> i64 {
        self.generator().i64(range)
    }

    pub(crate) fn percent(&self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The results of calling `make` some number of times.
    pub(crate) fn several<T>(
        &self,
        count: RangeInclusive<i64>,
        mut make: impl FnMut() -> T,
    ) -> Vec<T> {
        (0..self.within(count)).map(|_| make()).collect()
    }

    pub(crate) fn shuffle<T>(&self, items: &mut [T]) {
        self.generator().shuffle(items);
    }
}
