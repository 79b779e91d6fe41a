//! The rows of dense keys, in an array.

use super::growth::Growth;
use crate::prefetch::prefetch;
use crate::row::NO_ROW;

/// How far ahead of its lookup a key's slot is asked for.
const PREFETCH_KEYS: usize = 32;

/// One slot for each key from `start` on. Keys wrap, so a range may cross zero.
#[derive(Clone, Debug, Default)]
pub(super) struct Slots {
    start: u64,
    rows: Vec<u32>,
}

impl Slots {
    pub(super) fn new<E>(start: u64, len: usize, growth: &mut Growth<E>) -> Result<Self, E> {
        Ok(Self { start, rows: growth.filled(NO_ROW, len)? })
    }

    pub(super) fn copy<E>(&self, growth: &mut Growth<E>) -> Result<Self, E> {
        Ok(Self { start: self.start, rows: growth.copy(&self.rows)? })
    }

    /// The key's row, or [`NO_ROW`].
    #[inline(always)]
    pub(super) fn get(&self, key: u64) -> u32 {
        self.rows.get(self.position(key)).copied().unwrap_or(NO_ROW)
    }

    pub(super) fn get_batch(&self, keys: &[u64], rows: &mut [u32]) {
        for (index, (key, row)) in keys.iter().zip(rows).enumerate() {
            if let Some(ahead) = keys.get(index + PREFETCH_KEYS) {
                prefetch(&self.rows, self.position(*ahead));
            }
            *row = self.get(*key);
        }
    }

    /// The key's slot, if the array reaches it.
    pub(super) fn slot(&mut self, key: u64) -> Option<&mut u32> {
        let position = self.position(key);
        self.rows.get_mut(position)
    }

    /// A copy that reaches `key`, which this does not, unless that takes more than `limit` slots. It
    /// grows by at least half, so that the copying is amortised.
    pub(super) fn extended_to<E>(
        &self,
        key: u64,
        limit: usize,
        growth: &mut Growth<E>,
    ) -> Result<Option<Self>, E> {
        let old = self.rows.len();
        if old == 0 {
            return Self::new(key, 1, growth).map(Some);
        }
        let below = self.start.wrapping_sub(key);
        let above = key.wrapping_sub(self.start) - (old as u64 - 1);
        let more = below.min(above).max(old as u64 / 2);
        if more > limit.saturating_sub(old) as u64 {
            return Ok(None);
        }
        let shift = if below < above { more } else { 0 };
        let mut grown = Self::new(self.start.wrapping_sub(shift), old + more as usize, growth)?;
        growth.read(&self.rows, |at, rows| {
            grown.rows[shift as usize + at..][..rows.len()].copy_from_slice(rows);
        })?;
        Ok(Some(grown))
    }

    /// Visits each key and its row.
    pub(super) fn for_each<E>(
        &self,
        growth: &mut Growth<E>,
        mut visit: impl FnMut(u64, u32),
    ) -> Result<(), E> {
        growth.read(&self.rows, |at, rows| {
            let filled = (at as u64..).zip(rows).filter(|(_, row)| **row != NO_ROW);
            filled.for_each(|(position, row)| visit(self.start.wrapping_add(position), *row));
        })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    #[inline(always)]
    fn position(&self, key: u64) -> usize {
        usize::try_from(key.wrapping_sub(self.start)).unwrap_or(usize::MAX)
    }
}
