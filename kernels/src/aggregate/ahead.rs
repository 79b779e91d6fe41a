//! Fetching the next batch from memory while this one is folded.
//!
//! A fold reads only ids and accumulators, so the CPU's own prefetcher rests meanwhile. Asking for the
//! whole batch at once does not help, since the CPU tracks only a few dozen misses.

use std::ops::Range;

use crate::Codes;
use crate::codes::with_slice;
use crate::lanes::{BLOCK, CACHE_LINE};
use crate::prefetch::prefetch;

/// Columns, and the blocks after their ends that have not been asked for.
pub(super) struct ReadAhead<'a> {
    columns: &'a [Codes<'a>],
    blocks: Range<usize>,
}

impl<'a> ReadAhead<'a> {
    pub fn new(columns: &'a [Codes<'a>], rows: usize) -> Self {
        Self { columns, blocks: 0..if columns.is_empty() { 0 } else { rows / BLOCK } }
    }

    /// Asks for the next few blocks of each column.
    #[inline(always)]
    pub fn advance(&mut self, blocks: usize) {
        let (first, blocks) = (self.blocks.start, blocks.min(self.blocks.len()));
        self.blocks.start += blocks;
        for column in self.columns {
            with_slice!(*column, |codes| prefetch_blocks(
                codes,
                codes.len() + first * BLOCK,
                blocks
            ));
        }
    }
}

#[inline(always)]
fn prefetch_blocks<C>(codes: &[C], first: usize, blocks: usize) {
    for line in 0..blocks * BLOCK * size_of::<C>() / CACHE_LINE {
        prefetch(codes, first + line * CACHE_LINE / size_of::<C>());
    }
}
