//! Partitioning for shuffles: rows with equal keys go to the same partition, wherever they are.
//!
//! [`RowHashes`] hashes the key a column at a time, and [`Partitions`] sorts the rows by that hash.
//! A column of codes looks its hashes up in [`ValueHashes`], so each value of a dictionary is hashed
//! once, however many rows and batches use it.
//!
//! ```
//! use std::num::NonZeroUsize;
//!
//! use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};
//! use sigla_kernels::{Codes, Isa};
//!
//! let isa = Isa::detect();
//! // pear, fig, NULL, pear
//! let dictionary = ValueHashes::of_strings(["fig", "pear"].map(Some));
//! let codes = Codes::new(isa, &[1_u8, 0, 2, 1][..], 3)?;
//! let mut hashes = RowHashes::default();
//! hashes.push_codes(isa, codes, &dictionary)?;
//!
//! // A sender that has no dictionary agrees.
//! let mut plain = RowHashes::default();
//! plain.push_strings(isa, [Some("pear"), Some("fig"), None, Some("pear")])?;
//! assert_eq!(plain.as_slice(), hashes.as_slice());
//!
//! let mut partitions = Partitions::new(NonZeroUsize::new(64).unwrap())?;
//! partitions.split(isa, &hashes)?;
//! let pears = partitions.of_hash(hashes.as_slice()[0]);
//! assert!(partitions.rows(pears).iter().eq([0, 3]));
//! assert!(partitions.codes(isa, pears, codes)?.codes().iter().eq([1, 1]));
//! # Ok::<(), sigla_kernels::Error>(())
//! ```
//!
//! # The hash
//!
//! It depends on the values alone, and not on a dictionary, a process or a CPU. Changing it is a
//! breaking change. All arithmetic is on `u64`, and wraps.
//!
//! 1. A value becomes a word. A string's is XXH64 of its bytes, with the seed 0. An integer's is
//!    its own bits, as an `i64`. NULL's is `0x6A09_E667_F3BC_C908`.
//! 2. A row's hash starts at 0. For each column in turn it becomes the first output of SplitMix64
//!    from the state `hash + word`.
//! 3. Among `count` partitions, the row goes to `((hash >> 32) * count) >> 32`.
//!
//! Other types go in as integers, on which all senders must agree: decimals at one scale,
//! timestamps in one unit, floats by [`float_rank`](crate::numbers::float_rank). The hash has no
//! secret, so chosen keys can crowd one partition.

mod hashes;
mod split;

pub use hashes::{RowHashes, ValueHashes};
pub use split::Partitions;
