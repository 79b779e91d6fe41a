//! Arrow's durations as SQL's intervals, for a host whose frames have them.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::{INTERVAL, cast};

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
            *column =
                cast(column, &INTERVAL).map_err(|it| ArrowError::CastError(it.to_string()))?;
            *field = Arc::new(Field::clone(field).with_data_type(INTERVAL));
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
}
