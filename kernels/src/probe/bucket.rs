//! A cache line of five words, each with a row.
//!
//! A lookup spends its time waiting for this line, and the CPU overlaps as many lookups as fit its
//! window of instructions. So the search is made to be short. Each of the first four slots has a
//! *tag*: the first slot has the first byte of its word's hash, the second the second, and so on. One
//! comparison of the tags with a hash names the only slot that is likely to hold its word, or else
//! the fifth, which therefore needs no tag.
//!
//! Groups and joins use the plain [`Bucket`](crate::bucket::Bucket), which compares a whole line at
//! once. That needs the CPU's features, and so a call through `with_lanes!`, which a batch repays and
//! a single lookup does not. This bucket also lets an entry be removed.

use std::hint::select_unpredictable;

use crate::row::NO_ROW;

const SLOTS: usize = 5;

/// A word's tag in each slot, or each slot's tag.
pub(super) type Tags = [u8; SLOTS - 1];

/// The slots in use come first, and the others have [`NO_ROW`].
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct TaggedBucket {
    tags: Tags,
    rows: [u32; SLOTS],
    words: [u64; SLOTS],
}

impl TaggedBucket {
    pub(super) const EMPTY: Self =
        Self { tags: [0; SLOTS - 1], rows: [NO_ROW; SLOTS], words: [0; SLOTS] };

    /// The word's row or [`NO_ROW`]. There is no answer if another word has its tag, or if it may be
    /// in a later bucket.
    #[inline(always)]
    pub(super) fn row(&self, word: u64, tags: Tags) -> Option<u32> {
        let slot = first_equal_byte(self.tags, tags);
        if self.words[slot] == word {
            return Some(self.rows[slot]);
        }
        // A search that comes to a free slot has passed all that are in use.
        (self.rows[slot] == NO_ROW).then_some(NO_ROW)
    }

    /// The row of the first slot with this word, or [`NO_ROW`], by a look at every slot and no branch.
    #[inline(always)]
    pub(super) fn scan(&self, word: u64) -> u32 {
        let mut row = NO_ROW;
        for slot in (0..SLOTS).rev() {
            row = select_unpredictable(self.words[slot] == word, self.rows[slot], row);
        }
        row
    }

    /// Whether there was room.
    #[inline]
    pub(super) fn push(&mut self, word: u64, tags: Tags, row: u32) -> bool {
        let slot = self.len();
        if slot < SLOTS {
            self.set(slot, word, tags, row);
        }
        slot < SLOTS
    }

    /// Takes the entry of a used slot, and moves the last one there.
    pub(super) fn swap_remove(&mut self, slot: usize, tags_of: impl Fn(u64) -> Tags) -> (u64, u32) {
        let (entry, last) = ((self.words[slot], self.rows[slot]), self.len() - 1);
        self.set(slot, self.words[last], tags_of(self.words[last]), self.rows[last]);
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
        self.words.iter().copied().zip(self.rows.iter().copied()).take(self.len())
    }

    /// In scalar code, since a vector load would stall on the last entry's store.
    #[inline]
    fn len(&self) -> usize {
        let mut len = SLOTS;
        for slot in (0..SLOTS).rev() {
            len = select_unpredictable(self.rows[slot] == NO_ROW, slot, len);
        }
        len
    }

    #[inline]
    fn set(&mut self, slot: usize, word: u64, tags: Tags, row: u32) {
        (self.words[slot], self.rows[slot]) = (word, row);
        // The fifth slot's mask is empty, which takes no branch.
        let mask = (0xFF_u64 << (8 * slot)) as u32;
        let (old, new) = (u32::from_le_bytes(self.tags), u32::from_le_bytes(tags));
        self.tags = (old & !mask | new & mask).to_le_bytes();
    }
}

/// The first position at which both have the same byte, or else 4.
///
/// SSE2's instructions wait for a cache miss in the vector unit's queue, which leaves the integer
/// unit's to the next lookups: on Zen 3 they take a sixth less time.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn first_equal_byte(a: Tags, b: Tags) -> usize {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_cvtsi32_si128, _mm_movemask_epi8};
    let (a, b) = (i32::from_le_bytes(a), i32::from_le_bytes(b));
    // SAFETY: SSE2 is part of x86-64.
    let equal =
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_cvtsi32_si128(a), _mm_cvtsi32_si128(b))) };
    (equal | 1 << 4).trailing_zeros() as usize
}

/// The first position at which both have the same byte, or else 4.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn first_equal_byte(a: Tags, b: Tags) -> usize {
    const ONES: u32 = 0x0101_0101;
    let differences = u32::from_le_bytes(a) ^ u32::from_le_bytes(b);
    // A borrow can mark a byte wrongly only after one that is zero.
    (differences.wrapping_sub(ONES) & !differences & (ONES << 7)).trailing_zeros() as usize / 8
}
