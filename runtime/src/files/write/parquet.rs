//! Writes Parquet, in row groups that load as one segment each.
//!
//! A row group is held in memory until it is complete. It ends early if the budget has no more to spare.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use itertools::Itertools;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use sigla_planner::types;

use super::copy::Buffer;
use super::unwritable;
use crate::Result;
use crate::exec::Control;
use crate::files::chunk::{BATCH_ROWS, Cause};
use crate::files::convert::convert_leaf;
use crate::files::parquet::annotation::{Annotation, annotate};
use crate::files::parquet::{ORIGINAL_TYPE, interval};
use crate::files::validate::validate;

const ROW_GROUP_BYTES: usize = 128 << 20;
/// So much of a row group, and of the footer, is not counted. Smaller groups would make a slow file.
const UNCOUNTED_BYTES: usize = 2 << 20;
/// What the writer keeps for the footer of each column in each row group: its metadata and indexes.
const FOOTER_BYTES: usize = 1 << 10;

pub(super) fn compressions() -> [(&'static str, Compression); 6] {
    [
        ("snappy", Compression::SNAPPY),
        ("zstd", Compression::ZSTD(Default::default())),
        ("gzip", Compression::GZIP(Default::default())),
        ("brotli", Compression::BROTLI(Default::default())),
        ("lz4", Compression::LZ4_RAW),
        ("uncompressed", Compression::UNCOMPRESSED),
    ]
}

pub(super) fn write(
    out: &mut (dyn Write + Send),
    compression: Compression,
    schema: &Schema,
    batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
    control: &Control,
) -> Result<()> {
    let mut annotations = Vec::new();
    let fields = schema.fields().iter().map(|field| stored(field, &mut annotations));
    let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
    let leaves = ArrowSchemaConverter::new().convert(&schema).map_err(failure)?;
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(Some(BATCH_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_parquet_schema(annotate(&leaves, annotations).map_err(failure)?);
    let mut writer =
        ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(failure)?;
    let [mut group, mut footer] = [(); 2].map(|()| Buffer::new(control, UNCOUNTED_BYTES));
    for batch in batches {
        let batch = batch?;
        let columns = batch.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(array, field)| store(array, field).map_err(|e| unwritable(field, e)));
        let batch = RecordBatch::try_new(schema.clone(), columns.try_collect()?)?;
        writer.write(&batch).map_err(failure)?;
        if !group.resize_if_spare(writer.memory_size()) {
            writer.flush().map_err(failure)?;
            group.resize(0)?;
        }
        footer.resize(writer.flushed_row_groups().len() * leaves.num_columns() * FOOTER_BYTES)?;
    }
    writer.close().map_err(failure)?;
    Ok(())
}

/// Parquet's own conversion keeps only the message of an I/O error.
fn failure(error: ParquetError) -> ArrowError {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<io::Error>().map_or_else(ArrowError::ExternalError, |io| (*io).into())
        }
        other => other.into(),
    }
}

/// The column as the writer is given it. Notes what each leaf must be annotated as.
fn stored(field: &Field, annotations: &mut Vec<Option<Annotation>>) -> Result<Field> {
    let column = types::field(field.name(), types::of_field(field));
    let mut has_union = false;
    let stored = types::map_leaves(&column, &mut |leaf| {
        has_union |= matches!(leaf.data_type(), DataType::Union(..));
        annotations.push(match *leaf.data_type() {
            types::UUID => Some(Annotation::Uuid),
            types::INTERVAL => Some(Annotation::Interval),
            _ => None,
        });
        let stored = match leaf.data_type() {
            DataType::Interval(_) => interval::BYTES,
            // Parquet has no seconds, and other readers would see plain integers.
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            _ => return leaf,
        };
        let original = (ORIGINAL_TYPE.to_owned(), types::name(leaf.data_type()));
        leaf.with_data_type(stored).with_metadata([original].into())
    });
    match has_union {
        true => Err(unwritable(field, "Parquet has no unions; cast it to VARCHAR".into())),
        false => Ok(stored.with_nullable(field.is_nullable() || field.data_type().is_null())),
    }
}

fn store(array: &ArrayRef, field: &Field) -> Result<ArrayRef, Cause> {
    let stored =
        types::convert_leaves(array, field.data_type(), &|leaf, to| match leaf.data_type() {
            DataType::Interval(_) => interval::encode(&types::cast(leaf, &types::INTERVAL)?),
            _ => convert_leaf(leaf, to),
        })?;
    validate(&stored).map(|()| stored)
}
