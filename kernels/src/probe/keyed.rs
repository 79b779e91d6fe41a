//! The index for keys that fit a word.
//!
//! While keys are dense it is a direct-address table: an array with a slot for each key of their
//! range. Once that would take more memory than hashing, it is a hash table of buckets. It moves
//! between the two as keys arrive.

use super::buckets::{Buckets, found};
use super::growth::{Growth, Permit, always};
use super::slots::Slots;
use crate::error::{fits_u32, same_length};
use crate::row::NO_ROW;
use crate::{Error, Isa, Result};

/// Up to this many slots for each key take no more memory than buckets do.
const SLOTS_PER_KEY: usize = 8;

/// A map from a word to a row id. Signed keys are cast, and stay dense across zero.
#[derive(Clone, Debug)]
pub struct KeyIndex {
    isa: Isa,
    layout: Layout,
    len: usize,
    /// How many keys the caller has said will come. Dense keys look sparse until enough are here.
    expected: usize,
}

#[derive(Clone, Debug)]
enum Layout {
    Dense(Slots),
    Sparse(Buckets),
}

impl KeyIndex {
    /// An empty index.
    pub fn new(isa: Isa) -> Self {
        Self { isa, layout: Layout::Dense(Slots::default()), len: 0, expected: 0 }
    }

    /// The key's row.
    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<u32> {
        found(match &self.layout {
            Layout::Dense(slots) => slots.get(key),
            Layout::Sparse(buckets) => buckets.first(key),
        })
    }

    /// Writes each key's row, or [`NO_ROW`], while it prefetches for the keys that follow.
    pub fn get_batch(&self, keys: &[u64], rows: &mut [u32]) -> Result<()> {
        same_length(keys.len(), rows.len())?;
        match &self.layout {
            Layout::Dense(slots) => slots.get_batch(keys, rows),
            Layout::Sparse(buckets) => buckets.first_batch(keys, rows),
        }
        Ok(())
    }

    /// Asks for the memory of a key that will soon be read or written. A loop of writes that calls
    /// this a dozen keys ahead overlaps their cache misses. Dense keys seldom miss, and for them
    /// `key` is not called.
    #[inline]
    pub fn prefetch(&self, key: impl FnOnce() -> u64) {
        if let Layout::Sparse(buckets) = &self.layout {
            buckets.prefetch(key());
        }
    }

    /// Maps `key` to `row`, which is below [`NO_ROW`], and returns the row that it had.
    pub fn insert(&mut self, key: u64, row: u32) -> Result<Option<u32>> {
        self.insert_within(key, row, &mut always)
    }

    /// [`insert`](Self::insert), which asks before it grows. A key that is here needs no growth.
    #[inline]
    pub fn insert_within<E: From<Error>>(
        &mut self,
        key: u64,
        row: u32,
        permit: Permit<E>,
    ) -> Result<Option<u32>, E> {
        fits_u32("the number of rows", (row as usize).saturating_add(1))?;
        self.expected = self.expected.max(self.with(1)?);
        let has_room = match &mut self.layout {
            Layout::Dense(slots) => slots.slot(key).is_some(),
            Layout::Sparse(buckets) => {
                self.len < buckets.capacity() || buckets.first(key) != NO_ROW
            }
        };
        if !has_room {
            self.make_room(key, permit)?;
        }
        let old = match &mut self.layout {
            Layout::Dense(slots) => {
                slots.slot(key).and_then(|slot| found(std::mem::replace(slot, row)))
            }
            Layout::Sparse(buckets) => buckets.insert(key, row, |_| true),
        };
        self.len += usize::from(old.is_none());
        Ok(old)
    }

    #[cold]
    fn make_room<E: From<Error>>(&mut self, key: u64, permit: Permit<E>) -> Result<(), E> {
        self.reserve_within(1, permit)?;
        if let Layout::Dense(slots) = &mut self.layout
            && slots.slot(key).is_none()
        {
            let growth = &mut Growth::new(slots.bytes(), permit);
            let limit = self.expected.saturating_mul(SLOTS_PER_KEY);
            self.layout = match slots.extended_to(key, limit, growth)? {
                Some(slots) => Layout::Dense(slots),
                None => {
                    let mut buckets = Buckets::new(self.isa).grown(self.expected, growth)?;
                    slots.for_each(growth, |key, row| buckets.push(key, row))?;
                    Layout::Sparse(buckets)
                }
            };
        }
        Ok(())
    }

    /// Removes `key`, and returns the row that it had.
    pub fn remove(&mut self, key: u64) -> Option<u32> {
        let row = match &mut self.layout {
            Layout::Dense(slots) => found(std::mem::replace(slots.slot(key)?, NO_ROW)),
            Layout::Sparse(buckets) => buckets.remove(key, |_| true),
        }?;
        self.len -= 1;
        Some(row)
    }

    /// Prepares for `more` new keys. This spares a load its rehashing, and lets dense keys that
    /// come in any order stay dense.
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
        if let Layout::Sparse(buckets) = &self.layout
            && wanted > buckets.capacity()
        {
            self.layout = grown(buckets, self.len, wanted, &mut Growth::new(self.bytes(), permit))?;
        }
        self.expected = self.expected.max(wanted);
        Ok(())
    }

    /// A copy that is prepared for `more` new keys. `permit` is asked for the copy's bytes.
    pub fn copy_within<E: From<Error>>(&self, more: usize, permit: Permit<E>) -> Result<Self, E> {
        let (wanted, growth) = (self.with(more)?, &mut Growth::new(0, permit));
        let layout = match &self.layout {
            Layout::Dense(slots) => Layout::Dense(slots.copy(growth)?),
            Layout::Sparse(all) if wanted > all.capacity() => grown(all, self.len, wanted, growth)?,
            Layout::Sparse(buckets) => Layout::Sparse(buckets.copy(growth)?),
        };
        Ok(Self { layout, expected: self.expected.max(wanted), ..*self })
    }

    #[inline]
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
        match &self.layout {
            Layout::Dense(slots) => slots.bytes(),
            Layout::Sparse(buckets) => buckets.bytes(),
        }
    }
}

/// The same `len` entries with room for `wanted`. Growing reads every key anyway, so it is when they
/// may turn out to be dense after all: dense enough to leave slots room to grow.
fn grown<E>(
    buckets: &Buckets,
    len: usize,
    wanted: usize,
    growth: &mut Growth<E>,
) -> Result<Layout, E> {
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    buckets.for_each(growth, |key, _| {
        (least, greatest) = (least.min(key as i64), greatest.max(key as i64));
    })?;
    let last = greatest.abs_diff(least);
    if last >= len.saturating_mul(SLOTS_PER_KEY / 2) as u64 {
        return buckets.grown(wanted, growth).map(Layout::Sparse);
    }
    let mut slots = Slots::new(least as u64, last as usize + 1, growth)?;
    buckets
        .for_each(growth, |key, row| slots.slot(key).into_iter().for_each(|slot| *slot = row))?;
    Ok(Layout::Dense(slots))
}
