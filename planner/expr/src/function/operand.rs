//! The values of an argument, and row-by-row access to them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayAccessor, ArrayRef, Datum, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::Result;
use crate::types::{self, exact};

/// The values of one argument.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A value for each row.
    Array(ArrayRef),
    /// One value for all rows, as an array of one row.
    Constant(ArrayRef),
}

impl Operand {
    /// A value for each of `rows` rows.
    pub fn into_array(self, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Constant(value) if rows != 1 => {
                Ok(types::take(&value, &UInt32Array::from_value(0, rows))?)
            }
            Self::Array(array) | Self::Constant(array) => Ok(array),
        }
    }

    /// The array underneath, which has one row for a constant.
    pub fn values(&self) -> &ArrayRef {
        let (Self::Array(array) | Self::Constant(array)) = self;
        array
    }

    /// The values' type.
    pub fn data_type(&self) -> &DataType {
        self.values().data_type()
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    /// Where in [`values`](Self::values) a row's value is.
    #[inline]
    pub(crate) fn index(&self, row: usize) -> usize {
        if self.is_constant() { 0 } else { row }
    }

    pub(crate) fn to_array(&self, rows: usize) -> Result<ArrayRef> {
        self.clone().into_array(rows)
    }

    /// Just these rows.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Array(array) => Self::Array(array.slice(rows.start, rows.len())),
            constant => constant.clone(),
        }
    }

    /// The bytes of its values, if it has `rows` rows and none shared any.
    pub(crate) fn bytes(&self, rows: usize) -> usize {
        types::bytes_of(self.values()).saturating_mul(if self.is_constant() { rows } else { 1 })
    }

    /// Changes the values, once for a constant.
    pub(crate) fn map(&self, change: impl FnOnce(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        Ok(match self {
            Self::Array(array) => Self::Array(change(array)?),
            Self::Constant(value) => Self::Constant(change(value)?),
        })
    }

    /// The rows in which any of `operands` is NULL.
    pub(crate) fn nulls(operands: &[Self], rows: usize) -> Option<NullBuffer> {
        operands.iter().fold(None, |nulls, operand| match operand.values().logical_nulls() {
            Some(own) if own.null_count() > 0 && operand.is_constant() => {
                Some(NullBuffer::new_null(rows))
            }
            Some(own) if own.null_count() > 0 => NullBuffer::union(nulls.as_ref(), Some(&own)),
            _ => nulls,
        })
    }

    /// Reads strings by row. What a NULL row gives means nothing.
    pub(crate) fn texts<'a>(&'a self) -> impl Fn(usize) -> &'a str {
        self.reader(self.values().as_string_view())
    }

    /// Reads `BIGINT`s by row. What a NULL row gives means nothing.
    pub(crate) fn integers(&self) -> impl Fn(usize) -> i64 {
        self.reader(self.values().as_primitive::<Int64Type>())
    }

    /// Reads `DOUBLE`s by row. What a NULL row gives means nothing.
    pub(crate) fn doubles(&self) -> impl Fn(usize) -> f64 {
        self.reader(self.values().as_primitive::<Float64Type>())
    }

    /// Reads any integer-like type by row. What a NULL row gives means nothing.
    pub(crate) fn exact(&self) -> Result<impl Fn(usize) -> i128> {
        let values = exact::values(self.values())?;
        Ok(move |row| values[self.index(row)])
    }

    /// Reads `values`, the downcast array underneath, by row.
    pub(crate) fn reader<A: ArrayAccessor>(&self, values: A) -> impl Fn(usize) -> A::Item {
        move |row| values.value(self.index(row))
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (self.values().as_ref(), self.is_constant())
    }
}
