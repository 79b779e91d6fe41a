//! The join table for sparse and composite keys.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Chains, Matches};
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::memory::{collect, prefetch};
use crate::row::NO_ROW;
use crate::{Isa, Pool, Result};

const EMPTY: u64 = u64::MAX;
const PREFETCH_ROWS: usize = 24;
/// The probes whose slots are all read before any of their keys is.
const STRIP: usize = 256;
/// Nine in ten searches of a full table end within this many slots.
const WINDOW: usize = 4;

/// Open addressing over the distinct keys, filled without locks.
#[derive(Debug)]
pub struct HashTable {
    hasher: WordHasher,
    keys: Vec<u64>,
    /// A tag from the key's hash above its first row, so that a miss seldom reads `keys`. There is
    /// a power of two of them, at most half in use.
    slots: Vec<AtomicU64>,
    chains: Chains,
}

impl HashTable {
    /// A table of build rows with these keys.
    pub fn new(isa: Isa, pool: &dyn Pool, keys: Vec<u64>) -> Result<Self> {
        let chains = Chains::new(pool, keys.len(), false)?;
        let slots = (2 * keys.len()).next_power_of_two().max(2);
        let slots = pool.collect(Isa::SCALAR, slots, |part| part.map(|_| AtomicU64::new(EMPTY)))?;
        let table = Self { hasher: WordHasher::random(), keys, slots, chains };
        pool.for_each_part(table.keys.len(), |rows| table.insert(isa, rows))?;
        Ok(table)
    }

    fn insert(&self, isa: Isa, rows: Range<usize>) {
        let hashes = self.hashes(isa, &self.keys[rows.clone()]);
        for (index, row) in rows.enumerate() {
            let (key, hash) = (self.keys[row], self.hash_and_prefetch(&hashes, index));
            let entry = tag(hash) << 32 | row as u64;
            loop {
                let (slot, seen) = self.find(key, hash);
                self.chains.link(row, seen as u32);
                if slot.compare_exchange(seen, entry, Relaxed, Relaxed).is_ok() {
                    break;
                }
            }
        }
    }

    /// Finds the matches of a batch of keys.
    pub fn probe(&self, isa: Isa, keys: &[u64], matches: &mut Matches) -> Result<()> {
        let hashes = self.hashes(isa, keys);
        let mut candidates = [NO_ROW; STRIP];
        matches.start(keys.len(), |row| {
            if row % STRIP == 0 {
                self.find_candidates(&hashes[row..], &mut candidates);
            }
            let candidate = candidates[row % STRIP];
            let none = candidate == NO_ROW;
            let own = self.keys.get(select_unpredictable(none, 0, candidate) as usize);
            if none | (own == Some(&keys[row])) {
                candidate
            } else {
                self.find(keys[row], hashes[row]).1 as u32
            }
        })
    }

    /// For the first hashes, the row that most likely has the key, whose key this prefetches; or
    /// [`NO_ROW`] if none has it. No branch depends on a slot, as it would be mispredicted.
    fn find_candidates(&self, hashes: &[u64], candidates: &mut [u32; STRIP]) {
        let (slots, last) = (&self.slots[..], self.slots.len() - 1);
        for (index, (hash, candidate)) in hashes.iter().zip(candidates).enumerate() {
            if let Some(ahead) = hashes.get(index + PREFETCH_ROWS) {
                prefetch(slots, self.home(*ahead));
                prefetch(slots, self.home(*ahead) + WINDOW - 1);
            }
            let entry = |step: usize| slots[(self.home(*hash) + step) & last].load(Relaxed);
            // Backwards, so that the first slot that ends a search has the last word.
            let mut row = entry(WINDOW - 1) as u32;
            for entry in (0..WINDOW - 1).rev().map(entry) {
                row = select_unpredictable(entry >> 32 == tag(*hash), entry as u32, row);
                row = select_unpredictable(entry == EMPTY, NO_ROW, row);
            }
            *candidate = row;
            prefetch(&self.keys, select_unpredictable(row == NO_ROW, 0, row) as usize);
        }
    }

    /// The links between rows of one key.
    pub fn chains(&self) -> &Chains {
        &self.chains
    }

    fn hashes(&self, isa: Isa, keys: &[u64]) -> Vec<u64> {
        let hasher = self.hasher;
        with_lanes!(isa, |_| collect(keys.iter().map(move |key| hasher.hash(*key))))
    }

    /// The hash at `index`. Meanwhile fetches a later one's slot and, for a nearer one whose slot
    /// has arrived, the key that it will be checked against.
    #[inline(always)]
    fn hash_and_prefetch(&self, hashes: &[u64], index: usize) -> u64 {
        if let Some(far) = hashes.get(index + 2 * PREFETCH_ROWS) {
            prefetch(&self.slots, self.home(*far));
            let (near, entry) =
                (hashes[index + PREFETCH_ROWS], |hash| self.slots[self.home(hash)].load(Relaxed));
            let row = select_unpredictable(entry(near) >> 32 == tag(near), entry(near) as u32, 0);
            prefetch(&self.keys, row as usize);
        }
        hashes[index]
    }

    /// The slot that holds `key` or would take it, and its entry, whose low half is a row or
    /// [`NO_ROW`].
    #[inline(always)]
    fn find(&self, key: u64, hash: u64) -> (&AtomicU64, u64) {
        let mut at = self.home(hash);
        loop {
            let entry = self.slots[at].load(Relaxed);
            let row = entry as u32;
            if row == NO_ROW || entry >> 32 == tag(hash) && self.keys[row as usize] == key {
                return (&self.slots[at], entry);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> (u64::BITS - self.slots.len().trailing_zeros())) as usize
    }
}

/// The middle of the hash: its lowest bits are poorly mixed, and its highest choose the slot.
#[inline(always)]
fn tag(hash: u64) -> u64 {
    hash >> 12 & u64::from(u32::MAX)
}
