//! A sum and a count for each code, in one pass.
//!
//! The two lie side by side and have one type, so that a row updates both with one vector addition.
//! A row whose value is NULL goes to a second table, which needs no branch, and keeps whatever lies
//! under the NULL out of the sums.
//!
//! Few codes get several copies of their totals, as in the replicated fold of
//! [`Groups`](crate::aggregate::Groups). The loop is its own because it reads a validity bitmap.

use arrow_array::ArrowNativeTypeOp;
use arrow_buffer::NullBuffer;
use bytemuck::Pod;

use crate::aggregate::{COPIES, REPLICATED_GROUPS};
use crate::codes::{Code, with_slice};
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::{Codes, Isa, Result};

/// A type of sums, which also counts exactly to 2³².
pub(super) trait Number: ArrowNativeTypeOp + Pod {}

impl Number for i64 {}
impl Number for u64 {}
impl Number for f64 {}

/// A sum, and how many rows it has.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub(super) struct Total<T>([T; 2]);

impl<T: Number> Total<T> {
    pub fn sum(&self) -> T {
        self.0[0]
    }

    pub fn rows(&self) -> u32 {
        self.0[1].as_usize() as u32
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.0 = [self.0[0].add_wrapping(other.0[0]), self.0[1].add_wrapping(other.0[1])];
    }
}

/// The total of each code's valid rows. If there are `nulls`, those of its other rows follow.
pub(super) fn totals<T: Number>(
    isa: Isa,
    codes: Codes<'_>,
    values: &[T],
    nulls: Option<&NullBuffer>,
) -> Result<Vec<Total<T>>> {
    same_length(codes.len(), values.len())?;
    let bound = codes.bound();
    // SAFETY: every code is below the bound.
    Ok(with_slice!(codes, |codes| with_lanes!(isa, |_| unsafe {
        match bound {
            ..=REPLICATED_GROUPS => in_copies::<COPIES, _, _>(codes, bound, values, nulls),
            _ => in_copies::<1, _, _>(codes, bound, values, nulls),
        }
    })))
}

/// # Safety
/// Every code is below `bound`.
#[inline(always)]
unsafe fn in_copies<const N: usize, C: Code, T: Number>(
    codes: &[C],
    bound: usize,
    values: &[T],
    nulls: Option<&NullBuffer>,
) -> Vec<Total<T>> {
    let mut table = vec![[Total::default(); N]; bound << usize::from(nulls.is_some())];
    let slots = &mut table[..];
    let mut add = |row: usize, code: C, value: T, is_null: bool| {
        // SAFETY: the caller's promise, and only with `nulls` does a row go to the second half.
        let copies =
            unsafe { slots.get_unchecked_mut(code.index() + bound * usize::from(is_null)) };
        copies[row % N].add(Total([value, T::ONE]));
    };
    let words = nulls.map(|nulls| nulls.inner().bit_chunks());
    let mut words = words.iter().flat_map(|words| words.iter_padded());
    let ((blocks, last_codes), (values, last_values)) =
        (codes.as_chunks::<BLOCK>(), values.as_chunks::<BLOCK>());
    for (codes, values) in blocks.iter().zip(values) {
        // Eight rows are loaded before any is added, so that no load waits behind a store.
        let eights = codes.as_chunks::<8>().0.iter().zip(values.as_chunks::<8>().0);
        match words.next() {
            None | Some(u64::MAX) => {
                for (&codes, &values) in eights {
                    for row in 0..8 {
                        add(row, codes[row], values[row], false);
                    }
                }
            }
            Some(word) => {
                for ((&codes, &values), bits) in eights.zip(word.to_le_bytes()) {
                    for row in 0..8 {
                        add(row, codes[row], values[row], bits >> row & 1 == 0);
                    }
                }
            }
        }
    }
    let word = words.next().unwrap_or(u64::MAX);
    for (row, (code, value)) in last_codes.iter().zip(last_values).enumerate() {
        add(row, *code, *value, word >> row & 1 == 0);
    }
    let merged = |copies: [Total<T>; N]| {
        let mut total = copies[0];
        copies[1..].iter().for_each(|copy| total.add(*copy));
        total
    };
    table.into_iter().map(merged).collect()
}
