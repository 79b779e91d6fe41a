//! The hash table of a hash aggregation, which numbers packed keys in the order they first appear.
//!
//! It holds only keys and their ids. The accumulators are arrays indexed by id, so one table serves
//! any aggregates, and growing it moves none of them. Keys are taken a strip at a time. The table
//! first makes room for the whole strip, so that the loop never has to grow it. It then hashes the
//! strip in vectors, and prefetches each bucket some rows before its search.
//!
//! Whether a key is new is a branch, which is mispredicted where new and known keys are mixed. So the
//! last strip decides between one loop that inserts, and a pass with no branch that comes before it.

use bytemuck::Zeroable;

use crate::bucket::Bucket;
use crate::error::fits_u32;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::mask::set_bits;
use crate::memory::refill;
use crate::prefetch::{prefetch, prefetch_to_l2};
use crate::row::NO_ROW;
use crate::{Indices, Isa, Result};

/// A branch is predicted well if it goes the other way once in this many times at most.
const SELDOM: usize = 16;
/// The rows that are hashed together, and for which the table makes room in advance.
const STRIP: usize = 1024;
/// A bucket is fetched in two steps, since the L2 cache can wait for more lines than the L1. On
/// Zen 4 that takes a third off a query with 262,144 even groups, and little off a million skewed ones.
const ROWS_TO_L2: usize = 96;
const ROWS_TO_L1: usize = 8;

/// Gives each distinct key the next group id.
#[derive(Clone, Debug)]
pub struct GroupTable {
    hasher: WordHasher,
    /// Never all full. A key that finds one full goes to the next.
    buckets: Vec<Bucket>,
    keys: Vec<u64>,
    homes: Vec<u32>,
    /// Whether nearly all of the last strip's keys were new, or nearly none.
    is_predictable: bool,
}

impl Default for GroupTable {
    fn default() -> Self {
        Self {
            hasher: WordHasher::random(),
            buckets: Vec::new(),
            keys: Vec::new(),
            homes: Vec::new(),
            is_predictable: true,
        }
    }
}

impl GroupTable {
    /// The key of each group, by id.
    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..]) + self.keys.capacity() * size_of::<u64>()
    }

    /// Finds each key's group id, and makes one for a key that is new.
    pub fn assign(&mut self, isa: Isa, keys: &[u64], ids: &mut Indices) -> Result<()> {
        fits_u32("the number of groups", self.keys.len() + keys.len())?;
        let mut found = std::mem::take(ids).into_vec();
        found.resize(keys.len(), 0);
        for (keys, found) in keys.chunks(STRIP).zip(found.chunks_mut(STRIP)) {
            self.reserve(keys.len());
            let before = self.keys.len();
            with_lanes!(isa, |lanes| self.assign_strip(lanes, keys, found));
            let new = self.keys.len() - before;
            self.is_predictable = new.min(keys.len() - new) * SELDOM <= keys.len();
        }
        // SAFETY: every id is the position of a key in `self.keys`.
        *unsafe { ids.reset(self.keys.len()) } = found;
        Ok(())
    }

    /// The key of each group, by id.
    pub fn into_keys(self) -> Vec<u64> {
        self.keys
    }

    /// How many keys it has room for.
    pub fn capacity(&self) -> usize {
        self.keys.capacity()
    }

    /// The bytes of the larger table that `more` new keys would make it move to, if any.
    pub fn growth(&self, more: usize) -> usize {
        let room = self.room_for(more);
        room.map_or(0, |keys| Bucket::needed(keys) * size_of::<Bucket>() + keys * size_of::<u64>())
    }

    /// The capacity that it needs for `more` new keys, unless it has it.
    fn room_for(&self, more: usize) -> Option<usize> {
        let wanted = self.keys.len().saturating_add(more);
        let has_room = wanted <= self.capacity() && Bucket::needed(wanted) <= self.buckets.len();
        (!has_room).then(|| wanted.max(2 * self.capacity()).min(u32::MAX as usize))
    }

    /// Makes room for `more` new keys.
    pub fn reserve(&mut self, more: usize) {
        let Some(room) = self.room_for(more) else { return };
        self.keys.reserve_exact(room - self.keys.len());
        let count = Bucket::needed(room);
        let old = std::mem::replace(&mut self.buckets, vec![Bucket::zeroed(); count]);
        // A bucket is chosen by the hash's high bits, so this writes the new table front to back.
        for bucket in &old {
            for (key, id) in bucket.entries() {
                let mut at = home(self.hasher, key, count) as usize;
                while !self.buckets[at].push(key, id) {
                    at = Bucket::after(at, count);
                }
            }
        }
    }

    /// Where new and known keys are mixed, a first pass finds the known ones with no branch, and only
    /// the others take the loop that inserts.
    #[inline(always)]
    fn assign_strip(&mut self, lanes: impl Lanes, keys: &[u64], ids: &mut [u32]) {
        let Self { hasher, buckets, keys: known, homes, is_predictable } = self;
        let (hasher, count, buckets) = (*hasher, buckets.len(), &mut buckets[..]);
        refill(homes, keys.iter().map(move |key| home(hasher, *key, count)));
        homes.resize(keys.len() + ROWS_TO_L2, 0);
        homes[..ROWS_TO_L2].iter().for_each(|home| prefetch_to_l2(buckets, *home as usize));
        let rows = keys.iter().zip(&mut *ids).zip(homes.windows(ROWS_TO_L2 + 1));
        if *is_predictable {
            for ((key, id), homes) in rows {
                fetch_ahead(buckets, homes);
                // SAFETY: `home` stays under the number of buckets.
                *id = unsafe { insert(lanes, (buckets, known), homes[0], *key) };
            }
            return;
        }
        for ((key, id), homes) in rows {
            fetch_ahead(buckets, homes);
            *id = buckets[homes[0] as usize].find_or(lanes, *key, NO_ROW);
        }
        for (block, ids) in ids.chunks_mut(BLOCK).enumerate() {
            let found = Blocks::new(ids);
            let found = found.get(0);
            for row in set_bits(lanes.mask_where(
                #[inline(always)]
                |row| found[row] == NO_ROW,
            )) {
                let at = block * BLOCK + row;
                // SAFETY: as above.
                ids[row] = unsafe { insert(lanes, (buckets, known), homes[at], keys[at]) };
            }
        }
    }
}

#[inline(always)]
fn fetch_ahead(buckets: &[Bucket], homes: &[u32]) {
    prefetch_to_l2(buckets, homes[ROWS_TO_L2] as usize);
    prefetch(buckets, homes[ROWS_TO_L1] as usize);
}

/// The key's id, which is the next if it is new.
///
/// # Safety
/// `home` is under the number of buckets.
#[inline(always)]
unsafe fn insert(
    lanes: impl Lanes,
    (buckets, keys): (&mut [Bucket], &mut Vec<u64>),
    home: u32,
    key: u64,
) -> u32 {
    let (mut at, count, new) = (home as usize, buckets.len(), keys.len() as u32);
    loop {
        // SAFETY: the step below stays under the number of buckets too.
        let bucket = unsafe { buckets.get_unchecked_mut(at) };
        if let Some(id) = bucket.find(lanes, key) {
            return id;
        }
        if bucket.push(key, new) {
            keys.push(key);
            return new;
        }
        at = Bucket::after(at, count);
    }
}

#[inline(always)]
fn home(hasher: WordHasher, key: u64, buckets: usize) -> u32 {
    Bucket::home((hasher.hash(key) >> 32) as u32, buckets as u32 as usize) as u32
}
