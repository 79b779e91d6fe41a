//! Filters: tests that narrow a [`Mask`], and ways to fetch the rows that it keeps.
//!
//! Each `keep_` function ANDs its test into the mask, 64 rows at a time, and does not read a block
//! in which no row is left. So the most selective test should run first.

mod compact;
mod compare;
mod lookup;
mod mask;
mod set;

pub use compact::{compact, compact_bits, compact_codes, select};
pub use compare::{Comparison, Operands, keep_compared};
pub use lookup::{lookup, remap};
pub use mask::Mask;
pub use set::{CodeSet, keep_range, keep_set};
