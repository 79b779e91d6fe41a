//! One value, borrowed from a vector, an array or a scalar.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, Float64Array, StringViewArray};
use arrow_schema::{DataType, TimeUnit};
use sigla_planner::{Scalar, Value};

use crate::Result;
use crate::vector::{Entry, Vector};

/// A borrowed [`Value`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueRef<'a> {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer, a decimal without its point, a date in days, or a timestamp in its unit.
    Integer(i128),
    /// A float of either width.
    Float(f64),
    /// A string.
    String(&'a str),
    /// A value of any other type, as an array of one row.
    Other(&'a ArrayRef),
}

impl<'a> ValueRef<'a> {
    /// The integer, if that is what this is.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        if let Self::Integer(value) = self { Some(value) } else { None }
    }

    /// The string, if that is what this is.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Self::String(value) = self { Some(value) } else { None }
    }

    /// A copy that borrows nothing.
    pub fn to_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::String(value) => Value::String(value.into()),
            Self::Other(array) => Value::Other(array.clone()),
        }
    }

    pub(crate) fn to_scalar(self, data_type: &DataType) -> Result<Scalar> {
        Ok(Scalar::new(data_type.clone(), self.to_value())?)
    }

    /// One row of `vector`, unless only an array can hold a value of its type.
    #[inline(always)]
    pub(crate) fn read(vector: &'a Vector, row: usize) -> Option<Self> {
        Some(match vector {
            Vector::Coded { codes, dictionary } | Vector::Keyed { codes, dictionary } => {
                Self::of_entry(dictionary.get(codes.codes().get(row)?), dictionary.data_type())
            }
            Vector::Integers(integers) => {
                Self::of_entry(integers.get(row).map(Entry::Integer), &integers.data_type)
            }
            Vector::CodedLists { .. } => return None,
            Vector::Plain(array) => {
                // The usual plain columns, with fewer virtual calls than asking for the type takes.
                let any = array.as_ref().as_any();
                if let Some(strings) = any.downcast_ref::<StringViewArray>() {
                    if strings.is_null(row) { Self::Null } else { Self::String(strings.value(row)) }
                } else if let Some(floats) = any.downcast_ref::<Float64Array>() {
                    if floats.is_null(row) { Self::Null } else { Self::Float(floats.value(row)) }
                } else {
                    return Self::read_array(array, row);
                }
            }
        })
    }

    #[inline]
    pub(crate) fn of_entry(entry: Option<Entry<'a>>, data_type: &DataType) -> Self {
        match (entry, data_type) {
            (None, _) => Self::Null,
            (Some(Entry::String(value)), _) => Self::String(value),
            (Some(Entry::Integer(value)), DataType::Boolean) => Self::Boolean(value != 0),
            (Some(Entry::Integer(value)), _) => Self::Integer(value.into()),
        }
    }

    /// One row of a primary key's column. The index holds a UUID or a time as an integer.
    pub(crate) fn read_key(array: &'a ArrayRef, row: usize) -> Self {
        let other = || match array.data_type() {
            DataType::FixedSizeBinary(_) => Some(
                i128::from_be_bytes(array.as_fixed_size_binary().value(row).try_into().ok()?)
                    .into(),
            ),
            DataType::Time64(TimeUnit::Microsecond) => {
                Some(array.as_primitive::<Time64MicrosecondType>().value(row).into())
            }
            DataType::Time64(TimeUnit::Nanosecond) => {
                Some(array.as_primitive::<Time64NanosecondType>().value(row).into())
            }
            _ => None,
        };
        Self::read_array(array, row).or_else(other).unwrap_or(Self::Null)
    }

    /// The value as [`read_key`](Self::read_key) would give it.
    #[inline(always)]
    pub(crate) fn as_key(self) -> Self {
        if let Self::Other(array) = self { Self::read_key(array, 0) } else { self }
    }

    pub(crate) fn read_array(array: &'a ArrayRef, row: usize) -> Option<Self> {
        fn integer<T: ArrowPrimitiveType<Native: Into<i128>>>(
            array: &dyn Array,
            row: usize,
        ) -> ValueRef<'static> {
            ValueRef::Integer(array.as_primitive::<T>().value(row).into())
        }
        let array = array.as_ref();
        if array.is_null(row) {
            return Some(Self::Null);
        }
        Some(match array.data_type() {
            DataType::Utf8View => Self::String(array.as_string_view().value(row)),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int8 => integer::<Int8Type>(array, row),
            DataType::Int16 => integer::<Int16Type>(array, row),
            DataType::Int32 => integer::<Int32Type>(array, row),
            DataType::Int64 => integer::<Int64Type>(array, row),
            DataType::UInt8 => integer::<UInt8Type>(array, row),
            DataType::UInt16 => integer::<UInt16Type>(array, row),
            DataType::UInt32 => integer::<UInt32Type>(array, row),
            DataType::UInt64 => integer::<UInt64Type>(array, row),
            DataType::Decimal128(_, 0..) => integer::<Decimal128Type>(array, row),
            DataType::Date32 => integer::<Date32Type>(array, row),
            DataType::Timestamp(unit, _) => match unit {
                TimeUnit::Second => integer::<TimestampSecondType>(array, row),
                TimeUnit::Millisecond => integer::<TimestampMillisecondType>(array, row),
                TimeUnit::Microsecond => integer::<TimestampMicrosecondType>(array, row),
                TimeUnit::Nanosecond => integer::<TimestampNanosecondType>(array, row),
            },
            _ => return None,
        })
    }
}

impl<'a> From<&'a Scalar> for ValueRef<'a> {
    #[inline(always)]
    fn from(scalar: &'a Scalar) -> Self {
        match scalar.value() {
            Value::Boolean(value) => Self::Boolean(*value),
            Value::Integer(value) => Self::Integer(*value),
            Value::Float(value) => Self::Float(*value),
            Value::String(value) => Self::String(value),
            Value::Other(array) => Self::Other(array),
            _ => Self::Null,
        }
    }
}

macro_rules! value_from {
    ($($variant:ident: $($rust:ty),*;)*) => {$($(
        impl<'a> From<$rust> for ValueRef<'a> {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

value_from! {
    Boolean: bool;
    Integer: i8, i16, i32, i64, i128, u8, u16, u32, u64;
    Float: f32, f64;
    String: &'a str;
}
