//! Seeded columns, the same for a kernel and its peer.

use std::iter::repeat_with;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{DictionaryArray, StringArray};
use fastrand::Rng;
use sigla_kernels::{CodeBuffer, Codes, Indices, Isa, Mask};

use crate::case::{BATCH, ROWS};

/// How codes are stored.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    /// As a table's segment has them.
    Narrowest,
    /// As Arrow has them.
    I32,
}

impl Width {
    pub(crate) const BOTH: [Self; 2] = [Self::Narrowest, Self::I32];

    pub(crate) fn name(self, bound: usize) -> &'static str {
        match (self, bound) {
            (Self::Narrowest, ..=0x100) => "u8",
            (Self::Narrowest, ..=0x1_0000) => "u16",
            (Self::Narrowest, _) => "u32",
            (Self::I32, _) => "i32",
        }
    }

    /// The [`keys`] for this bound.
    pub(crate) fn codes(self, rows: usize, bound: usize) -> CodeBuffer {
        let keys = keys(rows, bound);
        match self {
            Self::Narrowest => CodeBuffer::narrowed(
                Isa::SCALAR,
                Codes::new(Isa::SCALAR, &keys[..], bound).unwrap(),
            ),
            Self::I32 => Indices::new(Isa::SCALAR, keys, bound).unwrap().into(),
        }
    }
}

/// Uniform keys below `bound`.
pub(crate) fn keys(rows: usize, bound: usize) -> Vec<u32> {
    let mut rng = Rng::with_seed((rows + bound) as u64);
    repeat_with(|| rng.u32(..bound as u32)).take(rows).collect()
}

/// The string for a code. They sort as their codes do, and a tenth end in each digit.
pub(crate) fn value(code: usize) -> String {
    format!("value {code:07}")
}

/// The [`keys`] for this bound, as a dictionary array of [`value`]s.
pub(crate) fn dictionary(rows: usize, bound: usize) -> DictionaryArray<Int32Type> {
    let keys = keys(rows, bound).into_iter().map(u32::cast_signed).collect();
    DictionaryArray::new(keys, Arc::new(StringArray::from_iter_values((0..bound).map(value))))
}

/// Uniform words, which in practice are distinct.
pub(crate) fn words(rows: usize, seed: u64) -> Vec<u64> {
    let mut rng = Rng::with_seed(seed);
    repeat_with(|| rng.u64(..)).take(rows).collect()
}

/// [`ROWS`] integers below a million.
pub(crate) fn integers() -> Vec<i64> {
    keys(ROWS, 1_000_000).into_iter().map(i64::from).collect()
}

/// A mask for each batch, which keeps about `percent` of its rows.
pub(crate) fn masks(percent: u32) -> Vec<Mask> {
    let mut rng = Rng::with_seed(0);
    let mask = || repeat_with(|| rng.u32(..100) < percent).take(BATCH).collect();
    repeat_with(mask).take(ROWS / BATCH).collect()
}
