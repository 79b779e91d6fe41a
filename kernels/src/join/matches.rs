//! The pairs of rows that a batch of probes makes, in batches of a bounded size.
//!
//! A probe leaves a list of the rows that have a match, each with its first build row. Each round then
//! gives one pair for every row on the list, moves each to the next link of its chain, and drops those
//! whose chains have ended. So one frequent key cannot make a batch of any size, and the loads of a
//! round do not depend on each other, which lets their cache misses overlap.

use super::Chains;
use crate::error::fits_u32;
use crate::row::NO_ROW;
use crate::{Indices, Mask, Result};

/// How far ahead of its use a row's link is asked for.
const PREFETCH_ROWS: usize = 32;
/// After a batch in which more of the probes hit, a hash table skips its tags for the next.
const MOSTLY_HIT_PERCENT: usize = 75;

/// The matches of one batch of probe rows, which a table's `probe` fills in.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    /// The probe rows that have a match left, each with the next build row to pair it with.
    pending: Vec<(u32, u32)>,
    /// How many of `pending` this round has paired, and how many of those go on to the next.
    paired: usize,
    carried: usize,
    probe_rows: usize,
    /// How many of those had a match.
    hits: usize,
}

impl Matches {
    /// Starts a batch in which `first` gives each probe row's first build row, or [`NO_ROW`].
    #[inline(always)]
    pub(super) fn start(&mut self, rows: usize, mut first: impl FnMut(usize) -> u32) -> Result<()> {
        // SAFETY: each row is its own position.
        unsafe {
            self.start_among(
                (rows, rows),
                #[inline(always)]
                |row| (row as u32, first(row)),
            )
        }
    }

    /// The same where only some candidates may match. `pair` gives each one's row too.
    ///
    /// # Safety
    /// Those rows are under `rows`.
    #[inline(always)]
    pub(super) unsafe fn start_among(
        &mut self,
        (rows, candidates): (usize, usize),
        mut pair: impl FnMut(usize) -> (u32, u32),
    ) -> Result<()> {
        fits_u32("a batch of probes", rows)?;
        self.pending.resize(candidates, (0, 0));
        let (pending, mut found) = (&mut self.pending[..], 0);
        // Where a match goes depends on the lookups before it. In one loop with them, that would
        // keep their cache misses from overlapping.
        for (candidate, slot) in pending.iter_mut().enumerate() {
            *slot = pair(candidate);
            found += usize::from(slot.1 != NO_ROW);
        }
        // After a runtime filter, all rows have a match.
        if found < candidates {
            let mut next = 0;
            for row in 0..pending.len() {
                let pair = pending[row];
                pending[next] = pair;
                next += usize::from(pair.1 != NO_ROW);
            }
        }
        self.pending.truncate(found);
        (self.paired, self.carried, self.probe_rows, self.hits) = (0, 0, rows, found);
        Ok(())
    }

    /// Whether so many of the last batch's rows had a match that a filter would drop few.
    pub(super) fn mostly_hit(&self) -> bool {
        100 * self.hits > MOSTLY_HIT_PERCENT * self.probe_rows
    }

    /// Drops the probe rows that `mask` does not keep, such as those whose key is NULL, or those
    /// that need no further match.
    pub fn retain(&mut self, mask: &Mask) {
        self.pending.drain(self.carried..self.paired);
        self.pending.retain(|(row, _)| mask.get(*row as usize));
        (self.paired, self.carried) = (0, 0);
    }

    /// The probe rows that still have a match to give.
    pub fn matched(&self) -> Mask {
        let mut matched = Mask::all(self.probe_rows);
        self.drop_matched(&mut matched);
        matched.negate();
        matched
    }

    /// Drops those rows from `mask`.
    pub fn drop_matched(&self, mask: &mut Mask) {
        self.waiting().for_each(|(row, _)| mask.set(*row as usize, false));
    }

    /// Those rows, each with its next build row.
    pub(super) fn waiting(&self) -> impl Iterator<Item = &(u32, u32)> {
        self.pending[..self.carried].iter().chain(&self.pending[self.paired..])
    }

    pub(super) fn probe_rows(&self) -> usize {
        self.probe_rows
    }

    /// Gives no more pairs.
    pub fn clear(&mut self) {
        self.pending.clear();
        (self.paired, self.carried) = (0, 0);
    }

    /// Whether every pair has been given.
    pub fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    /// Gives up to `limit` more pairs. They come in rounds, one for each probe row that has a match
    /// left, so that the cache misses of different chains overlap.
    pub fn next_pairs(
        &mut self,
        chains: &Chains,
        limit: usize,
        probe: &mut Indices,
        build: &mut Indices,
    ) {
        // SAFETY: `start` lists only rows of its batch.
        let probe = unsafe { probe.reset(self.probe_rows) };
        // SAFETY: each row is clamped below, in case `chains` belongs to another table.
        let build = unsafe { build.reset(chains.rows) };
        let Some(last_row) = (chains.rows as u32).checked_sub(1) else {
            return *self = Self::default();
        };
        while !self.pending.is_empty() && probe.len() < limit {
            let round = self.paired
                ..self.pending.len().min(self.paired.saturating_add(limit - probe.len()));
            probe.extend(self.pending[round.clone()].iter().map(|pair| pair.0));
            build.extend(self.pending[round.clone()].iter().map(|pair| pair.1.min(last_row)));
            self.paired = round.end;
            if let Some(links) = chains.next.get() {
                // As in `start`, the loads have a loop of their own.
                let pending = &mut self.pending[..round.end];
                for index in round.clone() {
                    let coming = pending.get(index + PREFETCH_ROWS);
                    coming.inspect(|(_, build_row)| links.prefetch(*build_row as usize));
                    pending[index].1 = links.get(pending[index].1 as usize);
                }
                for index in round {
                    let pair = pending[index];
                    pending[self.carried] = pair;
                    self.carried += usize::from(pair.1 != NO_ROW);
                }
            }
            if self.paired == self.pending.len() {
                self.pending.truncate(self.carried);
                (self.paired, self.carried) = (0, 0);
            }
        }
    }
}
