//! Reads Parquet, a row group to a chunk.

pub(super) mod annotation;
mod bytes;
mod cache;
mod column;
mod decoder;
mod file;
mod footer;
mod group;
pub(super) mod interval;
mod kind;
mod library;
mod pages;
mod prune;
mod schema;
mod statistics;

use std::fs::File;
use std::io::BufReader;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use ::bytes::Bytes;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use sigla_planner::types;

pub use self::bytes::{PendingBytes, RangeReader};
pub(crate) use self::cache::FooterCache;
pub use self::file::ParquetFile;
use self::schema::Layout;
use super::chunk::{BATCH_ROWS, Batches, Cause, Chunk, Loading, OpenFile, in_column};
use super::convert::convert_leaf;
use super::validate::{check_finite, try_for_each_leaf};
use crate::exec::Control;

/// A key in the metadata of a leaf that sigla stored as another Arrow type than its own: an
/// interval as bytes, or a timestamp in seconds as milliseconds.
pub(super) const ORIGINAL_TYPE: &str = "sigla.type";

pub(super) fn open<'a>(path: &'a Path, loading: &'a Loading) -> Result<OpenFile<'a>, Cause> {
    let layout = ParquetFile::open(path)?.layout;
    let chunks = layout.footer.row_groups().iter().enumerate().map(|(index, group)| {
        let (layout, rows) = (Arc::clone(&layout), usize::try_from(group.num_rows())?);
        let open = move || read(path, Arc::clone(&layout), index, rows, loading);
        Ok(Chunk { rows, open: Box::new(open) })
    });
    let chunks = chunks.collect::<Result<_, Cause>>()?;
    Ok(OpenFile { path, schema: Arc::clone(&layout.columns), chunks })
}

fn read<'a>(
    path: &Path,
    layout: Arc<Layout>,
    group: usize,
    rows: usize,
    loading: &'a Loading,
) -> Result<Batches<'a>, Cause> {
    let columns = layout.footer.row_group(group).columns();
    let schema = layout.of_group(|leaf| is_dictionary_encoded(&columns[leaf]));
    let options = ArrowReaderOptions::new().with_schema(schema);
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(&layout.footer), options)?;
    // Even batches, so that a row group just over the limit leaves no sliver.
    let batches = rows.div_ceil(BATCH_ROWS).max(1);
    let batch_bytes = columns.iter().map(decoded_bytes).fold(0, usize::saturating_add) / batches;
    // Clones of a `File` share one position, so each chunk opens its own.
    let pages = Pages { file: File::open(path)?, control: loading.control.clone() };
    let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata)
        .with_row_groups(vec![group])
        .with_batch_size(rows.div_ceil(batches).max(1))
        .build()?;
    let mut left = rows;
    let mut next = move || {
        // Once it is decoded, a batch is counted by whoever keeps it.
        let _decoding = loading.budget.charge(if left > 0 { batch_bytes } else { 0 })?;
        let Some(batch) = reader.next().transpose()? else { return Ok(None) };
        left = left.saturating_sub(batch.num_rows());
        restored(&batch, &layout).map(Some)
    };
    Ok(Box::new(iter::from_fn(move || next().transpose())))
}

/// About how much memory decoding a column of a row group takes: its pages, and a view or a decimal
/// for each value.
fn decoded_bytes(column: &ColumnChunkMetaData) -> usize {
    let values = column.num_values().saturating_mul(size_of::<i128>() as i64);
    usize::try_from(values.saturating_add(column.uncompressed_size())).unwrap_or(0)
}

/// A file that gives no more pages once the load is stopped. The decoder makes a batch in one call,
/// which is long if there are many columns.
struct Pages {
    file: File,
    control: Control,
}

impl Length for Pages {
    fn len(&self) -> u64 {
        Length::len(&self.file)
    }
}

impl ChunkReader for Pages {
    type T = BufReader<File>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.control.check().map_err(|error| ParquetError::External(error.into()))?;
        self.file.get_bytes(start, length)
    }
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
