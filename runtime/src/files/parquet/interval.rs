//! Parquet's `INTERVAL`: months, days and milliseconds, each in four bytes with no sign.
//!
//! The parquet crate reads and writes either the months or the rest, but not both.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::MILLISECONDS_IN_DAY;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, IntervalMonthDayNanoArray};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::DataType;

use crate::files::chunk::Cause;

const LENGTH: i32 = 12;
/// The type in which intervals pass through the parquet crate.
pub(in crate::files) const BYTES: DataType = DataType::FixedSizeBinary(LENGTH);

const MILLISECOND: i64 = 1_000_000;

pub(super) fn decode(array: &ArrayRef) -> Result<ArrayRef, Cause> {
    let decode = |bytes: &[u8]| -> Result<_, Cause> {
        let part = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let count = |index| i32::try_from(part(index)).map_err(|_| "an interval is too long");
        Ok(IntervalMonthDayNano::new(count(0)?, count(1)?, i64::from(part(2)) * MILLISECOND))
    };
    let values = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(decode).transpose());
    Ok(Arc::new(values.collect::<Result<IntervalMonthDayNanoArray, _>>()?))
}

pub(in crate::files) fn encode(array: &ArrayRef) -> Result<ArrayRef, Cause> {
    let refusal = "Parquet has no interval that is negative or finer than a millisecond; \
                   cast it to VARCHAR, or write Arrow";
    let values = array.as_primitive::<IntervalMonthDayNanoType>().iter();
    let values = values.map(|value| value.map(|value| bytes_of(value).ok_or(refusal)).transpose());
    let values = values.collect::<Result<Vec<_>, _>>()?.into_iter();
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, LENGTH)?))
}

fn bytes_of(value: IntervalMonthDayNano) -> Option<Vec<u8>> {
    let time = (value.nanoseconds % MILLISECOND == 0).then_some(value.nanoseconds / MILLISECOND)?;
    // Hours beyond what the milliseconds can count become days, which makes an equal interval.
    let carry = if time > u32::MAX.into() { time / MILLISECONDS_IN_DAY } else { 0 };
    let days = value.days.checked_add(carry as i32)?;
    let parts = [value.months.into(), days.into(), time - carry * MILLISECONDS_IN_DAY];
    let bytes = parts.map(|part| u32::try_from(part).ok().map(u32::to_le_bytes));
    Some([bytes[0]?, bytes[1]?, bytes[2]?].concat())
}
