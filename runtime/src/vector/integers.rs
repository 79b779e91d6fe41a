//! Any integer-like type as `i64` lanes, with bounds that let arithmetic skip overflow checks.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};
use sigla_kernels::{Scratch, numbers};

use crate::{Error, Result};

/// Integers, decimals without their point, dates, timestamps or booleans that fit an `i64`.
#[derive(Clone, Debug)]
pub(crate) struct Integers {
    pub data_type: DataType,
    /// The value under a NULL is arbitrary.
    pub values: ScalarBuffer<i64>,
    pub nulls: Option<NullBuffer>,
    /// No value that is not NULL lies outside these, though none need reach them.
    pub bounds: (i64, i64),
}

/// Runs `$body` with `$arrow` as the Arrow type of `$data_type`, if that is a primitive one that
/// [`Integers`] can hold.
macro_rules! with_arrow_type {
    ($data_type:expr, |$arrow:ident| $body:expr, $otherwise:expr) => {
        with_arrow_type!(@ $data_type, $arrow, $body, $otherwise,
            DataType::Int8 => Int8Type, DataType::Int16 => Int16Type,
            DataType::Int32 => Int32Type, DataType::Int64 => Int64Type,
            DataType::UInt8 => UInt8Type, DataType::UInt16 => UInt16Type,
            DataType::UInt32 => UInt32Type, DataType::UInt64 => UInt64Type,
            DataType::Decimal128(..) => Decimal128Type, DataType::Date32 => Date32Type,
            DataType::Timestamp(TimeUnit::Second, _) => TimestampSecondType,
            DataType::Timestamp(TimeUnit::Millisecond, _) => TimestampMillisecondType,
            DataType::Timestamp(TimeUnit::Microsecond, _) => TimestampMicrosecondType,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => TimestampNanosecondType)
    };
    (@ $data_type:expr, $arrow:ident, $body:expr, $otherwise:expr, $($pattern:pat => $type:ty),*) => {
        match $data_type {
            $($pattern => {
                type $arrow = $type;
                $body
            })*
            _ => $otherwise,
        }
    };
}

impl Integers {
    /// Finds the exact bounds.
    pub fn new(
        scratch: Scratch<'_>,
        data_type: DataType,
        values: ScalarBuffer<i64>,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let bounds = match &nulls {
            None => numbers::min_max(scratch.isa, &values),
            Some(nulls) => {
                numbers::min_max_where(scratch.isa, &values, &scratch.mask_of(nulls.inner()))
                    .ok()
                    .flatten()
            }
        };
        Self { data_type, values, nulls, bounds: bounds.unwrap_or_default() }
    }

    /// The least and the greatest value of a type, if it is one that these can hold.
    pub fn type_bounds(data_type: &DataType) -> Option<(i128, i128)> {
        Some(match data_type {
            DataType::Boolean => (0, 1),
            DataType::Decimal128(precision, _) => {
                let greatest = 10_i128.checked_pow(u32::from(*precision))? - 1;
                (-greatest, greatest)
            }
            _ => with_arrow_type!(
                data_type,
                |Arrow| {
                    type Native = <Arrow as ArrowPrimitiveType>::Native;
                    [Native::MIN, Native::MAX].map(i128::from).into()
                },
                return None
            ),
        })
    }

    /// The array's values, if its type is integer-like and they all fit.
    pub fn from_array(scratch: Scratch<'_>, array: &dyn Array) -> Option<Self> {
        let values = match array.data_type() {
            DataType::Boolean => scratch.buffer(array.as_boolean().values().iter().map(i64::from)),
            DataType::Int64 => array.as_primitive::<Int64Type>().values().clone(),
            data_type => with_arrow_type!(
                data_type,
                |Arrow| widen(scratch, array.as_primitive::<Arrow>())?,
                return None
            ),
        };
        Some(Self::new(scratch, array.data_type().clone(), values, array.nulls().cloned()))
    }

    pub fn to_array(&self, scratch: Scratch<'_>) -> Result<ArrayRef> {
        let (values, nulls) = (&self.values, self.nulls.clone());
        Ok(match &self.data_type {
            DataType::Boolean => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(values.len(), |row| values[row] != 0),
                nulls,
            )),
            DataType::Int64 => {
                scratch.array(PrimitiveArray::<Int64Type>::try_new(values.clone(), nulls)?)
            }
            data_type => with_arrow_type!(
                data_type,
                |Arrow| {
                    let values = scratch.buffer(values.iter().map(|value| *value as _));
                    scratch.array(
                        PrimitiveArray::<Arrow>::try_new(values, nulls)?
                            .with_data_type(data_type.clone()),
                    )
                },
                return Err(Error::invalid_plan(format!("{data_type} is not an integer type")))
            ),
        })
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.values[row])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<i64>> {
        (0..self.values.len()).map(|row| self.get(row))
    }

    /// Some of the rows of this column.
    pub fn with_rows(&self, values: ScalarBuffer<i64>, nulls: Option<NullBuffer>) -> Self {
        Self { data_type: self.data_type.clone(), values, nulls, bounds: self.bounds }
    }
}

/// The least bounds that hold both.
pub(crate) fn hull<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
    (a.0.min(b.0), a.1.max(b.1))
}

fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(
    scratch: Scratch<'_>,
    array: &PrimitiveArray<T>,
) -> Option<ScalarBuffer<i64>> {
    let fits = |value: T::Native| i64::try_from(value.into()).is_ok();
    let all_fit = array.values().iter().fold(true, |all, value| all & fits(*value))
        || array.iter().flatten().all(fits);
    all_fit.then(|| scratch.buffer(array.values().iter().map(|value| (*value).into() as i64)))
}
