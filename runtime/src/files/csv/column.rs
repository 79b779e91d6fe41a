//! Converts one column of a block's rows to an array.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::types::{
    Date32Type, Float64Type, Int64Type, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringViewArray};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, TimeUnit};
use sigla_kernels::Mask;
use sigla_planner::types;

use super::inference::Reading;
use super::quick::Number;
use super::records::Field;
use super::sheet::{Rows, Sheet};
use super::value::Spelling;
use crate::files::chunk::Cause;

/// A column of one file.
pub(super) struct Column {
    /// Which field of each row it is.
    pub position: usize,
    pub reading: Reading,
    /// The type that the options give it.
    pub given: Option<DataType>,
}

/// A column's fields in some rows.
struct Cells<'a> {
    sheet: &'a Sheet,
    rows: &'a Rows,
    position: usize,
    wanted: &'a Mask,
}

impl Column {
    pub fn data_type(&self) -> &DataType {
        self.given.as_ref().unwrap_or(&self.reading.data_type)
    }

    /// Only the `wanted` rows are read.
    pub fn read(
        &self,
        (sheet, spellings): (&Sheet, &[Spelling; 2]),
        rows: &Rows,
        wanted: &Mask,
    ) -> Result<ArrayRef, Cause> {
        let cells = Cells { sheet, rows, position: self.position, wanted };
        let spelling = &spellings[self.reading.spelling];
        let ticks = |word: &str, tick: i64| match spelling.quick_moment(word) {
            Some((_, nanos)) => nanos / tick,
            None => (spelling.read(word).nanos / i128::from(tick)) as i64,
        };
        let found = &self.reading.data_type;
        let array: ArrayRef = match (found, self.data_type()) {
            (DataType::Utf8View, DataType::Utf8View) => Arc::new(cells.text(self.given.is_none())),
            (DataType::Utf8View, _) => Arc::new(cells.words().collect::<StringViewArray>()),
            // By way of a float, the last digit could round the wrong way.
            (DataType::Decimal128(..) | DataType::Float64, to) if *to != DataType::Float64 => {
                let plain = cells.words().map(|word| Some(spelling.plain(word?)));
                Arc::new(plain.collect::<StringViewArray>())
            }
            (DataType::Boolean, _) => {
                let is_true = cells.words().map(|word| Some(word?.len() == "true".len()));
                Arc::new(is_true.collect::<BooleanArray>())
            }
            (DataType::Int64, _) => cells.values::<Int64Type>(found, |word| {
                let quick = Number::read(word).and_then(Number::integer);
                quick.or_else(|| spelling.plain(word).parse().ok())
            })?,
            (DataType::Date32, _) => cells.values::<Date32Type>(found, |word| {
                ticks(word, 86_400_000_000_000).try_into().ok()
            })?,
            (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => {
                cells.values::<TimestampNanosecondType>(found, |word| Some(ticks(word, 1)))?
            }
            (DataType::Timestamp(..), _) => {
                cells.values::<TimestampMicrosecondType>(found, |word| Some(ticks(word, 1_000)))?
            }
            _ => cells.values::<Float64Type>(&DataType::Float64, |word| {
                let quick = Number::read(word).and_then(|it| it.float(spelling.decimal));
                quick.or_else(|| spelling.plain(word).parse().ok())
            })?,
        };
        Ok(types::cast(&array, self.data_type())?)
    }
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn field(&self, row: usize) -> Field<'a> {
        self.rows.get(row).field(self.position)
    }

    /// A row's word, unless it is NULL in a column that is not text.
    #[inline(always)]
    fn word(&self, row: usize) -> Option<&'a str> {
        let field = self.field(row);
        let is_null = self.sheet.is_null(field) || self.sheet.is_marker(field);
        Some(field.word()).filter(|word| !is_null && !word.is_empty())
    }

    fn words(&self) -> impl Iterator<Item = Option<&'a str>> {
        (0..self.rows.len()).map(|row| self.wanted.get(row).then(|| self.word(row))?)
    }

    fn text(&self, has_markers: bool) -> StringViewArray {
        let (mut texts, mut next) = (StringViewBuilder::with_capacity(self.rows.len()), 0);
        for row in self.wanted.rows() {
            (next..row).for_each(|_| texts.append_value(""));
            let field =
                Some(self.field(row)).filter(|it| !(has_markers && self.sheet.is_marker(*it)));
            texts.append_option(field.and_then(|field| self.sheet.text_of(field)));
            next = row + 1;
        }
        (next..self.rows.len()).for_each(|_| texts.append_value(""));
        texts.finish()
    }

    fn values<T: ArrowPrimitiveType>(
        &self,
        data_type: &DataType,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef, Cause> {
        let mut values = vec![T::Native::default(); self.rows.len()];
        let mut nulls = NullBufferBuilder::new(values.len());
        for row in self.wanted.rows() {
            match self.word(row) {
                Some(word) => values[row] = read(word).ok_or(super::CHANGED)?,
                None => {
                    nulls.append_n_non_nulls(row - nulls.len());
                    nulls.append_null();
                }
            }
        }
        nulls.append_n_non_nulls(values.len() - nulls.len());
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Ok(Arc::new(array.with_data_type(data_type.clone())))
    }
}
