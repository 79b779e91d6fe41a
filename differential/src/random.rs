//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

/// Takes `&self`, so that one choice can be an argument of another.
pub(crate) struct Random(RefCell<fastrand::Rng>);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn below(&self, bound: usize) -> usize {
        self.0.borrow_mut().u64(..bound as u64) as usize
    }

    pub fn within(&self, range: RangeInclusive<i64>) -> i64 {
        self.0.borrow_mut().i64(range)
    }

    pub fn percent(&self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The results of calling `make` some number of times.
    pub fn several<T>(&self, count: RangeInclusive<i64>, mut make: impl FnMut() -> T) -> Vec<T> {
        (0..self.within(count)).map(|_| make()).collect()
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        self.0.borrow_mut().shuffle(items);
    }
}
