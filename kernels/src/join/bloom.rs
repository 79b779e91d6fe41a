//! An approximate set of keys, small enough to stay in the cache while a scan tests it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::same_length;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::{Blocks, Lanes, block_of};
use crate::mask::Mask;
use crate::{Isa, Pool, Result};

/// With three bits for each key, at most about 1.5% of absent keys pass.
const KEYS_PER_WORD: usize = 5;

/// A Bloom filter that keeps all of a key's bits in one word.
#[derive(Clone, Debug)]
pub struct Bloom {
    hasher: WordHasher,
    /// A power of two of them.
    words: Vec<u64>,
}

impl Bloom {
    /// A filter that passes all of `keys`.
    pub fn new(pool: &dyn Pool, keys: &[u64]) -> Result<Self> {
        let hasher = WordHasher::random();
        let len = keys.len().div_ceil(KEYS_PER_WORD).next_power_of_two().max(2);
        let words = pool.collect(Isa::SCALAR, len, |part| part.map(|_| AtomicU64::new(0)))?;
        pool.for_each_part(keys.len(), |rows| {
            for hash in keys[rows].iter().map(|key| hasher.hash(*key)) {
                let word = &words[index(hash, len)];
                // Threads would fight over the line of a key that repeats.
                if bits(hash) & !word.load(Relaxed) != 0 {
                    word.fetch_or(bits(hash), Relaxed);
                }
            }
        })?;
        Ok(Self { hasher, words: words.into_iter().map(AtomicU64::into_inner).collect() })
    }

    /// Drops most rows whose key is absent, and none whose key is present.
    pub fn keep_likely(&self, isa: Isa, keys: &[u64], mask: &mut Mask) -> Result<()> {
        same_length(keys.len(), mask.len())?;
        let blocks = Blocks::new(keys);
        with_lanes!(isa, |lanes| mask.refine(
            lanes,
            #[inline(always)]
            |block, _| {
                let block = blocks.get(block);
                let hashes = block_of(|row| self.hasher.hash(block[row]));
                // SAFETY: an index has only as many bits as the number of words has zeros.
                let words = block_of(|row| unsafe {
                    *self.words.get_unchecked(index(hashes[row], self.words.len()))
                });
                lanes.mask_where(|row| bits(hashes[row]) & !words[row] == 0)
            }
        ));
        Ok(())
    }
}

#[inline(always)]
fn index(hash: u64, words: usize) -> usize {
    (hash >> (u64::BITS - words.trailing_zeros())) as usize
}

#[inline(always)]
fn bits(hash: u64) -> u64 {
    1 << (hash >> 18 & 63) | 1 << (hash >> 24 & 63) | 1 << (hash >> 30 & 63)
}
