//! Aggregation: from key columns to a group id for each row, and from those to accumulators.
//!
//! 1. Keys with a small domain become a mixed-radix number, with [`Indices::push_digit`]; one such
//!    column is its own group id. Others are packed with [`PackedKeys`] and numbered by a
//!    [`GroupTable`].
//! 2. [`Groups`] folds values into one accumulator for each id, by the [`Strategy`] that suits the
//!    number of groups.
//!
//! An average is a sum and a count. A distinct count is a group-by on the keys and the value,
//! whose groups are then counted; for codes, [`mark_present`] does the first half in a bitmap.
//!
//! ```
//! use sigla_kernels::aggregate::Groups;
//! use sigla_kernels::{Codes, Indices, Isa};
//!
//! // SELECT sum(price) GROUP BY region, mode
//! let isa = Isa::detect();
//! let mut ids = Indices::default();
//! ids.start_digits(isa, Codes::new(isa, &[0_u8, 1, 1, 0][..], 2)?);
//! ids.push_digit(isa, Codes::new(isa, &[2_u8, 0, 0, 1][..], 3)?)?;
//!
//! let mut sums = [0; 2 * 3];
//! Groups::new(isa, ids.codes()).sum(&[5, 10, 20, 7], &mut sums)?;
//! assert_eq!(sums, [0, 7, 5, 30, 0, 0]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```
//!
//! [`Indices::push_digit`]: crate::Indices::push_digit
//! [`PackedKeys`]: crate::PackedKeys

mod fold;
mod groups;
mod table;

pub use groups::{Groups, Strategy, mark_present};
pub use table::GroupTable;
