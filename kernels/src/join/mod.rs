//! Joins: from a probe row's key to the build rows that have it.
//!
//! Both kinds of table give the first build row of each key, and link the others in [`Chains`]:
//! - [`DirectTable`], for codes and dense integers, is a bitmap of the keys and an array indexed by
//!   a key's rank in it. The bitmap alone answers a semi join, and filters the probe side's scan.
//! - [`HashTable`] is for any other key that fits a word, or the hash of one that does not.
//!   [`Bloom`] filters the scan for it.
//!
//! Each is built on the threads of the caller's [`Pool`](crate::Pool). [`Matches`] then lists the
//! pairs of rows in batches of a bounded size. Where inequalities stand beside the key, or in its
//! place, a [`RangeTable`] lists only the pairs that meet them.
//!
//! ```
//! use sigla_kernels::join::{HashTable, Matches};
//! use sigla_kernels::{Indices, Isa, OneThread};
//!
//! let (isa, mut matches) = (Isa::detect(), Matches::default());
//! let table = HashTable::new(isa, &OneThread, vec![700, 12, 9000])?;
//! table.probe(isa, &[9000, 5, 700], &mut matches)?;
//!
//! let (mut probe_rows, mut build_rows) = (Indices::default(), Indices::default());
//! matches.next_pairs(table.chains(), 1024, &mut probe_rows, &mut build_rows);
//! assert_eq!((probe_rows.as_slice(), build_rows.as_slice()), (&[0, 2][..], &[2, 0][..]));
//! assert!(matches.is_done());
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod bloom;
mod chains;
mod direct;
mod hash;
mod matches;
mod present;
mod range;

pub use bloom::Bloom;
pub use chains::Chains;
pub use direct::DirectTable;
pub use hash::{HashTable, Scattered};
pub use matches::Matches;
pub use present::present_codes;
pub use range::{RangeMatches, RangeTable, Wanted};
