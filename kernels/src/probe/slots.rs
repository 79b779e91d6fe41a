//! The rows of dense keys, in an array.

use crate::memory::prefetch;
use crate::row::NO_ROW;

const PREFETCH_KEYS: usize = 32;

/// One slot for each key from `start` on. Keys wrap, so a range may cross zero.
#[derive(Clone, Debug, Default)]
pub(super) struct Slots {
    start: u64,
    rows: Vec<u32>,
}

impl Slots {
    pub(super) fn new(start: u64, len: usize) -> Self {
        Self { start, rows: vec![NO_ROW; len] }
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

    /// Makes the array reach `key`, unless that takes more than `limit` slots. It grows by at
    /// least half, so that the copying is amortised.
    pub(super) fn extend_to(&mut self, key: u64, limit: usize) {
        let old = self.rows.len();
        if self.position(key) < old {
            return;
        }
        if old == 0 {
            return *self = Self::new(key, 1);
        }
        let below = self.start.wrapping_sub(key);
        let above = key.wrapping_sub(self.start) - (old as u64 - 1);
        let more = below.min(above).max(old as u64 / 2);
        if more > limit.saturating_sub(old) as u64 {
            return;
        }
        let shift = if below < above { more } else { 0 };
        let mut grown = Self::new(self.start.wrapping_sub(shift), old + more as usize);
        grown.rows[shift as usize..][..old].copy_from_slice(&self.rows);
        *self = grown;
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (u64, u32)> {
        let keys = (0..).map(|position| self.start.wrapping_add(position));
        keys.zip(self.rows.iter().copied()).filter(|(_, row)| *row != NO_ROW)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    #[inline(always)]
    fn position(&self, key: u64) -> usize {
        usize::try_from(key.wrapping_sub(self.start)).unwrap_or(usize::MAX)
    }
}
