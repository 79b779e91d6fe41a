//! A row group as a split: first what can be skipped in it, and then its columns, chunk by chunk.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use arrow_buffer::BooleanBufferBuilder;
use hashbrown::HashMap;
use parquet::file::metadata::ColumnChunkMetaData;
use sigla_kernels::Mask;

use super::column::Column;
use super::file::FileScan;
use super::footer::DAMAGED;
use super::prune;
use super::statistics::is_plain_or_coded;
use crate::Result;
use crate::files::chunk::{Cause, guarded, in_column};
use crate::source::{ColumnRequest, Split};
use crate::vector::{ColumnData, ZoneMap};

/// The most rows of a chunk: a whole row group of DuckDB's or of sigla's own.
pub(super) const CHUNK_ROWS: usize = 1 << 17;

/// Wide rows come in chunks of about this size.
const CHUNK_BYTES: usize = 16 << 20;

pub(super) struct RowGroup {
    pub scan: Arc<FileScan>,
    pub index: usize,
    pub rows: usize,
}

impl RowGroup {
    pub fn chunk(&self, leaf: usize) -> &ColumnChunkMetaData {
        self.scan.layout().footer.row_group(self.index).column(leaf)
    }

    pub fn chunk_range(&self, leaf: usize) -> Result<Range<u64>, Cause> {
        let chunk = self.chunk(leaf);
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let range = super::footer::range(Some(start), Some(chunk.compressed_size()));
        Ok(range.filter(|range| range.end <= self.scan.size()).ok_or(DAMAGED)?)
    }

    /// About how much memory a row of a column takes while it is decoded.
    pub fn row_bytes(&self, column: usize) -> usize {
        let layout = self.scan.layout();
        let bytes = layout.leaves[column].clone().map(|leaf| {
            let chunk = self.chunk(leaf);
            let stored = chunk.uncompressed_size();
            if layout.kinds[column].is_some() && is_plain_or_coded(chunk) {
                return stored;
            }
            // The library makes each value whole, with two levels, in buffers that grow by doubling.
            let strings = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            let values = chunk.num_values().saturating_mul(12);
            values.saturating_add(stored.max(strings)).saturating_mul(2)
        });
        (bytes.fold(0, i64::saturating_add).max(0) as usize).div_ceil(self.rows.max(1))
    }

    pub fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.scan.layout().zone_maps(column).get(self.index)
    }
}

/// What is left of some of a row group's rows once its indexes have been asked.
#[derive(Default)]
pub(super) struct Pruned {
    /// In order, and apart.
    pub live: Vec<Range<usize>>,
    /// The columns that have been started.
    pub columns: HashMap<usize, Column>,
    /// Whether a column should learn where its pages lie, since it will skip some.
    pub skips_pages: bool,
}

type Work<T> = Pin<Box<dyn Future<Output = Result<T, Cause>> + Send>>;

pub(super) struct GroupSplit {
    group: Arc<RowGroup>,
    /// The rows that are in no chunk yet.
    rest: Range<usize>,
    chunk: Range<usize>,
    chunk_rows: usize,
    pruning: Option<Work<Pruned>>,
    pruned: Pruned,
    /// A column whose pages are being read.
    fetching: Option<(usize, Work<Column>)>,
}

impl GroupSplit {
    pub fn new(group: RowGroup, rows: Range<usize>) -> Self {
        let group = Arc::new(group);
        // Even chunks, so that a row group just over the limit leaves no sliver.
        let columns = group.scan.request.columns().iter();
        let row_bytes = columns.map(|at| group.row_bytes(*at)).fold(1, usize::saturating_add);
        let most = (CHUNK_BYTES / row_bytes).clamp(1, CHUNK_ROWS);
        let chunk_rows = rows.len().div_ceil(rows.len().div_ceil(most).max(1));
        Self {
            pruning: Some(Box::pin(prune::prune(group.clone(), rows.clone()))),
            chunk: rows.start..rows.start,
            rest: rows,
            chunk_rows,
            pruned: Pruned::default(),
            fetching: None,
            group,
        }
    }

    /// The live rows that overlap the chunk, from the first to the last.
    fn live(&self) -> &[Range<usize>] {
        let live = &self.pruned.live;
        let first = live.partition_point(|rows| rows.end <= self.chunk.start);
        &live[first..live.partition_point(|rows| rows.start < self.chunk.end).max(first)]
    }

    fn fetch(&mut self, request: &ColumnRequest<'_>) -> Work<Column> {
        let (group, position, rows) = (self.group.clone(), request.column, self.chunk.clone());
        let (started, wanted) = (self.pruned.columns.remove(&position), request.rows.clone());
        let last = self.live().last().map_or(rows.end, |live| live.end) - 1;
        let skips_pages = self.pruned.skips_pages;
        Box::pin(async move {
            let mut column = match started {
                Some(column) => column,
                None => prune::located(&group, position, skips_pages).await?,
            };
            column.fetch(rows, &wanted, last).await.map(|()| column)
        })
    }

    fn poll_take(
        &mut self,
        cx: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData, Cause>> {
        loop {
            let mut fetching = match self.fetching.take() {
                Some((column, fetching)) if column == request.column => fetching,
                _ => self.fetch(request),
            };
            let Poll::Ready(mut column) = fetching.as_mut().poll(cx)? else {
                self.fetching = Some((request.column, fetching));
                return Poll::Pending;
            };
            let data = column.take(self.chunk.clone(), request.scratch)?;
            self.pruned.columns.insert(request.column, column);
            if let Some(data) = data {
                return Poll::Ready(Ok(data));
            }
        }
    }
}

impl Split for GroupSplit {
    fn rows(&self) -> usize {
        self.chunk.len()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.group.zone_map(column)
    }

    fn keep_live(&self, mask: &mut Mask) {
        let Range { start, end } = self.chunk;
        if self.live().first().is_some_and(|live| live.start <= start && end <= live.end) {
            return;
        }
        let mut bits = BooleanBufferBuilder::new(self.chunk.len());
        for live in self.live() {
            bits.append_n(live.start.saturating_sub(start) - bits.len(), false);
            bits.append_n(live.end.min(end) - start - bits.len(), true);
        }
        mask.and_bits(&bits.finish());
    }

    fn poll_column(
        &mut self,
        cx: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let scan = self.group.scan.clone();
        let named = |cause: Cause| match scan.layout().columns.fields().get(request.column) {
            Some(field) if !cause.is::<crate::Error>() => in_column(field.name(), cause),
            _ => cause,
        };
        let taken = guarded(scan.path(), || Ok(self.poll_take(cx, request).map_err(named)?));
        taken?.map(Ok)
    }

    fn poll_advance(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<bool>> {
        if let Some(pruning) = &mut self.pruning {
            let pruned = guarded(self.group.scan.path(), || Ok(pruning.as_mut().poll(cx)?));
            (self.pruned, self.pruning) = (ready!(pruned?), None);
        }
        while !self.rest.is_empty() {
            self.chunk = self.rest.start..self.rest.end.min(self.rest.start + self.chunk_rows);
            self.rest.start = self.chunk.end;
            if !self.live().is_empty() {
                return Poll::Ready(Ok(true));
            }
        }
        Poll::Ready(Ok(false))
    }
}
