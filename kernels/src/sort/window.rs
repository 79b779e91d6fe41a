//! From keys to the rows at some positions of their order: choosing a sort, and sharing it out.
//!
//! A small limit first drops the rows past a cutoff, and a narrow key takes the counting sort. All
//! else goes to the radix sort. Its long runs are split by passes that all threads share, until there
//! are enough short ones for each thread to sort its own.

use std::ops::Range;

use super::radix::Run;
use super::{SortKeys, counting};
use crate::{Indices, Result};

/// Runs are split until each thread has about this many to sort, so that all finish together.
const RUNS_PER_THREAD: usize = 8;
/// A run of more parts is split in any case, since a sort can be cancelled only between runs.
const PARTS_PER_RUN: usize = 2;
/// Sorting a row costs about as much as this many simple passes over it, so threads pay sooner.
const PASSES_PER_SORT: usize = 8;

impl SortKeys<'_> {
    /// The rows at those of these positions of the order that exist. Ties come in any order.
    pub fn sort(&self, window: Range<usize>) -> Result<Indices> {
        self.rows_at(window.clone(), window)
    }

    /// The first `rows` rows of the order, of which only the one at `rows - 1` is in its place.
    pub fn first(&self, rows: usize) -> Result<Indices> {
        self.rows_at(0..rows, rows.saturating_sub(1)..rows)
    }

    /// The rows at `positions`, once those in `sorted` are in their places.
    fn rows_at(&self, positions: Range<usize>, sorted: Range<usize>) -> Result<Indices> {
        let end = positions.end.min(self.rows);
        let positions = positions.start.min(end)..end;
        let front = self.top_n_candidates(end)?;
        if front.is_none()
            && let Some(mut rows) = counting::sort(self)?
        {
            rows.keep(positions);
            return Ok(rows);
        }
        let mut items = front.map_or_else(|| self.items(), Ok)?;
        let scratch = &mut Box::new_uninit_slice(items.len());
        self.sort_run(Run { keys: self, items: &mut items, scratch, window: sorted, level: 0 })?;

        let (items, mask, mut rows) = (&items[positions], self.row_mask(), Indices::default());
        // SAFETY: items are only moved, and keep the numbers of their rows.
        *unsafe { rows.reset(self.rows) } = self.pool.collect(self.isa, items.len(), |part| {
            items[part].iter().map(move |item| (item & mask) as u32)
        })?;
        Ok(rows)
    }

    fn items(&self) -> Result<Vec<u64>> {
        let Self { isa, pool, rows, row_bits, .. } = *self;
        let item = move |word: u64, row: usize| word << row_bits | row as u64;
        match self.levels.first() {
            Some(words) => pool.collect(isa, rows, |part| {
                words[part.clone()].iter().zip(part).map(move |(word, row)| item(*word, row))
            }),
            None => {
                pool.collect(isa, rows, |part| part.map(move |row| item(self.word(0, row), row)))
            }
        }
    }

    fn sort_run(&self, all: Run<'_>) -> Result<()> {
        let longest = self.pool.part_len().saturating_mul(PARTS_PER_RUN);
        let (rows, cost) = (all.items.len(), all.items.len() * PASSES_PER_SORT);
        let share = match self.pool.threads_for(cost) {
            1 => longest,
            threads => longest.min(rows / (threads * RUNS_PER_THREAD)),
        };
        let (mut long, mut short) = (vec![all], Vec::new());
        while !long.is_empty() {
            short.extend(long.extract_if(.., |run| run.items.len() <= share));
            for runs in self.pool.map(cost, std::mem::take(&mut long), Run::split)? {
                long.extend(runs?);
            }
        }
        self.pool.map(cost, short, Run::sort).map(drop)
    }
}
