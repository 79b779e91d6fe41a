//! A count for each group.

use std::borrow::Cow;
use std::ops::Range;

use sigla_kernels::aggregate::Groups;
use sigla_kernels::filter::{Comparison, Operands};
use sigla_kernels::numbers::Operand;
use sigla_kernels::{Codes, Isa, Mask, filter};

use super::states::{Merge, Moves, bytes_of, grow};
use crate::Result;

/// Four bytes for each of more groups than this would miss the L2 cache. Until then bytes are slower:
/// Zen 3 takes twice as long to add to one.
const CACHED_GROUPS: usize = 1 << 17;

/// Counts narrowly, so that more groups fit the cache. A group's count is the sum of three parts,
/// each of which takes memory only once it is used.
#[derive(Clone, Default)]
pub(super) struct Counter {
    /// For many groups. Each carries into `recent`.
    bytes: Vec<u8>,
    /// Spilled before one can wrap.
    recent: Vec<u32>,
    recent_rows: usize,
    spilled: Vec<i64>,
}

impl Counter {
    pub fn add(&mut self, groups: Groups<'_>) -> Result<()> {
        let ids = groups.ids();
        // A byte may carry rows from before the last spill.
        if self.recent_rows + ids.len() > (u32::MAX - u32::from(u8::MAX)) as usize {
            self.spill();
        }
        self.recent_rows += ids.len();
        if ids.bound() <= CACHED_GROUPS {
            return Ok(groups.count(grow(&mut self.recent, ids, 0))?);
        }
        let mut wrapped = Vec::new();
        groups.count_in_bytes(grow(&mut self.bytes, ids, 0), &mut wrapped)?;
        for group in wrapped {
            grow(&mut self.recent, ids, 0)[group as usize] += 256;
        }
        Ok(())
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
        let spilled = zero_padded(&self.spilled, groups);
        if !spilled.is_empty() {
            let counts = Operands::I64(&spilled, Operand::Constant(0));
            filter::keep_compared(isa, Comparison::Equal, counts, unseen)?;
        }
        Ok(())
    }

    pub fn merge<'a>(merge: &Merge<'_>, counter: impl Fn(usize) -> &'a Self) -> Vec<i64> {
        fn add(sum: &mut i64, count: impl Into<i64>) {
            *sum += count.into();
        }
        let mut counts = merge.fold(|table| &counter(table).bytes, (0, 0), add);
        merge.fold_into(&mut counts, |table| &counter(table).recent, 0, add);
        merge.fold_into(&mut counts, |table| &counter(table).spilled, 0, add);
        counts
    }

    pub fn rearrange(&mut self, moves: &Moves) {
        moves.apply(&mut self.bytes, 0);
        moves.apply(&mut self.recent, 0);
        moves.apply(&mut self.spilled, 0);
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.bytes) + bytes_of(&self.recent) + bytes_of(&self.spilled)
    }

    fn spill(&mut self) {
        self.spilled.resize(self.recent.len(), 0);
        for (spilled, recent) in self.spilled.iter_mut().zip(&mut self.recent) {
            *spilled += i64::from(std::mem::take(recent));
        }
        self.recent_rows = 0;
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

    use super::super::states::Route;
    use super::*;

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

        let both = Indices::new(isa, vec![0, 1], 2)?;
        let merge =
            Merge { isa, routes: &[Route { table: 0, from: both.clone(), to: both }], groups: 2 };
        assert_eq!(Counter::merge(&merge, |_| &counter), [1, i64::from(almost_full) + 3]);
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
        let routes = &[Route { table: 0, from, to: Indices::new(isa, vec![0, 1, 2], 3)? }];
        assert_eq!(Counter::merge(&Merge { isa, routes, groups: 3 }, |_| &counter), [4, 512, 1]);
        Ok(())
    }
}
