//! Frames have durations where SQL has intervals. This converts whole columns, in and out.

use std::sync::Arc;

use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::temporal_conversions::NANOSECONDS_IN_DAY;
use sigla::arrow_array::types::{
    DurationMicrosecondType, DurationNanosecondType, IntervalMonthDayNanoType,
};
use sigla::arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use sigla::arrow_buffer::IntervalMonthDayNano;
use sigla::arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, TimeUnit};
use sigla::planner::types::INTERVAL;

/// The schema with an `INTERVAL` for each duration, on which SQL has no operators.
pub fn with_intervals(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Duration(_) => Arc::new(Field::clone(field).with_data_type(INTERVAL)),
        _ => field.clone(),
    });
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

/// Converts each column of durations for which `wanted` has an `INTERVAL`.
pub fn to_intervals(batch: RecordBatch, wanted: &Schema) -> Result<RecordBatch, ArrowError> {
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for ((column, field), wanted) in columns.iter_mut().zip(&mut fields).zip(wanted.fields()) {
        if let (DataType::Duration(unit), &INTERVAL) = (field.data_type(), wanted.data_type()) {
            *column = intervals(column, *unit)?;
            *field = Arc::new(Field::clone(field).with_data_type(INTERVAL));
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
}

/// Arrow's own cast fills in no days, and so overflows at 292 years.
fn intervals(durations: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef, ArrowError> {
    let tick = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    let ticks = durations.to_data().into_builder().data_type(DataType::Int64).build()?;
    let per_day = NANOSECONDS_IN_DAY / tick;
    let too_long = |_| ArrowError::CastError("a duration is too long for an INTERVAL".to_owned());
    let interval = |ticks: i64| {
        let days = i32::try_from(ticks / per_day).map_err(too_long);
        days.map(|days| IntervalMonthDayNano::new(0, days, ticks % per_day * tick))
    };
    Ok(Arc::new(Int64Array::from(ticks).try_unary::<_, IntervalMonthDayNanoType, _>(interval)?))
}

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
