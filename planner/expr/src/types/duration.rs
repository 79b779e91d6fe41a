//! Arrow's durations as SQL's intervals, for a host whose frames have them.

use std::sync::Arc;

use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::{INTERVAL, calendar};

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
        if let (DataType::Duration(_), &INTERVAL) = (field.data_type(), wanted.data_type()) {
            *column = intervals(column)?;
            *field = Arc::new(Field::clone(field).with_data_type(INTERVAL));
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
}

/// Arrow's own cast fills in no days, and so overflows at 292 years.
fn intervals(durations: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let tick = calendar::tick(durations.data_type()) as i64;
    let ticks = durations.to_data().into_builder().data_type(DataType::Int64).build()?;
    let per_day = calendar::DAY as i64 / tick;
    let too_long = |_| ArrowError::CastError("a duration is too long for an INTERVAL".to_owned());
    let interval = |ticks: i64| {
        let days = i32::try_from(ticks / per_day).map_err(too_long);
        days.map(|days| IntervalMonthDayNano::new(0, days, ticks % per_day * tick))
    };
    Ok(Arc::new(Int64Array::from(ticks).try_unary::<_, IntervalMonthDayNanoType, _>(interval)?))
}
