//! `count`, and the count of values that tells other aggregates when to give NULL.

use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use sigla_kernels::filter::{self, Comparison, Operands};
use sigla_kernels::numbers::Operand;

use super::{Accumulator, Counter, GroupedRows, Groups, bytes_of, grow};
use crate::exec::Field;
use crate::vector::{ColumnData, Integers, Selection, Vector};
use crate::{Error, Result};

pub(super) fn accumulator(_: &[Field]) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(ValueCounts::default()))
}

/// How many values each group has had, as its difference from the rows and states that it was given.
/// With no NULL and no merge there is none, and counting costs nothing.
#[derive(Default)]
pub(super) struct ValueCounts {
    nulls: Counter,
    /// What merged states have stood for, beyond one value each.
    surplus: Vec<i64>,
}

impl ValueCounts {
    /// Counts one column, and gives `add` the rows in which it is not NULL, with that column alone.
    pub fn with_values(
        &mut self,
        rows: &GroupedRows<'_>,
        column: usize,
        add: impl FnOnce(&GroupedRows<'_>) -> Result<()>,
    ) -> Result<()> {
        let (scratch, values) = (rows.scratch, rows.vector(column)?);
        let Some(nulls) = self.count_nulls(rows, values)? else {
            return add(&GroupedRows { columns: &[values], ..*rows });
        };
        let mask = &*scratch.mask_of(nulls.inner());
        let ids = filter::compact_codes(scratch, rows.ids, mask)?;
        let values = Selection::Mask { start: 0, mask }.of(scratch, values)?;
        add(&GroupedRows { ids: ids.codes(), columns: &[&values], ..*rows })
    }

    fn count_nulls(
        &mut self,
        rows: &GroupedRows<'_>,
        values: &Vector,
    ) -> Result<Option<NullBuffer>> {
        let Some(nulls) = values.nulls(rows.scratch)? else { return Ok(None) };
        let mut mask = rows.scratch.mask_of(nulls.inner());
        mask.negate();
        let ids = filter::compact_codes(rows.scratch, rows.ids, &mask)?;
        self.nulls.add(GroupedRows { ids: ids.codes(), ..*rows }.fold())?;
        Ok(Some(nulls))
    }

    pub fn of(&self, groups: &Groups<'_>) -> ScalarBuffer<i64> {
        let ids = groups.ids.as_slice();
        groups.scratch.buffer_with(0, ids.len(), |counts| {
            groups.given.for_each_part(ids, counts, i64::wrapping_add);
            self.nulls.for_each_part(ids, counts, i64::wrapping_sub);
            super::counter::fold(&self.surplus, ids, counts, i64::wrapping_add);
        })
    }
}

/// Which groups have had a value, unless all have.
pub(super) fn have_values(groups: &Groups<'_>, counts: &[i64]) -> Result<Option<NullBuffer>> {
    let (scratch, mut mask) = (groups.scratch, groups.scratch.mask(counts.len()));
    let counts = Operands::I64(counts, Operand::Constant(0));
    filter::keep_compared(scratch.isa, Comparison::Greater, counts, &mut mask)?;
    Ok(Some(NullBuffer::new(scratch.bits(&mask))).filter(|nulls| nulls.null_count() > 0))
}

/// One part of some states, which is a `BIGINT` and never NULL.
pub(super) fn integer_part(states: &GroupedRows<'_>, position: usize) -> Result<Integers> {
    let part = states.vector(position)?.integers(states.scratch)?;
    let part = part.filter(|part| part.nulls.as_ref().is_none_or(|nulls| nulls.null_count() == 0));
    part.ok_or_else(|| Error::value("a count in an aggregate's state is NULL"))
}

impl Accumulator for ValueCounts {
    fn grow(&mut self, _: usize) {}

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        rows.columns.first().map_or(Ok(()), |values| self.count_nulls(rows, values).map(drop))
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        let counts = integer_part(states, 0)?;
        if counts.bounds.0 < 0 {
            return Err(Error::value("a count in an aggregate's state is negative"));
        }
        if counts.bounds == (1, 1) {
            return Ok(());
        }
        let surplus = states.scratch.temporary(counts.values.iter().map(|count| count - 1));
        Ok(states.fold().sum(&surplus, grow(&mut self.surplus, states.ids.bound(), 0))?)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let counts = Integers::new(groups.scratch, DataType::Int64, self.of(groups), None);
        Ok(ColumnData::own(Vector::Integers(counts)))
    }

    fn bytes(&self) -> usize {
        self.nulls.bytes() + bytes_of(&self.surplus)
    }
}
