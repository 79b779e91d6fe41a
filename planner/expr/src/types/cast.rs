//! Casts of whole arrays.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, IntervalMonthDayNanoArray,
    StringViewArray, new_null_array,
};
use arrow_schema::{DataType, TimeUnit};

use super::layout::{change_layout, normalized};
use super::{BLOB, INTERVAL, UUID, calendar, exact, float, format, parse};
use super::{is_date_or_timestamp, is_float, is_number, is_string_array, name, normalize};
use crate::{Error, ErrorKind, Result};

/// Converts an array as SQL's `CAST` does. The first value that does not fit is an error.
///
/// Text and decimals round halves away from zero; a float rounds halves to the even integer.
pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    change_layout(&convert(&normalized(array)?, &normalize(to))?, to)
}

/// Fails if there is no cast between these types.
pub(crate) fn can_cast(from: &DataType, to: &DataType) -> Result<()> {
    let is_numeric = |data_type| is_number(data_type) || *data_type == DataType::Boolean;
    let is_parsed =
        is_numeric(to) || is_date_or_timestamp(to) || is_string_array(to) || *to == INTERVAL;
    let exists = from == to
        || *from == DataType::Null
        || *to == DataType::Utf8View
        || (*from == DataType::Utf8View && is_parsed)
        || is_recoding(from, to)
        || (is_numeric(from) && is_numeric(to))
        || (is_date_or_timestamp(from) && is_date_or_timestamp(to));
    if exists {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Bind, format!("cannot cast {} to {}", name(from), name(to))))
}

/// Whether some value of `from` cannot be cast to `to`.
pub(crate) fn cast_can_fail(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => false,
        (Null, _) => false,
        (_, Utf8View) => !super::is_comparable(from),
        (Utf8View, _) | (Float64, Float32) => true,
        (_, Boolean | Float32 | Float64) => false,
        (Boolean, _) => cast_can_fail(&Decimal128(1, 0), to) && !to.is_integer(),
        _ => exact::range(from).zip(exact::range(to)).is_none_or(|(source, target)| {
            let rescale = rescaler(from, to);
            let fits = |end: &i128| rescale(*end).is_some_and(|end| target.contains(&end));
            !fits(source.start()) || !fits(source.end())
        }),
    }
}

/// Whether the types differ only in their unit, or one is a UUID and the other its bytes.
fn is_recoding(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    matches!((from, to), (Time64(_), Time64(_)) | (Duration(_), Duration(_)))
        || (from, to) == (&UUID, &BLOB)
}

fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    can_cast(from, to)?;
    let error = |row| {
        let text = format::row(array, row).unwrap_or_default();
        let text = if *from == Utf8View { format::quoted(&text) } else { text };
        Error::new(ErrorKind::Value, format!("cannot cast {text} to {}", name(to)))
    };
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    match (from, to) {
        _ if from == to => Ok(Arc::clone(array)),
        (Null, _) => Ok(new_null_array(to, rows)),
        (_, Utf8View) => to_text(array),
        (Utf8View, _) => from_text(array.as_string_view(), to, &error),
        _ if is_recoding(from, to) => change_layout(array, to),
        (Boolean, _) => convert(&change_layout(array, &UInt8)?, to),
        (Float64, Float32) => {
            let wide = array.as_primitive::<Float64Type>();
            let overflows = |value: f64| value.is_finite() && (value as f32).is_infinite();
            match wide.iter().position(|value| value.is_some_and(overflows)) {
                Some(row) => Err(error(row)),
                None => Ok(Arc::new(wide.unary::<_, Float32Type>(|value| value as f32))),
            }
        }
        (Decimal128(..), Float32) => {
            let values = exact::values(array)?.into_iter();
            let singles = values.map(float::decimal_to_single(exact::scale(from)));
            Ok(Arc::new(Float32Array::new(singles.collect(), nulls)))
        }
        (Decimal128(..), Boolean | Float64) => {
            let values = exact::values(array)?.into_iter();
            let doubles = values.map(float::decimal_to_double(exact::scale(from)));
            change_layout(&(Arc::new(Float64Array::new(doubles.collect(), nulls)) as _), to)
        }
        (_, Boolean | Float32 | Float64) => change_layout(array, to),
        _ if is_float(from) => {
            let wide = change_layout(array, &Float64)?;
            let values = wide.as_primitive::<Float64Type>().values();
            let to_decimal = float::double_to_decimal(exact::scale(to));
            let compute = |row: usize| match values[row] {
                value if value.is_nan() => None,
                // `as` saturates, and no type's range reaches the ends of `i128`.
                value if to.is_integer() => Some(value.round_ties_even() as i128),
                value => to_decimal(value),
            };
            exact::try_array(to, rows, nulls, compute, error)
        }
        _ => {
            let (values, rescale) = (exact::values(array)?, rescaler(from, to));
            exact::try_array(to, rows, nulls, |row| rescale(values[row]), error)
        }
    }
}

/// Moves a value from the unit of one integer-like type to another's.
fn rescaler(from: &DataType, to: &DataType) -> impl Fn(i128) -> Option<i128> + use<> {
    let (up, down) = if is_date_or_timestamp(from) {
        (calendar::tick(from), calendar::tick(to))
    } else {
        (exact::power_of_ten(exact::scale(to)), exact::power_of_ten(exact::scale(from)))
    };
    let (factor, divisor) = (up / down, down / up);
    let to_date = *to == DataType::Date32;
    move |value| match factor {
        1 => Some(value),
        0 if to_date => Some(value.div_euclid(divisor)),
        0 => Some(exact::divide_rounding(value, divisor)),
        _ => value.checked_mul(factor),
    }
}

fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    if array.data_type().is_integer() {
        return change_layout(array, &DataType::Utf8View);
    }
    let nulls = array.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let texts = (0..array.len()).map(|row| is_valid(row).then(|| format::row(array, row)));
    Ok(Arc::new(texts.map(Option::transpose).collect::<Result<StringViewArray>>()?))
}

fn from_text(
    texts: &StringViewArray,
    to: &DataType,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    fn each<T, A: FromIterator<Option<T>>>(
        texts: &StringViewArray,
        parse: impl Fn(&str) -> Option<T>,
        error: &dyn Fn(usize) -> Error,
    ) -> Result<A> {
        let parse = |row, text| parse(text).ok_or_else(|| error(row));
        let rows = texts.iter().enumerate();
        rows.map(|(row, text)| text.map(|text| parse(row, text)).transpose()).collect()
    }

    Ok(match to {
        DataType::Boolean => Arc::new(each::<_, BooleanArray>(texts, parse::boolean, error)?),
        DataType::Float32 => Arc::new(each::<f32, Float32Array>(texts, parse::float, error)?),
        DataType::Float64 => Arc::new(each::<f64, Float64Array>(texts, parse::float, error)?),
        DataType::Interval(_) => {
            Arc::new(each::<_, IntervalMonthDayNanoArray>(texts, parse::interval, error)?)
        }
        DataType::List(_) => {
            let mut lists = ListBuilder::new(StringViewBuilder::new());
            lists.extend(each::<_, Vec<_>>(texts, parse::string_array, error)?);
            Arc::new(lists.finish())
        }
        _ => {
            let compute = |row| integer_like_from_text(texts.value(row), to);
            exact::try_array(to, texts.len(), texts.nulls().cloned(), compute, error)?
        }
    })
}

fn integer_like_from_text(text: &str, to: &DataType) -> Option<i128> {
    match to {
        DataType::Date32 => Some(parse::moment(text)?.day),
        DataType::Timestamp(unit, zone) => {
            let moment = parse::moment(text)?;
            let offset = if zone.is_some() { moment.offset } else { 0 };
            let instant = moment.day * calendar::DAY + moment.time - offset;
            Some(match unit {
                TimeUnit::Microsecond => instant.div_euclid(calendar::tick(to)),
                _ => exact::divide_rounding(instant, calendar::tick(to)),
            })
        }
        DataType::Decimal128(..) => parse::decimal(text, exact::scale(to)),
        _ => parse::integer(text),
    }
}
