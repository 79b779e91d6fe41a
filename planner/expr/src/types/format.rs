//! Values as text, in the forms that a cast to `VARCHAR` gives.

use std::fmt::{Debug, LowerExp, Write};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, IntervalMonthDayNanoType};
use arrow_schema::{DataType, IntervalUnit};

use super::short_text::ShortText;
use super::{UUID, calendar, exact};
use crate::{Error, Result};

/// How much of a value an error's message shows.
const EXCERPT_BYTES: usize = 200;

/// Takes text as it is made, and may refuse more.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// The text of a row that is not NULL.
pub(crate) fn row(array: &dyn Array, row: usize) -> Result<String> {
    let mut text = String::new();
    write(array, row, &mut |part| {
        text.push_str(part);
        Ok(())
    })
    .map(|()| text)
}

/// The same for a message, with a long text cut short.
pub(crate) fn excerpt(array: &dyn Array, row: usize) -> String {
    let mut text = String::new();
    _ = write(array, row, &mut |part| {
        text.push_str(&part[..part.ceil_char_boundary(EXCERPT_BYTES + 1)]);
        if text.len() > EXCERPT_BYTES { Err(Error::bind("enough")) } else { Ok(()) }
    });
    shortened(&text)
}

/// Text as a SQL string literal for a message, cut short if it is long.
pub(crate) fn quoted_excerpt(text: &str) -> String {
    quoted(&shortened(text))
}

fn shortened(text: &str) -> String {
    let (shown, rest) = text.split_at(text.floor_char_boundary(EXCERPT_BYTES));
    format!("{shown}{}", if rest.is_empty() { "" } else { "..." })
}

/// Gives `out` the text of a row that is not NULL. No long text is built on the way.
pub(crate) fn write(array: &dyn Array, row: usize, out: Sink) -> Result<()> {
    match array.data_type() {
        DataType::Utf8View => out(array.as_string_view().value(row)),
        DataType::Float32 => out(&float(array.as_primitive::<Float32Type>().value(row))),
        DataType::Float64 => out(&float(array.as_primitive::<Float64Type>().value(row))),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let value = array.as_primitive::<IntervalMonthDayNanoType>().value(row);
            out(&ShortText::string(|text| text.interval(value)))
        }
        DataType::Time64(_) | DataType::Duration(_) => {
            let ticks = arrow_cast::cast(&array.slice(row, 1), &DataType::Int64)?;
            let time = exact::value(&ticks, 0)? * calendar::tick(array.data_type());
            out(&ShortText::string(|text| text.signed_clock(time)))
        }
        DataType::BinaryView => {
            array.as_binary_view().value(row).chunks(1 << 12).try_for_each(|it| out(&blob(it)))
        }
        other if *other == UUID => {
            out(&ShortText::string(|text| text.uuid(array.as_fixed_size_binary().value(row))))
        }
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            listed(["[", "]"], elements.len(), out, |at, out| element(&elements, at, out))
        }
        DataType::Struct(parts) => listed(["{", "}"], parts.len(), out, |at, out| {
            escaped(out, |out| out(parts[at].name()))?;
            out(": ")?;
            element(array.as_struct().column(at), row, out)
        }),
        DataType::Union(..) => {
            let value = super::layout::normalized(&array.as_union().value(row))?;
            if value.logical_null_count() > 0 { out("NULL") } else { write(&value, 0, out) }
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            listed(["{", "}"], entries.len(), out, |at, out| {
                element(entries.column(0), at, out)?;
                out("=")?;
                element(entries.column(1), at, out)
            })
        }
        other if exact::range(other).is_some() => {
            out(&integer_like(exact::value(array, row)?, other))
        }
        _ => out(&arrow_cast::display::array_value_to_string(array, row)?),
    }
}

/// The text of an integer, decimal, date or timestamp.
pub(crate) fn integer_like(value: i128, data_type: &DataType) -> String {
    ShortText::string(|text| text.integer_like(value, data_type))
}

/// The shortest digits that read back as `value`, with a signed exponent of at least two digits
/// outside `1e-4..1e16`.
pub(crate) fn float(value: impl Debug + LowerExp) -> String {
    let mut text = String::with_capacity(32);
    _ = write!(text, "{value:?}");
    text.make_ascii_lowercase();
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}

/// Text as a SQL string literal.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Printable ASCII as it is, but for quotes and the backslash, and other bytes as `\xFF`.
fn blob(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' if !b"\\'\"".contains(&byte) => text.push(byte.into()),
            _ => _ = write!(text, "\\x{byte:02X}"),
        }
    }
    text
}

/// A value inside a list, a struct or a map, in quotes if it could be misread without them.
fn element(array: &dyn Array, position: usize, out: Sink) -> Result<()> {
    let is_plain = |text: &[u8]| {
        !text.is_empty()
            && text.trim_ascii() == text
            && !text.eq_ignore_ascii_case(b"null")
            && !text.iter().any(|byte| b"\"'\\(),:=[]{}".contains(byte))
    };
    let is_plain = match array.data_type() {
        other if other.is_null() || array.is_null(position) => return out("NULL"),
        DataType::Utf8View => is_plain(array.as_string_view().value(position).as_bytes()),
        DataType::BinaryView => {
            let bytes = array.as_binary_view().value(position);
            is_plain(bytes) && bytes.iter().all(|byte| matches!(byte, b' '..=b'~'))
        }
        other if other.is_nested() => true,
        _ => {
            let text = row(array, position)?;
            return if is_plain(text.as_bytes()) {
                out(&text)
            } else {
                escaped(out, |it| it(&text))
            };
        }
    };
    if is_plain {
        write(array, position, out)
    } else {
        escaped(out, |it| write(array, position, it))
    }
}

/// Puts what `inner` writes in quotes, with a backslash before each quote and backslash.
fn escaped(out: Sink, inner: impl FnOnce(Sink) -> Result<()>) -> Result<()> {
    out("'")?;
    inner(&mut |text| {
        let mut copied = 0;
        for at in memchr::memchr2_iter(b'\\', b'\'', text.as_bytes()) {
            out(&text[copied..at])?;
            out("\\")?;
            copied = at;
        }
        out(&text[copied..])
    })?;
    out("'")
}

/// Writes `count` items in brackets, with commas between them.
fn listed(
    [open, close]: [&str; 2],
    count: usize,
    out: Sink,
    item: impl Fn(usize, Sink) -> Result<()>,
) -> Result<()> {
    out(open)?;
    for at in 0..count {
        out(if at > 0 { ", " } else { "" })?;
        item(at, out)?;
    }
    out(close)
}
