//! The stable hash of values and of rows.

use arrow_buffer::NullBuffer;
use twox_hash::XxHash64;

use crate::codes::{Code, with_slice};
use crate::error::{covers, same_length};
use crate::isa::with_lanes;
use crate::memory::refill;
use crate::{Codes, Isa, Result};

/// The fraction of the square root of 2: a word that no common integer has.
const NULL_WORD: u64 = 0x6A09_E667_F3BC_C908;

fn string_word(value: Option<impl AsRef<[u8]>>) -> u64 {
    value.map_or(NULL_WORD, |value| XxHash64::oneshot(0, value.as_ref()))
}

/// One step of SplitMix64.
#[inline(always)]
fn mix(state: u64) -> u64 {
    let word = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ (word >> 31)
}

/// A word for each value of a dictionary, and one more for the NULL code.
///
/// The values may be in any order, and may repeat or be NULL, as in an Arrow dictionary.
#[derive(Clone, Debug)]
pub struct ValueHashes {
    words: Vec<u64>,
}

impl ValueHashes {
    /// For a dictionary of strings.
    pub fn of_strings(values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Self {
        Self::new(values.into_iter().map(string_word))
    }

    /// For a dictionary of integers.
    pub fn of_integers(values: impl IntoIterator<Item = Option<i64>>) -> Self {
        Self::new(values.into_iter().map(|value| value.map_or(NULL_WORD, i64::cast_unsigned)))
    }

    fn new(words: impl Iterator<Item = u64>) -> Self {
        Self { words: words.chain([NULL_WORD]).collect() }
    }
}

/// The hash of each row's key, built a column at a time. The first column sets the number of rows.
#[derive(Clone, Debug, Default)]
pub struct RowHashes {
    hashes: Vec<u64>,
    has_column: bool,
    /// The words of the column being pushed. With the loads in a pass of their own, the mixing
    /// vectorizes without a gather.
    words: Vec<u64>,
}

impl RowHashes {
    /// Forgets every column, and keeps the memory.
    pub fn clear(&mut self) {
        self.hashes.clear();
        self.has_column = false;
    }

    /// Appends a column of codes into `dictionary`.
    pub fn push_codes(
        &mut self,
        isa: Isa,
        codes: Codes<'_>,
        dictionary: &ValueHashes,
    ) -> Result<()> {
        let table = &dictionary.words[..];
        covers(table.len(), codes.bound())?;
        // SAFETY: every code is below the bound, which the table covers.
        let word = |code: usize| unsafe { *table.get_unchecked(code) };
        with_slice!(codes, |codes| refill(&mut self.words, codes.iter().map(|c| word(c.index()))));
        self.push_words(isa)
    }

    /// Appends a column of integers. Any value may stand under a NULL.
    pub fn push_integers(
        &mut self,
        isa: Isa,
        values: &[i64],
        nulls: Option<&NullBuffer>,
    ) -> Result<()> {
        refill(&mut self.words, values.iter().map(|value| value.cast_unsigned()));
        if let Some(nulls) = nulls {
            same_length(values.len(), nulls.len())?;
            (!nulls.inner()).set_indices().for_each(|row| self.words[row] = NULL_WORD);
        }
        self.push_words(isa)
    }

    /// Appends a column of plain strings, such as an Arrow string array.
    pub fn push_strings(
        &mut self,
        isa: Isa,
        values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>,
    ) -> Result<()> {
        self.words.clear();
        self.words.extend(values.into_iter().map(string_word));
        self.push_words(isa)
    }

    fn push_words(&mut self, isa: Isa) -> Result<()> {
        let (hashes, words) = (&mut self.hashes, &self.words[..]);
        if self.has_column {
            same_length(hashes.len(), words.len())?;
            with_lanes!(isa, |_| for (hash, word) in hashes.iter_mut().zip(words) {
                *hash = mix(hash.wrapping_add(*word));
            });
        } else {
            with_lanes!(isa, |_| refill(hashes, words.iter().map(|word| mix(*word))));
        }
        self.has_column = true;
        Ok(())
    }

    /// The hashes.
    pub fn as_slice(&self) -> &[u64] {
        &self.hashes
    }
}
