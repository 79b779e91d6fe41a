//! Sorting: keys packed into the fewest bits, and a radix sort from the most significant end.
//!
//! [`SortKeys`] lays each row's columns out as one string of bits, cut into words that leave room
//! for a row number. A run of rows sorts by the first word, and looks at the next only among ties.
//! Each pass splits a run on the bits in which its items differ, so sorted, constant or skewed input
//! has no slow case. Only the runs that overlap the wanted window are sorted further, which makes
//! a deep offset a selection, and a top-N first drops the rows that are past a cutoff. A narrow key
//! needs no runs: one counting pass sorts it.
//! A long run's pass is shared among the threads of a [`Pool`](crate::Pool), and so are short runs.
//!
//! ```
//! use sigla_kernels::sort::{Order, SortKeys};
//! use sigla_kernels::{Codes, Isa, OneThread};
//!
//! let isa = Isa::detect();
//! // Three values, and NULL as the code 3.
//! let codes = Codes::new(isa, &[1_u8, 3, 2, 0][..], 4)?;
//! let mut keys = SortKeys::new(isa, &OneThread, codes.len())?;
//! keys.push_codes(codes, 3, Order { descending: true, nulls_first: false })?;
//! assert_eq!(keys.sort(0..4)?.as_slice(), [2, 0, 3, 1]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod counting;
mod histogram;
mod keys;
#[cfg(feature = "arrow")]
mod normalized;
mod radix;
mod splitters;
mod top_n;
mod window;

#[cfg(feature = "dictionary")]
pub(crate) use counting::rows_from_starts;
pub use counting::sort_codes;
pub use keys::{Order, SortKeys};
#[cfg(feature = "arrow")]
pub use normalized::{NormalizedColumn, NormalizedKeys};
