//! The results of built-in functions, made row by row.
//!
//! The helpers for booleans and numbers also compute the NULL rows, from values that mean nothing.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use itertools::Itertools;

use super::operand::Operand;
use crate::limits::MAX_STRING_BYTES;
use crate::types::{self, exact, format};
use crate::{Error, ErrorKind, Result};

/// The most bytes that such a function makes for one batch of rows.
const MAX_BATCH_BYTES: usize = 1 << 30;

/// The longest string that a view holds by itself.
const INLINE_BYTES: usize = 12;

/// One boolean for each row, or NULL where an argument is.
pub(super) fn booleans(args: &[Operand], rows: usize, test: impl FnMut(usize) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, test), Operand::nulls(args, rows)))
}

/// One `BIGINT` for each row, or NULL where an argument is.
pub(super) fn integers(args: &[Operand], rows: usize, value: impl Fn(usize) -> i64) -> ArrayRef {
    Arc::new(Int64Array::new((0..rows).map(value).collect(), Operand::nulls(args, rows)))
}

/// One value of the integer-like type `result` for each row, or NULL where an argument is. A row
/// that has no value, or one that the type cannot hold, overflows.
pub(super) fn exact_values(
    args: &[Operand],
    rows: usize,
    result: &DataType,
    value: impl FnMut(usize) -> Option<i128>,
) -> Result<ArrayRef> {
    let error = |row| overflow(args, row, result);
    exact::try_array(result, rows, Operand::nulls(args, rows), value, error)
}

/// Whether a row is not among `nulls`.
pub(super) fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

/// Where a long string's bytes are.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) buffer: usize,
    pub(super) offset: usize,
}

impl Place {
    /// The place that an Arrow view names, unless the string is in the view itself.
    pub(super) fn of(view: u128) -> Option<Self> {
        let word = |index: u32| (view >> (32 * index)) as u32 as usize;
        (word(0) > INLINE_BYTES).then(|| Self { buffer: word(2), offset: word(3) })
    }
}

/// A part of the first argument's string for each row, or NULL where an argument is. Long parts
/// share that argument's buffers.
pub(super) fn parts(
    args: &[Operand],
    rows: usize,
    mut part: impl FnMut(usize, &str) -> Result<Option<&str>>,
) -> Result<ArrayRef> {
    let (source, nulls) = (args[0].values().as_string_view(), Operand::nulls(args, rows));
    let mut blocks = vec![None; source.data_buffers().len()];
    let mut builder = StringViewBuilder::with_capacity(rows);
    for row in 0..rows {
        let index = args[0].index(row);
        let whole = source.value(index);
        let part = if is_valid(&nulls, row) { part(row, whole)? } else { None };
        match (part, Place::of(source.views()[index])) {
            (Some(part), Some(Place { buffer, offset })) if part.len() > INLINE_BYTES => {
                let share = || builder.append_block(source.data_buffers()[buffer].clone());
                let block = *blocks[buffer].get_or_insert_with(share);
                let start = offset + (part.as_ptr().addr() - whole.as_ptr().addr());
                builder.try_append_view(block, start as u32, part.len() as u32)?;
            }
            _ => builder.append_option(part),
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// A new string for each row, about as long as an argument, or NULL where an argument is. `write`
/// starts on an empty one.
pub(super) fn strings(
    args: &[Operand],
    rows: usize,
    write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    strings_with_nulls(Operand::nulls(args, rows), rows, write)
}

fn strings_with_nulls(
    nulls: Option<NullBuffer>,
    rows: usize,
    mut write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    let mut builder = StringViewBuilder::with_capacity(rows);
    let mut text = String::new();
    for row in 0..rows {
        if is_valid(&nulls, row) {
            text.clear();
            write(row, &mut text)?;
            builder.try_append_value(&text)?;
        } else {
            builder.append_null();
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// Like [`strings`], for results that may be any number of times longer than the arguments.
pub(super) fn limited_strings(
    args: &[Operand],
    rows: usize,
    write: impl FnMut(usize, &mut Limited) -> Result<()>,
) -> Result<ArrayRef> {
    limited_strings_with_nulls(Operand::nulls(args, rows), rows, write)
}

/// Like [`limited_strings`], for a function that has its own rule for NULL.
pub(super) fn limited_strings_with_nulls(
    nulls: Option<NullBuffer>,
    rows: usize,
    mut write: impl FnMut(usize, &mut Limited) -> Result<()>,
) -> Result<ArrayRef> {
    let mut earlier_bytes = 0;
    strings_with_nulls(nulls, rows, |row, text| {
        write(row, &mut Limited { text, earlier_bytes })?;
        earlier_bytes += text.len();
        Ok(())
    })
}

/// A string that refuses to grow past the limits.
pub(super) struct Limited<'a> {
    text: &'a mut String,
    earlier_bytes: usize,
}

impl Limited<'_> {
    pub(super) fn push(&mut self, part: &str) -> Result<()> {
        self.check_room(part.len())?;
        self.text.push_str(part);
        Ok(())
    }

    pub(super) fn push_repeated(&mut self, part: &str, times: usize) -> Result<()> {
        self.check_room(part.len().saturating_mul(times))?;
        self.text.push_str(&part.repeat(times));
        Ok(())
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        let length = self.text.len().saturating_add(bytes);
        let (what, limit) = if length > MAX_STRING_BYTES {
            ("a string", MAX_STRING_BYTES)
        } else if self.earlier_bytes + length > MAX_BATCH_BYTES {
            ("the strings of one batch of rows", MAX_BATCH_BYTES)
        } else {
            return Ok(());
        };
        let message = format!("{what} would pass the limit of {} MiB", limit >> 20);
        Err(Error::new(ErrorKind::Limit, message))
    }
}

/// The error of a row whose result does not fit its type.
pub(super) fn overflow(args: &[Operand], row: usize, result: &DataType) -> Error {
    let text = |arg: &Operand| format::row(arg.values(), arg.index(row)).unwrap_or_default();
    let (values, result) = (args.iter().map(text).join(" and "), types::name(result));
    Error::new(ErrorKind::Value, format!("the result for {values} overflows {result}"))
}
