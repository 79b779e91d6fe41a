//! The rows of sparse words, in cache-line buckets. Several entries may have the same word.
//!
//! A word's hash picks its home bucket, and an entry lies past a bucket only while that one is
//! full. Removal keeps this true by moving entries back, so there are no tombstones.
//!
//! Beside each bucket is a 32-bit Bloom filter of the words whose home it is. The filters are a
//! sixteenth of the buckets' size, so most misses end in the cache, before any dispatch. A hit does
//! not wait for its filter: the CPU predicts the branch, and fetches both at once.

use super::bucket::Bucket;
use super::growth::Growth;
use crate::Isa;
use crate::hash::WordHasher;
#[cfg(target_arch = "x86_64")]
use crate::isa::Token;
use crate::isa::with_lanes;
use crate::lanes::{Lanes, Scalar};
use crate::memory::prefetch;
use crate::row::NO_ROW;

/// Entries for each bucket in a new table, and in a full one. Of five slots, these leave 1% and
/// 4.5% of entries away from home.
const NEW_LOAD: usize = 2;
const FULL_LOAD: usize = 3;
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
    hasher: WordHasher,
    /// At least one, fewer than 2³², and never all full.
    buckets: Vec<Bucket>,
    /// One for each bucket.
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
        Self { isa, hasher: WordHasher::random(), buckets: vec![Bucket::EMPTY], filters: vec![0] }
    }

    /// A copy with ample room for `entries`, which is no fewer than it has and fits a `u32`.
    pub(super) fn grown<E>(&self, entries: usize, growth: &mut Growth<E>) -> Result<Self, E> {
        let count = entries / NEW_LOAD + 1;
        let (buckets, filters) = (growth.filled(Bucket::EMPTY, count)?, growth.filled(0, count)?);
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
        let Some(home) = self.likely_home(hash) else { return NO_ROW };
        // SAFETY: a home is below the number of buckets.
        let bucket = unsafe { self.buckets.get_unchecked(home) };
        // `find_byte` needs no `vectorize`, whose call would add a quarter to a cached hit.
        match self.isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(lanes) => self.first_from(lanes, bucket, word, hash),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(lanes) => self.first_from(lanes, bucket, word, hash),
            _ => self.first_from(Scalar, bucket, word, hash),
        }
    }

    #[inline(always)]
    fn first_from(&self, lanes: impl Lanes, home: &Bucket, word: u64, hash: u64) -> u32 {
        let slot = lanes.find_byte(home.tags(), tag(hash));
        home.row_at(slot, word).unwrap_or_else(|| self.first_past(word))
    }

    /// [`first`](Self::first) for each word.
    pub(super) fn first_batch(&self, words: &[u64], rows: &mut [u32]) {
        with_lanes!(self.isa, |lanes| self.search_batch(lanes, words, rows));
    }

    #[inline(always)]
    fn search_batch(&self, lanes: impl Lanes, words: &[u64], rows: &mut [u32]) {
        let mut hashes = [0; PREFETCH_WORDS];
        for (hash, word) in hashes.iter_mut().zip(words) {
            *hash = self.hash_ahead(*word);
        }
        for (index, (word, row)) in words.iter().zip(rows).enumerate() {
            let hash = hashes[index % PREFETCH_WORDS];
            if let Some(ahead) = words.get(index + PREFETCH_WORDS) {
                hashes[index % PREFETCH_WORDS] = self.hash_ahead(*ahead);
            }
            *row = self.first_from(lanes, &self.buckets[self.home(hash)], *word, hash);
        }
    }

    /// The hash of a word whose bucket will soon be searched.
    #[inline(always)]
    fn hash_ahead(&self, word: u64) -> u64 {
        let hash = self.hasher.hash(word);
        prefetch(&self.buckets, self.home(hash));
        hash
    }

    #[cold]
    #[inline(never)]
    fn first_past(&self, word: u64) -> u32 {
        self.find(word, |_| true).map_or(NO_ROW, |(_, row)| row)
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
    pub(super) fn push(&mut self, word: u64, row: u32) {
        let hash = self.hasher.hash(word);
        let mut at = self.home(hash);
        self.filters[at] |= filter_bits(hash);
        while !self.buckets[at].push(word, tag(hash), row) {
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
        let tag_of = |word| tag(hasher.hash(word));
        let (word, _) = self.buckets[hole].swap_remove(place.slot, tag_of);
        while let Some(at) = next {
            next = self.overflow(at);
            let behind = |bucket: usize| (at + self.buckets.len() - bucket) % self.buckets.len();
            let passed_hole = |(word, _)| behind(self.home_of(word)) >= behind(hole);
            let slot = self.buckets[at].entries().position(passed_hole);
            if let Some(slot) = slot {
                let (word, row) = self.buckets[at].swap_remove(slot, tag_of);
                self.buckets[hole].push(word, tag_of(word), row);
                hole = at;
            }
        }
        self.rebuild_filter(self.home_of(word));
    }

    fn rebuild_filter(&mut self, home: usize) {
        self.filters[home] = std::iter::successors(Some(home), |at| self.overflow(*at))
            .flat_map(|at| self.buckets[at].entries())
            .map(|(word, _)| self.hasher.hash(word))
            .filter(|hash| self.home(*hash) == home)
            .fold(0, |filter, hash| filter | filter_bits(hash));
    }

    /// Visits each word and its row.
    pub(super) fn for_each<E>(
        &self,
        growth: &mut Growth<E>,
        mut visit: impl FnMut(u64, u32),
    ) -> Result<(), E> {
        growth.read(&self.buckets, |_, buckets| {
            buckets.iter().flat_map(Bucket::entries).for_each(|(word, row)| visit(word, row));
        })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..]) + size_of_val(&self.filters[..])
    }

    /// A word's home, unless the filter shows that it is absent.
    #[inline(always)]
    fn likely_home(&self, hash: u64) -> Option<usize> {
        let home = self.home(hash);
        // SAFETY: a home is below the number of buckets, and each has a filter.
        let filter = unsafe { *self.filters.get_unchecked(home) };
        (filter_bits(hash) & !filter == 0).then_some(home)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize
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

/// A byte of the hash that does not pick the home.
#[inline(always)]
fn tag(hash: u64) -> u8 {
    (hash >> 24) as u8
}

/// Four bits of 32, from a part of the hash that does not pick the home. One load from a table
/// takes the place of four shifts.
#[inline(always)]
fn filter_bits(hash: u64) -> u32 {
    static PATTERNS: [u32; 1024] = {
        let (mut patterns, mut index, mut random) = ([0_u32; 1024], 0, 1_u64);
        while index < patterns.len() {
            random = random.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
            patterns[index] |= 1 << (random >> 59);
            index += (patterns[index].count_ones() == 4) as usize;
        }
        patterns
    };
    PATTERNS[(hash as u32 >> 22) as usize]
}
