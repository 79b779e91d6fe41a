//! A count for each group.
//!
//! A group's count is split in parts of different widths, as a carry-save counter is: a row adds to
//! a narrow part, which is carried into a wider one before it can wrap. The narrow parts of many
//! more groups fit the cache.

use std::borrow::Cow;
use std::ops::Range;

use sigla_kernels::aggregate::Groups;
use sigla_kernels::filter::{Comparison, Operands};
use sigla_kernels::numbers::Operand;
use sigla_kernels::{Codes, Isa, Mask, filter};

use super::{bytes_of, grow};
use crate::Result;

/// Four bytes for each of more groups than this would miss the L2 cache. Until then bytes are slower:
/// Zen 3 takes twice as long to add to one.
const CACHED_GROUPS: usize = 1 << 17;

/// Counts narrowly, so that more groups fit the cache. A group's count is the sum of three parts,
/// each of which takes memory only once it is used.
#[derive(Clone, Default)]
pub(crate) struct Counter {
    /// For many groups. Each carries into `recent`.
    bytes: Vec<u8>,
    /// Moved to `earlier` before one can wrap.
    recent: Vec<u32>,
    recent_rows: usize,
    earlier: Vec<i64>,
}

impl Counter {
    pub fn add(&mut self, groups: Groups<'_>) -> Result<()> {
        let ids = groups.ids();
        self.expect(ids.len());
        if ids.bound() <= CACHED_GROUPS {
            return Ok(groups.count(grow(&mut self.recent, ids.bound(), 0))?);
        }
        let mut wrapped = Vec::new();
        groups.count_in_bytes(grow(&mut self.bytes, ids.bound(), 0), &mut wrapped)?;
        for group in wrapped {
            grow(&mut self.recent, ids.bound(), 0)[group as usize] += 256;
        }
        Ok(())
    }

    /// Adds the count of each group in a batch of `rows` rows.
    pub fn add_counts(&mut self, counts: &[i64], rows: usize) {
        self.expect(rows);
        for (own, count) in grow(&mut self.recent, counts.len(), 0).iter_mut().zip(counts) {
            *own += *count as u32;
        }
    }

    fn expect(&mut self, rows: usize) {
        // A byte may carry rows from before the last move.
        if self.recent_rows + rows > (u32::MAX - u32::from(u8::MAX)) as usize {
            self.widen();
        }
        self.recent_rows += rows;
    }

    /// Drops the groups that have a count from `unseen`, whose first bit is the group `first`.
    pub fn drop_counted(&self, isa: Isa, first: usize, unseen: &mut Mask) -> Result<()> {
        let groups = first..first + unseen.len();
        let bytes = zero_padded(&self.bytes, groups.clone());
        if !bytes.is_empty() {
            filter::keep_range(isa, Codes::new(isa, &bytes[..], 256)?, 0..1, unseen)?;
        }
        let recent = zero_padded(&self.recent, groups.clone());
        if !recent.is_empty() {
            let counts = Operands::I32(bytemuck::cast_slice(&recent), Operand::Constant(0));
            filter::keep_compared(isa, Comparison::Equal, counts, unseen)?;
        }
        let earlier = zero_padded(&self.earlier, groups);
        if !earlier.is_empty() {
            let counts = Operands::I64(&earlier, Operand::Constant(0));
            filter::keep_compared(isa, Comparison::Equal, counts, unseen)?;
        }
        Ok(())
    }

    /// Folds each part of these groups' counts into `totals`.
    pub(super) fn for_each_part(
        &self,
        ids: &[u32],
        totals: &mut [i64],
        apply: impl Fn(i64, i64) -> i64 + Copy,
    ) {
        fold(&self.bytes, ids, totals, apply);
        fold(&self.recent, ids, totals, apply);
        fold(&self.earlier, ids, totals, apply);
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.bytes) + bytes_of(&self.recent) + bytes_of(&self.earlier)
    }

    fn widen(&mut self) {
        self.earlier.resize(self.recent.len(), 0);
        for (earlier, recent) in self.earlier.iter_mut().zip(&mut self.recent) {
            *earlier += i64::from(std::mem::take(recent));
        }
        self.recent_rows = 0;
    }
}

/// Folds these groups' counts into `totals`. `counts` may end before some that have none.
pub(super) fn fold<T: Copy + Into<i64>>(
    counts: &[T],
    ids: &[u32],
    totals: &mut [i64],
    apply: impl Fn(i64, i64) -> i64,
) {
    if !counts.is_empty() {
        for (total, id) in totals.iter_mut().zip(ids) {
            *total = apply(*total, counts.get(*id as usize).map_or(0, |count| (*count).into()));
        }
    }
}

/// The counts of these groups, or none if `counts` ends before them all.
fn zero_padded<T: Clone + Default>(counts: &[T], groups: Range<usize>) -> Cow<'_, [T]> {
    let known = &counts[groups.start.min(counts.len())..groups.end.min(counts.len())];
    let mut counts = Cow::Borrowed(known);
    if (1..groups.len()).contains(&known.len()) {
        counts.to_mut().resize(groups.len(), T::default());
    }
    counts
}

#[cfg(test)]
mod tests {
    use sigla_kernels::Indices;

    use super::*;

    fn counts(counter: &Counter, ids: &[u32]) -> Vec<i64> {
        let mut totals = vec![0; ids.len()];
        counter.for_each_part(ids, &mut totals, i64::wrapping_add);
        totals
    }

    #[test]
    fn counts_go_past_four_billion() -> Result<()> {
        let isa = Isa::detect();
        let almost_full = u32::MAX - 1;
        let mut counter = Counter {
            recent: vec![0, almost_full],
            recent_rows: almost_full as usize,
            ..Counter::default()
        };
        counter.add(Groups::new(isa, Codes::new(isa, &[1_u8, 1, 1, 0][..], 2)?))?;

        assert_eq!(counts(&counter, &[0, 1]), [1, i64::from(almost_full) + 3]);
        Ok(())
    }

    #[test]
    fn a_count_that_fills_its_byte_exactly_is_still_seen() -> Result<()> {
        let (isa, mut counter) = (Isa::detect(), Counter::default());
        // The number of groups grows, as in a hash table, so the parts end at different groups.
        counter.add(Groups::new(isa, Codes::new(isa, &[1_u16; 3][..], 2)?))?;
        counter.add(Groups::new(isa, Codes::new(isa, &[900_000_u32; 512][..], 900_001)?))?;
        counter.add(Groups::new(isa, Codes::new(isa, &[1_u32, 950_000][..], 1_000_000)?))?;

        let mut seen = Mask::all(1_000_000);
        counter.drop_counted(isa, 0, &mut seen)?;
        seen.negate();
        let mut from = Indices::default();
        filter::select(isa, &seen, &mut from)?;
        assert_eq!(from.as_slice(), [1, 900_000, 950_000]);
        assert_eq!(counts(&counter, from.as_slice()), [4, 512, 1]);
        Ok(())
    }
}
