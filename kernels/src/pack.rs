//! Several key columns packed into one word for each row.

use crate::codes::{Code, with_slice};
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::memory::refill;
use crate::{Codes, Error, Isa, Result};

/// One word for each row, built a column at a time. Earlier columns take the higher bits, so
/// words compare as their columns do.
#[derive(Clone, Debug, Default)]
pub struct PackedKeys {
    words: Vec<u64>,
    bits: Option<u32>,
}

impl PackedKeys {
    /// Forgets every column, and keeps the memory.
    pub fn clear(&mut self) {
        self.words.clear();
        self.bits = None;
    }

    /// Appends a column of codes, in as many bits as their bound needs.
    pub fn push_codes(&mut self, isa: Isa, codes: Codes<'_>) -> Result<()> {
        let bits = Self::bits_below(codes.bound() as u64);
        with_slice!(codes, |codes| self.push(isa, codes, bits, |code| code.index() as u64))
    }

    /// Appends the low `bits` bits of each word.
    pub fn push_words(&mut self, isa: Isa, words: &[u64], bits: u32) -> Result<()> {
        let mask = !u64::MAX.unbounded_shl(bits);
        self.push(isa, words, bits, move |word| word & mask)
    }

    fn push<T: Copy>(
        &mut self,
        isa: Isa,
        column: &[T],
        bits: u32,
        widen: impl Fn(T) -> u64,
    ) -> Result<()> {
        let total = self.bits().saturating_add(bits);
        if total > u64::BITS {
            return Err(Error::TooLarge { what: "a packed key", bits: u64::BITS });
        }
        if self.bits.is_none() {
            with_lanes!(isa, |_| refill(&mut self.words, column.iter().map(|value| widen(*value))));
        } else {
            same_length(self.words.len(), column.len())?;
            let words = &mut self.words[..];
            // A shift by 64 wraps to 0, and then the words are still all zero.
            with_lanes!(isa, |_| for (word, value) in words.iter_mut().zip(column) {
                *word = word.wrapping_shl(bits) | widen(*value);
            });
        }
        self.bits = Some(total);
        Ok(())
    }

    /// The keys.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// How many low bits of each word are in use.
    pub fn bits(&self) -> u32 {
        self.bits.unwrap_or(0)
    }

    /// How many bits hold every number below `bound`.
    pub fn bits_below(bound: u64) -> u32 {
        u64::BITS - bound.saturating_sub(1).leading_zeros()
    }
}
