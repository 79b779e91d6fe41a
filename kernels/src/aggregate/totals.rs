//! Counts and sums in one fold, as fields of the same word.
//!
//! A fold takes one add through memory for each row, however few bits it adds. Within a batch, a
//! count needs some 14 bits, and a sum of offsets as many more as their range has. So a row's values
//! are first packed side by side, in vectors, with room above each for its carries. The words are
//! then summed as any integers are, and each group's total is taken apart again.

use arrow_buffer::ScalarBuffer;

use super::Groups;
use crate::codes::{Code, with_slice};
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::{Codes, Isa, Result, Scratch};

/// A column of integers for [`Groups::totals`].
#[derive(Clone, Copy, Debug)]
pub enum Addend<'a> {
    /// Offsets from a value.
    Offsets(Codes<'a>, i64),
    /// Values, and the least and the greatest that they may be. One outside those spoils the totals.
    Values(&'a [i64], (i64, i64)),
}

impl Addend<'_> {
    /// How many bits the sum of its offsets takes, or 64 if that may wrap.
    pub fn bits(&self) -> u32 {
        let span = match self {
            Self::Offsets(codes, _) => (codes.bound() as u64).saturating_sub(1),
            Self::Values(_, (least, greatest)) => greatest.abs_diff(*least),
        };
        bits_of(span.saturating_mul(self.len() as u64))
    }

    fn len(&self) -> usize {
        match self {
            Self::Offsets(codes, _) => codes.len(),
            Self::Values(values, _) => values.len(),
        }
    }

    fn start(&self) -> i64 {
        let (Self::Offsets(_, start) | Self::Values(_, (start, _))) = self;
        *start
    }

    /// Puts each row's offset into its word, from the bit `shift` on.
    fn pack(&self, isa: Isa, shift: u32, words: &mut [i64]) {
        match *self {
            Self::Offsets(codes, _) => with_slice!(codes, |codes| with_lanes!(isa, |_| {
                for (word, code) in words.iter_mut().zip(codes) {
                    *word |= (code.index() as i64).wrapping_shl(shift);
                }
            })),
            Self::Values(values, (start, _)) => with_lanes!(isa, |_| {
                for (word, value) in words.iter_mut().zip(values) {
                    *word |= value.wrapping_sub(start).wrapping_shl(shift);
                }
            }),
        }
    }
}

fn bits_of(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

impl Groups<'_> {
    /// This batch's count for each group, and after those each addend's sum for each group. A sum
    /// wraps. Taking the totals apart costs time for each group, so this suits few of them.
    pub fn totals(self, scratch: Scratch<'_>, addends: &[Addend<'_>]) -> Result<ScalarBuffer<i64>> {
        let (rows, groups) = (self.ids().len(), self.ids().bound());
        addends.iter().try_for_each(|addend| same_length(rows, addend.len()))?;
        let mut outcome = Ok(());
        let totals = scratch.buffer_with((0, (1 + addends.len()) * groups), |totals| {
            if rows > 0 {
                outcome = self.fill_totals(scratch, addends, totals);
            }
        });
        outcome.map(|()| totals)
    }

    fn fill_totals(
        mut self,
        scratch: Scratch<'_>,
        mut addends: &[Addend<'_>],
        totals: &mut [i64],
    ) -> Result<()> {
        let (rows, groups) = (self.ids().len(), self.ids().bound());
        let field = |word: i64, shift: u32, bits: u32| {
            (word.cast_unsigned().unbounded_shr(shift) & !u64::MAX.unbounded_shl(bits)) as i64
        };
        let (counts, sums) = totals.split_at_mut(groups);
        let mut sums = sums.chunks_mut(groups);
        // The first word starts with the count.
        let mut count_bits = bits_of(rows as u64);
        while count_bits > 0 || !addends.is_empty() {
            let (mut used, mut taken) = (count_bits, 0);
            let words = scratch.buffer_with((i64::from(count_bits > 0), rows), |words| {
                while let Some(addend) = addends.get(taken).filter(|it| used + it.bits() <= 64) {
                    addend.pack(scratch.isa, used, words);
                    (used, taken) = (used + addend.bits(), taken + 1);
                }
            });
            let mut packed = scratch.temporary(std::iter::repeat_n(0, groups));
            self.sum(&words, &mut packed)?;
            let mut shift = std::mem::take(&mut count_bits);
            for (count, word) in counts.iter_mut().zip(packed.iter()) {
                *count += field(*word, 0, shift);
            }
            for (addend, sums) in addends[..taken].iter().zip(&mut sums) {
                let (bits, start) = (addend.bits(), addend.start());
                for ((sum, word), count) in sums.iter_mut().zip(packed.iter()).zip(&*counts) {
                    *sum = field(*word, shift, bits).wrapping_add(start.wrapping_mul(*count));
                }
                shift += bits;
            }
            (addends, self) = (&addends[taken..], self.prefetching_after(&[]));
        }
        Ok(())
    }
}
