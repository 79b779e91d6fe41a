//! Values as text, in the forms that a cast to `VARCHAR` gives.

use std::fmt::{Debug, LowerExp};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, IntervalMonthDayNanoType};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::{DataType, IntervalUnit};
use chrono::Datelike;
use itertools::Itertools;

use super::calendar::{self, Day, HOUR, MINUTE, SECOND};
use super::exact;
use crate::Result;

/// The text of a row that is not NULL.
pub(crate) fn row(array: &dyn Array, row: usize) -> Result<String> {
    Ok(match array.data_type() {
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            interval(array.as_primitive::<IntervalMonthDayNanoType>().value(row))
        }
        DataType::List(item) if *item.data_type() == DataType::Utf8View => {
            let elements = array.as_list::<i32>().value(row);
            format!("[{}]", elements.as_string_view().iter().map(element).join(", "))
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

fn interval(value: IntervalMonthDayNano) -> String {
    let counts = [(value.months / 12, "year"), (value.months % 12, "month"), (value.days, "day")];
    let mut parts = Vec::new();
    for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
        parts.push(format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" }));
    }
    let time = i128::from(value.nanoseconds);
    if time != 0 || parts.is_empty() {
        parts.push(format!("{}{}", if time < 0 { "-" } else { "" }, clock(time.abs())));
    }
    parts.join(" ")
}

/// An array's element, in quotes if it could be misread without them.
fn element(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    let is_plain = !text.is_empty()
        && text.trim_ascii() == text
        && !text.eq_ignore_ascii_case("null")
        && !text.contains(['"', '\'', '(', ')', ',', ':', '=', '[', ']', '{', '}']);
    if is_plain {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
    }
}
