//! Joins on one or two inequalities: range, band and overlap joins.
//!
//! Each row of either side is an interval, and a pair matches if `build.start <= probe.end` and
//! `build.end >= probe.start`. Any inequality can be put so, by negating both of its sides; an interval
//! may even end before it starts.
//!
//! The build rows of each key are sorted by their starts, so a binary search finds the last that starts
//! early enough. A second one, in the running maximum of the ends, finds the first that ends late
//! enough. Between the two, a tree of maxima skips the rows that end too soon. A probe so costs a
//! logarithm for each match at worst, however the lengths vary.
//!
//! This is scalar. The searches of neighbouring rows overlap in the CPU, and gathers were no faster
//! for lookups elsewhere in this crate.

use std::ops::Range;

use super::Matches;
use crate::error::same_length;
use crate::{Indices, Mask, Result};

/// A node of the tree has `1 << FANOUT_BITS` children: a cache line of them.
const FANOUT_BITS: usize = 3;

/// A build side in the order of its keys and starts.
#[derive(Debug)]
pub struct RangeTable {
    order: Indices,
    /// For the first row of each key's chain, the positions of that key's rows.
    runs: Vec<Range<u32>>,
    starts: Vec<i64>,
    /// The greatest end so far in each run, and the tree's levels from the ends up. Both are empty
    /// if there is just one inequality.
    reach: Vec<i64>,
    levels: Vec<Vec<i64>>,
}

/// The matches of one batch of probe rows, which [`RangeTable::probe`] fills in.
#[derive(Clone, Debug, Default)]
pub struct RangeMatches {
    pending: Vec<Search>,
    /// How many of `pending` this round has served, and the most pairs that each gets in it.
    served: usize,
    stride: usize,
    probe_rows: usize,
}

/// How many of each probe row's matches the caller of [`RangeTable::probe`] expects to need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// All of them, which come together.
    All,
    /// One may do. Each row gets one pair in the first round, and twice as many in each after it.
    FirstFew,
}

#[derive(Clone, Debug)]
struct Search {
    row: u32,
    positions: Range<u32>,
    start: i64,
}

impl RangeTable {
    /// About what a table takes for each row.
    pub const ROW_BYTES: usize = 40;

    /// `order` lists the rows by their [`heads`](super::Chains::heads), and then by their `starts`.
    /// In any other order, some matches are missed.
    pub fn new(
        order: Indices,
        heads: &[u32],
        starts: &[i64],
        ends: Option<&[i64]>,
    ) -> Result<Self> {
        let rows = order.codes().bound();
        let lengths = [order.len(), heads.len(), starts.len(), ends.map_or(rows, <[i64]>::len)];
        lengths.into_iter().try_for_each(|len| same_length(len, rows))?;
        let sorted = |all: &[i64]| order.as_slice().iter().map(|row| all[*row as usize]).collect();
        let (starts, mut levels): (_, Vec<Vec<i64>>) =
            (sorted(starts), ends.map(sorted).into_iter().collect());
        let (mut runs, mut reach) = (vec![0..0; rows], levels.first().cloned().unwrap_or_default());
        let mut end = 0;
        for run in order.as_slice().chunk_by(|a, b| heads[*a as usize] == heads[*b as usize]) {
            let (start, mut greatest) = (end, i64::MIN);
            end += run.len();
            if let Some(slot) = runs.get_mut(heads[run[0] as usize] as usize) {
                *slot = start as u32..end as u32;
            }
            for own in reach.get_mut(start..end).unwrap_or_default() {
                greatest = greatest.max(*own);
                *own = greatest;
            }
        }
        while let Some(level) = levels.last().filter(|level| level.len() > 1) {
            let nodes = level.chunks(1 << FANOUT_BITS);
            levels.push(nodes.map(|it| it.iter().copied().fold(i64::MIN, i64::max)).collect());
        }
        Ok(Self { order, runs, starts, reach, levels })
    }

    /// Starts on the probe rows that `keys` has just found. A table with no ends reads no `starts`.
    pub fn probe(
        &self,
        keys: &Matches,
        (starts, ends): (&[i64], &[i64]),
        wanted: Wanted,
        matches: &mut RangeMatches,
    ) -> Result<()> {
        let rows = keys.probe_rows();
        same_length(ends.len(), rows)?;
        same_length(if self.levels.is_empty() { rows } else { starts.len() }, rows)?;
        matches.pending.clear();
        matches.pending.extend(keys.waiting().map(|(row, head)| {
            let run = self.runs.get(*head as usize).cloned().unwrap_or_default();
            let (first, all) = (run.start, run.start as usize..run.end as usize);
            let (start, end) = (starts.get(*row as usize).map_or(0, |it| *it), ends[*row as usize]);
            let reach = self.reach.get(all.clone()).unwrap_or_default();
            let positions = first + reach.partition_point(|it| *it < start) as u32
                ..first + self.starts[all].partition_point(|it| *it <= end) as u32;
            Search { row: *row, positions, start }
        }));
        matches.pending.retain(|search| !search.positions.is_empty());
        matches.stride = if wanted == Wanted::FirstFew { 1 } else { usize::MAX };
        (matches.served, matches.probe_rows) = (0, rows);
        Ok(())
    }

    /// Adds up to `most` of the rows that `search` has left.
    fn take(&self, search: &mut Search, most: usize, rows: &mut Vec<u32>) {
        let (order, full) = (self.order.as_slice(), rows.len().saturating_add(most));
        let end = order.len().min(search.positions.end as usize);
        let mut at = end.min(search.positions.start as usize);
        while at < end && rows.len() < full {
            let most = (end - at).min(full - rows.len());
            let count = self.levels.first().map_or(most, |ends| {
                ends[at..at + most].iter().take_while(|it| **it >= search.start).count()
            });
            rows.extend_from_slice(&order[at..at + count]);
            at = self.next_reaching(at + count..end, search.start);
        }
        search.positions = at as u32..end as u32;
    }

    /// The first of these positions whose end is at least `start`, or else their end.
    fn next_reaching(&self, positions: Range<usize>, start: i64) -> usize {
        let (mut at, mut level) = (positions.start, 0);
        while at << (FANOUT_BITS * level) < positions.end {
            if self.levels.get(level).is_none_or(|maxima| maxima[at] >= start) {
                if level == 0 {
                    return at;
                }
                (at, level) = (at << FANOUT_BITS, level - 1);
            } else if (at + 1).is_multiple_of(1 << FANOUT_BITS) {
                (at, level) = ((at + 1) >> FANOUT_BITS, level + 1);
            } else {
                at += 1;
            }
        }
        positions.end
    }
}

impl RangeMatches {
    /// Whether every pair has been given.
    pub fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    /// Drops the probe rows that `mask` does not keep.
    pub fn retain(&mut self, mask: &Mask) {
        let is_kept = |search: &Search| mask.get(search.row as usize);
        self.served = self.pending[..self.served].iter().filter(|it| is_kept(it)).count();
        self.pending.retain(is_kept);
    }

    /// Gives up to `limit` more pairs, all of one round.
    pub fn next_pairs(
        &mut self,
        table: &RangeTable,
        limit: usize,
        probe: &mut Indices,
        build: &mut Indices,
    ) {
        // SAFETY: `Matches` lists only rows of its batch.
        let probe = unsafe { probe.reset(self.probe_rows) };
        // SAFETY: the rows are copied from indices with this bound.
        let build = unsafe { build.reset(table.order.codes().bound()) };
        while let Some(search) = self.pending.get_mut(self.served).filter(|_| build.len() < limit) {
            let room = limit - build.len();
            table.take(search, room.min(self.stride), build);
            probe.resize(build.len(), search.row);
            self.served += usize::from(search.positions.is_empty() || self.stride <= room);
        }
        if self.served == self.pending.len() {
            self.pending.retain(|search| !search.positions.is_empty());
            (self.served, self.stride) = (0, self.stride.saturating_mul(2));
        }
    }
}
