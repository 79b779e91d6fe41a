//! A stream of a host's batches as splits. A column is converted by the job that scans it, and so is
//! read from memory once.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use arrow_array::RecordBatch;
use sigla_planner::TableDefinition;

use super::{ColumnRequest, ScanRequest, Split, Splits, check_batch};
use crate::Result;
use crate::vector::ColumnData;

/// A longer batch is cut, so that jobs can share it.
const SPLIT_ROWS: usize = 1 << 16;

/// Where an input's batches come from.
pub(super) trait Batches: Send {
    fn start(&mut self, _request: &ScanRequest) {}

    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<RecordBatch>>>;

    /// About how many rows are still to come, after `taken` have.
    fn backlog(&self, taken: usize) -> usize {
        taken
    }
}

pub(super) struct BatchSplits {
    /// What each batch must fit, unless all have been checked.
    table: Option<Arc<TableDefinition>>,
    batches: Box<dyn Batches>,
    /// The last batch, and its rows that are in no split yet.
    rest: Option<(RecordBatch, Range<usize>)>,
    taken: usize,
}

impl BatchSplits {
    pub fn new(table: Option<Arc<TableDefinition>>, batches: Box<dyn Batches>) -> Self {
        Self { table, batches, rest: None, taken: 0 }
    }
}

impl Splits for BatchSplits {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        let (batch, rows) = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let Some(batch) = ready!(self.batches.poll_next(cx))? else {
                    return Poll::Ready(Ok(None));
                };
                self.table.iter().try_for_each(|table| check_batch(table, &batch))?;
                self.taken += batch.num_rows();
                let rows = 0..batch.num_rows();
                (batch, rows)
            }
        };
        let own = rows.start..rows.end.min(rows.start + SPLIT_ROWS);
        self.rest = (own.end < rows.end).then(|| (batch.clone(), own.end..rows.end));
        Poll::Ready(Ok(Some(Box::new(BatchSplit { batch, rows: own }))))
    }

    fn backlog(&self) -> usize {
        self.rest.as_ref().map_or(0, |(_, rows)| rows.len()) + self.batches.backlog(self.taken)
    }
}

struct BatchSplit {
    batch: RecordBatch,
    rows: Range<usize>,
}

impl Split for BatchSplit {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn poll_column(
        &mut self,
        _: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let array = self.batch.column(request.column);
        Poll::Ready(Ok(match self.rows.len() == array.len() {
            true => array.clone().into(),
            false => array.slice(self.rows.start, self.rows.len()).into(),
        }))
    }
}
