//! Parquet files in any of a writer's forms, read in place and by the parquet crate.

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use sigla::{
    ArrowTable, Database, Error, Input, ParquetFile, PendingBytes, RangeReader, TableSource,
};

use crate::scenario::Scenario;
use crate::{Random, Result};

/// The rows as a file whose groups, pages, encodings and indexes are chosen at random.
pub(crate) fn write(
    schema: SchemaRef,
    batches: &[RecordBatch],
    random: &Random,
) -> Result<Vec<u8>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let page_rows = rows / random.pick(&[1, 4, 30]) + 1 + random.below(5);
    let statistics = [EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page];
    let mut properties = WriterProperties::builder()
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_compression(random.pick(&[Compression::UNCOMPRESSED, Compression::SNAPPY]))
        .set_max_row_group_row_count(Some(rows / random.pick(&[1, 2, 7]) + 1))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_dictionary_enabled(random.percent(75))
        .set_dictionary_page_size_limit(random.pick(&[40, 400, 1 << 20, 1 << 20]))
        .set_statistics_enabled(random.pick(&statistics))
        .set_statistics_truncate_length(Some(random.pick(&[1, 3, 64])))
        .set_column_index_truncate_length(Some(random.pick(&[1, 3, 64])))
        .set_offset_index_disabled(random.percent(30))
        .set_bloom_filter_enabled(random.percent(50));
    if random.percent(70) {
        properties = properties.set_encoding(Encoding::PLAIN);
    }
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

/// Bytes in memory, each read of which is pending once, as a remote one would be.
struct Remote(Bytes);

impl RangeReader for Remote {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> PendingBytes {
        let (bytes, mut is_late) = (self.0.slice(range.start as usize..range.end as usize), true);
        Box::pin(std::future::poll_fn(move |cx| match std::mem::take(&mut is_late) {
            true => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            false => Poll::Ready(io::Result::Ok(bytes.clone())),
        }))
    }
}

pub(crate) fn open(bytes: impl Into<Bytes>) -> sigla::Result<ParquetFile> {
    let mut opening = pin!(ParquetFile::new("drawn.parquet", Arc::new(Remote(bytes.into()))));
    loop {
        if let Poll::Ready(file) = opening.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return file;
        }
    }
}

/// Writes a table, perhaps damages its pages, and reads each column in place. It must have the values
/// that the parquet crate finds, or be refused by the file's name if it is damaged.
pub fn check_parquet(random: &Random) -> Result<()> {
    let scenario = Scenario::new(random.below(1000) as u64 * 10, 0)?;
    let rows = &scenario.tables[random.below(scenario.tables.len())].rows;
    let column = rows.project(&[random.below(rows.num_columns())])?;
    // The parquet crate cannot write every type.
    let Ok(mut bytes) = write(column.schema(), &[column], random) else { return Ok(()) };
    let reader =
        |bytes: &[u8]| ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(bytes));

    let chunks = reader(&bytes)?
        .metadata()
        .row_groups()
        .iter()
        .map(|it| it.column(0).byte_range())
        .collect::<Vec<_>>();
    let changes = if chunks.is_empty() { 0 } else { random.pick(&[0, 1, 1, 3]) };
    for _ in 0..changes {
        let (start, len) = random.pick(&chunks);
        bytes[start as usize + random.below(len as usize)] = random.below(256) as u8;
    }
    let by_library = catch_unwind(AssertUnwindSafe(|| -> Result<_> {
        let reader = reader(&bytes)?;
        let (schema, batches) = (reader.schema().clone(), reader.build()?);
        read_all(ArrowTable::new(schema, batches.collect::<std::result::Result<Vec<_>, _>>()?)?)
    }));
    match (read_all(open(bytes)?), by_library) {
        (Ok(own), Ok(Ok(expected))) if own != expected => {
            Err(format!("in place it has {own:?}, and not {expected:?}").into())
        }
        (Err(error), _)
            if changes == 0 || !matches!(error.downcast_ref(), Some(Error::Load(_))) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

fn read_all(source: impl TableSource + 'static) -> Result<RecordBatch> {
    let (session, input) = (
        Database::builder().threads(1).build()?.session(),
        Input::from_source("t", Arc::new(source))?,
    );
    let rows = session.stream("SELECT * FROM t", vec![input])?;
    let (schema, batches) = (rows.schema(), rows.collect::<sigla::Result<Vec<_>>>()?);
    Ok(arrow_select::concat::concat_batches(&schema, &batches)?)
}
