//! A hash table that numbers packed keys in the order they first appear.

use bytemuck::Zeroable;

use crate::bucket::Bucket;
use crate::error::fits_u32;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::memory::{prefetch, prefetch_to_l2, refill};
use crate::{Indices, Isa, Result};

/// While more than one row in this many is a new key, a branch on that would be mispredicted. With
/// fewer, writing to every bucket that is read costs more.
const SELDOM_NEW: usize = 8;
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
    is_settled: bool,
}

impl Default for GroupTable {
    fn default() -> Self {
        Self {
            hasher: WordHasher::random(),
            buckets: Vec::new(),
            keys: Vec::new(),
            homes: Vec::new(),
            is_settled: false,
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
            match self.is_settled {
                true => with_lanes!(isa, |lanes| self.assign_strip::<true>(lanes, keys, found)),
                false => with_lanes!(isa, |lanes| self.assign_strip::<false>(lanes, keys, found)),
            }
            self.is_settled = (self.keys.len() - before) * SELDOM_NEW < keys.len();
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

    #[inline(always)]
    fn assign_strip<const IS_SETTLED: bool>(
        &mut self,
        lanes: impl Lanes,
        keys: &[u64],
        ids: &mut [u32],
    ) {
        let (hasher, buckets) = (self.hasher, &mut self.buckets[..]);
        let (count, first) = (buckets.len(), self.keys.len());
        refill(&mut self.homes, keys.iter().map(move |key| home(hasher, *key, count)));
        self.homes.resize(keys.len() + ROWS_TO_L2, 0);
        self.homes[..ROWS_TO_L2].iter().for_each(|home| prefetch_to_l2(buckets, *home as usize));
        let (spare, mut added) = (&mut self.keys.spare_capacity_mut()[..keys.len()], 0);
        for ((key, id), homes) in keys.iter().zip(ids).zip(self.homes.windows(ROWS_TO_L2 + 1)) {
            prefetch_to_l2(buckets, homes[ROWS_TO_L2] as usize);
            prefetch(buckets, homes[ROWS_TO_L1] as usize);
            let (mut at, new) = (homes[0] as usize, (first + added) as u32);
            *id = loop {
                // SAFETY: `home` and the step below stay under the number of buckets.
                let bucket = unsafe { buckets.get_unchecked_mut(at) };
                if IS_SETTLED && let Some(id) = bucket.find(lanes, *key) {
                    break id;
                }
                if let Some(id) = bucket.find_or_push(lanes, *key, new) {
                    spare[added].write(*key);
                    added += usize::from(id == new);
                    break id;
                }
                at = Bucket::after(at, count);
            };
        }
        // SAFETY: a slot is written before `added` passes it.
        unsafe { self.keys.set_len(first + added) };
    }
}

#[inline(always)]
fn home(hasher: WordHasher, key: u64, buckets: usize) -> u32 {
    Bucket::home((hasher.hash(key) >> 32) as u32, buckets as u32 as usize) as u32
}
