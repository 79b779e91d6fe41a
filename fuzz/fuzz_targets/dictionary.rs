#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sigla_fuzz::run(sigla_fuzz::dictionary::CHECKS, input));
