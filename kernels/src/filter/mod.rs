//! Filters: tests that narrow a [`Mask`](crate::Mask), and ways to fetch the rows that it keeps.
//!
//! Each `keep_` function ANDs its test into the mask, 64 rows at a time, and does not read a block
//! in which no row is left. So the most selective test should run first.
//!
//! ```
//! use sigla_kernels::filter::{CodeSet, compact, keep_set};
//! use sigla_kernels::{Codes, Isa, Mask};
//!
//! // SELECT price WHERE city LIKE '%o', which is tested once for each city
//! let (isa, cities) = (Isa::detect(), ["Cairo", "Lima", "Oslo"]);
//! let mut members = Mask::none(cities.len());
//! (0..).zip(cities).for_each(|(code, city)| members.set(code, city.ends_with('o')));
//!
//! let codes = Codes::new(isa, &[2_u8, 1, 0, 1][..], cities.len())?;
//! let mut mask = Mask::all(codes.len());
//! keep_set(isa, codes, &CodeSet::new(isa, members), &mut mask)?;
//! assert_eq!(compact(isa, &[10, 20, 30, 40], &mask)?, [10, 30]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod compact;
mod compare;
mod lookup;
mod refine;
mod set;

pub use compact::{compact, compact_bits, compact_bits_into, compact_codes, compact_in, select};
pub use compare::{Comparison, Operands, keep_compared};
pub use lookup::{gather_bits, lookup, lookup_in, remap};
pub use set::{CodeSet, keep_range, keep_set};
