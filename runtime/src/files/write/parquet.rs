//! Writes Parquet, in row groups that load as one segment each.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, DataType, Field, IntervalUnit, Schema, TimeUnit};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use sigla_planner::types;

use crate::files::chunk::BATCH_ROWS;
use crate::{Error, Result};

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 128 << 20;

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
) -> Result<()> {
    let fields: Vec<_> = schema.fields().iter().map(|field| stored(field)).try_collect()?;
    let schema = Arc::new(Schema::new(fields));
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(Some(BATCH_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let mut writer =
        ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(failure)?;
    for batch in batches {
        let batch = batch?;
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| types::cast(column, field.data_type()));
        let batch = RecordBatch::try_new(schema.clone(), columns.try_collect()?)?;
        writer.write(&batch).map_err(failure)?;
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

fn stored(field: &Field) -> Result<Field> {
    let has_no_form = |part: &&Field| {
        matches!(
            part.data_type(),
            DataType::Union(..) | DataType::Interval(IntervalUnit::MonthDayNano)
        )
    };
    if Schema::new([Arc::new(field.clone())]).flattened_fields().iter().any(has_no_form) {
        let (column, name) = (field.name(), types::name(field.data_type()));
        return Err(Error::value(format!(
            "Parquet cannot hold \"{column}\", which is {name}; cast it to VARCHAR"
        )));
    }
    Ok(match field.data_type() {
        // Parquet has no seconds, and other readers would see plain integers.
        DataType::Timestamp(TimeUnit::Second, zone) => {
            field.clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        _ => field.clone(),
    })
}
