//! Frames have durations where SQL has intervals. This converts a result's columns.

use std::sync::Arc;

use sigla::arrow_array::ArrayRef;
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::temporal_conversions::NANOSECONDS_IN_DAY;
use sigla::arrow_array::types::{
    DurationMicrosecondType, DurationNanosecondType, IntervalMonthDayNanoType,
};
use sigla::arrow_buffer::IntervalMonthDayNano;
use sigla::arrow_schema::{DataType, TimeUnit};

/// A column of intervals as durations, if none has months or is too long. They count microseconds
/// unless that would cut one.
pub fn to_durations(chunks: &[ArrayRef]) -> Option<(DataType, Vec<ArrayRef>)> {
    let chunks = || chunks.iter().map(|chunk| chunk.as_primitive::<IntervalMonthDayNanoType>());
    let is_fine = chunks().flatten().flatten().any(|it| it.nanoseconds % 1000 != 0);
    let (unit, tick) =
        if is_fine { (TimeUnit::Nanosecond, 1) } else { (TimeUnit::Microsecond, 1000) };
    let ticks = |it: IntervalMonthDayNano| {
        let days = i64::from(it.days).checked_mul(NANOSECONDS_IN_DAY / tick);
        days.and_then(|days| days.checked_add(it.nanoseconds / tick))
            .filter(|_| it.months == 0)
            .ok_or(())
    };
    let durations = chunks().map(|chunk| -> Option<ArrayRef> {
        let fine = chunk.try_unary::<_, DurationNanosecondType, _>(ticks).ok()?;
        Some(match is_fine {
            true => Arc::new(fine),
            false => Arc::new(fine.reinterpret_cast::<DurationMicrosecondType>()),
        })
    });
    Some((DataType::Duration(unit), durations.collect::<Option<_>>()?))
}
