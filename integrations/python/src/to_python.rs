//! sigla's values as Python's, of the types that DuckDB gives.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyType};
use sigla::ValueRef;
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::types::*;
use sigla::arrow_array::{Array, ArrayRef, downcast_integer_array, make_array};
use sigla::arrow_buffer::OffsetBuffer;
use sigla::arrow_schema::{DataType, TimeUnit};
use sigla::planner::types;

use crate::error::{Class, Error, Result};

type Object<'py> = Bound<'py, PyAny>;

/// The days of a month in an interval, which a `timedelta` has no other way to hold.
const MONTH_DAYS: i64 = 30;

pub fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

pub fn uuid_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "uuid", "UUID")
}

/// One value of a row.
pub fn value<'py>(py: Python<'py>, value: ValueRef<'_>, of: &DataType) -> Result<Object<'py>> {
    Ok(match value {
        ValueRef::Boolean(boolean) => boolean.into_bound_py_any(py)?,
        ValueRef::Integer(number) => integer(py, number, of)?,
        ValueRef::Float(float) => float.into_bound_py_any(py)?,
        ValueRef::String(text) => text.into_bound_py_any(py)?,
        ValueRef::Other(one) => array(py, one)?.swap_remove(0),
        _ => py.None().into_bound(py),
    })
}

/// A value of any type that is stored as an integer.
fn integer<'py>(py: Python<'py>, number: i128, of: &DataType) -> Result<Object<'py>> {
    let narrow = i64::try_from(number).ok();
    let span = |unit: &TimeUnit| match unit {
        TimeUnit::Second => TimeDelta::try_seconds(narrow?),
        TimeUnit::Millisecond => TimeDelta::try_milliseconds(narrow?),
        TimeUnit::Microsecond => narrow.map(TimeDelta::microseconds),
        TimeUnit::Nanosecond => narrow.map(TimeDelta::nanoseconds),
    };
    let object = match of {
        DataType::Decimal128(_, scale) => {
            Some(decimal_class(py)?.call1((format!("{number}E{}", -scale),)))
        }
        DataType::Date32 => {
            NaiveDate::from_epoch_days(number as i32).map(|date| date.into_bound_py_any(py))
        }
        DataType::Timestamp(unit, zone) => {
            let instant = span(unit).and_then(|it| DateTime::UNIX_EPOCH.checked_add_signed(it));
            instant.map(|instant| match zone {
                Some(_) => instant.into_bound_py_any(py),
                None => instant.naive_utc().into_bound_py_any(py),
            })
        }
        DataType::Time64(unit) => span(unit)
            .filter(|span| span.num_days() == 0)
            .map(|span| (NaiveTime::MIN + span).into_bound_py_any(py)),
        DataType::Duration(unit) => span(unit).map(|span| span.into_bound_py_any(py)),
        _ => {
            Some(narrow.map_or_else(|| number.into_bound_py_any(py), |it| it.into_bound_py_any(py)))
        }
    };
    in_range(py, object, of)
}

fn in_range<'py>(
    py: Python<'py>,
    object: Option<PyResult<Object<'py>>>,
    of: &DataType,
) -> Result<Object<'py>> {
    let is_range = |error: &PyErr| {
        error.is_instance_of::<PyValueError>(py) || error.is_instance_of::<PyOverflowError>(py)
    };
    match object {
        Some(object) if !object.as_ref().is_err_and(is_range) => Ok(object?),
        _ => {
            let name = types::name(of);
            let message = format!("Python cannot hold a {name} of the result; cast it to VARCHAR");
            Err(Error::new(Class::Data, message))
        }
    }
}

fn each<'py, T>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
    mut convert: impl FnMut(T) -> Result<Object<'py>>,
) -> Result<Vec<Object<'py>>> {
    let none = || Ok(py.None().into_bound(py));
    values.into_iter().map(|value| value.map_or_else(none, &mut convert)).collect()
}

fn plain<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
) -> Result<Vec<Object<'py>>> {
    each(py, values, |value| Ok(value.into_bound_py_any(py)?))
}

/// Every value of a result's column.
pub fn array<'py>(py: Python<'py>, values: &ArrayRef) -> Result<Vec<Object<'py>>> {
    let of = values.data_type();
    let rows = (0..values.len()).map(|row| values.is_valid(row).then_some(row));
    let range = |offsets: &OffsetBuffer<i32>, row: usize| {
        (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
    };
    // A slice of lists has the elements of all the rows that it was cut from.
    let used = |offsets: &OffsetBuffer<i32>, elements: &ArrayRef| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        array(py, &elements.slice(first, last - first))
    };
    match of {
        DataType::Null => Ok(vec![py.None().into_bound(py); values.len()]),
        DataType::Boolean => plain(py, values.as_boolean()),
        DataType::Float32 => plain(py, values.as_primitive::<Float32Type>()),
        DataType::Float64 => plain(py, values.as_primitive::<Float64Type>()),
        DataType::Utf8View => plain(py, values.as_string_view()),
        DataType::BinaryView => {
            each(py, values.as_binary_view(), |bytes| Ok(PyBytes::new(py, bytes).into_any()))
        }
        DataType::FixedSizeBinary(16) => each(py, values.as_fixed_size_binary(), |bytes| {
            Ok(uuid_class(py)?.call1((py.None(), PyBytes::new(py, bytes)))?)
        }),
        DataType::Decimal128(..) => {
            each(py, values.as_primitive::<Decimal128Type>(), |it| integer(py, it, of))
        }
        DataType::Decimal256(_, scale) => each(py, values.as_primitive::<Decimal256Type>(), |it| {
            Ok(decimal_class(py)?.call1((format!("{it}E{}", -i32::from(*scale)),))?)
        }),
        DataType::Interval(_) => {
            each(py, values.as_primitive::<IntervalMonthDayNanoType>(), |it| {
                let days =
                    TimeDelta::try_days(i64::from(it.months) * MONTH_DAYS + i64::from(it.days));
                let span =
                    days.and_then(|days| days.checked_add(&TimeDelta::nanoseconds(it.nanoseconds)));
                in_range(py, span.map(|span| span.into_bound_py_any(py)), of)
            })
        }
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            let elements = used(lists.offsets(), lists.values())?;
            each(py, rows, |row| {
                Ok(PyList::new(py, &elements[range(lists.offsets(), row)])?.into_any())
            })
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            let (keys, items) =
                (used(maps.offsets(), maps.keys())?, used(maps.offsets(), maps.values())?);
            each(py, rows, |row| {
                dict(py, range(maps.offsets(), row).map(|at| (&keys[at], &items[at])))
            })
        }
        DataType::Struct(fields) => {
            let parts = values.as_struct().columns().iter().map(|part| array(py, part));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            each(py, rows, |row| {
                dict(py, fields.iter().zip(&parts).map(|(field, part)| (field.name(), &part[row])))
            })
        }
        DataType::Dictionary(..) => {
            let keyed = values.as_any_dictionary();
            array(py, &arrow_select::take::take(keyed.values(), keyed.keys(), None)?)
        }
        DataType::Date32
        | DataType::Timestamp(..)
        | DataType::Time64(_)
        | DataType::Duration(_) => {
            let stored = if *of == DataType::Date32 { DataType::Int32 } else { DataType::Int64 };
            let data = values.to_data().into_builder().data_type(stored).build()?;
            let counts = types::cast(&make_array(data), &DataType::Int64)?;
            each(py, counts.as_primitive::<Int64Type>(), |it| integer(py, it.into(), of))
        }
        _ => downcast_integer_array!(
            values => plain(py, values),
            _ => array(py, &types::cast(values, &DataType::Utf8View)?)
        ),
    }
}

fn dict<'py, 'a, K: IntoPyObject<'py>>(
    py: Python<'py>,
    mut entries: impl Iterator<Item = (K, &'a Object<'py>)>,
) -> Result<Object<'py>>
where
    'py: 'a,
{
    let dict = PyDict::new(py);
    entries.try_for_each(|(key, value)| dict.set_item(key, value))?;
    Ok(dict.into_any())
}
