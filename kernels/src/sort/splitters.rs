//! Range partitioning: which of the stretches between some sorted rows each other row falls in.
//!
//! It is the first pass of a sample sort, after which each stretch can be sorted by itself.

use std::cmp::Ordering;

use super::SortKeys;
use crate::error::{covers, fits_u32};
use crate::{Indices, Result};

/// The searches of this many rows go step by step together, so that their loads overlap.
const STRIP: usize = 16;

impl SortKeys<'_> {
    /// For each row, how many of the last `splitters` rows, which are in order, sort before it.
    /// Those themselves are left out.
    ///
    /// Rows that tie with some splitters are dealt out among the stretches that those bound, so
    /// that one frequent key does not fill one stretch.
    pub fn partition(&self, splitters: usize) -> Result<Indices> {
        covers(self.rows, splitters)?;
        fits_u32("the number of splitters", splitters + 1)?;
        let rows = self.rows - splitters;
        let mut words: Vec<u64> = (rows..self.rows).map(|row| self.word(0, row)).collect();
        // For each splitter, the first later one with another word.
        let ends: Vec<usize> =
            words.iter().map(|own| words.partition_point(|it| it <= own)).collect();
        words.resize((splitters + 1).next_power_of_two(), u64::MAX);

        let mut partitions = Indices::default();
        // SAFETY: each number is clamped to `splitters` as it is pushed.
        let out = unsafe { partitions.reset(splitters + 1) };
        out.reserve(rows);
        for first in (0..rows).step_by(STRIP) {
            let own: [u64; STRIP] =
                std::array::from_fn(|at| self.word(0, (first + at).min(rows - 1)));
            let (mut below, mut step) = ([0; STRIP], words.len() / 2);
            while step > 0 {
                for (below, own) in below.iter_mut().zip(own) {
                    *below += step * usize::from(words[*below + step - 1] < own);
                }
                step /= 2;
            }
            for (row, (mut below, own)) in (first..rows).zip(below.into_iter().zip(own)) {
                if words[below] == own && below < splitters {
                    below = self.among_ties(row, rows + below..rows + ends[below]) - rows;
                }
                out.push(below.min(splitters) as u32);
            }
        }
        Ok(partitions)
    }

    /// The splitter before which `row` goes, where it has the same first word as those of `tied`.
    fn among_ties(&self, row: usize, mut tied: std::ops::Range<usize>) -> usize {
        if self.continues_after(0) {
            let search = |mut within: std::ops::Range<usize>, is_before: fn(Ordering) -> bool| {
                while !within.is_empty() {
                    let middle = within.start.midpoint(within.end);
                    match is_before(self.compare_after(0, middle, row)) {
                        true => within.start = middle + 1,
                        false => within.end = middle,
                    }
                }
                within.start
            };
            tied.start = search(tied.clone(), Ordering::is_lt);
            if tied.is_empty() || self.compare_after(0, tied.start, row).is_ne() {
                return tied.start;
            }
            tied.end = search(tied.clone(), Ordering::is_le);
        }
        // Whole blocks of rows go together, which keeps the branch on this predictable.
        tied.start + row / 256 % (tied.len() + 1)
    }
}
