//! A reusable list of row numbers or group ids.

use std::ops::Range;

use super::{Code, CodeBuffer, CodeSlice, Codes, with_slice};
use crate::isa::with_lanes;
use crate::memory::collect;
use crate::{Isa, Mask, Result, Scratch};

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

    /// Keeps only those at these positions.
    pub(crate) fn keep(&mut self, positions: Range<usize>) {
        self.values.truncate(positions.end);
        self.values.drain(..positions.start);
    }

    /// Keeps those at the positions that `mask` keeps.
    pub fn retain(&mut self, scratch: Scratch<'_>, mask: &Mask) -> Result<()> {
        let kept = crate::filter::compact_in(scratch, &self.values, mask)?;
        self.values.clear();
        self.values.extend_from_slice(&kept);
        Ok(())
    }

    /// The numbers in `rows`, in order.
    pub fn of_range(rows: Range<usize>) -> Result<Self> {
        let end = crate::error::fits_u32("a number of rows", rows.end)?;
        Ok(Self { values: (rows.start.min(rows.end) as u32..end).collect(), bound: rows.end })
    }

    /// A copy of `codes`.
    pub fn widened(isa: Isa, codes: Codes<'_>) -> Self {
        let values = with_slice!(codes, |codes| with_lanes!(isa, |_| {
            collect(codes.iter().map(|code| code.index() as u32))
        }));
        Self { values, bound: codes.bound() }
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
