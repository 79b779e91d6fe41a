//! How a test of 64 rows at a time narrows a mask.
//!
//! The blocks that keep a row are listed first, and the test then runs through the list. A loop that
//! looked at each word of a sparse mask would be mispredicted throughout, and each miss would also
//! throw away the loads that the CPU had started for later blocks. The list also says which blocks to
//! prefetch.
//!
//! A test that pays for each row is not worth running on the dropped ones. Their neighbours are
//! compressed into whole blocks for it, and its bits are then deposited back among the kept rows.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block, Blocks, Lanes, block_of, compress_bits};
use crate::mask::{Mask, live_words, set_bits};
use crate::memory::write_all;
use crate::{Isa, Result};

/// The blocks that are listed at a time.
const STRETCH: usize = 2048;

/// With this many rows left in each block that has any, compressing them costs what it saves.
const MANY_ROWS: usize = 40;
/// With fewer than this, they are fetched one by one, which also reads fewer cache lines.
const FEW_ROWS: usize = 4;

/// Shorter streams end before the prefetcher has got ahead.
const STREAM_BLOCKS: usize = 128;

impl Mask {
    /// ANDs `test(block's index, its word)` into each word that keeps a row, in no promised order.
    #[inline(always)]
    pub(crate) fn refine(&mut self, lanes: impl Lanes, test: impl Fn(usize, u64) -> u64) {
        let no_prefetch = (0, |_| ());
        self.refine_ahead(lanes, no_prefetch, test);
    }

    /// [`refine`](Self::refine) by a test that reads whole blocks of a column, which are prefetched.
    #[inline(always)]
    pub(crate) fn refine_blocks<T: Pod>(
        &mut self,
        lanes: impl Lanes,
        values: &[T],
        test: impl Fn(usize, &Block<T>) -> u64,
    ) {
        let blocks = Blocks::new(values);
        self.refine_ahead(
            lanes,
            (Blocks::<T>::AHEAD, |index| blocks.prefetch(index)),
            #[inline(always)]
            |index, _| test(index, blocks.get(index)),
        );
    }

    /// Before each test, `prefetch` is given the block that comes about `ahead` tests later.
    #[inline(always)]
    fn refine_ahead<L: Lanes>(
        &mut self,
        lanes: L,
        (ahead, prefetch): (usize, impl Fn(usize)),
        test: impl Fn(usize, u64) -> u64,
    ) {
        let (mut list, mut kept) = ([MaybeUninit::uninit(); STRETCH], 0);
        for (stretch, words) in self.words_mut().chunks_mut(STRETCH).enumerate() {
            let live = live_blocks(lanes, words, &mut list);
            let is_run = 2 * live.len() > words.len() && live.len() >= L::STREAMS * STREAM_BLOCKS;
            let step = if is_run && L::STREAMS > 1 { live.len().div_ceil(L::STREAMS) } else { 1 };
            let lead = if step > 1 { ahead.div_ceil(L::STREAMS) } else { ahead };
            for mut at in 0..step {
                while let Some(index) = live.get(at).map(|index| usize::from(*index)) {
                    if let Some(coming) = live.get(at + lead) {
                        prefetch(stretch * STRETCH + usize::from(*coming));
                    }
                    words[index] &= test(stretch * STRETCH + index, words[index]);
                    kept += words[index].count_ones() as usize;
                    at += step;
                }
            }
        }
        self.set_count(kept);
    }

    /// Drops the rows whose value fails `test`. It may also be given dropped rows' values, and zeros.
    #[inline(always)]
    pub(crate) fn refine_kept<T: Pod>(
        &mut self,
        lanes: impl Lanes,
        values: &[T],
        test: impl Fn(&Block<T>) -> u64,
    ) {
        let (blocks, mut kept) = (Blocks::new(values), 0);
        let mut compressed = [MaybeUninit::uninit(); (BLOCK + 1) * BLOCK];
        for (chunk, words) in self.words_mut().chunks_mut(BLOCK).enumerate() {
            let (first, live, mut rows) = (chunk * BLOCK, live_words(lanes, words), 0);
            words.iter().for_each(|word| rows += word.count_ones() as usize);
            if rows >= MANY_ROWS * live.count_ones() as usize {
                for index in set_bits(live) {
                    blocks.prefetch_after(first + index);
                    words[index] &= test(blocks.get(first + index));
                    kept += words[index].count_ones() as usize;
                }
                continue;
            }
            let mut written = 0;
            if rows < FEW_ROWS * live.count_ones() as usize {
                written = fetch_few(&values[first * BLOCK..], words, live, &mut compressed);
            } else {
                for index in set_bits(live) {
                    let Some(slots) = compressed[written..].first_chunk_mut() else { break };
                    blocks.prefetch_after(first + index);
                    lanes.compress(blocks.get(first + index), words[index], slots);
                    written += words[index].count_ones() as usize;
                }
            }
            compressed[written..][..BLOCK].fill(MaybeUninit::new(T::zeroed()));
            // SAFETY: a value was written for each kept row, and a block of zeros after them.
            let whole = unsafe { compressed[..written.next_multiple_of(BLOCK)].assume_init_ref() };
            let mut passing = [0; BLOCK];
            for (word, block) in passing.iter_mut().zip(whole.as_chunks().0) {
                *word = test(block);
            }
            kept += deposit(lanes, (&passing, &mut 0), words, live);
        }
        self.set_count(kept);
    }

    /// Narrows the mask by a test of its kept rows alone: `selection` has a bit for each of those.
    pub fn and_kept(&mut self, isa: Isa, selection: &Self) -> Result<()> {
        same_length(self.count(isa), selection.len())?;
        let (mut next, mut kept) = (0, 0);
        with_lanes!(isa, |lanes| for words in self.words_mut().chunks_mut(BLOCK) {
            let live = live_words(lanes, words);
            kept += deposit(lanes, (selection.words(), &mut next), words, live);
        });
        self.set_count(kept);
        Ok(())
    }
}

/// Writes the values of the few rows that the `live` words keep, and counts them. The rows are listed
/// first, so that no mispredicted branch comes between the loads, and they wait for memory together.
#[inline(always)]
fn fetch_few<T: Pod>(values: &[T], words: &[u64], live: u64, out: &mut [MaybeUninit<T>]) -> usize {
    let (mut list, mut listed) = ([MaybeUninit::uninit(); (FEW_ROWS + 1) * BLOCK], 0);
    for index in set_bits(live) {
        let Some(slots) = list[listed..].first_chunk_mut() else { break };
        compress_bits(|row| (index * BLOCK + row) as u16, words[index], slots);
        listed += words[index].count_ones() as usize;
    }
    // SAFETY: a row was written for each bit that was counted.
    let rows = unsafe { list[..listed].assume_init_ref() };
    write_all(out, rows.iter().map(|row| values[usize::from(*row)]))
}

/// Replaces the set bits of the `live` words with those of `bits` from `next` on, and counts them.
#[inline(always)]
fn deposit(
    lanes: impl Lanes,
    (bits, next): (&[u64], &mut usize),
    words: &mut [u64],
    live: u64,
) -> usize {
    let (word, mut kept) = (|at: usize| u128::from(bits.get(at).copied().unwrap_or(0)), 0);
    for index in set_bits(live) {
        let own = (word(*next / BLOCK) | word(*next / BLOCK + 1) << BLOCK) >> (*next % BLOCK);
        *next += words[index].count_ones() as usize;
        words[index] = lanes.deposit(own as u64, words[index]);
        kept += words[index].count_ones() as usize;
    }
    kept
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
