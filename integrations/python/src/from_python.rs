//! Python's values as parameters and keys.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyList, PyString,
    PyTime, PyTuple,
};
use sigla::arrow_array::temporal_conversions::NANOSECONDS_IN_DAY;
use sigla::arrow_array::{
    Array, BinaryViewArray, FixedSizeBinaryArray, IntervalMonthDayNanoArray, ListArray,
    Time64MicrosecondArray,
};
use sigla::arrow_buffer::{IntervalMonthDayNano, OffsetBuffer};
use sigla::arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use sigla::planner::types;
use sigla::{Scalar, Value};

use crate::error::{Class, Error, Result};
use crate::to_python::{decimal_class, uuid_class};

/// A list may hold itself.
const MAX_DEPTH: usize = 32;
/// In nanoseconds, as `DAY` is.
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = NANOSECONDS_IN_DAY as i128;
/// The count of NumPy's `NaT`.
const NOT_A_TIME: i64 = i64::MIN;

pub fn scalars(values: &[Bound<'_, PyAny>]) -> Result<Vec<Scalar>> {
    values.iter().map(|value| scalar(value, 0)).collect()
}

fn scalar(value: &Bound<'_, PyAny>, depth: usize) -> Result<Scalar> {
    let py = value.py();
    if depth > MAX_DEPTH {
        return Err(Error::new(Class::Data, format!("a value is nested over {MAX_DEPTH} deep")));
    }
    Ok(if value.is_none() {
        Scalar::null(DataType::Null)
    } else if value.is_instance_of::<PyBool>() {
        value.is_truthy()?.into()
    } else if value.is_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(integer) => integer.into(),
            Err(_) => decimal(&decimal_class(py)?.call1((value,))?)?,
        }
    } else if value.is_instance_of::<PyFloat>() {
        value.extract::<f64>()?.into()
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
        one(BinaryViewArray::from_iter_values([value.extract::<Vec<u8>>()?]))?
    } else if value.is_instance_of::<PyDateTime>() {
        timestamp(value)?
    } else if value.is_instance_of::<PyDate>() {
        let days = value.extract::<NaiveDate>()?.to_epoch_days();
        Scalar::new(DataType::Date32, Value::Integer(days.into()))?
    } else if value.is_instance_of::<PyTime>() && value.getattr("tzinfo")?.is_none() {
        let time = value.extract::<NaiveTime>()? - NaiveTime::MIN;
        one(Time64MicrosecondArray::from(vec![time.num_microseconds()]))?
    } else if value.is_instance_of::<PyDelta>() {
        let span = value.extract::<TimeDelta>()?;
        // pandas' durations may have nanoseconds.
        let nanos = value.getattr_opt("nanoseconds")?.map(|it| it.extract::<i128>()).transpose()?;
        let whole = i128::from(span.num_seconds()) * SECOND + i128::from(span.subsec_nanos());
        one(interval(0, whole + nanos.unwrap_or(0)).ok_or_else(|| unfit(value))?)?
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        list(value, depth)?
    } else if value.is_instance(decimal_class(py)?)? {
        decimal(value)?
    } else if value.is_instance(uuid_class(py)?)? {
        let bytes: Vec<u8> = value.getattr("bytes")?.extract()?;
        one(FixedSizeBinaryArray::try_from_iter([bytes].into_iter())?)?
    } else if value.hasattr("dtype")? && value.hasattr("tolist")? {
        // NumPy's scalars and arrays. `tolist` gives a bare number for a time that Python cannot hold.
        match value.getattr("dtype")?.getattr("kind")?.extract::<char>()? {
            'M' | 'm' if value.getattr("ndim")?.is_truthy()? => list(value, depth)?,
            kind @ ('M' | 'm') => numpy_time(value, kind == 'M')?,
            'V' => return Err(no_type(value)?),
            _ => scalar(&value.call_method0("tolist")?, depth + 1)?,
        }
    } else if value.get_type().name()? == "NAType" {
        Scalar::null(DataType::Null)
    } else {
        return Err(no_type(value)?);
    })
}

fn no_type(value: &Bound<'_, PyAny>) -> PyResult<Error> {
    let given = value.get_type().name()?;
    Ok(PyTypeError::new_err(format!("sigla has no type for this {given}")).into())
}

fn unfit(value: &Bound<'_, PyAny>) -> Error {
    Error::new(Class::Data, format!("no SQL type holds {value:?} exactly"))
}

fn interval(months: i128, nanos: i128) -> Option<IntervalMonthDayNanoArray> {
    let (months, days) = (months.try_into().ok()?, (nanos / DAY).try_into().ok()?);
    Some(vec![IntervalMonthDayNano::new(months, days, (nanos % DAY) as i64)].into())
}

/// It counts microseconds, unless that would cut it.
fn instant(nanos: i128, zone: Option<Arc<str>>) -> Result<Scalar> {
    let (unit, count) = match nanos % 1000 {
        0 => (TimeUnit::Microsecond, nanos / 1000),
        _ => (TimeUnit::Nanosecond, nanos),
    };
    Ok(Scalar::new(DataType::Timestamp(unit, zone), Value::Integer(count))?)
}

/// A `datetime64` or a `timedelta64`, which is a count of some multiple of a unit.
fn numpy_time(value: &Bound<'_, PyAny>, is_instant: bool) -> Result<Scalar> {
    let count: i64 = value.call_method1("astype", ("int64",))?.call_method0("item")?.extract()?;
    if count == NOT_A_TIME {
        return Ok(Scalar::null(DataType::Null));
    }
    let (numpy, dtype) = (value.py().import("numpy")?, value.getattr("dtype")?);
    let (unit, step): (String, i32) = numpy.call_method1("datetime_data", (dtype,))?.extract()?;
    let count = i128::from(count) * i128::from(step);
    let times = |nanos: i128| count.checked_mul(nanos).map(|nanos| (0, nanos));
    let per = |parts: i128| (count % parts == 0).then_some((0, count / parts));
    let months_and_nanos = match unit.as_str() {
        "Y" => Some((count * 12, 0)),
        "M" => Some((count, 0)),
        "W" => times(7 * DAY),
        "D" => times(DAY),
        "h" => times(3600 * SECOND),
        "m" => times(60 * SECOND),
        "s" => times(SECOND),
        "ms" => times(1_000_000),
        "us" => times(1_000),
        "ns" => times(1),
        "ps" => per(1_000),
        "fs" => per(1_000_000),
        "as" => per(SECOND),
        _ => None,
    };
    let (months, nanos) = months_and_nanos.ok_or_else(|| unfit(value))?;
    let span = interval(months, nanos).ok_or_else(|| unfit(value))?;
    match unit.as_str() {
        _ if !is_instant => one(span),
        "Y" | "M" => numpy_time(&value.call_method1("astype", ("datetime64[D]",))?, true),
        "W" | "D" => Ok(Scalar::new(DataType::Date32, Value::Integer(nanos / DAY))?),
        _ => instant(nanos, None),
    }
}

fn one(array: impl Array) -> Result<Scalar> {
    Ok(Scalar::from_array(&array, 0)?)
}

/// One with a zone is an instant. pandas' timestamps may have nanoseconds, and its `NaT` is NULL.
fn timestamp(value: &Bound<'_, PyAny>) -> Result<Scalar> {
    if value.ne(value)? {
        return Ok(Scalar::null(DataType::Null));
    }
    let offset: Option<TimeDelta> = value.call_method0("utcoffset")?.extract()?;
    let date: NaiveDate = value.call_method0("date")?.extract()?;
    let local = NaiveDateTime::new(date, value.call_method0("time")?.extract()?);
    let micros = i128::from((local - offset.unwrap_or_default()).and_utc().timestamp_micros());
    let nanos = value.getattr_opt("nanosecond")?.map(|it| it.extract::<i128>()).transpose()?;
    instant(micros * 1000 + nanos.unwrap_or(0), offset.map(|_| "UTC".into()))
}

fn decimal(value: &Bound<'_, PyAny>) -> Result<Scalar> {
    let most = usize::from(DECIMAL128_MAX_PRECISION);
    let refuse =
        || Error::new(Class::Data, format!("{value} is not a number of up to {most} digits"));
    // Without this, writing out the likes of 1E999999999 would take a gigabyte.
    if value.call_method0("adjusted")?.extract::<i64>()?.unsigned_abs() > most as u64 {
        return Err(refuse());
    }
    let text: String = value.call_method1("__format__", ("f",))?.extract()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let digits = (whole.trim_start_matches(['-', '0']).len() + fraction.len()).max(1);
    let number = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= most);
    let number = Value::Integer(number.ok_or_else(refuse)?);
    Ok(Scalar::new(DataType::Decimal128(digits as u8, fraction.len() as i8), number)?)
}

fn list(value: &Bound<'_, PyAny>, depth: usize) -> Result<Scalar> {
    let elements = value.try_iter()?.map(|element| scalar(&element?, depth + 1));
    let elements = elements.collect::<Result<Vec<_>>>()?;
    let mut types = elements.iter().map(Scalar::data_type);
    let common = types.try_fold(DataType::Null, |common, own| types::common_type(&common, own))?;
    let (values, offsets) =
        (Scalar::array_of(&common, &elements)?, OffsetBuffer::from_lengths([elements.len()]));
    one(ListArray::try_new(Arc::new(types::field("item", common)), offsets, values, None)?)
}
