//! Reads Parquet, a row group to a chunk.

pub(super) mod annotation;
mod footer;
pub(super) mod interval;
mod schema;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use sigla_planner::types;

use self::schema::Layout;
use super::chunk::{BATCH_ROWS, Batches, Cause, Chunk, OpenFile, in_column};
use super::convert::convert_leaf;
use super::validate::{check_finite, try_for_each_leaf};

/// A key in the metadata of a leaf that sigla stored as another Arrow type than its own: an
/// interval as bytes, or a timestamp in seconds as milliseconds.
pub(super) const ORIGINAL_TYPE: &str = "sigla.type";

pub(super) fn open(path: &Path) -> Result<OpenFile<'_>, Cause> {
    let layout = Arc::new(Layout::of(footer::read(&File::open(path)?)?)?);
    let chunks = layout.footer.row_groups().iter().enumerate().map(|(index, group)| {
        let (layout, rows) = (Arc::clone(&layout), usize::try_from(group.num_rows())?);
        Ok(Chunk { rows, open: Box::new(move || read(path, Arc::clone(&layout), index, rows)) })
    });
    let chunks = chunks.collect::<Result<_, Cause>>()?;
    Ok(OpenFile { path, schema: Arc::clone(&layout.columns), chunks })
}

fn read(
    path: &Path,
    layout: Arc<Layout>,
    group: usize,
    rows: usize,
) -> Result<Batches<'static>, Cause> {
    let columns = layout.footer.row_group(group).columns();
    let schema = layout.of_group(|leaf| is_dictionary_encoded(&columns[leaf]));
    let options = ArrowReaderOptions::new().with_schema(schema);
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(&layout.footer), options)?;
    // Even batches, so that a row group just over the limit leaves no sliver.
    let batch_rows = rows.div_ceil(rows.div_ceil(BATCH_ROWS).max(1));
    // Clones of a `File` share one position, so each chunk opens its own.
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, metadata)
        .with_row_groups(vec![group])
        .with_batch_size(batch_rows.max(1))
        .build()?;
    Ok(Box::new(reader.map(move |batch| restored(&batch?, &layout))))
}

/// The batch with the SQL types of the columns that were decoded as others.
fn restored(batch: &RecordBatch, layout: &Layout) -> Result<RecordBatch, Cause> {
    let restore = |leaf: &ArrayRef, to: &DataType| match (leaf.data_type(), to) {
        (&interval::BYTES, &types::INTERVAL) => interval::decode(leaf),
        _ => convert_leaf(leaf, to),
    };
    let column = |array: &ArrayRef, to: &DataType| {
        if layout.is_from_duckdb {
            // Only from this writer do the ends of nanoseconds stand for infinity too.
            try_for_each_leaf(array, &|leaf| match leaf.data_type() {
                DataType::Timestamp(TimeUnit::Nanosecond, _) => check_finite(leaf),
                _ => Ok(()),
            })?;
        }
        match types::normalize(array.data_type()) == *to {
            true => Ok(array.clone()),
            false => types::convert_leaves(array, to, &restore),
        }
    };
    let columns = batch.columns().iter().zip(layout.columns.fields()).map(|(array, field)| {
        let restored = column(array, field.data_type()).map_err(|e| in_column(field.name(), e))?;
        Ok((field.name(), restored, true))
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>, Cause>>()?)?)
}

/// Whether every page holds codes. A writer turns to plain pages when its dictionary grows large,
/// and says so in statistics that are optional.
fn is_dictionary_encoded(column: &ColumnChunkMetaData) -> bool {
    let is_codes =
        |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    match column.page_encoding_stats_mask() {
        Some(pages) => pages.encodings().all(is_codes),
        None => column.encodings().any(is_codes),
    }
}
