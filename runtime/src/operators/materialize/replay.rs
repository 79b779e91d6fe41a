//! Sources of rows that have been kept.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::{self, Poll};

use sigla_kernels::Scratch;

use super::spool::Piece;
use super::{RUN_BYTES, Spool};
use crate::Result;
use crate::exec::{Context, Flow, Layout, Morsel, Source, Stream};
use crate::vector::{Batch, Partitioning, Selection, affordable_stretch};

/// Rows are shared among threads in morsels of about this many at most. One of wide rows ends with the
/// bytes of a run, since it is read whole and not charged.
const MORSEL_ROWS: usize = 1 << 15;

impl Spool {
    /// Its rows, in order. Each chunk goes once it has been read, unless a clone has it too.
    pub fn stream(self, layout: &Layout, context: &Context) -> Stream {
        let layout = layout.with_rows(self.rows());
        Stream::new(self.source(), layout, context)
    }

    /// The same, for another source to draw on.
    pub fn source(self) -> impl Source {
        Replay { left: self.rows(), pieces: self.pieces.into() }
    }
}

/// One batch as a stream.
pub(in crate::operators) fn stream_of(
    batch: &Batch,
    layout: &Layout,
    context: &Context,
) -> Result<Stream> {
    let (mut rows, morsels) = (Spool::default(), Partitioning::in_blocks(batch, MORSEL_ROWS));
    rows.push_partitioned(context.isa.into(), (batch, morsels), layout.fields(), context)?;
    let layout = rows.layout(layout.fields(), context)?;
    Ok(rows.stream(&layout, context))
}

struct Replay {
    pieces: VecDeque<Piece>,
    left: usize,
}

impl Source for Replay {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let Some((chunk, all)) = self.pieces.pop_front() else { return Poll::Ready(Ok(None)) };
        let is_enough = |end: &usize| {
            chunk.rows(all.start..*end) >= MORSEL_ROWS || chunk.bytes(all.start..*end) >= RUN_BYTES
        };
        let end = all.clone().find(is_enough).unwrap_or(all.end);
        if end < all.end {
            self.pieces.push_front((chunk.clone(), end..all.end));
        }
        self.left -= chunk.rows(all.start..end);
        Poll::Ready(Ok(Some(Box::new(Reading { piece: (chunk, all.start..end), batches: None }))))
    }

    fn backlog(&self) -> usize {
        self.left
    }
}

struct Reading {
    piece: Piece,
    /// Once they have been read, those that are left, the last first.
    batches: Option<Vec<Slices<()>>>,
}

impl Morsel for Reading {
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let batches = match &mut self.batches {
            Some(batches) => batches,
            None => {
                let read = self.piece.0.read(job.isa, self.piece.1.clone())?;
                let whole = |batch: Batch| Slices { rows: 0..batch.rows, batch, _owner: () };
                self.batches.insert(read.into_iter().rev().map(whole).collect())
            }
        };
        if let Some(next) = batches.last_mut()
            && next.poll_next(cx, job, scratch, out)? == Poll::Ready(Flow::Done)
        {
            batches.pop();
        }
        Poll::Ready(Ok(Flow::more_if(!batches.is_empty())))
    }
}

/// Some rows of one batch, and whatever pays for them.
pub(in crate::operators) struct Slices<T> {
    pub batch: Batch,
    pub rows: Range<usize>,
    pub _owner: T,
}

impl<T: Send> Morsel for Slices<T> {
    fn poll_next(
        &mut self,
        _: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let rows = self.rows.start..self.rows.end.min(self.rows.start + job.batch_rows);
        let rows = affordable_stretch(&self.batch.columns, rows);
        self.rows.start = rows.end;
        let slice = Selection::Range(rows.clone());
        out.fill(rows.len(), self.batch.columns.iter().map(|column| slice.of(scratch, column)))?;
        Poll::Ready(Ok(Flow::more_if(!self.rows.is_empty())))
    }
}
