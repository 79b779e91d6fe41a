#![no_main]

use sigla_differential::{Random, check_writes};

/// About as many bytes as a write has choices, so that the fuzzer makes them all.
const BYTES_PER_WRITE: usize = 4;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_writes(&Random::guided(input), input.len() / BYTES_PER_WRITE).unwrap();
});
