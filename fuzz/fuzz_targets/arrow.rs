#![no_main]

use sigla_differential::{Random, check_layouts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check_layouts(&Random::guided(input)).unwrap());
