//! A reusable list of row numbers or group ids.

use super::{Code, CodeBuffer, CodeSlice, Codes, with_slice};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::memory::refill;
use crate::{Isa, Result};

/// Row numbers or group ids below a bound, in a vector that kernels fill again and again.
///
/// A selection is codes into a column, just as a column is codes into a dictionary, so the same
/// kernels gather by one and decode the other.
#[derive(Clone, Debug, Default)]
pub struct Indices {
    values: Vec<u32>,
    bound: usize,
}

impl Indices {
    /// Checks that every index is below `bound`.
    pub fn new(isa: Isa, values: Vec<u32>, bound: usize) -> Result<Self> {
        Codes::new(isa, &values[..], bound)?;
        Ok(Self { values, bound })
    }

    /// Empties the list, and lends it out to be filled.
    ///
    /// # Safety
    /// The caller pushes only indices below `bound`, which is at most `u32::MAX`.
    pub(crate) unsafe fn reset(&mut self, bound: usize) -> &mut Vec<u32> {
        self.values.clear();
        self.bound = bound;
        &mut self.values
    }

    /// Makes `digit` the first digit of a mixed-radix number for each row.
    pub fn start_digits(&mut self, isa: Isa, digit: Codes<'_>) {
        self.bound = digit.bound();
        with_slice!(digit, |codes| with_lanes!(isa, |_| {
            refill(&mut self.values, codes.iter().map(|code| code.index() as u32));
        }));
    }

    /// Appends a less significant digit, whose radix is its bound.
    pub fn push_digit(&mut self, isa: Isa, digit: Codes<'_>) -> Result<()> {
        same_length(self.values.len(), digit.len())?;
        self.bound = fits_u32("a group id", self.bound.saturating_mul(digit.bound()))? as usize;
        let (ids, radix) = (&mut self.values[..], digit.bound() as u32);
        with_slice!(digit, |codes| with_lanes!(isa, |_| push_digit(ids, radix, codes)));
        Ok(())
    }

    /// The indices.
    pub fn as_slice(&self) -> &[u32] {
        &self.values
    }

    /// The indices, owned.
    pub fn into_vec(self) -> Vec<u32> {
        self.values
    }

    /// The indices, as codes.
    pub fn codes(&self) -> Codes<'_> {
        Codes { slice: CodeSlice::U32(&self.values), bound: self.bound }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

impl From<Indices> for CodeBuffer {
    fn from(indices: Indices) -> Self {
        // SAFETY: both types keep the same promise.
        unsafe { Self::new_unchecked(indices.values, indices.bound) }
    }
}

#[inline(always)]
fn push_digit<C: Code>(ids: &mut [u32], radix: u32, codes: &[C]) {
    for (id, code) in ids.iter_mut().zip(codes) {
        *id = id.wrapping_mul(radix).wrapping_add((*code).into());
    }
}
