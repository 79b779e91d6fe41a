//! Decoding the pages of a Parquet file, straight to codes.
//!
//! A page holds only the values that are not NULL. They are either codes into the column's dictionary,
//! in [runs that repeat or are bit-packed](unpack), or plain: [integers] end to end, or
//! [strings](crate::strings::of_plain) that each follow their length. [`spread`] then moves them to
//! their rows.
//!
//! ```
//! use sigla_kernels::{Isa, Mask, decode};
//!
//! // Three times the code 2, and then one group of eight codes of two bits each.
//! let (scratch, page) = (Isa::detect().into(), [0b110, 2, 0b11, 0b0000_0100, 0]);
//! let codes = decode::unpack(scratch, &page, 2, 5, 3)?;
//! let valid: Mask = [true, true, false, true, true, true].into_iter().collect();
//! let rows = decode::spread_codes(scratch, codes.codes(), &valid, 3)?;
//! assert!(rows.codes().iter().eq([2, 2, 3, 2, 0, 1]));
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod hybrid;
mod plain;
mod spread;

pub use hybrid::{repeated, unpack};
pub use plain::{Integers, Word, WordBytes, integers, words};
pub use spread::{spread, spread_codes};
