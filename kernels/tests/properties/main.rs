//! Runs every kernel against its naive version, on every instruction set that this CPU has.

mod cancellation;
mod checks;
mod dictionaries;
mod refusals;
mod shuffles;

use proptest::collection::vec;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Enough bytes for every choice that a check makes.
const INPUT_BYTES: usize = 256;

fn run(family: &[checks::Check]) {
    for (seed, check) in (0..).zip(family) {
        let rng_seed = RngSeed::Fixed(seed);
        let config = Config { rng_seed, failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&vec(any::<u8>(), INPUT_BYTES), |input| {
            checks::run(&[*check], &input);
            Ok(())
        });
        if let Err(failure) = outcome {
            panic!("{failure}");
        }
    }
}

macro_rules! families {
    ($($family:ident),*) => {$(
        #[test]
        fn $family() {
            run(checks::$family::CHECKS);
        }
    )*};
}
families!(
    aggregate, codes, decode, dictionary, filter, join, keys, masks, numbers, partition, probe,
    scratch, sort, strings
);
