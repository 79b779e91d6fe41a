//! Values of any type as a string of bytes for each row, which compares as SQL compares them.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, DecimalType};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;
use sigla_planner::types::{self, INTERVAL};

use crate::Result;

/// Writes and reads arrow-row's bytes.
#[derive(Clone)]
pub(crate) struct RowEncoder {
    converter: Arc<RowConverter>,
    /// Which columns are intervals. They go in as their lengths, and come out as any of that length.
    intervals: Vec<bool>,
}

impl RowEncoder {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a DataType, SortOptions)>) -> Result<Self> {
        let field = |(data_type, options): (&DataType, _)| match *data_type == INTERVAL {
            true => (SortField::new_with_options(Decimal128Type::DEFAULT_TYPE, options), true),
            false => (SortField::new_with_options(data_type.clone(), options), false),
        };
        let (fields, intervals) = columns.into_iter().map(field).unzip();
        Ok(Self { converter: Arc::new(RowConverter::new(fields)?), intervals })
    }

    /// For values that are only tested for equality, or compared in ascending order.
    pub fn ascending<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        let options = SortOptions { descending: false, nulls_first: false };
        Self::new(types.into_iter().map(|data_type| (data_type, options)))
    }

    pub fn encode(&self, arrays: impl IntoIterator<Item = ArrayRef>) -> Result<Rows> {
        let keys = arrays.into_iter().map(|array| types::comparison_key(&array));
        Ok(self.converter.convert_columns(&keys.collect_vec())?)
    }

    /// The columns of bytes that this encoder wrote.
    pub fn decode<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(rows.into_iter().map(|row| parser.parse(row)))?;
        let restored = |(array, is_interval): (ArrayRef, &bool)| match is_interval {
            true => Arc::new(types::intervals_of_lengths(array.as_primitive())),
            false => array,
        };
        Ok(columns.into_iter().zip(&self.intervals).map(restored).collect())
    }
}
