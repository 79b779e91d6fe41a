//! Writes Parquet, in row groups that load as one segment each.
//!
//! A row group is held in memory until it is complete. It ends early if the budget has no more to spare.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use itertools::{Itertools, izip};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use sigla_planner::types;

use super::copy::Buffer;
use super::unwritable;
use crate::Result;
use crate::exec::{Control, Threads};
use crate::files::chunk::{BATCH_ROWS, Cause};
use crate::files::convert::convert_leaf;
use crate::files::option::Wanted;
use crate::files::parquet::annotation::{Annotation, annotate};
use crate::files::parquet::{ORIGINAL_TYPE, interval};
use crate::files::validate::validate;

const ROW_GROUP_BYTES: usize = 128 << 20;
/// So much of a row group, and of the footer, is not counted. Smaller groups would make a slow file.
const UNCOUNTED_BYTES: usize = 2 << 20;
/// What the writer keeps for the footer of each column in each row group: its metadata and indexes.
const FOOTER_BYTES: usize = 1 << 10;
/// Numbers with a larger dictionary are written plain. Hashing them would take a third of the time.
const NUMBER_DICTIONARY_BYTES: usize = 64 << 10;

pub(super) fn compression(name: &str) -> Result<Compression, Wanted> {
    Ok(match &*name.to_ascii_lowercase() {
        "snappy" => Compression::SNAPPY,
        "zstd" => Compression::ZSTD(Default::default()),
        "gzip" => Compression::GZIP(Default::default()),
        "brotli" => Compression::BROTLI(Default::default()),
        "lz4" => Compression::LZ4_RAW,
        "uncompressed" => Compression::UNCOMPRESSED,
        _ => return Err("one of snappy, zstd, gzip, brotli, lz4, uncompressed"),
    })
}

pub(super) fn write(
    out: &mut (dyn Write + Send),
    compression: Compression,
    schema: &Schema,
    batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
    threads: &Threads,
    control: &Control,
) -> Result<()> {
    let mut annotations = Vec::new();
    let fields = schema.fields().iter().map(|field| stored(field, &mut annotations));
    let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
    let leaves = ArrowSchemaConverter::new().convert(&schema).map_err(failure)?;
    let numbers = leaves.columns().iter().filter(|leaf| leaf.physical_type() != Type::BYTE_ARRAY);
    let properties = numbers.fold(WriterProperties::builder(), |properties, leaf| {
        properties
            .set_column_dictionary_page_size_limit(leaf.path().clone(), NUMBER_DICTIONARY_BYTES)
    });
    let options = ArrowWriterOptions::new()
        .with_properties(properties.set_compression(compression).build())
        .with_parquet_schema(annotate(&leaves, annotations).map_err(failure)?);
    let writer = ArrowWriter::try_new_with_options(out, schema.clone(), options);
    let (mut file, factory) =
        writer.and_then(ArrowWriter::into_serialized_writer).map_err(failure)?;
    let [mut memory, mut footer] = [(); 2].map(|()| Buffer::new(control, UNCOUNTED_BYTES));
    let mut group = RowGroup::default();
    for batch in batches {
        let mut rest = batch?;
        while rest.num_rows() > 0 {
            if group.rows == 0 {
                let writers = factory.create_column_writers(file.flushed_row_groups().len());
                let by_column = writers.map_err(failure)?.into_iter().enumerate();
                let by_column = by_column.chunk_by(|(leaf, _)| leaves.get_column_root_idx(*leaf));
                group.columns =
                    by_column.into_iter().map(|(_, own)| own.map(|it| it.1).collect()).collect();
            }
            let rows = rest.num_rows().min(BATCH_ROWS - group.rows);
            group.add(&schema, &rest.slice(0, rows), threads)?;
            rest = rest.slice(rows, rest.num_rows() - rows);
            let bytes = group.columns.iter().flatten().map(ArrowColumnWriter::memory_size).sum();
            if group.rows == BATCH_ROWS
                || bytes >= ROW_GROUP_BYTES
                || !memory.resize_if_spare(bytes)
            {
                std::mem::take(&mut group).close(&mut file, threads)?;
                memory.resize(0)?;
                footer.resize(
                    file.flushed_row_groups().len() * leaves.num_columns() * FOOTER_BYTES,
                )?;
            }
        }
    }
    if group.rows > 0 {
        group.close(&mut file, threads)?;
    }
    file.close().map_err(failure)?;
    Ok(())
}

#[derive(Default)]
struct RowGroup {
    /// For each column, the writers of its leaves.
    columns: Vec<Vec<ArrowColumnWriter>>,
    rows: usize,
}

impl RowGroup {
    fn add(&mut self, schema: &Schema, batch: &RecordBatch, threads: &Threads) -> Result<()> {
        self.rows += batch.num_rows();
        let columns = izip!(&mut self.columns, batch.columns(), schema.fields());
        // The column that has been the largest so far is likely to take longest, and starts first.
        let bytes = |writers: &[ArrowColumnWriter]| {
            writers.iter().map(|it| it.memory_size()).sum::<usize>()
        };
        let columns = columns.sorted_by_cached_key(|(writers, ..)| Reverse(bytes(writers)));
        threads.map_with_caller(columns, |(writers, array, field)| {
            let array = store(array, field).map_err(|cause| unwritable(field, cause))?;
            let leaves = compute_leaves(field, &array).map_err(failure)?;
            Ok(writers
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(it, leaf)| it.write(leaf))
                .map_err(failure)?)
        })?;
        Ok(())
    }

    fn close(
        self,
        file: &mut SerializedFileWriter<impl Write + Send>,
        threads: &Threads,
    ) -> Result<()> {
        let writers = self.columns.into_iter().flatten();
        let chunks = threads.map_with_caller(writers, |it| Ok(it.close().map_err(failure)?))?;
        let mut group = file.next_row_group().map_err(failure)?;
        chunks
            .into_iter()
            .try_for_each(|it| it.append_to_row_group(&mut group))
            .map_err(failure)?;
        group.close().map_err(failure)?;
        Ok(())
    }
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
    if !field.is_nullable() && stored.null_count() > 0 {
        return Err("it has a NULL, which its field does not allow".into());
    }
    validate(&stored).map(|()| stored)
}
