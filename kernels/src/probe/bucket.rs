//! A cache line of five words, each with a row.
//!
//! A lookup spends its time waiting for this line, and the CPU overlaps as many lookups as fit its
//! window of instructions. So the search is made to be short. Each of the first four slots has a
//! *tag*, a byte of its word's hash. One comparison of the tags names the only slot that is likely
//! to hold a word, or else the fifth, which therefore needs no tag.

use crate::row::NO_ROW;

const SLOTS: usize = 5;

/// The slots in use come first, and the others have [`NO_ROW`].
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    tags: [u8; SLOTS - 1],
    rows: [u32; SLOTS],
    words: [u64; SLOTS],
}

impl Bucket {
    pub(super) const EMPTY: Self =
        Self { tags: [0; SLOTS - 1], rows: [NO_ROW; SLOTS], words: [0; SLOTS] };

    #[inline(always)]
    pub(super) fn tags(&self) -> [u8; SLOTS - 1] {
        self.tags
    }

    /// The word's row or [`NO_ROW`], given the first slot with its tag. There is no answer if
    /// another word has that tag, or if the word may be in a later bucket.
    #[inline(always)]
    pub(super) fn row_at(&self, slot: usize, word: u64) -> Option<u32> {
        let row = self.rows[slot];
        // A search that comes to a free slot has passed all that are in use.
        (self.words[slot] == word || row == NO_ROW).then_some(row)
    }

    /// Whether there was room.
    #[inline]
    pub(super) fn push(&mut self, word: u64, tag: u8, row: u32) -> bool {
        let slot = self.len();
        if slot < SLOTS {
            self.set(slot, word, tag, row);
        }
        slot < SLOTS
    }

    /// Takes the entry of a used slot, and moves the last one there.
    pub(super) fn swap_remove(&mut self, slot: usize, tag_of: impl Fn(u64) -> u8) -> (u64, u32) {
        let (entry, last) = ((self.words[slot], self.rows[slot]), self.len() - 1);
        self.set(slot, self.words[last], tag_of(self.words[last]), self.rows[last]);
        self.rows[last] = NO_ROW;
        entry
    }

    pub(super) fn set_row(&mut self, slot: usize, row: u32) {
        self.rows[slot] = row;
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.rows[SLOTS - 1] != NO_ROW
    }

    /// The word and row of each used slot, in order.
    #[inline]
    pub(super) fn entries(&self) -> impl Iterator<Item = (u64, u32)> {
        self.words.iter().copied().zip(self.rows.iter().copied()).take_while(|it| it.1 != NO_ROW)
    }

    #[inline]
    fn len(&self) -> usize {
        self.rows.iter().map(|row| usize::from(*row != NO_ROW)).sum()
    }

    #[inline]
    fn set(&mut self, slot: usize, word: u64, tag: u8, row: u32) {
        (self.words[slot], self.rows[slot]) = (word, row);
        if let Some(own) = self.tags.get_mut(slot) {
            *own = tag;
        }
    }
}
