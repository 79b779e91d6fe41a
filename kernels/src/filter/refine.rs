//! The two ways in which a test narrows a mask: block by block, or row by row.
//!
//! Both first list what is left to test, and then run through the list with no branch. A loop that
//! looked at each word of a sparse mask would be mispredicted throughout, and each miss would also
//! throw away the loads that the CPU had started for later rows.

use std::mem::MaybeUninit;

use crate::lanes::{BLOCK, Lanes, block_of, compress_bits};
use crate::mask::{Mask, live_words, set_bits};

/// The blocks that are listed at a time.
const STRETCH: usize = 2048;
/// The rows that are.
const LISTED_ROWS: usize = 1024;

/// A long run of blocks is read at this many places in turn. The CPU's prefetcher keeps only so many
/// lines on their way for each stream: on Zen 3, four streams read 38 GB a second, and one reads 26.
const STREAMS: usize = 4;
/// Shorter streams end before the prefetcher has got ahead.
const STREAM_BLOCKS: usize = 128;

impl Mask {
    /// ANDs `test(block's index, its word)` into each word that keeps a row, in no promised order.
    #[inline(always)]
    pub(crate) fn refine(&mut self, lanes: impl Lanes, test: impl Fn(usize, u64) -> u64) {
        let (mut list, mut kept) = ([MaybeUninit::uninit(); STRETCH], 0);
        for (stretch, words) in self.words_mut().chunks_mut(STRETCH).enumerate() {
            let live = live_blocks(lanes, words, &mut list);
            let is_run = 2 * live.len() > words.len() && live.len() >= STREAMS * STREAM_BLOCKS;
            let step = if is_run { live.len().div_ceil(STREAMS) } else { 1 };
            for mut at in 0..step {
                while let Some(index) = live.get(at).map(|index| usize::from(*index)) {
                    words[index] &= test(stretch * STRETCH + index, words[index]);
                    kept += words[index].count_ones() as usize;
                    at += step;
                }
            }
        }
        self.set_count(kept);
    }

    /// Drops the kept rows that fail `test`, which sees them in order.
    #[inline(always)]
    pub(crate) fn refine_rows(&mut self, lanes: impl Lanes, mut test: impl FnMut(usize) -> bool) {
        let (mut list, mut kept) = ([MaybeUninit::uninit(); LISTED_ROWS + BLOCK * BLOCK], 0);
        let (words, mut next) = (self.words_mut(), 0);
        while next < words.len() {
            let (first, mut listed) = (next, 0);
            // The rows of so many blocks can be told apart in 32 bits.
            while listed < LISTED_ROWS && next < words.len().min(first + STRETCH) {
                let chunk = &words[next..words.len().min(next + BLOCK)];
                for index in set_bits(live_words(lanes, chunk)) {
                    let Some(slots) = list[listed..].first_chunk_mut() else { break };
                    let start = (next - first + index) * BLOCK;
                    compress_bits(|row| (start + row) as u32, chunk[index], slots);
                    listed += chunk[index].count_ones() as usize;
                }
                next += chunk.len();
            }
            // The word is built in a register, since each row would wait for the last one's store.
            let (mut last, mut word) = (0, 0);
            // SAFETY: `compress_bits` has written a row for each bit that was counted.
            for row in unsafe { list[..listed].assume_init_ref() } {
                let row = first * BLOCK + *row as usize;
                let passes = test(row);
                word = std::hint::select_unpredictable(row / BLOCK == last, word, 0);
                (last, word) = (row / BLOCK, word | u64::from(passes) << (row % BLOCK));
                words[last] = word;
                kept += usize::from(passes);
            }
        }
        self.set_count(kept);
    }

    /// How many blocks keep a row.
    #[inline(always)]
    pub(crate) fn live_blocks(&self) -> usize {
        let mut live = 0;
        for word in self.words() {
            live += usize::from(*word != 0);
        }
        live
    }
}

/// The positions of the words that keep a row, of which there are at most [`STRETCH`].
#[inline(always)]
fn live_blocks<'a>(
    lanes: impl Lanes,
    words: &[u64],
    list: &'a mut [MaybeUninit<u16>; STRETCH],
) -> &'a [u16] {
    let mut listed = 0;
    for (chunk, words) in words.chunks(BLOCK).enumerate() {
        let Some(slots) = list[listed..].first_chunk_mut() else { break };
        let (live, all) = (live_words(lanes, words), block_of(|at| (chunk * BLOCK + at) as u16));
        match live {
            0 => {}
            u64::MAX => _ = slots.write_copy_of_slice(&all),
            _ => lanes.compress(&all, live, slots),
        }
        listed += live.count_ones() as usize;
    }
    // SAFETY: a position was written for each bit that was counted.
    unsafe { list[..listed].assume_init_ref() }
}
