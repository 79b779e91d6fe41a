//! The index for keys that do not fit a word.

use super::buckets::{Buckets, found};
use super::growth::{Growth, Permit, always};
use crate::error::{fits_u32, same_length};
use crate::row::NO_ROW;
use crate::{Error, Isa, Result};

/// A map from a key's hash to a row id, for a caller that keeps the keys in its rows.
///
/// Different keys may have the same hash, so each method asks `has_key` whether a candidate row
/// holds the key. The caller seeds the hash: many keys with one hash make a long search.
#[derive(Clone, Debug)]
pub struct HashIndex {
    buckets: Buckets,
    len: usize,
}

impl HashIndex {
    /// An empty index.
    pub fn new(isa: Isa) -> Self {
        Self { buckets: Buckets::new(isa), len: 0 }
    }

    /// The key's row.
    #[inline]
    pub fn get(&self, hash: u64, has_key: impl FnMut(u32) -> bool) -> Option<u32> {
        self.confirm(hash, self.buckets.first(hash), has_key)
    }

    /// Writes each key's row, or [`NO_ROW`], with prefetching. `has_key` takes the
    /// key's position in the batch and a candidate row.
    pub fn get_batch(
        &self,
        hashes: &[u64],
        rows: &mut [u32],
        mut has_key: impl FnMut(usize, u32) -> bool,
    ) -> Result<()> {
        same_length(hashes.len(), rows.len())?;
        self.buckets.first_batch(hashes, rows);
        for (index, (hash, row)) in hashes.iter().zip(rows).enumerate() {
            *row = self.confirm(*hash, *row, |row| has_key(index, row)).unwrap_or(NO_ROW);
        }
        Ok(())
    }

    /// Asks for the memory of a key that will soon be read or written. A loop of writes that calls
    /// this a dozen keys ahead overlaps their cache misses.
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.buckets.prefetch(hash);
    }

    #[inline]
    fn confirm(&self, hash: u64, first: u32, mut has_key: impl FnMut(u32) -> bool) -> Option<u32> {
        if has_key(found(first)?) {
            return Some(first);
        }
        self.buckets.find(hash, has_key).map(|(_, row)| row)
    }

    /// Maps the key to `row`, which is below [`NO_ROW`], and returns the row that it
    /// had.
    pub fn insert(
        &mut self,
        hash: u64,
        row: u32,
        has_key: impl FnMut(u32) -> bool,
    ) -> Result<Option<u32>> {
        self.insert_within(hash, row, has_key, &mut always)
    }

    /// [`insert`](Self::insert), which asks before it grows. A key that is here needs no growth.
    #[inline]
    pub fn insert_within<E: From<Error>>(
        &mut self,
        hash: u64,
        row: u32,
        mut has_key: impl FnMut(u32) -> bool,
        permit: Permit<E>,
    ) -> Result<Option<u32>, E> {
        fits_u32("the number of rows", (row as usize).saturating_add(1))?;
        if self.len == self.buckets.capacity() && self.get(hash, &mut has_key).is_none() {
            self.reserve_within(1, permit)?;
        }
        let old = self.buckets.insert(hash, row, has_key);
        self.len += usize::from(old.is_none());
        Ok(old)
    }

    /// Removes the key, and returns the row that it had.
    pub fn remove(&mut self, hash: u64, has_key: impl FnMut(u32) -> bool) -> Option<u32> {
        let row = self.buckets.remove(hash, has_key)?;
        self.len -= 1;
        Some(row)
    }

    /// Makes room for `more` new keys.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        self.reserve_within(more, &mut always)
    }

    /// [`reserve`](Self::reserve), which asks before it grows.
    pub fn reserve_within<E: From<Error>>(
        &mut self,
        more: usize,
        permit: Permit<E>,
    ) -> Result<(), E> {
        let wanted = self.with(more)?;
        if wanted > self.buckets.capacity() {
            self.buckets = self.buckets.grown(wanted, &mut Growth::new(self.bytes(), permit))?;
        }
        Ok(())
    }

    /// A copy with room for `more` new keys. `permit` is asked for the copy's bytes.
    pub fn copy_within<E: From<Error>>(&self, more: usize, permit: Permit<E>) -> Result<Self, E> {
        let (wanted, growth) = (self.with(more)?, &mut Growth::new(0, permit));
        let buckets = match wanted > self.buckets.capacity() {
            true => self.buckets.grown(wanted, growth)?,
            false => self.buckets.copy(growth)?,
        };
        Ok(Self { buckets, len: self.len })
    }

    fn with(&self, more: usize) -> Result<usize> {
        Ok(fits_u32("the number of keys", self.len.saturating_add(more))? as usize)
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.buckets.bytes()
    }
}
