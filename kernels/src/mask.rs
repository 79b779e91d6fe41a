//! A selection as a bitmap: one bit for each row.
//!
//! A word covers a block of 64 rows. So a test's result is ANDed in with one instruction, and a block
//! with no row left is skipped by one comparison. The layout is Arrow's, so a mask becomes a
//! `BooleanBuffer` with no copy.

use std::ops::Range;

use arrow_buffer::bit_chunk_iterator::BitChunks;
use arrow_buffer::{BooleanBuffer, Buffer, OffsetBuffer};

use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::{Isa, Result};

/// Which rows are kept.
#[derive(Clone, Debug, Default, Eq)]
pub struct Mask {
    /// Bits past `len` are clear.
    words: Vec<u64>,
    len: usize,
    /// How many bits are set, if the last change found that out. Each step of a scan asks.
    kept: Option<usize>,
}

impl PartialEq for Mask {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.words == other.words
    }
}

impl Mask {
    /// A mask that keeps all of `len` rows.
    pub fn all(len: usize) -> Self {
        let mut mask = Self::default();
        mask.reset(len);
        mask
    }

    /// A mask that keeps none of `len` rows.
    pub fn none(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(BLOCK)], len, kept: Some(0) }
    }

    /// The rows for which `keeps` holds.
    #[cfg(feature = "dictionary")]
    pub(crate) fn from_fn(len: usize, keeps: impl Fn(usize) -> bool) -> Self {
        Self::from(&BooleanBuffer::collect_bool(len, keeps))
    }

    /// Becomes [`all(len)`](Self::all), in the same memory.
    pub fn reset(&mut self, len: usize) {
        self.words.clear();
        self.words.resize(len.div_ceil(BLOCK), u64::MAX);
        (self.len, self.kept) = (len, Some(len));
        self.clear_padding();
    }

    /// Keeps no row.
    pub fn keep_none(&mut self) {
        self.words.fill(0);
        self.kept = Some(0);
    }

    /// How many rows there are, kept or not.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows at all.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many rows are kept.
    pub fn count(&self, isa: Isa) -> usize {
        if let Some(kept) = self.kept {
            return kept;
        }
        let words = &self.words[..];
        with_lanes!(isa, |_| {
            let mut kept = 0;
            for word in words {
                kept += word.count_ones() as usize;
            }
            kept
        })
    }

    /// [`count`](Self::count), which then takes no time until the mask changes.
    pub fn recount(&mut self, isa: Isa) -> usize {
        *self.kept.insert(self.count(isa))
    }

    /// Whether `row` exists and is kept.
    #[inline]
    pub fn get(&self, row: usize) -> bool {
        self.words.get(row / BLOCK).is_some_and(|word| word >> (row % BLOCK) & 1 == 1)
    }

    /// Keeps or drops `row`, if it exists.
    #[inline]
    pub fn set(&mut self, row: usize, keep: bool) {
        if row < self.len {
            let word = &mut self.words_mut()[row / BLOCK];
            *word = *word & !(1 << (row % BLOCK)) | u64::from(keep) << (row % BLOCK);
        }
    }

    /// The rows that are not kept, in order.
    pub fn dropped_rows(&self) -> impl Iterator<Item = usize> + '_ {
        let words = self.words.iter().enumerate();
        let rows =
            words.flat_map(|(index, word)| set_bits(!word).map(move |bit| index * BLOCK + bit));
        rows.take_while(|row| *row < self.len)
    }

    /// The kept rows, in order.
    pub fn rows(&self) -> impl Iterator<Item = usize> + '_ {
        self.words
            .iter()
            .enumerate()
            .flat_map(|(index, word)| set_bits(*word).map(move |bit| index * BLOCK + bit))
    }

    /// The first kept row that is not before `start`.
    pub fn next_row(&self, start: usize) -> Option<usize> {
        let first = self.words.get(start / BLOCK)? & u64::MAX << (start % BLOCK);
        let words = [first].into_iter().chain(self.words[start / BLOCK + 1..].iter().copied());
        let (index, word) = (start / BLOCK..).zip(words).find(|(_, word)| *word != 0)?;
        Some(index * BLOCK + word.trailing_zeros() as usize)
    }

    /// Those of `rows` that exist, as a mask of their own.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut slice = Self::default();
        slice.copy_from(self, rows);
        slice
    }

    /// Becomes [a slice](Self::slice) of `other`, in the memory that it has.
    pub fn copy_from(&mut self, other: &Self, rows: Range<usize>) {
        let (start, len) = (rows.start, rows.end.min(other.len).saturating_sub(rows.start));
        let words = other.words.get(start / BLOCK..).unwrap_or_default();
        self.words.clear();
        if start % BLOCK == 0 {
            self.words.extend_from_slice(&words[..len.div_ceil(BLOCK)]);
        } else {
            let word = |index: usize| u128::from(words.get(index).copied().unwrap_or(0));
            let shifted =
                |index| ((word(index) | word(index + 1) << BLOCK) >> (start % BLOCK)) as u64;
            self.words.extend((0..len.div_ceil(BLOCK)).map(shifted));
        }
        (self.len, self.kept) = (len, other.kept.filter(|_| len == other.len));
        self.clear_padding();
    }

    /// Adds the rows of `other` after its own.
    pub fn append(&mut self, other: &Self) {
        let shift = self.len % BLOCK;
        let mut words = other.words.iter();
        while let Some(last) = self.words.last_mut().filter(|_| shift > 0)
            && let Some(word) = words.next()
        {
            *last |= word << shift;
            self.words.push(word >> (BLOCK - shift));
        }
        self.words.extend(words);
        (self.len, self.kept) =
            (self.len + other.len, self.kept.zip(other.kept).map(|(a, b)| a + b));
        self.words.truncate(self.len.div_ceil(BLOCK));
    }

    /// Drops the rows whose bit is clear, such as those that a validity bitmap says are NULL. Rows
    /// past the end of `bits` are dropped too.
    pub fn and_bits(&mut self, bits: &BooleanBuffer) {
        // Bits that start at a byte are whole words as they lie, which makes a vector loop.
        let whole =
            if bits.offset().is_multiple_of(8) { bits.len().min(self.len) / BLOCK } else { 0 };
        let (early, late) = self.words_mut().split_at_mut(whole);
        for (word, other) in early.iter_mut().zip(bits.values()[bits.offset() / 8..].as_chunks().0)
        {
            *word &= u64::from_le_bytes(*other);
        }
        let rest = BitChunks::new(
            bits.values(),
            bits.offset() + whole * BLOCK,
            bits.len() - whole * BLOCK,
        );
        let others = rest.iter_padded().chain(std::iter::repeat(0));
        late.iter_mut().zip(others).for_each(|(word, other)| *word &= other);
    }

    /// Keeps the rows that both masks keep.
    pub fn and(&mut self, other: &Self) -> Result<()> {
        self.combine(other, |own, other| own & other)
    }

    /// Keeps the rows that either mask keeps.
    pub fn or(&mut self, other: &Self) -> Result<()> {
        self.combine(other, |own, other| own | other)
    }

    /// Drops the rows that `other` keeps.
    pub fn and_not(&mut self, other: &Self) -> Result<()> {
        self.combine(other, |own, other| own & !other)
    }

    /// The mask of the elements of the kept rows, where each row is a list. `offsets` are Arrow's.
    pub fn of_elements(&self, offsets: &OffsetBuffer<i32>) -> Result<Self> {
        same_length(self.len + 1, offsets.len())?;
        let place = |row: usize| (offsets[row] - offsets[0]) as usize;
        let mut elements = Self::none(place(self.len));
        // Lists are short and of any length, so no loop runs over one. A bit is flipped where each
        // run of kept rows starts or ends, and a running XOR fills the runs in.
        let mut last = 0;
        for (index, word) in self.words.iter().enumerate() {
            for row in set_bits(word ^ (word << 1 | last)) {
                let edge = place(index * BLOCK + row);
                if let Some(word) = elements.words_mut().get_mut(edge / BLOCK) {
                    *word ^= 1 << (edge % BLOCK);
                }
            }
            last = word >> (BLOCK - 1);
        }
        let mut inside = 0;
        for word in &mut elements.words {
            *word = [1, 2, 4, 8, 16, 32].iter().fold(*word, |word, shift| word ^ word << shift)
                ^ inside;
            inside = (*word >> (BLOCK - 1)).wrapping_neg();
        }
        elements.clear_padding();
        Ok(elements)
    }

    /// Keeps exactly the rows that were dropped.
    pub fn negate(&mut self) {
        self.words.iter_mut().for_each(|word| *word = !*word);
        self.kept = self.kept.map(|kept| self.len - kept);
        self.clear_padding();
    }

    /// A word covers 64 rows, so the baseline's vectors are wide enough here.
    fn combine(&mut self, other: &Self, operator: impl Fn(u64, u64) -> u64) -> Result<()> {
        same_length(self.len, other.len)?;
        self.words_mut()
            .iter_mut()
            .zip(&other.words)
            .for_each(|(own, other)| *own = operator(*own, *other));
        Ok(())
    }

    fn clear_padding(&mut self) {
        if let Some(last) = self.words.last_mut() {
            *last &= u64::MAX >> (self.len.wrapping_neg() % BLOCK);
        }
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    /// The caller leaves the bits past the last row clear.
    #[inline]
    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        self.kept = None;
        &mut self.words
    }

    /// For a caller that has counted the bits as it wrote them. Compaction sizes its result by this.
    pub(crate) fn set_count(&mut self, kept: usize) {
        debug_assert_eq!(kept, self.words.iter().map(|it| it.count_ones() as usize).sum::<usize>());
        self.kept = Some(kept);
    }
}

/// Which of up to 64 words keep a row. A loop over these bits is mispredicted once, where a test
/// of each word would be mispredicted throughout a sparse mask.
#[inline(always)]
pub(crate) fn live_words(lanes: impl Lanes, words: &[u64]) -> u64 {
    #[inline(always)]
    fn live(lanes: impl Lanes, words: &[u64; BLOCK]) -> u64 {
        lanes.mask_where(
            #[inline(always)]
            |index| words[index] != 0,
        )
    }
    match words.first_chunk() {
        Some(words) => live(lanes, words),
        None => live(lanes, Blocks::new(words).get(0)),
    }
}

/// The positions of a word's set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let position = (word != 0).then_some(word.trailing_zeros() as usize);
            word &= word.wrapping_sub(1);
            position
        },
    )
}

impl From<&BooleanBuffer> for Mask {
    fn from(bits: &BooleanBuffer) -> Self {
        let mut mask = Self::all(bits.len());
        mask.and_bits(bits);
        mask
    }
}

impl From<Mask> for BooleanBuffer {
    fn from(mask: Mask) -> Self {
        Self::new(Buffer::from_vec(mask.words), 0, mask.len)
    }
}

impl FromIterator<bool> for Mask {
    fn from_iter<I: IntoIterator<Item = bool>>(kept: I) -> Self {
        Self::from(&BooleanBuffer::from_iter(kept))
    }
}
