//! The rows of sparse words, in cache-line buckets. Several entries may have the same word.
//!
//! A word's hash picks its home bucket, and an entry lies past a bucket only while that one is
//! full. Removal keeps this true by moving entries back, so there are no tombstones.
//!
//! Beside each bucket is a 32-bit Bloom filter of the words whose home it is. The filters are a
//! sixteenth of the buckets' size, so most misses end in the cache, before any dispatch. A hit does
//! not wait for its filter: the CPU predicts the branch, and fetches both at once.

use bytemuck::Zeroable;

use super::growth::Growth;
use crate::Isa;
use crate::bucket::Bucket;
use crate::hash::WordHasher;
#[cfg(target_arch = "x86_64")]
use crate::isa::Token;
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::memory::prefetch;
use crate::row::NO_ROW;

/// Entries for each bucket in a new table, and in a full one. Of five slots, these leave 1% and
/// 4.5% of entries away from home.
const NEW_LOAD: usize = 2;
const FULL_LOAD: usize = 3;
/// The words of a batch that are hashed together.
const STRIP: usize = 512;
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
        Self {
            isa,
            hasher: WordHasher::random(),
            buckets: vec![Bucket::zeroed()],
            filters: vec![0],
        }
    }

    /// A copy with ample room for `entries`, which is no fewer than it has and fits a `u32`.
    pub(super) fn grown<E>(&self, entries: usize, growth: &mut Growth<E>) -> Result<Self, E> {
        let count = entries / NEW_LOAD + 1;
        let (buckets, filters) =
            (growth.filled(Bucket::zeroed(), count)?, growth.filled(0, count)?);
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
        let Some(home) = self.likely_home(word) else { return NO_ROW };
        // SAFETY: a home is below the number of buckets.
        let bucket = unsafe { self.buckets.get_unchecked(home) };
        // On x86-64, `find_word` needs no `vectorize`, whose call would add a quarter to a cached hit.
        match self.isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(lanes) => self.first_from(lanes, bucket, word),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(lanes) => self.first_from(lanes, bucket, word),
            _ => with_lanes!(self.isa, move |lanes| self.first_from(lanes, bucket, word)),
        }
    }

    #[inline(always)]
    fn first_from(&self, lanes: impl Lanes, home: &Bucket, word: u64) -> u32 {
        match home.find(lanes, word) {
            None if home.is_full() => self.first_past(word),
            row => row.unwrap_or(NO_ROW),
        }
    }

    /// [`first`](Self::first) for each word.
    pub(super) fn first_batch(&self, words: &[u64], rows: &mut [u32]) {
        with_lanes!(self.isa, |lanes| self.search_batch(lanes, words, rows));
    }

    #[inline(always)]
    fn search_batch(&self, lanes: impl Lanes, words: &[u64], rows: &mut [u32]) {
        let mut homes = [0; STRIP + PREFETCH_WORDS];
        for word in words.iter().take(PREFETCH_WORDS) {
            prefetch(&self.buckets, self.home_of(*word));
        }
        for (strip, rows) in rows.chunks_mut(STRIP).enumerate() {
            let words = &words[strip * STRIP..];
            for (home, word) in homes.iter_mut().zip(words) {
                *home = self.home_of(*word) as u32;
            }
            for (index, (word, row)) in words.iter().zip(rows).enumerate() {
                prefetch(&self.buckets, homes[index + PREFETCH_WORDS] as usize);
                *row = self.first_from(lanes, &self.buckets[homes[index] as usize], *word);
            }
        }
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
        let mut bucket = self.likely_home(word)?;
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
        while !self.buckets[at].push(word, row) {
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
            Some((place, _)) => self.buckets[place.bucket].set_id(place.slot, row),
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
        let (word, _) = self.buckets[hole].swap_remove(place.slot);
        while let Some(at) = next {
            next = self.overflow(at);
            let behind = |bucket: usize| (at + self.buckets.len() - bucket) % self.buckets.len();
            let passed_hole = |(word, _)| behind(self.home_of(word)) >= behind(hole);
            let slot = self.buckets[at].entries().position(passed_hole);
            if let Some(slot) = slot {
                let (word, row) = self.buckets[at].swap_remove(slot);
                self.buckets[hole].push(word, row);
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

    /// The word's home, unless the filter shows that it is absent.
    #[inline(always)]
    fn likely_home(&self, word: u64) -> Option<usize> {
        let hash = self.hasher.hash(word);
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
