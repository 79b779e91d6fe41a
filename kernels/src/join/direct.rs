//! The join table for codes and dense integers.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::chains::no_rows;
use super::{Chains, Matches, present_codes};
use crate::codes::{Code, with_slice};
use crate::error::covers;
use crate::filter::CodeSet;
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::memory::{collect, prefetch};
use crate::{Codes, Isa, Pool, Result};

const PREFETCH_ROWS: usize = 48;

/// A bitmap of the build side's keys, and their rows by rank. A key that is absent costs a bit and
/// a half, so the range of keys may be far larger than their number.
#[derive(Debug)]
pub struct DirectTable {
    set: CodeSet,
    /// For each word of the bitmap, how many keys come before it.
    ranks: Vec<u32>,
    /// The first row of each key by rank, and then one slot that stays empty, for misses.
    firsts: Vec<AtomicU32>,
    chains: Chains,
}

impl DirectTable {
    /// A table of build rows with these keys, to be probed with codes below their bound.
    pub fn new(isa: Isa, pool: &dyn Pool, keys: Codes<'_>) -> Result<Self> {
        let present = present_codes(pool, keys)?;
        let (words, mut before) = (present.words(), 0);
        let mut ranks = vec![0; words.len()];
        with_lanes!(isa, |_| for (rank, word) in ranks.iter_mut().zip(words) {
            *rank = before;
            before += word.count_ones();
        });
        let set = CodeSet::new(isa, present);
        let chains = Chains::new(pool, keys.len(), set.count() == keys.len())?;
        let table = Self { firsts: no_rows(pool, set.count() + 1)?, set, ranks, chains };
        pool.for_each_part(keys.len(), |rows| table.insert(isa, keys.slice(rows.clone()), rows))?;
        Ok(table)
    }

    fn insert(&self, isa: Isa, keys: Codes<'_>, rows: Range<usize>) {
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
