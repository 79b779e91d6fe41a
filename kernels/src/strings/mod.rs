//! Kernels on Arrow's view arrays, of strings or of bytes.
//!
//! A view is 16 bytes: a length, and then either a string of up to 12 bytes, or the first four bytes
//! of a longer one with the buffer and the offset where all of it lies. So most comparisons end in
//! the view, and picking rows moves no string.

mod plain;
mod select;
pub(crate) mod view;

pub use plain::of_plain;
pub use select::{compact, concat, filter, gather, long_bytes, spread, with_null};
