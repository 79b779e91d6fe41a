//! A kernel that takes a whole input can be cancelled between any two of its parts.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sigla_kernels::join::{Bloom, DirectTable, HashTable};
use sigla_kernels::sort::{Order, SortKeys, sort_codes};
use sigla_kernels::{Codes, Error, Isa, Pool, Result};

const PARTS: usize = 10;
const PART_ROWS: usize = 100;

/// Cancels once it has been asked a given number of times.
struct Countdown(AtomicUsize);

impl Pool for Countdown {
    fn threads(&self) -> usize {
        2
    }

    fn run(&self, _: usize, task: &(dyn Fn() + Sync)) {
        task();
    }

    fn part_rows(&self) -> usize {
        PART_ROWS
    }

    fn is_cancelled(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    }
}

#[test]
fn each_pass_asks_between_its_parts() {
    let (isa, order, rows) = (Isa::detect(), Order::default(), PARTS * PART_ROWS);
    let codes: Vec<_> = (0..rows).map(|row| (row * 7 % 50) as u8).collect();
    let codes = Codes::new(isa, &codes[..], 50).unwrap();
    let words: Vec<_> =
        (0..rows as u64).map(|row| row.wrapping_mul(0x9E37_79B9_7F4A_7C15)).collect();
    let radix = |pool: &dyn Pool| {
        let mut keys = SortKeys::new(isa, pool, rows)?;
        keys.push_codes(codes, 50, order)?;
        keys.push_integers(bytemuck::cast_slice(&words), (i64::MIN, i64::MAX), false)?;
        keys.sort(0..rows).map(drop)
    };
    type Kernel<'a> = &'a dyn Fn(&dyn Pool) -> Result<()>;
    let kernels: [(usize, Kernel<'_>); 5] = [
        (1, &|pool| Bloom::new(pool, &words).map(drop)),
        (2, &|pool| DirectTable::new(isa, pool, codes).map(drop)),
        (1, &|pool| HashTable::new(isa, pool, words.clone()).map(drop)),
        (2, &|pool| sort_codes(isa, pool, codes, 50, order).map(drop)),
        (7, &radix),
    ];
    for (case, (passes, kernel)) in kernels.into_iter().enumerate() {
        let outcomes = (0..).map(|asked| kernel(&Countdown(AtomicUsize::new(asked))));
        let errors: Vec<_> = outcomes.map_while(Result::err).collect();
        assert!(errors.len() >= passes * PARTS, "{case}: asked {} times", errors.len());
        assert!(errors.iter().all(|error| *error == Error::Cancelled), "{case}: {errors:?}");
    }
}
