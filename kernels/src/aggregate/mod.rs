//! Aggregation: from key columns to a group id for each row, and from those to accumulators.
//!
//! 1. Keys with a small domain become a mixed-radix number, with [`append_digit`]; one such column
//!    is its own group id. Others are packed with [`PackedKeys`] and numbered by a
//!    [`GroupTable`].
//! 2. [`Groups`] folds values into one accumulator for each id, by the [`Strategy`] that suits the
//!    number of groups.
//!
//! An average is a sum and a count. A distinct count is a group-by on the keys and the value,
//! whose groups are then counted.
//!
//! ```
//! use sigla_kernels::aggregate::{Groups, append_digit};
//! use sigla_kernels::{Codes, Isa};
//!
//! // SELECT sum(price) GROUP BY region, mode
//! let isa = Isa::detect();
//! let region = Codes::new(isa, &[0_u8, 1, 1, 0][..], 2)?;
//! let mode = Codes::new(isa, &[2_u8, 0, 0, 1][..], 3)?;
//! let ids = append_digit(isa, region, mode)?;
//!
//! let mut sums = [0; 2 * 3];
//! Groups::new(isa, ids.codes()).sum(&[5, 10, 20, 7], &mut sums)?;
//! assert_eq!(sums, [0, 7, 5, 30, 0, 0]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```
//!
//! [`PackedKeys`]: crate::PackedKeys

mod ahead;
mod digits;
mod fold;
mod groups;
mod packed_sums;
mod planes;
mod table;

pub use digits::append_digit;
#[cfg(feature = "dictionary")]
pub(crate) use fold::{COPIES, REPLICATED_GROUPS};
pub use groups::{Groups, Strategy};
pub use packed_sums::Addend;
pub use table::GroupTable;
