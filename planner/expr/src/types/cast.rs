//! Casts of whole arrays.
//!
//! Arrow's own casts round, parse and print otherwise than SQL does, so they serve only where the two
//! agree. Integers, decimals, dates and timestamps are all read as [`i128` counts of a unit](exact), and
//! a cast between them multiplies or divides by the ratio of the units and checks the range. Arrays and
//! structs are cast part by part.
//!
//! A cast reports each row that does not fit to its [`Call`], so one body serves `CAST`, `TRY_CAST` and
//! an evaluation that must know which rows failed. [`cast_can_fail`] tells the optimizer from the types
//! alone whether any can.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, Float64Array, ListArray, StringViewArray, StructArray,
    new_null_array,
};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::{DataType, FieldRef, Fields, TimeUnit};
use sigla_kernels::numbers::division::Division;

use super::layout::{change_layout, normalized, own_elements};
use super::short_text::ShortText;
use super::{BLOB, INTERVAL, UUID, calendar, exact, float, format, parse};
use super::{is_date_or_timestamp, is_float, is_number, name, normalize, position_of_part};
use crate::call::Call;
use crate::expr::Steps;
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
    convert(call, call.args[0].values(), BadElement::Fails)
}

/// The body of `TRY_CAST`, which gives NULL for a value or an element that does not fit.
pub(crate) fn try_cast_argument(call: &Call) -> Result<ArrayRef> {
    Ok(attempt(call, call.args[0].to_array(call.rows)?, call.result, BadElement::IsNull)?.0)
}

/// What becomes of an array that has an element which cannot be cast.
#[derive(Clone, Copy, PartialEq)]
enum BadElement {
    Fails,
    IsNull,
}

fn attempt(
    call: &Call,
    values: ArrayRef,
    to: &DataType,
    bad: BadElement,
) -> Result<(ArrayRef, Vec<usize>)> {
    let args = [Operand::Array(values.clone())];
    call.attempt((&args, values.len()), to, |inner| convert(inner, &values, bad))
}

/// Fails if there is no cast between these types.
pub(crate) fn can_cast(from: &DataType, to: &DataType) -> Result<()> {
    let is_numeric = |data_type| is_number(data_type) || *data_type == DataType::Boolean;
    let is_parsed = is_numeric(to)
        || is_date_or_timestamp(to)
        || matches!(to, DataType::Time64(_))
        || [INTERVAL, BLOB, UUID].contains(to);
    let exists = from == to
        || match (from, to) {
            (DataType::List(own), DataType::List(item)) => {
                can_cast(own.data_type(), item.data_type()).is_ok()
            }
            (DataType::Utf8View, DataType::List(item)) => can_cast(from, item.data_type()).is_ok(),
            (DataType::Struct(own), DataType::Struct(fields)) => {
                let pairs = fields.iter().enumerate().filter_map(|(at, field)| {
                    Some((&own[position_of_part(own, at, field.name())?], field))
                });
                let pairs: Vec<_> = pairs.collect();
                let fits = |(own, field): &(&FieldRef, &FieldRef)| {
                    can_cast(own.data_type(), field.data_type()).is_ok()
                };
                !pairs.is_empty() && pairs.iter().all(fits)
            }
            (DataType::Timestamp(..), DataType::Time64(_)) | (DataType::Duration(_), &INTERVAL) => {
                true
            }
            _ => (from, to) == (&BLOB, &UUID),
        }
        || *from == DataType::Null
        || *to == DataType::Utf8View
        || (*from == DataType::Utf8View && is_parsed)
        || is_recoding(from, to)
        || (is_numeric(from) && is_numeric(to))
        || (is_date_or_timestamp(from) && is_date_or_timestamp(to));
    if exists {
        return Ok(());
    }
    Err(Error::bind(format!("cannot cast {} to {}", name(from), name(to))))
}

/// Whether some value of `from` cannot be cast to `to`.
pub(crate) fn cast_can_fail(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => false,
        (Null, _) => false,
        (_, Utf8View) => !super::is_comparable(from),
        (List(own), List(item)) => cast_can_fail(own.data_type(), item.data_type()),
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

fn convert(call: &Call, array: &ArrayRef, bad: BadElement) -> Result<ArrayRef> {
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
        (_, Utf8View) if exact::range(from).is_some() => {
            let values = exact::values(array)?;
            call.short_strings(|row, text: &mut ShortText| text.integer_like(values[row], from))
        }
        (Time64(_), Utf8View) => {
            let (ticks, tick) =
                (exact::values(&arrow_cast::cast(array, &Int64)?)?, calendar::tick(from));
            call.short_strings(|row, text: &mut ShortText| text.signed_clock(ticks[row] * tick))
        }
        (_, Utf8View) if *from == INTERVAL => {
            let values = array.as_primitive::<IntervalMonthDayNanoType>();
            call.short_strings(|row, text: &mut ShortText| text.interval(values.value(row)))
        }
        (_, Utf8View) if *from == UUID => {
            let values = array.as_fixed_size_binary();
            call.short_strings(|row, text: &mut ShortText| text.uuid(values.value(row)))
        }
        (_, Utf8View) => call.strings(|row, out| format::write(array, row, &mut |it| out.push(it))),
        (List(_), List(_)) => cast_elements(call, array.as_list(), bad, &error),
        (Struct(_), Struct(fields)) => cast_fields(call, array.as_struct(), fields, bad, &error),
        (Utf8View, List(_)) => {
            let arrays = arrays_from_text(call, array.as_string_view(), &error)?;
            cast_elements(call, arrays.as_list(), bad, &error)
        }
        (BinaryView, _) => {
            uuids(call, |row| array.as_binary_view().value(row).try_into().ok(), &error)
        }
        (Timestamp(..), Time64(_)) => {
            let (values, own, unit) =
                (exact::values(array)?, calendar::tick(from), calendar::tick(to));
            call.exact_values(|row| Some((values[row] * own).rem_euclid(calendar::DAY) / unit))
        }
        (Utf8View, _) => from_text(call, array.as_string_view(), &error),
        // Whole days go in their own field, since nanoseconds alone overflow at 292 years.
        (Duration(_), Interval(_)) => {
            let (ticks, tick) = (change_layout(array, &Int64)?, calendar::tick(from) as i64);
            let (ticks, per_day) = (ticks.as_primitive::<Int64Type>(), calendar::DAY as i64 / tick);
            let interval = |row| {
                let days = i32::try_from(ticks.value(row) / per_day).ok()?;
                Some(IntervalMonthDayNano::new(0, days, ticks.value(row) % per_day * tick))
            };
            call.values_or::<IntervalMonthDayNanoType>(interval, error)
        }
        (Time64(_) | Duration(_), _) => {
            let (ticks, up) = (change_layout(array, &Int64)?, calendar::tick(from));
            let (ticks, down) = (ticks.as_primitive::<Int64Type>(), calendar::tick(to));
            let (factor, divisor) = ((up / down).max(1) as i64, (down / up).max(1) as i64);
            let rescale = |row| (ticks.value(row) / divisor).checked_mul(factor);
            change_layout(&call.values_or::<Int64Type>(rescale, error)?, to)
        }
        _ if is_recoding(from, to) => change_layout(array, to),
        (Boolean, _) => convert(call, &change_layout(array, &UInt8)?, bad),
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

/// The sizes of the units of two integer-like types, in some common one.
fn units(from: &DataType, to: &DataType) -> (i128, i128) {
    match is_date_or_timestamp(from) {
        true => (calendar::tick(from), calendar::tick(to)),
        false => (exact::power_of_ten(exact::scale(to)), exact::power_of_ten(exact::scale(from))),
    }
}

/// What [`rescaler`] does, if both types are integer-like.
pub(crate) fn cast_steps(from: &DataType, to: &DataType) -> Option<Steps> {
    exact::range(from).and(exact::range(to))?;
    let (up, down) = units(from, to);
    let division = if *to == DataType::Date32 { Division::Floor } else { Division::Rounded };
    Steps::of(0).rescaled(division, up, down)
}

/// Moves a value from the unit of one integer-like type to another's.
fn rescaler(from: &DataType, to: &DataType) -> impl Fn(i128) -> Option<i128> + use<> {
    let (up, down) = units(from, to);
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
        DataType::BinaryView => call.blobs_with_nulls(call.nulls(), |row, out| {
            parse::blob(text(row), out).map_or_else(|| call.fail(row, || error(row)), Ok)
        }),
        DataType::FixedSizeBinary(_) => uuids(call, |row| parse::uuid(text(row)), error),
        to => call.exact_values_or(|row| integer_like_from_text(text(row), to), error),
    }
}

fn arrays_from_text(
    call: &Call,
    texts: &StringViewArray,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    call.string_arrays(call.nulls(), |row, push| {
        for element in parse::string_array(texts.value(row)) {
            let Some(element) = element else { return call.fail(row, || error(row)) };
            push(element.as_deref())?;
        }
        Ok(())
    })
}

fn cast_elements(
    call: &Call,
    lists: &ListArray,
    bad: BadElement,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let DataType::List(item) = call.result else { return Err(error(0)) };
    let (offsets, elements) = own_elements(lists.offsets(), lists.values());
    let (elements, failed) = attempt(call, elements, item.data_type(), bad)?;
    let rows =
        failed.into_iter().map(|at| offsets.partition_point(|start| *start as usize <= at) - 1);
    for row in rows.filter(|row| bad == BadElement::Fails && lists.is_valid(*row)) {
        call.fail::<()>(row, || error(row))?;
    }
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, elements, lists.nulls().cloned())?))
}

/// Fields match by name, and one that the structs lack is NULL.
fn cast_fields(
    call: &Call,
    structs: &StructArray,
    fields: &Fields,
    bad: BadElement,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let columns = fields.iter().enumerate().map(|(at, field)| {
        let Some(own) = position_of_part(structs.fields(), at, field.name()) else {
            return Ok(new_null_array(field.data_type(), structs.len()));
        };
        let (values, failed) = attempt(call, structs.column(own).clone(), field.data_type(), bad)?;
        for row in
            failed.into_iter().filter(|row| bad == BadElement::Fails && structs.is_valid(*row))
        {
            call.fail::<()>(row, || error(row))?;
        }
        Ok(values)
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, structs.nulls().cloned())?))
}

fn uuids(
    call: &Call,
    value: impl Fn(usize) -> Option<[u8; 16]>,
    error: &dyn Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let (nulls, mut bytes) = (call.nulls(), Vec::with_capacity(16 * call.rows));
    for row in 0..call.rows {
        bytes.extend(match value(row) {
            None if crate::call::output::is_valid(&nulls, row) => call.fail(row, || error(row))?,
            found => found.unwrap_or_default(),
        });
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(16, bytes.into(), nulls)?))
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
        DataType::Time64(_) => Some(parse::time(text)? / calendar::tick(to)),
        DataType::Decimal128(..) => parse::decimal(text, exact::scale(to)),
        _ => parse::integer(text),
    }
}
