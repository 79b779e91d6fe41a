//! The join table for codes and dense integers: a perfect hash, by rank in a bitmap.
//!
//! The bitmap has a bit for each possible key. A key's *rank* is the number of set bits before its
//! own: a stored count for its word, plus a population count within it. The rank indexes an array of
//! first rows, which so has no gaps. A probe hashes nothing, compares no key and takes no branch,
//! since an absent key reads one last slot that stays empty.
//!
//! The bitmap is made first, so every key's slot is known before any row is inserted, and threads
//! insert with no lock. With fewer keys than rows some must repeat, and each row is swapped into its
//! slot and [chained](Chains) to the one that was there. Otherwise a plain store does.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;

use super::chains::Links;
use super::{Chains, Matches, present_codes};
use crate::codes::{Code, with_slice};
use crate::error::{at_most, covers};
use crate::filter::CodeSet;
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::pool::stretches;
use crate::row::NO_ROW;
use crate::{Codes, Error, Isa, Mask, Pool, Result, Scratch};

/// How far ahead of its lookup a key's first row is asked for.
const PREFETCH_ROWS: usize = 48;
/// With more rows for each key, threads would contend for the keys' slots. So each chains its own rows
/// first, and then adds each chain at once.
const CONTENDED_ROWS: usize = 8;
/// The first rows of this many keys stay in the L2 cache, and are read with no prefetching.
const CACHED_KEYS: usize = 1 << 16;

/// A bitmap of the build side's keys, and their rows by rank. A key that is absent costs a bit and
/// a half, so the range of keys may be far larger than their number.
#[derive(Debug)]
pub struct DirectTable {
    set: CodeSet,
    /// For each word of the bitmap, how many keys come before it.
    ranks: Vec<u32>,
    /// The first row of each key by rank, and then one slot that stays empty, for misses.
    firsts: Links,
    rows: usize,
    /// How many rows have been inserted, where they are not chained.
    inserted: AtomicUsize,
    chains: Chains,
}

impl DirectTable {
    /// A table of build rows with these keys, to be probed with codes below their bound.
    pub fn new(isa: Isa, pool: &dyn Pool, keys: Codes<'_>) -> Result<Self> {
        let table = Self::empty(isa, present_codes(pool, keys)?, keys.len())?;
        let parts = stretches(keys.len(), pool.part_len());
        let inserted = pool.map(keys.len(), parts, |rows| {
            table.insert(isa, keys.slice(rows.clone()), rows.start)
        })?;
        inserted.into_iter().collect::<Result<()>>().map(|()| table)
    }

    /// A table for `rows` rows whose keys are those [`present`](present_codes). A caller with
    /// threads of its own then [inserts](Self::insert) the rows.
    pub fn empty(isa: Isa, present: Mask, rows: usize) -> Result<Self> {
        let (words, mut before) = (present.words(), 0);
        let mut ranks = vec![0; words.len()];
        with_lanes!(isa, |_| for (rank, word) in ranks.iter_mut().zip(words) {
            *rank = before;
            before += word.count_ones();
        });
        let set = CodeSet::new(isa, present);
        Ok(Self {
            firsts: Links::new(set.count() + 1),
            rows,
            inserted: AtomicUsize::new(0),
            set,
            ranks,
            chains: Chains::new(rows)?,
        })
    }

    /// Adds the rows from `first_row` on, which have these keys. Threads may add different rows at
    /// the same time.
    ///
    /// A table with no fewer keys than rows expects each row to have a key of its own. If two share
    /// one, the call that adds the last rows fails with [`Error::SurplusKey`].
    pub fn insert(&self, isa: Isa, keys: Codes<'_>, first_row: usize) -> Result<()> {
        covers(self.set.members().len(), keys.bound())?;
        at_most("the number of build rows", first_row.saturating_add(keys.len()), self.rows)?;
        let links = (self.set.count() < self.rows).then(|| self.chains.links());
        with_slice!(keys, |keys| with_lanes!(isa, |_| {
            let slots = keys.iter().map(|key| self.slot(key.index())).zip(first_row..);
            match links {
                None => slots.for_each(|(slot, row)| self.firsts.set(slot, row as u32)),
                Some(links) if self.set.count() * CONTENDED_ROWS < keys.len() => {
                    let mut ends = vec![(NO_ROW, 0); self.set.count() + 1];
                    for (slot, row) in slots {
                        let (first, last) = &mut ends[slot];
                        *last = if *first == NO_ROW { row } else { *last };
                        links.set(row, std::mem::replace(first, row as u32));
                    }
                    for (slot, (first, last)) in
                        ends.into_iter().enumerate().filter(|(_, it)| it.0 != NO_ROW)
                    {
                        links.set(last, self.firsts.swap(slot, first));
                    }
                }
                Some(links) => {
                    slots.for_each(|(slot, row)| links.set(row, self.firsts.swap(slot, row as u32)))
                }
            }
        }));
        // Such a key has taken the slot that every miss reads.
        if self.firsts.get(self.set.count()) != NO_ROW {
            self.firsts.set(self.set.count(), NO_ROW);
            return Err(Error::AbsentKey);
        }
        // One pass at the end finds a row that another overwrote. A swap for each row would cost more.
        let is_last = || self.inserted.fetch_add(keys.len(), AcqRel) + keys.len() == self.rows;
        if links.is_none() && is_last() && !self.firsts.has_all(self.rows) {
            return Err(Error::SurplusKey);
        }
        Ok(())
    }

    /// Finds the matches of a batch of keys.
    pub fn probe<'a>(
        &self,
        scratch: impl Into<Scratch<'a>>,
        keys: Codes<'_>,
        matches: &mut Matches,
    ) -> Result<()> {
        self.probe_in(scratch.into(), keys, matches)
    }

    fn probe_in(&self, scratch: Scratch<'_>, keys: Codes<'_>, matches: &mut Matches) -> Result<()> {
        covers(self.set.members().len(), keys.bound())?;
        if self.set.count() <= CACHED_KEYS {
            return with_slice!(keys, |keys| with_lanes!(scratch.isa, |_| matches.start(
                keys.len(),
                #[inline(always)]
                |row| self.firsts.get(self.slot(keys[row].index()))
            )));
        }
        let slots = with_slice!(keys, |keys| with_lanes!(scratch.isa, |_| {
            scratch.temporary(keys.iter().map(
                #[inline(always)]
                |key| self.slot(key.index()) as u32,
            ))
        }));
        let (firsts, slots) = (&self.firsts, &slots[..]);
        matches.start(slots.len(), |row| {
            firsts.prefetch(slots.get(row + PREFETCH_ROWS).map_or(0, |slot| *slot as usize));
            firsts.get(slots[row] as usize)
        })
    }

    /// The build side's keys.
    pub fn set(&self) -> &CodeSet {
        &self.set
    }

    /// The links between rows of one key.
    pub fn chains(&self) -> &Chains {
        &self.chains
    }

    #[inline(always)]
    fn slot(&self, key: usize) -> usize {
        // The key's own bit comes to the top, with the bits before it below.
        let bits = self.set.members().words()[key / BLOCK] << (BLOCK - 1 - key % BLOCK);
        let rank = (self.ranks[key / BLOCK] + bits.count_ones()).wrapping_sub(1) as usize;
        std::hint::select_unpredictable((bits as i64) < 0, rank, self.set.count())
    }
}
