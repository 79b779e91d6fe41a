//! Single values: literals, parameters and statistics.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, new_empty_array, new_null_array,
};
use arrow_schema::{DataType, TimeUnit};
use itertools::Itertools;

use crate::types::{self, exact, format};
use crate::{Error, ErrorKind, Result};

/// One value of a known type. Two are equal if they are the same value of the same type: NULL
/// equals NULL, and floats are compared by their bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    data_type: DataType,
    value: Value,
}

/// What a [`Scalar`] holds, apart from its type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer, a decimal without its point, a date in days, or a timestamp in its unit.
    Integer(i128),
    /// A float of either width.
    Float(f64),
    /// A string.
    String(Arc<str>),
    /// A value of any other type, as an array of one row.
    Other(ArrayRef),
}

impl Scalar {
    /// A value of the given type, or an error if that type does not hold it.
    pub fn new(data_type: DataType, value: Value) -> Result<Self> {
        let fits = match &value {
            Value::Null => true,
            Value::Boolean(_) => data_type == DataType::Boolean,
            Value::Integer(integer) => holds(&data_type, *integer),
            Value::Float(float) if data_type == DataType::Float32 => {
                float.is_nan() || f64::from(*float as f32) == *float
            }
            Value::Float(_) => data_type == DataType::Float64,
            Value::String(_) => data_type == DataType::Utf8View,
            Value::Other(array) if array.len() == 1 && *array.data_type() == data_type => {
                return Self::from_array(array, 0);
            }
            Value::Other(_) => false,
        };
        if !fits {
            let message = format!("{} cannot hold {value:?}", types::name(&data_type));
            return Err(Error::new(ErrorKind::Value, message));
        }
        Ok(Self { data_type, value })
    }

    /// One row of an array, with the type that [`types::normalize`] gives.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if row >= array.len() {
            let message = format!("there is no row {row} in an array of {}", array.len());
            return Err(Error::new(ErrorKind::Value, message));
        }
        let data_type = types::normalize(array.data_type());
        let value = match &data_type {
            normal if normal != array.data_type() => {
                return Self::from_array(&types::cast(&array.slice(row, 1), normal)?, 0);
            }
            DataType::Null => Value::Null,
            _ if array.is_null(row) => Value::Null,
            DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
            DataType::Float32 => {
                Value::Float(array.as_primitive::<Float32Type>().value(row).into())
            }
            DataType::Float64 => Value::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8View => Value::String(array.as_string_view().value(row).into()),
            other if types::is_integer_like(other) => Value::Integer(exact::value(array, row)?),
            _ => Value::Other(array.slice(row, 1)),
        };
        Ok(Self { data_type, value })
    }

    /// NULL of the given type.
    pub fn null(data_type: DataType) -> Self {
        Self { data_type, value: Value::Null }
    }

    /// The value's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The value.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether the value is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The value as an array of one row.
    pub fn to_array(&self) -> ArrayRef {
        match &self.value {
            Value::Null => new_null_array(&self.data_type, 1),
            Value::Other(array) => Arc::clone(array),
            _ => Self::collect(&self.data_type, std::slice::from_ref(&self.value))
                .expect("a scalar's type holds its value"),
        }
    }

    /// An array of these values. One of another type is cast.
    pub fn array_of<'a>(
        data_type: &DataType,
        scalars: impl IntoIterator<Item = &'a Self>,
    ) -> Result<ArrayRef> {
        let normal = types::normalize(data_type);
        let values = scalars.into_iter().map(|scalar| Ok(scalar.cast(&normal)?.value));
        types::cast(&Self::collect(&normal, &values.collect::<Result<Vec<_>>>()?)?, data_type)
    }

    fn collect(data_type: &DataType, values: &[Value]) -> Result<ArrayRef> {
        let floats = values.iter().map(Value::as_float);
        Ok(match data_type {
            DataType::Boolean => {
                Arc::new(values.iter().map(Value::as_boolean).collect::<BooleanArray>())
            }
            DataType::Float32 => {
                Arc::new(floats.map(|float| Some(float? as f32)).collect::<Float32Array>())
            }
            DataType::Float64 => Arc::new(floats.collect::<Float64Array>()),
            DataType::Utf8View => {
                // A string in Arrow's default block would keep 8 KiB alive.
                let bytes: usize = values.iter().filter_map(Value::as_str).map(str::len).sum();
                let mut texts = StringViewBuilder::with_capacity(values.len())
                    .with_fixed_block_size(bytes.clamp(1, 1 << 20) as u32);
                texts.extend(values.iter().map(Value::as_str));
                Arc::new(texts.finish())
            }
            _ if types::is_integer_like(data_type) => {
                let integers = values.iter().map(Value::as_integer);
                let nulls = integers
                    .clone()
                    .contains(&None)
                    .then(|| integers.clone().map(|integer| integer.is_some()).collect());
                exact::array(data_type, &integers.map(|i| i.unwrap_or(0)).collect_vec(), nulls)?
            }
            _ if values.is_empty() => new_empty_array(data_type),
            _ => {
                let null = new_null_array(data_type, 1);
                let rows = values.iter().map(|value| match value {
                    Value::Other(array) => array,
                    _ => &null,
                });
                types::concat(&rows.collect_vec())?
            }
        })
    }

    /// Converts the value as SQL's `CAST` does.
    pub fn cast(&self, to: &DataType) -> Result<Self> {
        match self.value {
            _ if self.data_type == *to => Ok(self.clone()),
            Value::Null => Ok(Self::null(to.clone())),
            Value::Integer(integer)
                if self.data_type.is_integer() && to.is_integer() && holds(to, integer) =>
            {
                Ok(Self { data_type: to.clone(), value: Value::Integer(integer) })
            }
            _ => Self::from_array(&types::cast(&self.to_array(), to)?, 0),
        }
    }

    /// Converts the value only if nothing is lost. A string stands for the value that it spells.
    pub fn cast_exact(&self, to: &DataType) -> Option<Self> {
        let cast = self.cast(to).ok()?;
        let is_exact = match &self.value {
            _ if self.data_type == *to => true,
            Value::String(_) => {
                let finer = match to {
                    DataType::Date32 => types::TIMESTAMP,
                    DataType::Timestamp(unit, zone) => {
                        DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
                    }
                    _ => match exact::digits(to) {
                        Some(digits) => {
                            let scale = exact::MAX_DIGITS - digits.whole;
                            DataType::Decimal128(exact::MAX_DIGITS, scale as i8)
                        }
                        None => return Some(cast),
                    },
                };
                self.cast(&finer).ok() == cast.cast(&finer).ok()
            }
            Value::Float(0.0) => true,
            _ => cast.cast(&self.data_type).is_ok_and(|back| back == *self),
        };
        is_exact.then_some(cast)
    }
}

fn holds(data_type: &DataType, integer: i128) -> bool {
    exact::range(data_type).is_some_and(|range| range.contains(&integer))
}

impl Value {
    pub(crate) fn as_boolean(&self) -> Option<bool> {
        if let Self::Boolean(boolean) = self { Some(*boolean) } else { None }
    }

    /// The integer, if it is one.
    pub fn as_integer(&self) -> Option<i128> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        if let Self::Float(float) = self { Some(*float) } else { None }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Other(a), Self::Other(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null | Self::Other(_) => {}
            Self::Boolean(boolean) => boolean.hash(state),
            Self::Integer(integer) => integer.hash(state),
            Self::Float(float) => float.to_bits().hash(state),
            Self::String(text) => text.hash(state),
        }
    }
}

/// Writes the value as a SQL literal.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (text, is_bare) = match &self.value {
            Value::Null => return f.write_str("NULL"),
            Value::Boolean(boolean) => return write!(f, "{boolean}"),
            Value::String(text) => return f.write_str(&format::quoted(text)),
            Value::Other(array) if types::is_string_array(&self.data_type) => {
                let elements = array.as_list::<i32>().value(0);
                let element = |text: Option<&str>| text.map_or("NULL".to_owned(), format::quoted);
                return write!(f, "[{}]", elements.as_string_view().iter().map(element).join(", "));
            }
            Value::Integer(integer) => {
                (format::integer_like(*integer, &self.data_type), types::is_number(&self.data_type))
            }
            Value::Float(float) if self.data_type == DataType::Float32 => {
                (format::float(*float as f32), float.is_finite())
            }
            Value::Float(float) => (format::float(*float), float.is_finite()),
            Value::Other(array) => (format::row(array, 0).unwrap_or_default(), false),
        };
        if is_bare {
            return f.write_str(&text);
        }
        write!(f, "{} {}", types::name(&self.data_type), format::quoted(&text))
    }
}

macro_rules! scalar_from {
    ($($rust:ty => $data_type:ident as $variant:ident,)*) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self { data_type: DataType::$data_type, value: Value::$variant(value.into()) }
            }
        }
    )*};
}

scalar_from! {
    bool => Boolean as Boolean,
    i8 => Int8 as Integer,
    i16 => Int16 as Integer,
    i32 => Int32 as Integer,
    i64 => Int64 as Integer,
    u8 => UInt8 as Integer,
    u16 => UInt16 as Integer,
    u32 => UInt32 as Integer,
    u64 => UInt64 as Integer,
    f32 => Float32 as Float,
    f64 => Float64 as Float,
    &str => Utf8View as String,
    String => Utf8View as String,
}
