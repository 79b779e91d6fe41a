//! What an aggregate function does, and what it is given.

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::aggregate::{self as kernel, Strategy};
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::function::AggregateFunction;

use super::Counter;
use crate::vector::{ColumnData, Vector};
use crate::{Error, Result};

/// One aggregate's state for every group. Groups are numbered from 0.
///
/// A query has many accumulators for one call: for each thread, partition or machine. Each sees some
/// of a group's rows in any order, and they are combined by merging one's states into another.
pub trait Accumulator: Send + Sync {
    /// Makes room for this many groups, before any other call names one of them. A new group is as
    /// one that has had no row.
    fn grow(&mut self, groups: usize);

    /// Adds rows, whose columns are the arguments. NULLs come too, but rows that a `FILTER` drops do
    /// not.
    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()>;

    /// Adds states, whose columns are those that [`states`](Self::states) gives.
    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()>;

    /// The state of each of these groups, as a column for each of its parts.
    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>>;

    /// The result for each of these groups.
    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData>;

    /// The memory that it holds. This is asked after each batch, and charged to the budget.
    fn bytes(&self) -> usize;
}

/// Some rows for an [`Accumulator`], and the group of each.
#[derive(Clone, Copy, Debug)]
pub struct GroupedRows<'a> {
    pub(crate) scratch: Scratch<'a>,
    pub(crate) ids: Codes<'a>,
    pub(crate) columns: &'a [&'a Vector],
    pub(crate) forced: Option<Strategy>,
}

impl<'a> GroupedRows<'a> {
    /// Each row's group.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = usize> + 'a {
        self.ids.iter()
    }

    /// One argument, or one part of the states. Strings are `Utf8View`.
    pub fn column(&self, position: usize) -> Result<ArrayRef> {
        self.vector(position)?.to_array(self.scratch)
    }

    pub(crate) fn vector(&self, position: usize) -> Result<&'a Vector> {
        let missing =
            || Error::value(format!("an aggregate asked for a column {position}, which it lacks"));
        self.columns.get(position).copied().ok_or_else(missing)
    }

    /// The kernel that folds values into these rows' groups.
    pub(crate) fn fold(&self) -> kernel::Groups<'a> {
        let groups = kernel::Groups::new(self.scratch.isa, self.ids);
        self.forced.map_or(groups, |strategy| groups.with_strategy(strategy))
    }
}

/// The groups whose states or results an [`Accumulator`] is asked for.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub(crate) scratch: Scratch<'a>,
    pub(crate) ids: &'a Indices,
    /// How many rows and states each group has given the accumulator. All accumulators that see the
    /// same rows share it, so each has to count only what differs, such as NULLs.
    pub(crate) given: &'a Counter,
    /// One accumulator may serve several functions.
    pub(crate) function: &'a AggregateFunction,
    pub(crate) result: &'a DataType,
}

impl<'a> Groups<'a> {
    /// Their numbers, in the order of the rows to give.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + use<'a> {
        self.ids.as_slice().iter().map(|id| *id as usize)
    }

    /// Each group's state, where `states` may end before some that have had no value.
    pub(crate) fn pick<T: arrow_buffer::ArrowNativeType>(
        &self,
        states: &[T],
        start: T,
    ) -> ScalarBuffer<T> {
        self.scratch.buffer(self.iter().map(|id| states.get(id).copied().unwrap_or(start)))
    }
}
