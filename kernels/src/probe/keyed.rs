//! The index for keys that fit a word.

use super::buckets::{Buckets, found};
use super::slots::Slots;
use crate::error::{fits_u32, same_length};
use crate::row::NO_ROW;
use crate::{Isa, Result};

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

    /// Maps `key` to `row`, which is below [`NO_ROW`], and returns the row that it had.
    pub fn insert(&mut self, key: u64, row: u32) -> Result<Option<u32>> {
        fits_u32("the number of rows", (row as usize).saturating_add(1))?;
        self.reserve(1)?;
        if let Layout::Dense(slots) = &mut self.layout {
            slots.extend_to(key, self.expected.saturating_mul(SLOTS_PER_KEY));
            if slots.slot(key).is_none() {
                let mut buckets = Buckets::new(self.isa, self.expected);
                slots.entries().for_each(|(key, row)| buckets.push(key, row));
                self.layout = Layout::Sparse(buckets);
            }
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
        let wanted = fits_u32("the number of keys", self.len.saturating_add(more))? as usize;
        self.expected = self.expected.max(wanted);
        // Growing reads every key anyway, so it is when they may turn out to be dense after all.
        if let Layout::Sparse(buckets) = &mut self.layout
            && wanted > buckets.capacity()
        {
            match dense_slots(buckets, self.len) {
                Some(slots) => self.layout = Layout::Dense(slots),
                None => buckets.grow(wanted),
            }
        }
        Ok(())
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

/// The same `len` entries in slots, if their keys are dense enough to leave the slots room to grow.
fn dense_slots(buckets: &Buckets, len: usize) -> Option<Slots> {
    let (least, greatest) = buckets
        .entries()
        .map(|(key, _)| (key as i64, key as i64))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let span = usize::try_from(greatest.abs_diff(least)).ok()?.checked_add(1)?;
    if span > len.saturating_mul(SLOTS_PER_KEY / 2) {
        return None;
    }
    let mut slots = Slots::new(least as u64, span);
    for (key, row) in buckets.entries() {
        *slots.slot(key)? = row;
    }
    Some(slots)
}
