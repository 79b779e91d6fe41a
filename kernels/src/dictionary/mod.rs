//! Filter, group, join and sort for arrow-rs's `DictionaryArray`, from arrays to arrays.
//!
//! Each function does its work on values once for each entry of the dictionary, and gives the rows
//! to the kernels as codes. Keys may have any type. The dictionary may be in any order, and may hold
//! NULLs, duplicates and entries that no row uses. A row is NULL if its key or its value is. Values
//! compare as in arrow-rs, so floats go by their total order. An array that is not a
//! dictionary, or has 2³² rows or more, is an error.
//!
//! `docs/kernels.md` has an example of each.

mod encoded;
mod filter;
mod group;
mod join;
mod sort;
mod sum_and_count;
mod values;

use arrow_schema::ArrowError;

pub use self::filter::{filter, matches};
pub use self::group::{Grouped, group};
pub use self::join::join;
pub use self::sort::sort_to_indices;

impl From<crate::Error> for ArrowError {
    fn from(error: crate::Error) -> Self {
        Self::ComputeError(error.to_string())
    }
}
