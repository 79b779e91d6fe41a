//! A hash table that numbers packed keys in the order they first appear.

use bytemuck::Zeroable;

use crate::bucket::Bucket;
use crate::error::fits_u32;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::memory::{prefetch, prefetch_to_l2, refill};
use crate::{Indices, Isa, Result};

/// The table grows past this many keys for each bucket. Up to here, under 3% of keys overflow.
const LOAD: (usize, usize) = (5, 2);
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
    /// A power of two of them, and never all full. A key that finds one full goes to the next.
    buckets: Vec<Bucket>,
    keys: Vec<u64>,
    homes: Vec<u32>,
}

impl Default for GroupTable {
    fn default() -> Self {
        Self {
            hasher: WordHasher::random(),
            buckets: Vec::new(),
            keys: Vec::new(),
            homes: Vec::new(),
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
            with_lanes!(isa, |lanes| self.assign_strip(lanes, keys, found));
        }
        // SAFETY: every id is the position of a key in `self.keys`.
        *unsafe { ids.reset(self.keys.len()) } = found;
        Ok(())
    }

    /// The key of each group, by id.
    pub fn into_keys(self) -> Vec<u64> {
        self.keys
    }

    /// The bytes of the larger table that `more` new keys would make it move to, if any.
    pub fn growth(&self, more: usize) -> usize {
        match self.buckets_for(more) {
            wanted if wanted <= self.buckets.len() => 0,
            wanted => wanted.next_power_of_two() * size_of::<Bucket>(),
        }
    }

    fn buckets_for(&self, more: usize) -> usize {
        (self.keys.len().saturating_add(more).min(u32::MAX as usize) * LOAD.1).div_ceil(LOAD.0)
    }

    /// Makes room for `more` new keys.
    pub fn reserve(&mut self, more: usize) {
        let wanted = self.buckets_for(more);
        if wanted <= self.buckets.len() {
            return;
        }
        let old = std::mem::replace(
            &mut self.buckets,
            vec![Bucket::zeroed(); wanted.next_power_of_two()],
        );
        // A bucket is chosen by the hash's high bits, so this writes the new table front to back.
        for bucket in &old {
            for (key, id) in bucket.entries() {
                let mut at = home(self.hasher, key, self.buckets.len()) as usize;
                while !self.buckets[at].push(key, id) {
                    at = (at + 1) & (self.buckets.len() - 1);
                }
            }
        }
    }

    #[inline(always)]
    fn assign_strip(&mut self, lanes: impl Lanes, keys: &[u64], ids: &mut [u32]) {
        let (hasher, buckets) = (self.hasher, &mut self.buckets[..]);
        let count = buckets.len();
        refill(&mut self.homes, keys.iter().map(move |key| home(hasher, *key, count)));
        self.homes.resize(keys.len() + ROWS_TO_L2, 0);
        self.homes[..ROWS_TO_L2].iter().for_each(|home| prefetch_to_l2(buckets, *home as usize));
        for ((key, id), homes) in keys.iter().zip(ids).zip(self.homes.windows(ROWS_TO_L2 + 1)) {
            prefetch_to_l2(buckets, homes[ROWS_TO_L2] as usize);
            prefetch(buckets, homes[ROWS_TO_L1] as usize);
            let mut at = homes[0] as usize;
            *id = loop {
                // SAFETY: `home` and the step below stay under the number of buckets.
                let bucket = unsafe { buckets.get_unchecked_mut(at) };
                if let Some(id) = bucket.find(lanes, *key) {
                    break id;
                }
                let new = self.keys.len() as u32;
                if bucket.push(*key, new) {
                    self.keys.push(*key);
                    break new;
                }
                at = (at + 1) & (count - 1);
            };
        }
    }
}

#[inline(always)]
fn home(hasher: WordHasher, key: u64, buckets: usize) -> u32 {
    (hasher.hash(key) >> 32 >> (32 - buckets.trailing_zeros())) as u32
}
