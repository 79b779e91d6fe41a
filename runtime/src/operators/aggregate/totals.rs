//! Partial sums of one batch, for a grouping that has few groups.
//!
//! The kernel counts the rows and adds several narrow columns in one fold. Each sum's accumulator is
//! then given one value for each group, in the place of the batch's rows.

use arrow_buffer::ScalarBuffer;
use sigla_kernels::aggregate::{Addend, Groups};
use sigla_kernels::{CodeBuffer, Scratch, numbers};
use sigla_planner::function::AggregateFunction;
use smallvec::SmallVec;

use super::grouping::{Action, FilterGroup, Grouping};
use crate::Result;
use crate::vector::{Integers, Vector};

/// With fewer rows than this for each group, taking the totals apart costs what the fold saves.
const ROWS_PER_GROUP: usize = 8;

pub(super) struct Totals {
    /// Each group once, in order.
    pub ids: CodeBuffer,
    /// The calls of the filter group that have their sums here.
    calls: SmallVec<[usize; 8]>,
    totals: ScalarBuffer<i64>,
}

impl Totals {
    /// The totals of a filter group that has no filter, if it has a sum that gains.
    pub fn new(
        (grouping, filtered): (&Grouping, &FilterGroup),
        (groups, payload): (Groups<'_>, &[&Vector]),
        scratch: Scratch<'_>,
    ) -> Result<Option<Self>> {
        let (rows, bound) = (groups.ids().len(), groups.ids().bound());
        let gains = filtered.filter.is_none() && (2..=rows / ROWS_PER_GROUP).contains(&bound);
        let Some(mut room) = groups.room().filter(|_| gains) else { return Ok(None) };
        let (mut calls, mut columns) = (SmallVec::new(), SmallVec::<[Vector; 8]>::new());
        for (call, (index, action, arguments)) in filtered.calls.iter().enumerate() {
            if let (AggregateFunction::Sum, Action::Update, [at]) =
                (&grouping.accumulators[*index].family, action, &arguments[..])
                && let Some(column) = summable(payload[*at], &mut room, scratch)?
            {
                calls.push(call);
                columns.push(column);
            }
        }
        if calls.is_empty() {
            return Ok(None);
        }
        let addends: SmallVec<[_; 8]> = columns.iter().filter_map(addend).collect();
        let totals = groups.totals(scratch, &addends)?;
        let ids = scratch.temporary((0..bound).map(|id| id as i64));
        Ok(Some(Self { ids: numbers::narrow(scratch, &ids, 0, bound)?, calls, totals }))
    }

    pub fn counts(&self) -> &[i64] {
        &self.totals[..self.ids.codes().len()]
    }

    /// Each group's sum for one call of the filter group.
    pub fn sums(&self, call: usize, scratch: Scratch<'_>) -> Option<Vector> {
        let (at, groups) = (self.calls.iter().position(|it| *it == call)?, self.ids.codes().len());
        let sums = self.totals.slice((1 + at) * groups, groups);
        Some(Vector::Integers(Integers::new(scratch, arrow_schema::DataType::Int64, sums, None)))
    }
}

/// The column as an [`addend`], if it is integers with no NULL, whose sum cannot wrap and fits in
/// `room` bits. It takes those.
fn summable(column: &Vector, room: &mut u32, scratch: Scratch<'_>) -> Result<Option<Vector>> {
    let has_nulls = match column {
        Vector::Integers(integers) => integers.nulls.as_ref().is_some_and(|it| it.null_count() > 0),
        other => other.codes().is_none_or(|(codes, values)| codes.codes().bound() > values.len()),
    };
    let Some(bounds) = column.bounds().filter(|_| !has_nulls) else { return Ok(None) };
    let rows = column.len();
    let may_wrap = [bounds.0, bounds.1].iter().any(|end| end.checked_mul(rows as i64).is_none());
    let left = room.checked_sub(Addend::bits_for(bounds, rows));
    let Some(left) = left.filter(|_| !may_wrap) else { return Ok(None) };
    *room = left;
    Ok(match addend(column) {
        Some(_) => Some(column.clone()),
        None => column.integers(scratch)?.map(Vector::Integers),
    })
}

fn addend(column: &Vector) -> Option<Addend<'_>> {
    if let Vector::Integers(integers) = column {
        return Some(Addend::Values(&integers.values, integers.bounds));
    }
    let (codes, dictionary) = column.codes()?;
    Some(Addend::Offsets(codes.codes(), dictionary.range_start()?))
}
