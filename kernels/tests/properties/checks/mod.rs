//! Each kernel beside a naive version. The property tests feed these checks seeded bytes, and the
//! fuzz targets feed them the fuzzer's.

pub mod aggregate;
pub mod codes;
pub mod decode;
pub mod dictionary;
mod draw;
pub mod filter;
pub mod join;
pub mod keys;
pub mod masks;
pub mod numbers;
pub mod partition;
mod pool;
pub mod probe;
pub mod scratch;
pub mod sort;
pub mod strings;

use draw::Draw;
use sigla_kernels::Isa;

/// Draws a case, and panics unless the kernel and its naive version agree on it.
pub type Check = fn(Isa, &mut Draw<'_>);

/// Runs the check that `input` picks, with the same case on each instruction set.
pub fn run(checks: &[Check], input: &[u8]) {
    for isa in Isa::available() {
        let draw = &mut Draw::new(input);
        draw.pick(checks)(isa, draw);
    }
}
