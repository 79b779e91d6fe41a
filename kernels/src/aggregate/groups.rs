//! Folding a batch into accumulators.

use super::ahead::ReadAhead;
use super::fold::{self, Count, FloatSum, Fold, Max, Min, REPLICATED_GROUPS, Sum, WideSum};
use super::planes;
use crate::codes::with_slice;
use crate::error::{covers, same_length};
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::{Codes, Isa, Result};

/// Setting up and merging the copies of [`Strategy::Replicated`] pays from this many rows on.
const REPLICATED_ROWS: usize = 2048;

/// Where accumulators live while a batch is folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// In vector registers, with one pass for each of a few groups.
    Registers,
    /// In several copies of a tiny array.
    Replicated,
    /// In the caller's array.
    Dense,
}

impl Strategy {
    /// How [`Groups::count`] counts a long batch of this many groups.
    pub fn for_counting(isa: Isa, groups: usize) -> Self {
        Self::choose(groups, usize::MAX, with_lanes!(isa, |lanes| counted_groups(lanes)))
    }

    fn choose(groups: usize, rows: usize, register_groups: usize) -> Self {
        if groups <= register_groups {
            Self::Registers
        } else if groups <= REPLICATED_GROUPS && rows >= REPLICATED_ROWS {
            Self::Replicated
        } else {
            Self::Dense
        }
    }
}

/// The group id of each row of a batch. The ids' bound is the number of groups.
///
/// Each method adds the batch to the caller's accumulators, one for each group. Rows whose value
/// is NULL are left out beforehand, with [`compact`](crate::filter::compact).
#[derive(Clone, Copy, Debug)]
pub struct Groups<'a> {
    isa: Isa,
    ids: Codes<'a>,
    forced: Option<Strategy>,
    continued: &'a [Codes<'a>],
}

impl<'a> Groups<'a> {
    /// Groups whose strategy follows from their number.
    pub fn new(isa: Isa, ids: Codes<'a>) -> Self {
        Self { isa, ids, forced: None, continued: &[] }
    }

    /// Uses `strategy` where it can work at all: more than 256 groups are always dense.
    pub fn with_strategy(self, strategy: Strategy) -> Self {
        Self { forced: Some(strategy), ..self }
    }

    /// Has a fold prefetch the codes that follow `columns` in memory, for a caller that goes through
    /// longer columns a batch at a time. It is only a hint, and harmless if none follow.
    pub fn prefetching_after(self, columns: &'a [Codes<'a>]) -> Self {
        Self { continued: columns, ..self }
    }

    /// Each row's group.
    pub fn ids(self) -> Codes<'a> {
        self.ids
    }

    /// Counts rows. A count wraps, so the caller moves them elsewhere within 2³² rows.
    pub fn count(self, counts: &mut [u32]) -> Result<()> {
        let Some(counts) = self.own(counts)? else { return Ok(()) };
        if let [count] = counts {
            Count::update(count, self.ids.len() as u32);
            return Ok(());
        }
        with_slice!(self.ids, |ids| with_lanes!(self.isa, |lanes| {
            // A short strip does not repay the setting up of each group.
            let groups = counted_groups(lanes) * ids.len().min(planes::STRIP) / planes::STRIP;
            match self.strategy(groups) {
                Strategy::Registers => planes::count(ids, counts, self.ahead()),
                Strategy::Replicated => {
                    fold::replicated::<Count, _>(ids, |_| 1, counts, self.ahead())
                }
                // SAFETY: there is a count for every id below the bound.
                Strategy::Dense => unsafe {
                    fold::dense::<Count, _>(ids, |_| 1, counts, self.ahead())
                },
            }
        }));
        Ok(())
    }

    /// Counts rows in a byte for each group, which is faster once four bytes for each would miss the
    /// L2 cache. Each time a byte wraps, its id is added to `wrapped`, and stands for 256 rows.
    pub fn count_in_bytes(self, counts: &mut [u8], wrapped: &mut Vec<u32>) -> Result<()> {
        let Some(counts) = self.own(counts)? else { return Ok(()) };
        // SAFETY: there is a count for every id below the bound.
        with_slice!(self.ids, |ids| unsafe {
            fold::count_in_bytes(ids, counts, wrapped, self.ahead())
        });
        Ok(())
    }

    /// Adds integers. A sum wraps, so the caller uses this while bounds prove that none does.
    pub fn sum(self, values: &[i64], sums: &mut [i64]) -> Result<()> {
        self.fold::<Sum>(values, sums)
    }

    /// Adds integers exactly, whatever their size.
    pub fn sum_wide(self, values: &[i64], sums: &mut [i128]) -> Result<()> {
        same_length(self.ids.len(), values.len())?;
        let Some(sums) = self.own(sums)? else { return Ok(()) };
        // SAFETY: there is a sum for every id below the bound.
        with_slice!(self.ids, |ids| unsafe {
            fold::dense::<WideSum, _>(ids, |row| values[row].into(), sums, self.ahead())
        });
        Ok(())
    }

    /// Adds floats, in no promised order.
    pub fn sum_floats(self, values: &[f64], sums: &mut [f64]) -> Result<()> {
        self.fold::<FloatSum>(values, sums)
    }

    /// Lowers each group's minimum. Floats go by [`float_rank`](crate::numbers::float_rank), and
    /// strings by their codes.
    pub fn min(self, values: &[i64], minima: &mut [i64]) -> Result<()> {
        self.fold::<Min>(values, minima)
    }

    /// Raises each group's maximum.
    pub fn max(self, values: &[i64], maxima: &mut [i64]) -> Result<()> {
        self.fold::<Max>(values, maxima)
    }

    fn fold<F: Fold>(self, values: &[F::Value], states: &mut [F::Value]) -> Result<()> {
        same_length(self.ids.len(), values.len())?;
        let Some(states) = self.own(states)? else { return Ok(()) };
        // SAFETY: the loops ask only for rows that have an id, and there are as many values.
        let value = move |row: usize| unsafe { *values.get_unchecked(row) };
        let strategy = self.strategy_for_folding();
        with_slice!(self.ids, |ids| with_lanes!(self.isa, |_| {
            match strategy {
                Strategy::Registers => {
                    fold::in_registers::<F, _>(ids, values, states, self.ahead())
                }
                Strategy::Replicated => fold::replicated::<F, _>(ids, value, states, self.ahead()),
                // SAFETY: there is a state for every id below the bound.
                Strategy::Dense => unsafe { fold::dense::<F, _>(ids, value, states, self.ahead()) },
            }
        }));
        Ok(())
    }

    /// The accumulators of exactly these groups, or none if there are no rows.
    fn own<T>(self, states: &mut [T]) -> Result<Option<&mut [T]>> {
        covers(states.len(), self.ids.bound())?;
        Ok((!self.ids.is_empty()).then(|| &mut states[..self.ids.bound()]))
    }

    pub(super) fn isa(self) -> Isa {
        self.isa
    }

    pub(super) fn ahead(self) -> ReadAhead<'a> {
        ReadAhead::new(self.continued, self.ids.len())
    }

    pub(super) fn strategy_for_folding(self) -> Strategy {
        self.strategy(with_lanes!(self.isa, |lanes| folded_groups(lanes)))
    }

    fn strategy(self, register_groups: usize) -> Strategy {
        let (groups, rows) = (self.ids.bound(), self.ids.len());
        let forced = self.forced.filter(|_| groups <= REPLICATED_GROUPS);
        forced.unwrap_or_else(|| Strategy::choose(groups, rows, register_groups))
    }
}

fn counted_groups<L: Lanes>(_: L) -> usize {
    L::COUNTED_GROUPS
}

fn folded_groups<L: Lanes>(_: L) -> usize {
    L::FOLDED_GROUPS
}
