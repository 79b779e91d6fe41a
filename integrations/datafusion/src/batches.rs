//! Makes sigla's batches like those of DataFusion's own nodes.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, UInt64Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::memory::may_refuse;
use crate::types::lay_out;

/// What DataFusion expects of a node's batches.
pub(crate) struct Shape {
    schema: SchemaRef,
    most_rows: usize,
    /// DataFusion's sorts and joins charge a batch for the whole of each buffer that it points
    /// into, which for sigla's may be a segment of a table.
    needs_own_buffers: bool,
}

impl Shape {
    pub fn new(schema: &SchemaRef, context: &TaskContext) -> Self {
        Self {
            schema: Arc::clone(schema),
            most_rows: context.session_config().batch_size().max(1),
            needs_own_buffers: may_refuse(context.memory_pool().as_ref()),
        }
    }

    /// The rows of `batch`, with DataFusion's names, nullability, string layouts and batch size.
    pub fn conform(&self, batch: &RecordBatch) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..batch.num_rows()).step_by(self.most_rows).map(move |start| {
            let rows = self.most_rows.min(batch.num_rows() - start);
            let columns = batch.columns().iter().zip(self.schema.fields()).map(|(array, field)| {
                let array = lay_out(&array.slice(start, rows), field.data_type())?;
                if self.needs_own_buffers { compact(&array) } else { Ok(array) }
            });
            let columns = columns.collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
        })
    }
}

/// A copy whose buffers hold little but its own values.
fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt64Array::from_iter_values(0..array.len() as u64);
    trim_strings(take(array, &rows, None)?)
}

fn trim_strings(array: ArrayRef) -> Result<ArrayRef> {
    if let Some(strings) = array.as_string_view_opt() {
        let held: usize = strings.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
        // Rows that repeat a few strings are smaller while they share them.
        let is_sparse = strings.total_buffer_bytes_used() < held;
        return Ok(if is_sparse { Arc::new(strings.gc()) } else { array });
    }
    if let Some(lists) = array.as_list_opt::<i32>() {
        let (field, offsets, values, nulls) = lists.clone().into_parts();
        return Ok(Arc::new(ListArray::try_new(field, offsets, trim_strings(values)?, nulls)?));
    }
    Ok(array)
}
