//! A count for each group.

use sigla_kernels::filter::{Comparison, Operands};
use sigla_kernels::numbers::Operand;
use sigla_kernels::{Codes, Isa, Mask, filter};

use super::folding::Folding;
use super::states::{Merge, Moves, bytes_of, grow};
use crate::Result;

/// Counts in four bytes, so that twice as many fit the cache, and spills them before one can wrap.
#[derive(Clone, Default)]
pub(super) struct Counter {
    recent: Vec<u32>,
    recent_rows: usize,
    spilled: Vec<i64>,
}

impl Counter {
    pub fn add(&mut self, folding: Folding, ids: Codes<'_>) -> Result<()> {
        if self.recent_rows + ids.len() > u32::MAX as usize {
            self.spill();
        }
        self.recent_rows += ids.len();
        Ok(folding.groups(ids).count(grow(&mut self.recent, ids, 0))?)
    }

    /// Drops the groups that have a count from `unseen`, whose first bit is the group `first`.
    pub fn drop_counted(&self, isa: Isa, first: usize, unseen: &mut Mask) -> Result<()> {
        let groups = first..first + unseen.len();
        if let Some(recent) = self.recent.get(groups.clone()) {
            let counts = Operands::I32(bytemuck::cast_slice(recent), Operand::Constant(0));
            filter::keep_compared(isa, Comparison::Equal, counts, unseen)?;
        }
        for (group, count) in self.spilled.get(groups).unwrap_or_default().iter().enumerate() {
            unseen.set(group, *count == 0 && unseen.get(group));
        }
        Ok(())
    }

    pub fn merge<'a>(merge: &Merge<'_>, counter: impl Fn(usize) -> &'a Self) -> Result<Vec<i64>> {
        let mut counts = merge.fold(
            |table| &counter(table).recent,
            (0, 0),
            |sum, count| *sum += i64::from(count),
        )?;
        if merge.routes.iter().any(|route| !counter(route.table).spilled.is_empty()) {
            let spilled =
                merge.fold(|table| &counter(table).spilled, (0, 0), |sum, count| *sum += count)?;
            counts.iter_mut().zip(spilled).for_each(|(count, spilled)| *count += spilled);
        }
        Ok(counts)
    }

    pub fn rearrange(&mut self, moves: &Moves) {
        moves.apply(&mut self.recent, 0);
        moves.apply(&mut self.spilled, 0);
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.recent) + bytes_of(&self.spilled)
    }

    fn spill(&mut self) {
        self.spilled.resize(self.recent.len(), 0);
        for (spilled, recent) in self.spilled.iter_mut().zip(&mut self.recent) {
            *spilled += i64::from(std::mem::take(recent));
        }
        self.recent_rows = 0;
    }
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
            spilled: Vec::new(),
        };
        counter.add(Folding { isa, forced: None }, Codes::new(isa, &[1_u8, 1, 1, 0][..], 2)?)?;

        let both = Indices::new(isa, vec![0, 1], 2)?;
        let merge =
            Merge { isa, routes: &[Route { table: 0, from: both.clone(), to: both }], groups: 2 };
        assert_eq!(Counter::merge(&merge, |_| &counter)?, [1, i64::from(almost_full) + 3]);
        Ok(())
    }
}
