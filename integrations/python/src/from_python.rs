//! Python's values as parameters and keys.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyList, PyString,
    PyTime, PyTuple,
};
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
        let (days, rest) = (span.num_days(), span - TimeDelta::days(span.num_days()));
        let interval =
            rest.num_nanoseconds().map(|it| IntervalMonthDayNano::new(0, days as i32, it));
        one(IntervalMonthDayNanoArray::from(vec![interval]))?
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        list(value, depth)?
    } else if value.is_instance(decimal_class(py)?)? {
        decimal(value)?
    } else if value.is_instance(uuid_class(py)?)? {
        let bytes: Vec<u8> = value.getattr("bytes")?.extract()?;
        one(FixedSizeBinaryArray::try_from_iter([bytes].into_iter())?)?
    } else if value.hasattr("dtype")? && value.hasattr("tolist")? {
        // NumPy's scalars and arrays. It would give a time in nanoseconds as a bare number.
        let plain = match value.getattr("dtype")?.str()?.to_str()? {
            "datetime64[ns]" => value.call_method1("astype", ("datetime64[us]",))?,
            "timedelta64[ns]" => value.call_method1("astype", ("timedelta64[us]",))?,
            _ => value.clone(),
        };
        scalar(&plain.call_method0("tolist")?, depth + 1)?
    } else {
        let given = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!("sigla has no type for this {given}")).into());
    })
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
    let (unit, count) = match nanos {
        Some(nanos @ 1..) => (TimeUnit::Nanosecond, micros * 1000 + nanos),
        _ => (TimeUnit::Microsecond, micros),
    };
    Ok(Scalar::new(DataType::Timestamp(unit, offset.map(|_| "UTC".into())), Value::Integer(count))?)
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
