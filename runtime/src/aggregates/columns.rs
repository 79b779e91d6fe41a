//! What accumulators share to read their arguments and to make their columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, UInt32Array, new_null_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use sigla_planner::types;

use super::{GroupedRows, Groups};
use crate::vector::{ColumnData, Selection, Vector};
use crate::{Error, Result};

pub(super) fn column(array: ArrayRef) -> ColumnData {
    ColumnData::own(Vector::Plain(array))
}

pub(super) fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

/// The values in turn where `present` is true, and NULL elsewhere.
pub(super) fn spread(values: ArrayRef, present: impl Iterator<Item = bool>) -> Result<ArrayRef> {
    let mut next = 0..;
    let places: UInt32Array = present.map(|has| if has { next.next() } else { None }).collect();
    Ok(match values.len() {
        all if all == places.len() => values,
        0 => new_null_array(values.data_type(), places.len()),
        _ => types::take(&values, &places)?,
    })
}

/// Arrays of these lengths, which are NULL where they have none.
pub(super) fn lists(elements: ArrayRef, lengths: &[Option<usize>]) -> Result<ArrayRef> {
    if i32::try_from(elements.len()).is_err() {
        return Err(Error::limit(format!(
            "an aggregate holds at most {} values at once",
            i32::MAX
        )));
    }
    let item = Arc::new(types::field("item", elements.data_type().clone()));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let nulls = lengths.contains(&None).then(|| lengths.iter().map(Option::is_some).collect());
    Ok(Arc::new(ListArray::try_new(item, offsets, elements, nulls)?))
}

/// A part of some states that is arrays.
pub(super) fn list_part(states: &GroupedRows<'_>, position: usize) -> Result<ListArray> {
    let part = states.column(position)?;
    Vector::trim_lists(part.as_list_opt::<i32>().ok_or_else(damaged)?)
}

/// Where a row's elements are. A NULL array has none.
pub(super) fn places(lists: &ListArray, row: usize) -> std::ops::Range<usize> {
    let offsets = lists.value_offsets();
    let start = offsets[row] as usize;
    start..if lists.is_valid(row) { offsets[row + 1] as usize } else { start }
}

pub(super) fn damaged() -> Error {
    Error::value("the parts of an aggregate's state do not fit together")
}

/// Turns values of any type into bytes, and back exactly. No value's bytes are empty.
pub(super) struct Packer(RowConverter);

impl Packer {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(Self(RowConverter::new(vec![SortField::new(data_type.clone())])?))
    }

    pub fn pack(&self, values: ArrayRef) -> Result<Rows> {
        Ok(self.0.convert_columns(&[values])?)
    }

    pub fn unpack<'a>(&self, values: impl IntoIterator<Item = &'a [u8]>) -> Result<ArrayRef> {
        let parser = self.0.parser();
        self.0
            .convert_rows(values.into_iter().map(|it| parser.parse(it)))?
            .pop()
            .ok_or_else(damaged)
    }
}

/// An argument that is the same in all rows. It travels in each state too.
pub(super) struct Constant(ArrayRef);

impl Constant {
    pub fn new(data_type: &DataType) -> Self {
        Self(new_null_array(data_type, 1))
    }

    /// Reads it from rows or states, unless it is known.
    pub fn learn(&mut self, rows: &GroupedRows<'_>, position: usize) -> Result<()> {
        if self.0.is_valid(0) {
            return Ok(());
        }
        let vector = rows.vector(position)?;
        let nulls = vector.nulls(rows.scratch)?;
        if let Some(row) = (0..vector.len()).find(|row| is_valid(&nulls, *row)) {
            let one = Selection::Range(row..row + 1).of(rows.scratch, vector)?;
            // A copy, which keeps no batch alive.
            let packer = Packer::new(self.0.data_type())?;
            self.0 = packer.unpack([packer.pack(one.to_array(rows.scratch)?)?.row(0).data()])?;
        }
        Ok(())
    }

    /// An array of one row.
    pub fn value(&self) -> &ArrayRef {
        &self.0
    }

    pub fn part(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        Ok(column(types::take(&self.0, &UInt32Array::from_value(0, groups.ids.len()))?))
    }

    pub fn bytes(&self) -> usize {
        types::bytes_of(&self.0)
    }
}
