//! Whether two results are the same answer.

use std::cmp::Ordering;
use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Schema};
use itertools::Itertools;
use sigla::Session;

use crate::Result;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum Cell {
    Null,
    Float(f64),
    /// In nanoseconds, since any of its spellings may stand for a group.
    Interval(i128),
    /// Any other value, and NaN.
    Text(String),
}

/// A result in a form that does not depend on its batches and encodings.
pub struct Answer {
    types: Vec<DataType>,
    rows: Vec<Vec<Cell>>,
}

impl Answer {
    /// Sorts each run of rows that tie on the `ordered_columns`.
    pub fn new(schema: &Schema, batches: &[RecordBatch], ordered_columns: usize) -> Result<Self> {
        let types = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Dictionary(_, values) => DataType::clone(values),
            other => other.clone(),
        });
        let mut rows: Vec<_> = batches.iter().map(rows_of).flatten_ok().try_collect()?;
        for run in rows.chunk_by_mut(|a, b| a[..ordered_columns] == b[..ordered_columns]) {
            run.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        }
        Ok(Self { types: types.collect(), rows })
    }

    /// A query's rows, in the order in which they come.
    pub fn of(session: &mut Session, query: &str) -> Result<Self> {
        let result = session.execute(query)?;
        Self::new(&result.schema, &result.batches, result.schema.fields().len())
    }

    /// The first thing in which the two differ.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.types != other.types {
            return Some(format!("types {:?} against {:?}", self.types, other.types));
        }
        if self.rows.len() != other.rows.len() {
            return Some(format!("{} rows against {}", self.rows.len(), other.rows.len()));
        }
        let mut pairs = self.rows.iter().zip(&other.rows);
        let (a, b) = pairs.find(|(a, b)| !a.iter().zip(*b).all(|(a, b)| a.is_close_to(b)))?;
        Some(format!("{a:?} against {b:?}"))
    }
}

/// Spaces stand between values, and commas between rows.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.iter().map(|row| row.iter().format(" ")).format(", ").fmt(f)
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Float(value) => value.fmt(f),
            Self::Interval(length) => write!(f, "{length}ns"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Cell {
    fn is_close_to(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) if a.is_finite() && b.is_finite() => {
                (a - b).abs() <= 1e-9 * a.abs().max(100.0)
            }
            _ => self == other,
        }
    }
}

fn rows_of(batch: &RecordBatch) -> Result<Vec<Vec<Cell>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        column.to_data().validate_full()?;
        let is_float = column.data_type().is_floating();
        let floats = is_float.then(|| cast(column, &DataType::Float64)).transpose()?;
        let text = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("<null>"))?;
        let (nulls, intervals) =
            (column.logical_nulls(), column.as_primitive_opt::<IntervalMonthDayNanoType>());
        for (row, cells) in rows.iter_mut().enumerate() {
            let float = floats.as_ref().map(|all| all.as_primitive::<Float64Type>().value(row));
            cells.push(match float.filter(|float| !float.is_nan()) {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Cell::Null,
                Some(float) => Cell::Float(float),
                None => match intervals.map(|all| all.value(row)) {
                    Some(it) => {
                        let days = 30 * i128::from(it.months) + i128::from(it.days);
                        Cell::Interval(days * 86_400_000_000_000 + i128::from(it.nanoseconds))
                    }
                    None => Cell::Text(text.value(row).try_to_string()?),
                },
            });
        }
    }
    Ok(rows)
}
