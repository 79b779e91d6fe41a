//! Grouping by a dictionary array.
//!
//! Rows are added up by code, with no hashing. Only then are the values in use numbered, and the
//! totals of equal ones merged.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, Int64Array, PrimitiveArray, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::take;

use super::encoded::Encoded;
use super::sum_and_count::{Number, Total, totals};
use super::values::Numbering;
use crate::error::same_length;
use crate::{Codes, Isa};

/// One row for each distinct value, in no promised order. All NULLs make one group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grouped {
    /// Each group's value.
    pub values: ArrayRef,
    /// How many rows it has.
    pub counts: Int64Array,
    /// Its sum of each column, which is NULL if it has only NULLs there.
    pub sums: Vec<ArrayRef>,
}

/// Counts the rows of each value of `array`, and adds up each of `columns` over them.
///
/// Signed integers add up as `Int64`, unsigned ones as `UInt64`, and floats as `Float64`, in no
/// promised order. An integer sum wraps, as arrow-rs's `sum` does.
pub fn group(isa: Isa, array: &dyn Array, columns: &[&dyn Array]) -> Result<Grouped, ArrowError> {
    columns.iter().try_for_each(|column| same_length(array.len(), column.len()))?;
    let array = Encoded::new(isa, array)?;
    let sums = columns.iter().map(|column| sums_by_code(isa, array.codes(), *column));
    let sums = sums.collect::<Result<Vec<_>, _>>()?;
    let by_code = sums.first().map_or_else(|| array.counts(isa), |sums| Ok(sums.counts()))?;

    let used = array.used(isa, &by_code)?;
    let ids = Numbering::new(isa, used.values.len()).assign(&used.values)?;
    let distinct = ids.codes().bound();
    let groups = distinct + usize::from(!used.nulls.is_empty());
    let nulls = used.nulls.iter().map(|code| (*code, distinct as u32));
    let members: Vec<_> =
        used.codes.iter().copied().zip(ids.as_slice().iter().copied()).chain(nulls).collect();

    let (mut counts, mut examples) = (vec![0; groups], vec![0; groups]);
    for (code, group) in &members {
        counts[*group as usize] += i64::from(by_code[*code as usize]);
        examples[*group as usize] = *code;
    }
    let values = if distinct == used.values.len() && distinct == groups {
        used.values
    } else {
        let valid = (distinct < groups).then(|| (0..groups).map(|it| it < distinct).collect());
        take(&array.values, &UInt32Array::new(examples.into(), valid), None)?
    };
    let sums = sums.iter().map(|sums| sums.merged(&members, groups)).collect();
    Ok(Grouped { values, counts: counts.into(), sums })
}

/// One column's totals for each code, of any type.
trait Sums {
    /// How many rows each code has.
    fn counts(&self) -> Vec<u32>;

    /// The sums of `groups` groups. `members` has each code that is used, and its group.
    fn merged(&self, members: &[(u32, u32)], groups: usize) -> ArrayRef;
}

struct SumsOf<T: ArrowPrimitiveType> {
    valid: Vec<Total<T::Native>>,
    /// The rows in which the column is NULL; empty if there is none.
    nulls: Vec<Total<T::Native>>,
}

impl<T: ArrowPrimitiveType<Native: Number>> Sums for SumsOf<T> {
    fn counts(&self) -> Vec<u32> {
        let mut counts: Vec<_> = self.valid.iter().map(Total::rows).collect();
        counts.iter_mut().zip(&self.nulls).for_each(|(count, nulls)| *count += nulls.rows());
        counts
    }

    fn merged(&self, members: &[(u32, u32)], groups: usize) -> ArrayRef {
        let mut totals = vec![Total::default(); groups];
        for (code, group) in members {
            totals[*group as usize].add(self.valid[*code as usize]);
        }
        let has_rows = || totals.iter().map(|total| total.rows() > 0);
        let nulls = has_rows().any(|it| !it).then(|| has_rows().collect::<NullBuffer>());
        Arc::new(PrimitiveArray::<T>::new(totals.iter().map(Total::sum).collect(), nulls))
    }
}

fn sums_by_code(
    isa: Isa,
    codes: Codes<'_>,
    column: &dyn Array,
) -> Result<Box<dyn Sums>, ArrowError> {
    fn of<T: ArrowPrimitiveType<Native: Number>>(
        isa: Isa,
        codes: Codes<'_>,
        column: &PrimitiveArray<T>,
    ) -> Result<Box<dyn Sums>, ArrowError> {
        let mut valid = totals(isa, codes, column.values(), column.nulls())?;
        let nulls = valid.split_off(codes.bound());
        Ok(Box::new(SumsOf::<T> { valid, nulls }))
    }
    fn widened<T: ArrowPrimitiveType, Wide: ArrowPrimitiveType<Native: From<T::Native>>>(
        column: &dyn Array,
    ) -> PrimitiveArray<Wide> {
        column.as_primitive::<T>().unary(Into::into)
    }
    match column.data_type() {
        DataType::Int8 => of(isa, codes, &widened::<Int8Type, Int64Type>(column)),
        DataType::Int16 => of(isa, codes, &widened::<Int16Type, Int64Type>(column)),
        DataType::Int32 => of(isa, codes, &widened::<Int32Type, Int64Type>(column)),
        DataType::Int64 => of(isa, codes, column.as_primitive::<Int64Type>()),
        DataType::UInt8 => of(isa, codes, &widened::<UInt8Type, UInt64Type>(column)),
        DataType::UInt16 => of(isa, codes, &widened::<UInt16Type, UInt64Type>(column)),
        DataType::UInt32 => of(isa, codes, &widened::<UInt32Type, UInt64Type>(column)),
        DataType::UInt64 => of(isa, codes, column.as_primitive::<UInt64Type>()),
        DataType::Float16 => of(isa, codes, &widened::<Float16Type, Float64Type>(column)),
        DataType::Float32 => of(isa, codes, &widened::<Float32Type, Float64Type>(column)),
        DataType::Float64 => of(isa, codes, column.as_primitive::<Float64Type>()),
        other => {
            Err(ArrowError::InvalidArgumentError(format!("cannot add up values of type {other}")))
        }
    }
}
