//! Values as text, in the forms that a cast to `VARCHAR` gives.

use std::fmt::{Debug, LowerExp, Write};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, IntervalMonthDayNanoType};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::{DataType, IntervalUnit};
use chrono::Datelike;
use itertools::Itertools;

use super::calendar::{self, Day, HOUR, MINUTE, SECOND};
use super::{UUID, exact};
use crate::Result;

/// The text of a row that is not NULL.
pub(crate) fn row(array: &dyn Array, row: usize) -> Result<String> {
    Ok(match array.data_type() {
        DataType::Utf8View => array.as_string_view().value(row).to_owned(),
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            interval(array.as_primitive::<IntervalMonthDayNanoType>().value(row))
        }
        DataType::Time64(_) | DataType::Duration(_) => {
            let ticks = arrow_cast::cast(&array.slice(row, 1), &DataType::Int64)?;
            signed_clock(exact::value(&ticks, 0)? * calendar::tick(array.data_type()))
        }
        DataType::BinaryView => blob(array.as_binary_view().value(row)),
        other if *other == UUID => uuid(array.as_fixed_size_binary().value(row)),
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            format!("[{}]", joined((0..elements.len()).map(|row| element(&elements, row)))?)
        }
        DataType::Struct(parts) => {
            let parts = parts.iter().zip(array.as_struct().columns()).map(|(part, values)| {
                Ok(format!("{}: {}", escaped(part.name()), element(values, row)?))
            });
            format!("{{{}}}", joined(parts)?)
        }
        DataType::Union(..) => {
            let value = super::layout::normalized(&array.as_union().value(row))?;
            if value.logical_null_count() > 0 { "NULL".to_owned() } else { self::row(&value, 0)? }
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let (keys, values) = (entries.column(0), entries.column(1));
            let entry = |row| Ok(format!("{}={}", element(keys, row)?, element(values, row)?));
            format!("{{{}}}", joined((0..entries.len()).map(entry))?)
        }
        other if exact::range(other).is_some() => integer_like(exact::value(array, row)?, other),
        _ => arrow_cast::display::array_value_to_string(array, row)?,
    })
}

/// The text of an integer, decimal, date or timestamp.
pub(crate) fn integer_like(value: i128, data_type: &DataType) -> String {
    match data_type {
        DataType::Date32 => date(Day::from_number(value as i64)),
        DataType::Timestamp(_, zone) => {
            let (day, time) = calendar::split(value * calendar::tick(data_type));
            format!("{} {}{}", date(day), clock(time), if zone.is_some() { "+00" } else { "" })
        }
        DataType::Decimal128(precision, scale @ 1..) => {
            let (precision, scale) = (usize::from(*precision), *scale as usize);
            let width = precision.min(scale + 1);
            let digits = format!("{:0width$}", value.unsigned_abs());
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" })
        }
        _ => value.to_string(),
    }
}

/// The shortest digits that read back as `value`, with a signed exponent of at least two digits
/// outside `1e-4..1e16`.
pub(crate) fn float(value: impl Debug + LowerExp) -> String {
    let text = format!("{value:?}").to_ascii_lowercase();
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

fn date(day: Day) -> String {
    let (year, era) = if day.year() > 0 { (day.year(), "") } else { (1 - day.year(), " (BC)") };
    format!("{year:04}-{:02}-{:02}{era}", day.in_cycle.month(), day.in_cycle.day())
}

fn clock(time: i128) -> String {
    let (hour, minute, second) = (time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
    let text = format!("{hour:02}:{minute:02}:{second:02}.{:09}", time % SECOND);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn signed_clock(time: i128) -> String {
    format!("{}{}", if time < 0 { "-" } else { "" }, clock(time.abs()))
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

fn uuid(bytes: &[u8]) -> String {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
    groups.map(|group| format!("{:02x}", bytes[group].iter().format(""))).join("-")
}

fn interval(value: IntervalMonthDayNano) -> String {
    let counts = [(value.months / 12, "year"), (value.months % 12, "month"), (value.days, "day")];
    let mut parts = Vec::new();
    for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
        parts.push(format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" }));
    }
    let time = i128::from(value.nanoseconds);
    if time != 0 || parts.is_empty() {
        parts.push(signed_clock(time));
    }
    parts.join(" ")
}

/// A value inside a list, a struct or a map, in quotes if it could be misread without them.
fn element(array: &dyn Array, position: usize) -> Result<String> {
    if array.data_type().is_null() || array.is_null(position) {
        return Ok("NULL".to_owned());
    }
    let text = row(array, position)?;
    let is_plain = !text.is_empty()
        && text.trim_ascii() == text
        && !text.eq_ignore_ascii_case("null")
        && !text.contains(['"', '\'', '\\', '(', ')', ',', ':', '=', '[', ']', '{', '}']);
    Ok(if is_plain || array.data_type().is_nested() { text } else { escaped(&text) })
}

fn escaped(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}

fn joined(parts: impl Iterator<Item = Result<String>>) -> Result<String> {
    parts.process_results(|mut parts| parts.join(", "))
}
