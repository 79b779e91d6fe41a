#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use sigla_differential::{Garbled, Random};

thread_local! {
    static GARBLED: RefCell<Garbled> = Garbled::new().unwrap().into();
}

fuzz_target!(|input: &[u8]| {
    GARBLED.with_borrow_mut(|garbled| garbled.check(&String::from_utf8_lossy(input))).unwrap();
});

// Changed bytes seldom get past the parser, so most changes are to whole words.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(4) {
        return fuzzer_mutate(data, size, max_size);
    }
    let (random, text) = (Random::new(seed.into()), String::from_utf8_lossy(&data[..size]));
    let text = GARBLED.with_borrow(|garbled| garbled.garble(&random, &text));
    let size = text.len().min(max_size);
    data[..size].copy_from_slice(&text.as_bytes()[..size]);
    size
});
