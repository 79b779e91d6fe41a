//! Kernels on Arrow's view arrays, of strings or of bytes.
//!
//! A view is 16 bytes: a length, and then either a string of up to 12 bytes, or the first four bytes
//! of a longer one with the buffer and the offset where all of it lies. So most comparisons end in
//! the view, and picking rows or cutting a part out of each moves no string.
//!
//! ```
//! use arrow_array::StringViewArray;
//! use sigla_kernels::{Isa, strings};
//!
//! let isa = Isa::detect();
//! let paths = StringViewArray::from_iter_values(["shop/café/1", "shop/garden-tools/22"]);
//! assert!(strings::contains(isa, &paths, b"tool").rows().eq([1]));
//! assert_eq!(strings::char_lengths(isa.into(), &paths)[..], [11, 20]);
//! assert_eq!(strings::field(isa.into(), &paths, b'/', 1)?.value(1), "garden-tools");
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod compare;
mod heap;
mod length;
mod min_max;
pub(crate) mod parts;
mod plain;
mod search;
mod select;
pub(crate) mod span;
pub(crate) mod store;
pub(crate) mod view;

pub use compare::keep_compared;
pub use length::char_lengths;
pub use min_max::{MinMax, Storage};
pub use parts::{field, parts};
pub use plain::{of_plain, write_plain};
pub use search::contains;
pub use select::{concat, filter, gather, gc, long_bytes, spread, with_null, with_nulls};
