#![no_main]

use std::panic;
use std::path::Path;

use sigla_differential::{Random, check_parquet};

/// The fuzzer aborts at any panic, but sigla catches those of the parquet crate on damaged pages. Only
/// the files of this workspace have relative paths.
fn let_other_crates_unwind() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if info.location().is_none_or(|place| Path::new(place.file()).is_relative()) {
            abort(info);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: let_other_crates_unwind(), |input: &[u8]| {
    check_parquet(&Random::guided(input)).unwrap();
});
