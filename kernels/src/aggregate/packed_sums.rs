//! A count and some sums in one fold, as fields of the same word.
//!
//! A fold takes one add through memory for each row, however few bits it adds. Within a batch, a
//! count needs some 14 bits, and a sum of offsets as many more as their range has. So a row's values
//! are first packed side by side, in vectors, with room above each for its carries. The words are
//! then summed as any integers are, and each group's total is taken apart again.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;

use super::fold::{REPLICATED_GROUPS, Replicas, Sum};
use super::{Groups, Strategy};
use crate::codes::{Code, with_slice};
use crate::error::{at_most, same_length};
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::{Codes, Error, Isa, PackedKeys, Result, Scratch};

/// The words of this many rows stay in the L1 cache.
const STRIP: usize = 1024;

/// Aligned, since they are read once for each group, and a vector across two cache lines takes two loads.
#[repr(align(64))]
struct Words([i64; STRIP]);

/// A column of integers for [`Groups::totals`].
#[derive(Clone, Copy, Debug)]
pub enum Addend<'a> {
    /// Offsets from a value.
    Offsets(Codes<'a>, i64),
    /// Values, and the least and the greatest that they may be. One outside those spoils the totals.
    Values(&'a [i64], (i64, i64)),
}

impl Addend<'_> {
    /// How many bits the sum of its offsets takes.
    pub fn bits(&self) -> u32 {
        match self {
            Self::Offsets(codes, _) => {
                Self::bits_for((0, codes.bound().max(1) as i64 - 1), self.len())
            }
            Self::Values(_, bounds) => Self::bits_for(*bounds, self.len()),
        }
    }

    /// The [bits](Self::bits) of any addend of this many rows between these values.
    pub fn bits_for((least, greatest): (i64, i64), rows: usize) -> u32 {
        u128::BITS - (u128::from(greatest.abs_diff(least)) * rows as u128).leading_zeros()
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

    /// Puts these rows' offsets into their words, from the bit `shift` on, and a count of one
    /// into the lowest bit. The first addend clears what the words held.
    fn pack(
        &self,
        isa: Isa,
        rows: Range<usize>,
        (shift, is_first): (u32, bool),
        words: &mut [i64],
    ) {
        let kept = if is_first { 0 } else { -1 };
        let put = move |word: &mut i64, offset: i64| {
            *word = *word & kept | offset.wrapping_shl(shift) | 1
        };
        match *self {
            Self::Offsets(codes, _) => with_slice!(codes.slice(rows), |codes| {
                with_lanes!(isa, move |_| for (word, code) in words.iter_mut().zip(codes) {
                    put(word, code.index() as i64);
                })
            }),
            Self::Values(values, (start, _)) => {
                with_lanes!(
                    isa,
                    move |_| for (word, value) in words.iter_mut().zip(&values[rows]) {
                        put(word, value.wrapping_sub(start));
                    }
                )
            }
        }
    }
}

impl Groups<'_> {
    /// How many [bits](Addend::bits) the addends of [`totals`](Self::totals) may have in all. It takes
    /// none if there are more than 256 groups.
    pub fn room(self) -> Option<u32> {
        (self.ids().bound() <= REPLICATED_GROUPS).then(|| u64::BITS - self.count_bits())
    }

    /// This batch's count for each group, and after those each addend's sum for each group. A sum
    /// wraps.
    pub fn totals(self, scratch: Scratch<'_>, addends: &[Addend<'_>]) -> Result<ScalarBuffer<i64>> {
        let (rows, groups, count_bits) = (self.ids().len(), self.ids().bound(), self.count_bits());
        at_most("the number of groups with packed sums", groups, REPLICATED_GROUPS)?;
        addends.iter().try_for_each(|addend| same_length(rows, addend.len()))?;
        if addends.iter().map(Addend::bits).fold(count_bits, u32::saturating_add) > u64::BITS {
            return Err(Error::TooLarge { what: "a count with its sums", bits: u64::BITS });
        }
        let (mut replicas, mut ahead) = (Replicas::<Sum>::new(), self.ahead());
        let Words(words) = &mut Words([1; STRIP]);
        let is_in_registers = self.strategy_for_folding() == Strategy::Registers;
        for start in (0..rows).step_by(STRIP) {
            let (strip, mut place) = (start..rows.min(start + STRIP), (count_bits, true));
            for addend in addends {
                addend.pack(self.isa(), strip.clone(), place, words);
                place = (place.0 + addend.bits(), false);
            }
            let ids = self.ids().slice(strip);
            if is_in_registers {
                ahead.advance(STRIP / BLOCK);
                let groups = Groups::new(self.isa(), ids).with_strategy(Strategy::Registers);
                groups.sum(&words[..ids.len()], replicas.first())?;
                continue;
            }
            with_slice!(ids, |ids| {
                // SAFETY: a strip has no more ids than there are words.
                replicas.add(ids, |row| unsafe { *words.get_unchecked(row) }, &mut ahead)
            });
        }
        Ok(scratch.buffer_with(0, (1 + addends.len()) * groups, |totals| {
            for group in 0..groups {
                let mut word = replicas.total(group).cast_unsigned();
                let mut take = |bits: u32| {
                    let field = word & !u64::MAX.unbounded_shl(bits);
                    word = word.unbounded_shr(bits);
                    field.cast_signed()
                };
                totals[group] = take(count_bits);
                for (at, addend) in (1..).zip(addends) {
                    let starts = addend.start().wrapping_mul(totals[group]);
                    totals[at * groups + group] = take(addend.bits()).wrapping_add(starts);
                }
            }
        }))
    }

    fn count_bits(self) -> u32 {
        PackedKeys::bits_below(self.ids().len() as u64 + 1)
    }
}
