#![no_main]

use sigla_differential::{Damaged, Random};

thread_local! {
    static DAMAGED: Damaged = Damaged::new().unwrap();
}

// Making the plans may take longer than one input is allowed.
libfuzzer_sys::fuzz_target!(init: DAMAGED.with(|_| ()), |input: &[u8]| {
    DAMAGED.with(|damaged| {
        damaged.check_bytes(input).unwrap();
        damaged.check(&Random::guided(input)).unwrap();
    });
});
