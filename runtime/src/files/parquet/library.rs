//! Reading one column of a row group with the parquet crate's Arrow reader, which knows every
//! encoding and type.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use sigla_planner::types;

use super::bytes::{Fetched, UNCOUNTED_BYTES};
use super::group::RowGroup;
use super::interval;
use crate::exec::Reservation;
use crate::files::chunk::Cause;
use crate::files::convert::convert_leaf;
use crate::files::validate::{check_finite, try_for_each_leaf, validate};

pub(super) struct LibraryReader {
    group: Arc<RowGroup>,
    column: usize,
    fetched: Fetched,
    batches: ParquetRecordBatchReader,
    /// The first row of the next batch.
    row: usize,
    _memory: Reservation,
}

impl LibraryReader {
    /// A reader whose first batch is these rows. Each later one has as many, or the rest.
    pub async fn new(
        group: Arc<RowGroup>,
        column: usize,
        rows: Range<usize>,
    ) -> Result<Self, Cause> {
        let (scan, context) = (&group.scan, &group.scan.request.context);
        let mut fetched = Fetched::new(context.reservation());
        let leaves = scan.layout().leaves[column].clone();
        let ranges = leaves.map(|leaf| group.chunk_range(leaf)).collect::<Result<Vec<_>, _>>()?;
        let bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let bytes =
            group.row_bytes(column).saturating_mul(rows.len()).saturating_add(bytes as usize);
        let memory = context.reserve(bytes.saturating_sub(UNCOUNTED_BYTES))?;
        for range in ranges {
            fetched.parts.push((range.start, scan.read(range).await?));
        }
        let metadata = scan.layout().for_library()?;
        let projection = ProjectionMask::roots(metadata.parquet_schema(), [column]);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched.clone(), metadata)
            .with_row_groups(vec![group.index])
            .with_projection(projection)
            .with_batch_size(rows.len());
        let batches = if rows.start > 0 { batches.with_offset(rows.start) } else { batches };
        Ok(Self {
            batches: batches.build()?,
            fetched,
            group,
            column,
            row: rows.start,
            _memory: memory,
        })
    }

    /// One of its batches, in the column's SQL type.
    pub fn take(&mut self, rows: Range<usize>) -> Result<ArrayRef, Cause> {
        let mut last = None;
        while self.row < rows.end
            && let Some(batch) =
                self.batches.next().transpose().map_err(|it| self.fetched.cause(it))?
        {
            self.row += batch.num_rows();
            last = batch.columns().first().cloned();
        }
        let (given, wanted) = (self.row, self.group.rows);
        let array = last.filter(|array| given >= rows.end && given - array.len() == rows.start);
        let is_too_long = rows.end == wanted && (given > wanted || self.batches.next().is_some());
        let Some(array) = array.filter(|_| !is_too_long) else {
            return Err(format!("it is corrupt: its pages do not hold {wanted} rows").into());
        };
        self.restored(&array.slice(0, rows.len()))
    }

    fn restored(&self, array: &ArrayRef) -> Result<ArrayRef, Cause> {
        let layout = self.group.scan.layout();
        if layout.is_from_duckdb {
            // Only from this writer do the ends of nanoseconds stand for infinity too.
            try_for_each_leaf(array, &|leaf| match leaf.data_type() {
                DataType::Timestamp(TimeUnit::Nanosecond, _) => check_finite(leaf),
                _ => Ok(()),
            })?;
        }
        let restore = |leaf: &ArrayRef, to: &DataType| match (leaf.data_type(), to) {
            (&interval::BYTES, &types::INTERVAL) => interval::decode(leaf),
            _ => convert_leaf(leaf, to),
        };
        let to = layout.columns.field(self.column).data_type();
        let array = match types::normalize(array.data_type()) == *to {
            true => array.clone(),
            false => types::convert_leaves(array, to, &restore)?,
        };
        validate(&array).map(|()| array)
    }
}
