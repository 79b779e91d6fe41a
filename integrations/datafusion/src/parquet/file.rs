//! One file of a Parquet scan, and whether sigla's reader gives the rows that DataFusion's would.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Decimal128Type, DecimalType};
use datafusion::common::stats::Precision::Exact;
use datafusion::common::{ColumnStatistics, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parking_lot::Mutex;
use sigla::planner::types::normalize;
use sigla::{ParquetFile, PendingBytes, RangeReader, ScanRequest, TableSource, ZoneMap};

use crate::types::{held_as, orders_alike, to_scalar};

/// What the files of one scan share.
pub(super) struct Table {
    pub schema: TableSchema,
    /// For each column of the scan, its position in `schema`.
    pub columns: Vec<usize>,
    pub readers: Arc<dyn ParquetFileReaderFactory>,
    pub metrics: ExecutionPlanMetricsSet,
}

/// Where the values of one of the scan's columns come from.
pub(super) enum Origin {
    /// This column of the file.
    Stored(usize),
    /// The name of a partition's folder.
    Constant(ScalarValue),
}

impl Origin {
    pub fn stored(&self) -> Option<usize> {
        if let Self::Stored(column) = self { Some(*column) } else { None }
    }
}

pub(super) struct File {
    /// The ranges of it that the scan has, in order. There is one at least.
    pub pieces: Vec<PartitionedFile>,
    /// For the scan's columns that are tested.
    zone_maps: Vec<(usize, ZoneMap)>,
}

impl File {
    pub fn new(pieces: Vec<PartitionedFile>, table: &Table, request: &ScanRequest) -> Self {
        let mut file = Self { pieces, zone_maps: Vec::new() };
        let known = |column: usize| Some((column, file.summary(table, table.columns[column])?));
        file.zone_maps = request.tested_columns().into_iter().filter_map(known).collect();
        file
    }

    pub fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.zone_maps.iter().find(|it| it.0 == column).map(|it| &it.1)
    }

    pub fn bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.effective_size() as usize).sum()
    }

    /// The file, and the origin of each column that `request` reads. There is none if DataFusion must
    /// read it, as it must one that cannot be opened, to give its own error.
    pub async fn open(
        &self,
        table: &Arc<Table>,
        request: &ScanRequest,
    ) -> Option<(ParquetFile, Arc<[Option<Origin>]>)> {
        let first = &self.pieces[0];
        // An extension may say which rows to leave out.
        let follows = |end: u64, piece: &PartitionedFile| {
            let is_alike = piece.partition_values == first.partition_values;
            (piece.range().0 == end && is_alike && piece.extensions.is_empty())
                .then(|| piece.range().1)
        };
        if self.pieces.iter().try_fold(0, follows) != Some(first.object_meta.size) {
            return None;
        }
        let bytes = Bytes { file: first.clone(), table: Arc::clone(table), idle: Arc::default() };
        let file = ParquetFile::new(first.path().as_ref(), Arc::new(bytes)).await.ok()?;
        let mut origins = Vec::from_iter(table.columns.iter().map(|_| None));
        for column in request.columns() {
            origins[*column] = Some(self.origin(table, table.columns[*column], &file)?);
        }
        Some((file, origins.into()))
    }

    fn origin(&self, table: &Table, column: usize, file: &ParquetFile) -> Option<Origin> {
        let Some(field) = table.schema.file_schema().fields().get(column) else {
            return self.partition_value(table, column).cloned().map(Origin::Constant);
        };
        let (schema, wanted) = (file.schema(), held_as(field.data_type())?);
        let (position, own) = schema.column_with_name(field.name())?;
        // sigla refuses infinite dates and decimals beyond their precision, which DataFusion reads.
        let is_alike = match wanted.is_temporal() || wanted.is_decimal() {
            true => orders_alike(&wanted) && self.statistics(column).is_some_and(has_usual_values),
            false => orders_alike(&wanted) || wanted.is_floating(),
        };
        (is_alike && normalize(own.data_type()) == wanted).then_some(Origin::Stored(position))
    }

    fn partition_value(&self, table: &Table, column: usize) -> Option<&ScalarValue> {
        let position = column.checked_sub(table.schema.file_schema().fields().len())?;
        self.pieces[0].partition_values.get(position)
    }

    fn statistics(&self, column: usize) -> Option<&ColumnStatistics> {
        self.pieces[0].statistics.as_ref()?.column_statistics.get(column)
    }

    /// What DataFusion knows for certain of a column, without opening the file.
    fn summary(&self, table: &Table, column: usize) -> Option<ZoneMap> {
        let (least, greatest, nulls) = match self.partition_value(table, column) {
            Some(value) => (value, value, Some(0)),
            None => match self.statistics(column)? {
                ColumnStatistics {
                    min_value: Exact(a), max_value: Exact(b), null_count, ..
                } => (a, b, (*null_count == Exact(0)).then_some(0)),
                _ => return None,
            },
        };
        let range = to_scalar(least).zip(to_scalar(greatest));
        let range =
            range.filter(|(a, b)| orders_alike(a.data_type()) && !a.is_null() && !b.is_null());
        Some(ZoneMap { range: Some(range?), null_count: nulls, rows: 1 })
    }
}

fn has_usual_values(statistics: &ColumnStatistics) -> bool {
    let is_usual = |value: &ScalarValue| match value {
        ScalarValue::Decimal128(Some(value), precision, _) => {
            Decimal128Type::is_valid_decimal_precision(*value, *precision)
        }
        ScalarValue::Date32(Some(days)) => days.unsigned_abs() < i32::MAX as u32,
        other => to_scalar(other)
            .and_then(|it| it.value().as_integer())
            .is_some_and(|ticks| ticks.abs() < i64::MAX.into()),
    };
    [&statistics.min_value, &statistics.max_value].map(|it| it.get_value().is_some_and(is_usual))
        == [true; 2]
}

/// A file's bytes, from the scan's own readers, and so through its object store and its cache.
struct Bytes {
    file: PartitionedFile,
    table: Arc<Table>,
    /// A reader takes one request at a time, and each new one adds to the scan's metrics.
    idle: Arc<Mutex<Vec<Box<dyn AsyncFileReader + Send>>>>,
}

impl RangeReader for Bytes {
    fn size(&self) -> u64 {
        self.file.object_meta.size
    }

    fn read(&self, range: Range<u64>) -> PendingBytes {
        let (Table { readers, metrics, .. }, idle) = (&*self.table, Arc::clone(&self.idle));
        let reader = idle.lock().pop();
        let reader =
            reader.map_or_else(|| readers.create_reader(0, self.file.clone(), None, metrics), Ok);
        Box::pin(async move {
            let mut reader = reader.map_err(io::Error::other)?;
            let bytes = reader.get_bytes(range).await.map_err(io::Error::other);
            idle.lock().push(reader);
            bytes
        })
    }
}
