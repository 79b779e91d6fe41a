//! The bucket of the hash tables for groups and joins: a cache line of five keys, each with an id.
//!
//! The tables use open addressing, with linear probing by buckets. A key and its id share a line, so
//! a lookup is one cache miss, and a vector comparison of the whole line finds the slot. A bucket
//! records whether it has overflowed, so most misses end at the first one. Nothing is ever removed,
//! and zeroed memory is an empty table.
//!
//! The primary-key indexes have a `TaggedBucket` instead. They look up one key at a time, outside
//! `with_lanes!` and so without wide vectors, and they remove keys. Here keys come in batches, and
//! tags would only be more to compute and to store.

use bytemuck::Zeroable;

use crate::lanes::Lanes;

const SLOTS: usize = 5;

/// The slots in use come first.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Bucket {
    keys: [u64; SLOTS],
    ids: [u32; SLOTS],
    used: u16,
    /// Whether a key has found it full: 0 or 1.
    overflowed: u16,
}

// SAFETY: the fields are integers, for which zero is valid.
unsafe impl Zeroable for Bucket {}

impl Bucket {
    /// The id of the first slot that holds `key`, by one comparison of the whole line.
    #[inline(always)]
    pub(crate) fn find(&self, lanes: impl Lanes, key: u64) -> Option<u32> {
        let slot = self.slot(lanes, key);
        if slot >= self.used as usize {
            return None;
        }
        // SAFETY: `used` is at most `SLOTS`.
        Some(unsafe { *self.ids.get_unchecked(slot) })
    }

    /// The same with no branch, for keys that hit and miss at random.
    #[inline(always)]
    pub(crate) fn find_or(&self, lanes: impl Lanes, key: u64, missing: u32) -> u32 {
        let slot = self.slot(lanes, key);
        std::hint::select_unpredictable(
            slot < self.used as usize,
            self.ids[slot.min(SLOTS - 1)],
            missing,
        )
    }

    #[inline(always)]
    pub(crate) fn find_mut(&mut self, lanes: impl Lanes, key: u64) -> Option<&mut u32> {
        let slot = self.slot(lanes, key);
        self.ids[..self.used as usize].get_mut(slot)
    }

    /// Unused slots and the ids come after the used keys, so a match past those is a miss.
    #[inline(always)]
    fn slot(&self, lanes: impl Lanes, key: u64) -> usize {
        // SAFETY: the fields are integers, and fill all 64 bytes with no padding.
        lanes.find_word(unsafe { &*std::ptr::from_ref(self).cast::<[u64; 8]>() }, key)
    }

    /// Whether a key that belongs here may be in a later bucket.
    #[inline(always)]
    pub(crate) fn has_overflowed(&self) -> bool {
        self.overflowed != 0
    }

    /// Whether there was room.
    #[inline(always)]
    pub(crate) fn push(&mut self, key: u64, id: u32) -> bool {
        let slot = self.used as usize;
        if slot < SLOTS {
            (self.keys[slot], self.ids[slot]) = (key, id);
            self.used += 1;
        } else {
            self.overflowed = 1;
        }
        slot < SLOTS
    }

    /// Where a key with these bits of a hash belongs, among `len` buckets. Greater bits give a
    /// later place.
    #[inline(always)]
    pub(crate) fn home(bits: u32, len: usize) -> usize {
        ((u64::from(bits) * len as u64) >> 32) as usize
    }

    /// Where a key goes that finds the bucket `at` full.
    #[inline(always)]
    pub(crate) fn after(at: usize, len: usize) -> usize {
        if at + 1 == len { 0 } else { at + 1 }
    }

    /// How many buckets this many keys need. At 2.5 keys each, under 3% of keys overflow.
    pub(crate) fn needed(keys: usize) -> usize {
        keys.saturating_mul(2) / SLOTS + 1
    }

    /// The key and id of each used slot, in order.
    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u64, u32)> {
        self.keys.iter().copied().zip(self.ids.iter().copied()).take(self.used as usize)
    }
}
