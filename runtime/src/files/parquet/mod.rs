//! Reads Parquet, a row group to a chunk.

mod footer;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use sigla_planner::types::normalize;

use super::chunk::{BATCH_ROWS, Batches, Cause, Chunk, OpenFile};

pub(super) fn open(path: &Path) -> Result<OpenFile<'_>, Cause> {
    let footer = Arc::new(footer::read(&File::open(path)?)?);
    let footer = ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new())?;
    let chunks = footer.metadata().row_groups().iter().enumerate().map(|(index, group)| {
        let footer = footer.clone();
        let rows = usize::try_from(group.num_rows())?;
        Ok(Chunk { rows, open: Box::new(move || read(path, &footer, index, rows)) })
    });
    let chunks = chunks.collect::<Result<_, Cause>>()?;
    Ok(OpenFile { path, schema: schema_to_read(&footer, |_| false), chunks })
}

fn read(
    path: &Path,
    footer: &ArrowReaderMetadata,
    group: usize,
    rows: usize,
) -> Result<Batches<'static>, Cause> {
    let columns = footer.metadata().row_group(group).columns();
    let schema = schema_to_read(footer, |leaf| is_dictionary_encoded(&columns[leaf]));
    let options = ArrowReaderOptions::new().with_schema(schema);
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options)?;
    // Even batches, so that a row group just over the limit leaves no sliver.
    let batch_rows = rows.div_ceil(rows.div_ceil(BATCH_ROWS).max(1));
    // Clones of a `File` share one position, so each chunk opens its own.
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, metadata)
        .with_row_groups(vec![group])
        .with_batch_size(batch_rows.max(1))
        .build()?;
    Ok(Box::new(reader.map(|batch| Ok(batch?))))
}

/// The file's schema, with each column in the layout that is cheapest to decode.
fn schema_to_read(footer: &ArrowReaderMetadata, has_codes: impl Fn(usize) -> bool) -> Arc<Schema> {
    let leaves = footer.parquet_schema();
    let mut fields: Vec<FieldRef> = footer.schema().fields().to_vec();
    for leaf in 0..leaves.num_columns() {
        let field = &mut fields[leaves.get_column_root_idx(leaf)];
        let data_type = match (normalize(field.data_type()), field.data_type()) {
            (DataType::Utf8View, _) if has_codes(leaf) => {
                DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
            }
            (DataType::Utf8View, _) => DataType::Utf8View,
            // Nanoseconds, the default, would silently wrap dates such as 9999-12-31.
            (_, DataType::Timestamp(_, zone))
                if leaves.column(leaf).physical_type() == Type::INT96 =>
            {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            // Only strings keep their codes: other values would be decoded and hashed again.
            (_, DataType::Dictionary(_, values)) => values.as_ref().clone(),
            _ => continue,
        };
        *field = Arc::new(field.as_ref().clone().with_data_type(data_type));
    }
    Arc::new(Schema::new(fields))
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
