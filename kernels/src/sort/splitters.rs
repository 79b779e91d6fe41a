//! Range partitioning: which of the stretches between some sorted rows each other row falls in.
//!
//! It is the first pass of a sample sort, after which each stretch can be sorted by itself.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::SortKeys;
use crate::error::{at_most, fits_u32};
use crate::{Indices, Result};

/// The directory has about this many entries for each splitter, so most hold one splitter or none.
const ENTRIES_PER_SPLITTER: usize = 8;
/// The rows whose searches take each step together.
const STRIP: usize = 256;
/// Rows that tie with splitters are dealt out in blocks, which keeps the branch on their stretch
/// predictable. A block has at most this many rows.
const DEALT_ROWS: usize = 256;
/// A short input has shorter blocks, so that there are still this many to deal.
const DEALT_BLOCKS: usize = 64;

/// The first words of the splitters, with a directory by their leading bits that leaves a search few
/// steps: one, if they are evenly spread.
struct Splitters {
    /// Followed by enough of the greatest word that no search passes the end.
    words: Vec<u64>,
    /// For each stretch of `1 << shift` words from `least`, how many splitters lie before it.
    directory: Vec<u32>,
    least: u64,
    shift: u32,
    /// Half of the least power of two above the most splitters in one stretch.
    first_step: u32,
}

impl Splitters {
    fn new(mut words: Vec<u64>) -> Self {
        let (least, greatest) = (*words.first().unwrap_or(&0), *words.last().unwrap_or(&0));
        let bits = (ENTRIES_PER_SPLITTER * words.len()).max(2).ilog2();
        let span = greatest.saturating_sub(least);
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(bits);
        let before = |entry| words.partition_point(|it| it.saturating_sub(least) >> shift < entry);
        let directory: Vec<_> = (0..=(span >> shift) + 1).map(|it| before(it) as u32).collect();
        let most = directory.windows(2).map(|ends| ends[1].saturating_sub(ends[0])).max();
        let first_step = (most.unwrap_or(0) + 1).next_power_of_two() / 2;
        words.resize(2 * words.len() + 2 * first_step as usize + 1, u64::MAX);
        Self { words, directory, least, shift, first_step }
    }

    /// For each word, how many splitters have a lesser one. All searches take each step together,
    /// so that their loads overlap.
    fn count_below(&self, own: &[u64], below: &mut [u32]) {
        let last = self.directory.len() as u64 - 1;
        for (below, own) in below.iter_mut().zip(own) {
            let entry = (own.saturating_sub(self.least) >> self.shift).min(last);
            *below = self.directory[entry as usize];
        }
        let mut step = self.first_step;
        while step > 0 {
            for (below, own) in below.iter_mut().zip(own) {
                let is_past = self.words[(*below + step - 1) as usize] < *own;
                *below += select_unpredictable(is_past, step, 0);
            }
            step /= 2;
        }
    }
}

impl SortKeys<'_> {
    /// For each row, how many of the last `splitters` rows, which are in order, sort before it.
    /// Those themselves are left out.
    ///
    /// Rows that tie with some splitters are dealt out among the stretches that those bound, so
    /// that one frequent key does not fill one stretch.
    pub fn partition(&self, splitters: usize) -> Result<Indices> {
        at_most("the number of splitters", splitters, self.rows)?;
        fits_u32("the number of splitters", splitters + 1)?;
        let rows = self.rows - splitters;
        let words: Vec<u64> = (rows..self.rows).map(|row| self.word(0, row)).collect();
        // For each splitter, the first later one with another word.
        let ends: Vec<usize> =
            words.iter().map(|own| words.partition_point(|it| it <= own)).collect();
        let known = Splitters::new(words);

        let mut partitions = Indices::default();
        // SAFETY: each number is clamped to `splitters` as it is pushed.
        let out = unsafe { partitions.reset(splitters + 1) };
        out.reserve(rows);
        let (mut loaded, mut below) = ([0; STRIP], [0; STRIP]);
        for first in (0..rows).step_by(STRIP) {
            let strip = first..rows.min(first + STRIP);
            let own = self.levels.first().map_or_else(
                || {
                    loaded
                        .iter_mut()
                        .zip(strip.clone())
                        .for_each(|(it, row)| *it = self.word(0, row));
                    &loaded[..strip.len()]
                },
                |words| &words[strip.clone()],
            );
            known.count_below(own, &mut below);
            for (at, (below, own)) in below.iter_mut().zip(own).enumerate() {
                let next = *below as usize;
                if known.words[next] == *own && next < splitters {
                    *below =
                        (self.among_ties(first + at, rows + next..rows + ends[next]) - rows) as u32;
                }
            }
            out.extend(below[..strip.len()].iter().map(|below| (*below).min(splitters as u32)));
        }
        Ok(partitions)
    }

    /// The splitter before which `row` goes, where it has the same first word as those of `tied`.
    /// Inlined, it would push the counters of its caller's loop out of their registers.
    #[inline(never)]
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
        tied.start + row / (self.rows / DEALT_BLOCKS).clamp(1, DEALT_ROWS) % (tied.len() + 1)
    }
}
