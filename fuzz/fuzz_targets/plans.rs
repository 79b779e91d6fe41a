#![no_main]

use sigla_differential::{Damaged, Random};

thread_local! {
    static DAMAGED: Damaged = Damaged::new().unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    DAMAGED.with(|damaged| {
        damaged.check_bytes(input).unwrap();
        damaged.check(&Random::guided(input)).unwrap();
    });
});
