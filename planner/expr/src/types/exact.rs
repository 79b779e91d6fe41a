//! Integers, decimals, dates and timestamps as `i128`, so that one body serves them all.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, PrimitiveArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};

use crate::{Error, ErrorKind, Result};

/// The most digits that a decimal has.
pub(crate) const MAX_DIGITS: u8 = 38;

/// Runs `$body` with `$T` as the Arrow type of `$data_type`, or fails if it is not integer-like.
macro_rules! with_type {
    ($data_type:expr, $T:ident => $body:expr) => {
        with_type!($data_type, $T => $body;
            DataType::Int8 => Int8Type,
            DataType::Int16 => Int16Type,
            DataType::Int32 => Int32Type,
            DataType::Int64 => Int64Type,
            DataType::UInt8 => UInt8Type,
            DataType::UInt16 => UInt16Type,
            DataType::UInt32 => UInt32Type,
            DataType::UInt64 => UInt64Type,
            DataType::Decimal128(..) => Decimal128Type,
            DataType::Date32 => Date32Type,
            DataType::Time64(TimeUnit::Microsecond) => Time64MicrosecondType,
            DataType::Time64(TimeUnit::Nanosecond) => Time64NanosecondType,
            DataType::Timestamp(TimeUnit::Second, _) => TimestampSecondType,
            DataType::Timestamp(TimeUnit::Millisecond, _) => TimestampMillisecondType,
            DataType::Timestamp(TimeUnit::Microsecond, _) => TimestampMicrosecondType,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => TimestampNanosecondType)
    };
    ($data_type:expr, $T:ident => $body:expr; $($pattern:pat => $arrow:ty),*) => {
        match $data_type {
            $($pattern => {
                type $T = $arrow;
                Ok($body)
            })*
            other => Err(Error::new(ErrorKind::InvalidPlan, format!("{other} is not exact"))),
        }
    };
}

/// The value in one row, which means nothing if that row is NULL.
pub(crate) fn value(array: &dyn Array, row: usize) -> Result<i128> {
    with_type!(array.data_type(), T => widen(array.as_primitive::<T>().value(row)))
}

/// The value in every row, NULL rows included.
pub(crate) fn values(array: &dyn Array) -> Result<Vec<i128>> {
    with_type!(array.data_type(), T => {
        array.as_primitive::<T>().values().iter().copied().map(widen).collect()
    })
}

fn widen(value: impl Into<i128>) -> i128 {
    value.into()
}

/// An array of `values`, which must be in the type's [`range`] where they are not NULL.
pub(crate) fn array(
    data_type: &DataType,
    values: &[i128],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    with_type!(data_type, T => {
        let values = values.iter().map(|&value| value as _).collect();
        Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(data_type.clone())) as _
    })
}

/// The values that an integer-like type holds.
pub(crate) fn range(data_type: &DataType) -> Option<RangeInclusive<i128>> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    Some(match *data_type {
        DataType::Int8 => signed(8),
        DataType::Int16 => signed(16),
        DataType::Int32 | DataType::Date32 => signed(32),
        DataType::Int64 | DataType::Timestamp(..) => signed(64),
        DataType::UInt8 => unsigned(8),
        DataType::UInt16 => unsigned(16),
        DataType::UInt32 => unsigned(32),
        DataType::UInt64 => unsigned(64),
        DataType::Decimal128(..) => {
            let limit = power_of_ten(digits(data_type)?.precision());
            1 - limit..=limit - 1
        }
        _ => return None,
    })
}

/// The digits of an exact number on either side of its point.
#[derive(Clone, Copy)]
pub(crate) struct Digits {
    pub(crate) whole: u8,
    pub(crate) scale: u8,
}

impl Digits {
    pub(crate) fn precision(self) -> u8 {
        self.whole + self.scale
    }

    /// Enough digits for the values of both.
    pub(crate) fn union(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// The decimal type with these digits. Past [`MAX_DIGITS`] it gives up whole digits, so that
    /// a value overflows and is never rounded.
    pub(crate) fn decimal(self) -> DataType {
        DataType::Decimal128(self.precision().clamp(1, MAX_DIGITS), self.scale as i8)
    }
}

/// The digits of an integer or decimal type.
pub(crate) fn digits(data_type: &DataType) -> Option<Digits> {
    let whole = match *data_type {
        DataType::Int8 | DataType::UInt8 => 3,
        DataType::Int16 | DataType::UInt16 => 5,
        DataType::Int32 | DataType::UInt32 => 10,
        DataType::Int64 => 19,
        DataType::UInt64 => 20,
        DataType::Decimal128(precision @ 1..=MAX_DIGITS, scale) => {
            let scale = u8::try_from(scale).ok()?;
            return Some(Digits { whole: precision.checked_sub(scale)?, scale });
        }
        _ => return None,
    };
    Some(Digits { whole, scale: 0 })
}

/// The digits after the point; none for a type that is not a decimal.
pub(crate) fn scale(data_type: &DataType) -> u8 {
    digits(data_type).map_or(0, |digits| digits.scale)
}

/// Ten to a power of at most [`MAX_DIGITS`].
pub(crate) fn power_of_ten(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

/// Divides by a positive number, rounding halves away from zero.
pub(crate) fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let remainder = (value % divisor).abs();
    value / divisor + if remainder >= divisor - remainder { value.signum() } else { 0 }
}
