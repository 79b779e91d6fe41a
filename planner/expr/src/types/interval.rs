//! The order of intervals, in which a month is 30 days and a day is 24 hours.

use arrow_array::{Decimal128Array, IntervalMonthDayNanoArray};
use arrow_buffer::IntervalMonthDayNano;

use super::calendar::DAY;

const MONTH: i128 = 30 * DAY;

/// Each interval in nanoseconds. Intervals are equal, and ordered, as these are.
pub fn interval_lengths(intervals: &IntervalMonthDayNanoArray) -> Decimal128Array {
    intervals.unary(|span| {
        i128::from(span.months) * MONTH + i128::from(span.days) * DAY + i128::from(span.nanoseconds)
    })
}

/// An interval for each of the results of [`interval_lengths`].
pub fn intervals_of_lengths(lengths: &Decimal128Array) -> IntervalMonthDayNanoArray {
    let count = |length: i128, unit: i128| (length / unit).clamp(i32::MIN.into(), i32::MAX.into());
    lengths.unary(|length| {
        let months = count(length, MONTH);
        let days = count(length - months * MONTH, DAY);
        let rest = length - months * MONTH - days * DAY;
        IntervalMonthDayNano::new(months as i32, days as i32, rest as i64)
    })
}
