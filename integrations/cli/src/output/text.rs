//! Values as the text that SQL's cast to `VARCHAR` gives.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow_schema::DataType;
use sigla::planner::types::cast;

use crate::error::Result;

pub fn column_as_text(column: &ArrayRef) -> Result<StringViewArray> {
    let text = cast(column, &DataType::Utf8View).map_err(sigla::Error::from)?;
    Ok(text.as_string_view().clone())
}

/// Calls `visit` with the cells of each row in turn. NULL is `None`.
pub fn for_each_row(
    batches: &[RecordBatch],
    mut visit: impl FnMut(&[Option<&str>]) -> Result<()>,
) -> Result<()> {
    for batch in batches {
        let columns = batch.columns().iter().map(column_as_text).collect::<Result<Vec<_>>>()?;
        let mut cells = Vec::with_capacity(columns.len());
        for row in 0..batch.num_rows() {
            cells.clear();
            cells.extend(columns.iter().map(|text| text.is_valid(row).then(|| text.value(row))));
            visit(&cells)?;
        }
    }
    Ok(())
}
