//! The rows of sparse words, in cache-line buckets. Several entries may have the same word.
//!
//! A word's hash picks its home bucket, and an entry lies past a bucket only while that one is
//! full. Removal keeps this true by moving entries back, so there are no tombstones.
//!
//! A table that is too large for the cache has a 32-bit Bloom filter beside each bucket, of the words
//! whose home it is. The filters are a sixteenth of the buckets' size, so most misses end in the
//! cache. A hit does not wait for its filter: the CPU predicts the branch, and fetches both at once.

use super::bucket::{TaggedBucket, Tags};
use super::growth::Growth;
use crate::Isa;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::prefetch::prefetch;
use crate::row::NO_ROW;

/// Entries for each bucket in a new table, and in a full one. Of five slots, these leave 1% and
/// 4.5% of entries away from home.
const NEW_LOAD: usize = 2;
const FULL_LOAD: usize = 3;
/// Up to this many buckets, 8 MiB, there are no filters. They would cost a hit a seventh more time,
/// to spare a miss a line that is in the cache.
const UNFILTERED_BUCKETS: usize = 1 << 17;
/// How far ahead of its search a word's bucket is asked for.
const PREFETCH_WORDS: usize = 32;

/// A row, unless it is the mark for none.
#[inline(always)]
pub(super) fn found(row: u32) -> Option<u32> {
    (row != NO_ROW).then_some(row)
}

#[derive(Clone, Debug)]
pub(super) struct Buckets {
    isa: Isa,
    hasher: Hasher,
    /// At least one, fewer than 2³², and never all full.
    buckets: Vec<TaggedBucket>,
    /// One for each bucket, or none. A word clears its bits, which saves a lookup an instruction.
    filters: Vec<u32>,
}

/// Where an entry lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    bucket: usize,
    slot: usize,
}

impl Buckets {
    /// The smallest table.
    pub(super) fn new(isa: Isa) -> Self {
        Self {
            isa,
            hasher: Hasher::random(),
            buckets: vec![TaggedBucket::EMPTY],
            filters: Vec::new(),
        }
    }

    /// A copy with ample room for `entries`, which is no fewer than it has and fits a `u32`.
    pub(super) fn grown<E>(&self, entries: usize, growth: &mut Growth<E>) -> Result<Self, E> {
        let count = entries / NEW_LOAD + 1;
        let buckets = growth.filled(TaggedBucket::EMPTY, count)?;
        let filters =
            growth.filled(u32::MAX, if count > UNFILTERED_BUCKETS { count } else { 0 })?;
        let mut grown = Self { buckets, filters, ..*self };
        // Homes rise with the hash, so under the same seed this writes front to back.
        self.for_each(growth, |word, row| grown.push(word, row))?;
        Ok(grown)
    }

    pub(super) fn copy<E>(&self, growth: &mut Growth<E>) -> Result<Self, E> {
        let (buckets, filters) = (growth.copy(&self.buckets)?, growth.copy(&self.filters)?);
        Ok(Self { buckets, filters, ..*self })
    }

    /// How many entries the caller may [`push`](Self::push) in all.
    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * FULL_LOAD
    }

    /// The row of the first entry with this word, or [`NO_ROW`].
    #[inline(always)]
    pub(super) fn first(&self, word: u64) -> u32 {
        let hash = self.hasher.hash(word);
        if self.likely_home(hash).is_none() {
            return NO_ROW;
        }
        // This needs no `with_lanes!`, whose call would add a quarter to a cached hit.
        self.first_from(word, hash)
    }

    #[inline(always)]
    fn first_from(&self, word: u64, hash: u64) -> u32 {
        let home = self.home(hash);
        // SAFETY: a home is below the number of buckets.
        let bucket = unsafe { self.buckets.get_unchecked(home) };
        bucket.row(word, tags(hash)).unwrap_or_else(|| self.scan_from(home, word))
    }

    /// [`first`](Self::first) for each word.
    pub(super) fn first_batch(&self, words: &[u64], rows: &mut [u32]) {
        with_lanes!(self.isa, |_| self.search_batch(words, rows));
    }

    #[inline(always)]
    fn search_batch(&self, words: &[u64], rows: &mut [u32]) {
        let mut hashes = [0; PREFETCH_WORDS];
        for (hash, word) in hashes.iter_mut().zip(words) {
            *hash = self.hash_ahead(*word);
        }
        for (index, (word, row)) in words.iter().zip(rows).enumerate() {
            let hash = hashes[index % PREFETCH_WORDS];
            if let Some(ahead) = words.get(index + PREFETCH_WORDS) {
                hashes[index % PREFETCH_WORDS] = self.hash_ahead(*ahead);
            }
            *row = self.first_from(*word, hash);
        }
    }

    /// Asks for the lines that a search for the word, or its insertion, will read.
    #[inline]
    pub(super) fn prefetch(&self, word: u64) {
        let home = self.home_of(word);
        prefetch(&self.buckets, home);
        prefetch(&self.filters, home);
    }

    /// The hash of a word whose bucket will soon be searched.
    #[inline(always)]
    fn hash_ahead(&self, word: u64) -> u64 {
        let hash = self.hasher.hash(word);
        prefetch(&self.buckets, self.home(hash));
        hash
    }

    /// For the words that their tags do not find: under 2% of those in a new table.
    #[cold]
    #[inline(never)]
    fn scan_from(&self, mut bucket: usize, word: u64) -> u32 {
        loop {
            match (self.buckets[bucket].scan(word), self.overflow(bucket)) {
                (NO_ROW, Some(next)) => bucket = next,
                (row, _) => return row,
            }
        }
    }

    /// The first entry with this word whose row is `wanted`.
    #[inline]
    pub(super) fn find(
        &self,
        word: u64,
        mut wanted: impl FnMut(u32) -> bool,
    ) -> Option<(Place, u32)> {
        let mut bucket = self.likely_home(self.hasher.hash(word))?;
        loop {
            for (slot, (own, row)) in self.buckets[bucket].entries().enumerate() {
                if own == word && wanted(row) {
                    return Some((Place { bucket, slot }, row));
                }
            }
            bucket = self.overflow(bucket)?;
        }
    }

    /// Adds an entry to a table that holds fewer than its capacity.
    #[inline(always)]
    pub(super) fn push(&mut self, word: u64, row: u32) {
        let hash = self.hasher.hash(word);
        let mut at = self.home(hash);
        if let Some(filter) = self.filters.get_mut(at) {
            *filter &= !filter_bits(hash);
        }
        while !self.buckets[at].push(word, tags(hash), row) {
            at = self.after(at);
        }
    }

    /// Replaces and returns the row that [`find`](Self::find) gives, or else pushes an entry.
    pub(super) fn insert(
        &mut self,
        word: u64,
        row: u32,
        wanted: impl FnMut(u32) -> bool,
    ) -> Option<u32> {
        // This shows a word to be new with fewer wrong predictions than `find`.
        if self.first_from(word, self.hasher.hash(word)) == NO_ROW {
            self.push(word, row);
            return None;
        }
        let entry = self.find(word, wanted);
        match entry {
            Some((place, _)) => self.buckets[place.bucket].set_row(place.slot, row),
            None => self.push(word, row),
        }
        entry.map(|(_, old)| old)
    }

    /// Removes the entry that [`find`](Self::find) gives, and returns its row.
    pub(super) fn remove(&mut self, word: u64, wanted: impl FnMut(u32) -> bool) -> Option<u32> {
        let (place, row) = self.find(word, wanted)?;
        self.vacate(place);
        Some(row)
    }

    fn vacate(&mut self, place: Place) {
        let (mut hole, mut next) = (place.bucket, self.overflow(place.bucket));
        let hasher = self.hasher;
        let tags_of = |word| tags(hasher.hash(word));
        let (word, _) = self.buckets[hole].swap_remove(place.slot, tags_of);
        while let Some(at) = next {
            next = self.overflow(at);
            let behind = |bucket: usize| (at + self.buckets.len() - bucket) % self.buckets.len();
            let passed_hole = |(word, _)| behind(self.home_of(word)) >= behind(hole);
            let slot = self.buckets[at].entries().position(passed_hole);
            if let Some(slot) = slot {
                let (word, row) = self.buckets[at].swap_remove(slot, tags_of);
                self.buckets[hole].push(word, tags_of(word), row);
                hole = at;
            }
        }
        if !self.filters.is_empty() {
            self.rebuild_filter(self.home_of(word));
        }
    }

    fn rebuild_filter(&mut self, home: usize) {
        self.filters[home] = std::iter::successors(Some(home), |at| self.overflow(*at))
            .flat_map(|at| self.buckets[at].entries())
            .map(|(word, _)| self.hasher.hash(word))
            .filter(|hash| self.home(*hash) == home)
            .fold(u32::MAX, |filter, hash| filter & !filter_bits(hash));
    }

    /// Visits each word and its row.
    pub(super) fn for_each<E>(
        &self,
        growth: &mut Growth<E>,
        mut visit: impl FnMut(u64, u32),
    ) -> Result<(), E> {
        growth.read(&self.buckets, |_, buckets| {
            buckets.iter().flat_map(TaggedBucket::entries).for_each(|(word, row)| visit(word, row));
        })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..]) + size_of_val(&self.filters[..])
    }

    /// A word's home, unless the filter shows that it is absent.
    #[inline(always)]
    fn likely_home(&self, hash: u64) -> Option<usize> {
        let home = self.home(hash);
        self.filters.get(home).is_none_or(|filter| filter_bits(hash) & filter == 0).then_some(home)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn home_of(&self, word: u64) -> usize {
        self.home(self.hasher.hash(word))
    }

    /// The next bucket, if entries may have spilled into it.
    #[inline]
    fn overflow(&self, bucket: usize) -> Option<usize> {
        self.buckets[bucket].is_full().then(|| self.after(bucket))
    }

    #[inline]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }
}

/// A seeded hash of a word. It is for one word at a time, and so can fold a 128-bit product, which
/// mixes all 64 bits in few instructions. Without the second product, keys with some strides cluster.
/// [`WordHasher`] is for batches: it vectorizes, but mixes only the high bits, and tags need the low.
#[derive(Clone, Copy, Debug)]
struct Hasher {
    seed: u64,
}

impl Hasher {
    fn random() -> Self {
        Self { seed: WordHasher::random().hash(0) }
    }

    #[inline(always)]
    fn hash(self, word: u64) -> u64 {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let product = u128::from(word ^ self.seed) * u128::from(ODD);
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(ODD)
    }
}

/// The half of the hash that does not pick the home.
#[inline(always)]
fn tags(hash: u64) -> Tags {
    (hash as u32).to_le_bytes()
}

/// Four bits of 32, from a part of the hash that does not pick the home. One load from a table
/// takes the place of four shifts.
#[inline(always)]
fn filter_bits(hash: u64) -> u32 {
    const PATTERNS: &[u32; 256] = &{
        let (mut patterns, mut index, mut random) = ([0_u32; 256], 0, 1_u64);
        while index < patterns.len() {
            random = random.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
            patterns[index] |= 1 << (random >> 59);
            index += (patterns[index].count_ones() == 4) as usize;
        }
        patterns
    };
    PATTERNS[usize::from(hash as u8)]
}
