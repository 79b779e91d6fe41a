//! SIMD kernels on dictionary codes, for x86-64 and AArch64.
//!
//! Every kernel is a safe function on slices. It takes an [`Isa`], which picks AVX-512, AVX2, NEON
//! or scalar code at run time, and [`Codes`] of any width, whose bound was checked once so that no
//! loop has to check it again. NULL is one more code, equal to the dictionary's length.
//!
//! With the `dictionary` feature, the module of that name filters, groups, joins and sorts arrow-rs's
//! `DictionaryArray` in one call each.
//!
//! ```
//! use sigla_kernels::{Codes, Isa, Mask, aggregate, filter};
//!
//! // SELECT code, count(*) WHERE code BETWEEN 1 AND 2 GROUP BY code
//! let isa = Isa::detect();
//! let codes = Codes::new(isa, &[2_i32, 0, 1, 2, 3][..], 4)?;
//! let mut mask = Mask::all(codes.len());
//! filter::keep_range(isa, codes, 1..3, &mut mask)?;
//! let selected = filter::compact_codes(isa, codes, &mask)?;
//!
//! let mut counts = [0; 4];
//! aggregate::Groups::new(isa, selected.codes()).count(&mut counts)?;
//! assert_eq!(counts, [0, 1, 2, 0]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

#![allow(unsafe_code, reason = "intrinsics and unchecked indexing live in this crate alone")]

#[cfg(target_endian = "big")]
compile_error!("the kernels read codes and masks as little-endian words");

#[cfg(not(target_pointer_width = "64"))]
compile_error!("the kernels count up to 2³² codes in a `usize`, and so need a 64-bit target");

pub mod aggregate;
mod assembly;
mod bucket;
mod codes;
pub mod decode;
#[cfg(feature = "dictionary")]
pub mod dictionary;
mod error;
pub mod filter;
mod hash;
mod isa;
pub mod join;
#[cfg(feature = "arrow")]
pub mod keys;
mod lanes;
mod mask;
mod memory;
pub mod numbers;
mod pack;
pub mod partition;
mod pool;
mod prefetch;
pub mod probe;
mod row;
mod scratch;
pub mod sort;
#[cfg(feature = "arrow")]
pub mod strings;

#[cfg(feature = "arrow")]
pub use arrow_array;
pub use arrow_buffer;
#[cfg(feature = "dictionary")]
pub use arrow_schema;
pub use assembly::{Assembly, CodeAssembly};
pub use codes::{CodeBuffer, CodeSlice, Codes, Indices};
pub use error::{Error, Result};
pub use isa::Isa;
pub use mask::Mask;
pub use pack::PackedKeys;
pub use pool::{OneThread, Pool, concat};
pub use scratch::{Arena, Scratch, ScratchMask, Temporary};

#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
struct Manual;
