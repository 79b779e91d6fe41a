//! Values as the text that SQL's cast to `VARCHAR` gives.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow_schema::DataType;
use sigla::planner::types::cast;

use crate::error::Result;
use crate::printable::printable;

pub fn column_as_text(column: &ArrayRef) -> sigla::Result<StringViewArray> {
    Ok(cast(column, &DataType::Utf8View)?.as_string_view().clone())
}

/// The batch with its names, and all its values but numbers and times, as text that is safe at a terminal.
pub fn printable_batch(batch: &RecordBatch) -> sigla::Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let shown: ArrayRef = if field.data_type().is_numeric() || field.data_type().is_temporal() {
            column.clone()
        } else {
            let text = column_as_text(column)?;
            Arc::new(text.iter().map(|text| text.map(printable)).collect::<StringViewArray>())
        };
        columns.push((printable(field.name()), shown));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Calls `visit` with the cells of each row in turn. NULL is `None`.
pub fn for_each_row(
    batches: &[RecordBatch],
    mut visit: impl FnMut(&[Option<&str>]) -> Result<()>,
) -> Result<()> {
    for batch in batches {
        let columns = batch.columns().iter().map(column_as_text).collect::<Result<Vec<_>, _>>()?;
        let mut cells = Vec::with_capacity(columns.len());
        for row in 0..batch.num_rows() {
            cells.clear();
            cells.extend(columns.iter().map(|text| text.is_valid(row).then(|| text.value(row))));
            visit(&cells)?;
        }
    }
    Ok(())
}
