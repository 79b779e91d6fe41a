//! Casts of whole arrays.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, Float64Array, StringViewArray, new_null_array};
use arrow_schema::{DataType, TimeUnit};

use super::layout::{change_layout, normalized};
use super::{BLOB, INTERVAL, UUID, calendar, exact, float, format, parse};
use super::{is_date_or_timestamp, is_float, is_number, is_string_array, name, normalize};
use crate::call::Call;
use crate::function::Operand;
use crate::{Error, ErrorKind, Result};

/// Converts an array as SQL's `CAST` does. The first value that does not fit is an error.
///
/// Text and decimals round halves away from zero; a float rounds halves to the even integer.
pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    let args = [Operand::Array(normalized(array)?)];
    change_layout(&cast_argument(&Call::new(&args, array.len(), &normalize(to)))?, to)
}

/// The body of a cast, from the one argument's type to the result's.
pub(crate) fn cast_argument(call: &Call) -> Result<ArrayRef> {
    convert(call, call.args[0].values())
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

fn convert(call: &Call, array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    let (from, to) = (array.data_type(), call.result);
    can_cast(from, to)?;
    let error = |row| {
        let text = format::excerpt(array, row);
        let text = if *from == Utf8View { format::quoted(&text) } else { text };
        Error::new(ErrorKind::Value, format!("cannot cast {text} to {}", name(to)))
    };
    match (from, to) {
        _ if from == to => Ok(Arc::clone(array)),
        (Null, _) => Ok(new_null_array(to, call.rows)),
        (_, Utf8View) if from.is_integer() => change_layout(array, to),
        (_, Utf8View) => call.strings(|row, out| format::write(array, row, &mut |it| out.push(it))),
        (Utf8View, _) => from_text(call, array.as_string_view(), &error),
        (Time64(_) | Duration(_), _) => {
            let (ticks, up) = (change_layout(array, &Int64)?, calendar::tick(from));
            let (ticks, down) = (ticks.as_primitive::<Int64Type>(), calendar::tick(to));
            let (factor, divisor) = ((up / down).max(1) as i64, (down / up).max(1) as i64);
            let rescale = |row| (ticks.value(row) / divisor).checked_mul(factor);
            change_layout(&call.values_or::<Int64Type>(rescale, error)?, to)
        }
        _ if is_recoding(from, to) => change_layout(array, to),
        (Boolean, _) => convert(call, &change_layout(array, &UInt8)?),
        (Float64, Float32) => {
            let wide = array.as_primitive::<Float64Type>().values();
            let narrow = |row: usize| {
                Some(wide[row] as f32).filter(|it| it.is_finite() || !wide[row].is_finite())
            };
            call.values_or::<Float32Type>(narrow, error)
        }
        (Decimal128(..), Float32) => {
            let (values, single) =
                (exact::values(array)?, float::decimal_to_single(exact::scale(from)));
            call.values::<Float32Type>(|row| single(values[row]))
        }
        (Decimal128(..), Boolean | Float64) => {
            let values = exact::values(array)?.into_iter();
            let doubles = values.map(float::decimal_to_double(exact::scale(from)));
            change_layout(&(Arc::new(Float64Array::new(doubles.collect(), call.nulls())) as _), to)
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
            call.exact_values_or(compute, error)
        }
        _ => {
            let (values, rescale) = (exact::values(array)?, rescaler(from, to));
            call.exact_values_or(|row| rescale(values[row]), error)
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

fn from_text(
    call: &Call,
    texts: &StringViewArray,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let text = |row| texts.value(row);
    match call.result {
        DataType::Boolean => call.try_booleans(|row| {
            parse::boolean(text(row)).map_or_else(|| call.fail(row, || error(row)), Ok)
        }),
        DataType::Float32 => call.values_or::<Float32Type>(|row| parse::float(text(row)), error),
        DataType::Float64 => call.values_or::<Float64Type>(|row| parse::float(text(row)), error),
        DataType::Interval(_) => {
            call.values_or::<IntervalMonthDayNanoType>(|row| parse::interval(text(row)), error)
        }
        DataType::List(_) => arrays_from_text(call, texts, error),
        to => call.exact_values_or(|row| integer_like_from_text(text(row), to), error),
    }
}

fn arrays_from_text(
    call: &Call,
    texts: &StringViewArray,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for (row, text) in texts.iter().enumerate() {
        for element in text.into_iter().flat_map(parse::string_array) {
            let Some(element) = element else {
                call.fail::<()>(row, || error(row))?;
                break;
            };
            // The list of views doubles as it grows.
            call.reserve(3 * size_of::<u128>() + element.as_deref().map_or(0, str::len))?;
            call.spend(size_of::<u128>())?;
            lists.values().append_option(element);
        }
        lists.append(text.is_some());
    }
    Ok(Arc::new(lists.finish()))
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
