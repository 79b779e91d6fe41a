//! One version of a table as a source. Its splits are segments, or stretches of them.
//!
//! A column after the table's last has each row's id.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll};

use arrow_array::UInt32Array;
use arrow_schema::SchemaRef;
use sigla_kernels::Mask;

use super::TableSnapshot;
use super::segment::LiveSegment;
use super::store::RowId;
use crate::Result;
use crate::exec::Control;
use crate::source::{ColumnRequest, GlobalDictionary, ScanRequest, Split, Splits, TableSource};
use crate::vector::{ColumnData, Selection, Vector, ZoneMap};

/// Near the end of a table, splits get smaller, until each job has about this many left. So all finish
/// together.
const SPLITS_PER_JOB: usize = 2;
/// But a split has at least this many batches, to repay the set-up of its filters.
const FEWEST_BATCHES: usize = 2;

/// A snapshot as one statement reads it.
struct Source {
    snapshot: Arc<TableSnapshot>,
    control: Control,
}

impl TableSnapshot {
    pub fn source(self: Arc<Self>, control: &Control) -> Arc<dyn TableSource> {
        Arc::new(Source { snapshot: self, control: control.clone() })
    }
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.snapshot.schema()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.snapshot.rows())
    }

    fn dictionary(&self, column: usize) -> Result<Option<GlobalDictionary>> {
        if column == self.snapshot.schema().fields().len() {
            return Ok(None);
        }
        Ok(self.snapshot.domain(column, &self.control)?.map(GlobalDictionary::of_domain))
    }

    fn is_resident(&self) -> bool {
        true
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let ids = self.snapshot.first_ids().iter().copied();
        let mut segments: Vec<_> = self.snapshot.segments()?.into_iter().zip(ids).collect();
        request.most_promising_first(&mut segments, |(rows, _), column| {
            Some(&rows.segment.columns.get(column)?.zone_map)
        });
        segments.reverse();
        let left = segments.iter().map(|(rows, _)| rows.segment.rows).sum();
        let context = &request.context;
        Ok(Box::new(Segments {
            segments,
            start: 0,
            left,
            jobs: context.jobs_for(left),
            batch_rows: context.batch_rows,
        }))
    }
}

struct Segments {
    /// Each with the id of its first row. The next is the last, and is read from the row `start`.
    segments: Vec<(LiveSegment, RowId)>,
    start: usize,
    left: usize,
    jobs: usize,
    batch_rows: usize,
}

impl Splits for Segments {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        let Some((segment, first_id)) = self.segments.pop() else { return Poll::Ready(Ok(None)) };
        let most = match self.jobs {
            1 => usize::MAX,
            jobs => {
                (self.left / (jobs * SPLITS_PER_JOB) / self.batch_rows).max(FEWEST_BATCHES)
                    * self.batch_rows
            }
        };
        let rows = self.start..segment.segment.rows.min(self.start.saturating_add(most));
        (self.start, self.left) = (0, self.left - rows.len());
        if rows.end < segment.segment.rows {
            self.start = rows.end;
            self.segments.push((segment.clone(), first_id));
        }
        Poll::Ready(Ok(Some(Box::new(SegmentRows { segment, first_id, rows }))))
    }

    fn backlog(&self) -> usize {
        if self.jobs > 1 && self.left > 0 { usize::MAX } else { 0 }
    }
}

struct SegmentRows {
    segment: LiveSegment,
    first_id: RowId,
    rows: Range<usize>,
}

impl Split for SegmentRows {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        Some(&self.segment.segment.columns.get(column)?.zone_map)
    }

    fn keep_live(&self, mask: &mut Mask) {
        self.segment.live.as_ref().inspect(|live| mask.copy_from(live, self.rows.clone()));
    }

    fn poll_column(
        &mut self,
        _: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let Some(stored) = self.segment.segment.columns.get(request.column) else {
            let ids = self.rows.clone().map(|row| self.first_id + row as RowId);
            let ids = Vector::Plain(Arc::new(UInt32Array::from_iter_values(ids)));
            return Poll::Ready(ids.decoded(request.scratch).map(ColumnData::own));
        };
        let all = &stored.vector;
        Poll::Ready(
            Selection::Range(self.rows.clone()).of(request.scratch, all).map(ColumnData::own),
        )
    }
}
