//! The join table for codes and dense integers.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Chains, Matches};
use crate::aggregate::mark_present;
use crate::codes::{Code, with_slice};
use crate::error::covers;
use crate::filter::CodeSet;
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::mask::Mask;
use crate::memory::{collect, prefetch};
use crate::row::NO_ROW;
use crate::{CodeBuffer, Codes, Isa, Result};

const PREFETCH_ROWS: usize = 48;

/// A bitmap of the build side's keys, and their rows by rank. A key that is absent costs a bit and
/// a half, so the range of keys may be far larger than their number.
#[derive(Debug)]
pub struct DirectTable {
    keys: CodeBuffer,
    set: CodeSet,
    /// For each word of the bitmap, how many keys come before it.
    ranks: Vec<u32>,
    /// The first row of each key by rank, and then one slot that stays empty, for misses.
    firsts: Vec<AtomicU32>,
    chains: Chains,
}

impl DirectTable {
    /// A table for build rows with these keys, to be probed with codes below `bound`. Its
    /// [`set`](Self::set) is ready at once; the rows are then [`insert`](Self::insert)ed.
    pub fn new(isa: Isa, keys: CodeBuffer, bound: usize) -> Result<Self> {
        let mut present =
            Mask::none(keys.codes().with_bound(isa, bound.max(keys.codes().bound()))?.bound());
        mark_present(keys.codes(), &mut present)?;
        let (words, mut before) = (present.words(), 0);
        let mut ranks = vec![0; words.len()];
        with_lanes!(isa, |_| for (rank, word) in ranks.iter_mut().zip(words) {
            *rank = before;
            before += word.count_ones();
        });
        let set = CodeSet::new(isa, present);
        let chains = Chains::new(keys.codes().len(), set.count() == keys.codes().len())?;
        let firsts = (0..=set.count()).map(|_| AtomicU32::new(NO_ROW)).collect();
        Ok(Self { keys, set, ranks, firsts, chains })
    }

    /// Inserts these build rows. Each row is inserted once, by any thread.
    pub fn insert(&self, isa: Isa, rows: Range<usize>) {
        let keys = self.keys.codes().slice(rows.clone());
        with_slice!(keys, |keys| with_lanes!(isa, |_| for (key, row) in keys.iter().zip(rows) {
            let first = &self.firsts[self.slot(key.index())];
            if self.chains.is_unique() {
                first.store(row as u32, Relaxed);
            } else {
                self.chains.link(row, first.swap(row as u32, Relaxed));
            }
        }));
    }

    /// Finds the matches of a batch of keys.
    pub fn probe(&self, isa: Isa, keys: Codes<'_>, matches: &mut Matches) -> Result<()> {
        covers(self.set.members().len(), keys.bound())?;
        let slots = with_slice!(keys, |keys| with_lanes!(isa, |_| {
            collect(keys.iter().map(
                #[inline(always)]
                |key| self.slot(key.index()) as u32,
            ))
        }));
        let firsts = &self.firsts[..];
        matches.start(slots.len(), |row| {
            prefetch(firsts, slots.get(row + PREFETCH_ROWS).map_or(0, |slot| *slot as usize));
            firsts[slots[row] as usize].load(Relaxed)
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
        std::hint::select_unpredictable((bits as i64) < 0, rank, self.firsts.len() - 1)
    }
}
