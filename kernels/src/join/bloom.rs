//! A register-blocked Bloom filter: the runtime filter that a hash join gives its probe side's scan.
//!
//! The high bits of a key's hash pick one word, and three other fields of it pick bits in that word.
//! So a test is one load and one comparison, where a classic Bloom filter takes a cache miss for each
//! bit. The price is a few more false positives for its size. A block of rows is hashed, loaded and
//! tested in three loops, so that the first and the last can be vector code.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::same_length;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::{Lanes, block_of};
use crate::mask::Mask;
use crate::prefetch::prefetch;
use crate::{Isa, Pool, Result};

/// How far ahead of its insertion a key's word is asked for.
const PREFETCH_ROWS: usize = 16;
/// With three bits for each key, at most about 1.5% of absent keys pass.
const KEYS_PER_WORD: usize = 5;

/// A Bloom filter that keeps all of a key's bits in one word.
#[derive(Debug)]
pub struct Bloom {
    hasher: WordHasher,
    /// A power of two of them.
    words: Box<[AtomicU64]>,
}

impl Clone for Bloom {
    fn clone(&self) -> Self {
        let words = self.words.iter().map(|word| word.load(Relaxed).into());
        Self { hasher: self.hasher, words: words.collect() }
    }
}

impl Bloom {
    /// A filter that passes all of `keys`.
    pub fn new(pool: &dyn Pool, keys: &[u64]) -> Result<Self> {
        let bloom = Self::empty(keys.len());
        pool.for_each_part(keys.len(), |rows| bloom.insert(&keys[rows]))?;
        Ok(bloom)
    }

    /// A filter with room for this many keys, which passes none yet.
    pub fn empty(keys: usize) -> Self {
        let words = Box::new_zeroed_slice(Self::bytes_for(keys) / size_of::<u64>());
        // SAFETY: zero is a valid `AtomicU64`.
        Self { hasher: WordHasher::random(), words: unsafe { words.assume_init() } }
    }

    /// The memory that a filter of this many keys takes.
    pub fn bytes_for(keys: usize) -> usize {
        // No join has more rows, and the size must not wrap: probes index without a check.
        let keys = keys.min(u32::MAX as usize);
        keys.div_ceil(KEYS_PER_WORD).next_power_of_two().max(2) * size_of::<u64>()
    }

    /// Makes it pass these keys too. Threads may insert at the same time.
    pub fn insert(&self, keys: &[u64]) {
        for (row, hash) in keys.iter().map(|key| self.hasher.hash(*key)).enumerate() {
            // An atomic write waits for its line, and nothing after it starts meanwhile.
            if let Some(coming) = keys.get(row + PREFETCH_ROWS) {
                prefetch(&self.words, index(self.hasher.hash(*coming), self.words.len()));
            }
            let word = &self.words[index(hash, self.words.len())];
            // Threads would fight over the line of a key that repeats.
            if bits(hash) & !word.load(Relaxed) != 0 {
                word.fetch_or(bits(hash), Relaxed);
            }
        }
    }

    /// Drops most rows whose key is absent, and none whose key is present.
    pub fn keep_likely(&self, isa: Isa, keys: &[u64], mask: &mut Mask) -> Result<()> {
        same_length(keys.len(), mask.len())?;
        with_lanes!(isa, |lanes| mask.refine_blocks(
            lanes,
            keys,
            #[inline(always)]
            |_, block| {
                let hashes = block_of(
                    #[inline(always)]
                    |row| self.hasher.hash(block[row]),
                );
                // SAFETY: an index has only as many bits as the number of words has zeros.
                let words = block_of(
                    #[inline(always)]
                    |row| unsafe {
                        self.words.get_unchecked(index(hashes[row], self.words.len())).load(Relaxed)
                    },
                );
                lanes.mask_where(
                    #[inline(always)]
                    |row| bits(hashes[row]) & !words[row] == 0,
                )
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
