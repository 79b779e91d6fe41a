//! Primary-key indexes: from one key to its row id, with no allocation.
//!
//! - [`KeyIndex`] is for keys that fit a word. While they are dense, it subtracts the first from a
//!   key and reads a slot. Otherwise it searches one cache line, which has both key and row.
//! - [`HashIndex`] is for strings and other wide keys. It keeps their hashes in the same cache
//!   lines, and the caller, who has the keys, confirms each candidate row.
//!
//! Writes take amortised constant time, and a removed key leaves nothing behind. A caller with a
//! memory budget, or with work that may be cancelled, gives a [`Permit`] to the methods that grow.
//!
//! ```
//! use sigla_kernels::Isa;
//! use sigla_kernels::probe::KeyIndex;
//!
//! let mut index = KeyIndex::new(Isa::detect());
//! index.insert(1 << 40, 0)?;
//! index.insert(7, 1)?;
//! assert_eq!(index.insert(7, 2)?, Some(1));
//! assert_eq!((index.get(7), index.get(8)), (Some(2), None));
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod bucket;
mod buckets;
mod growth;
mod hashed;
mod keyed;
mod slots;

pub use crate::prefetch::prefetch;
pub use growth::Permit;
pub use hashed::HashIndex;
pub use keyed::KeyIndex;

pub use crate::row::NO_ROW;
