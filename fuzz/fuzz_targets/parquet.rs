#![no_main]

use sigla_differential::{Random, check_parquet};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check_parquet(&Random::guided(input)).unwrap());
