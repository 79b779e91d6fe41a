//! Sources of rows that are in memory, or that are made a partition at a time.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use sigla_kernels::Scratch;

use super::Materialized;
use crate::Result;
use crate::exec::{BoxFuture, Context, Field, Flow, Layout, Morsel, Reservation, Source, Stream};
use crate::vector::{Batch, Domain, Selection};

/// Batches in memory are shared among threads in morsels of at most this many rows.
const MORSEL_ROWS: usize = 1 << 15;

impl Materialized {
    /// The layout of its rows. A column that had no domain gets the one that it turns out to have.
    pub fn layout(&self, fields: &[Field], context: &Context) -> Result<Layout> {
        let mut fields = fields.to_vec();
        for (position, field) in fields.iter_mut().enumerate().filter(|(_, it)| it.domain.is_none())
        {
            let vectors = self.column(position);
            field.domain =
                Domain::of(context.isa, field.data_type(), &vectors, context.dictionary_values)?;
        }
        Ok(Layout::new(fields, self.rows))
    }

    pub fn replay(self: Arc<Self>, layout: Layout, context: &Context) -> Stream {
        Stream::new(Replay { left: self.rows, rows: self, batch: 0, row: 0 }, layout, context)
    }

    /// One batch as a stream.
    pub fn stream_of(batch: &Batch, layout: &Layout, context: &Context) -> Result<Stream> {
        let mut rows = Self::new(context);
        rows.push(context.isa.into(), batch, layout)?;
        let layout = rows.layout(layout.fields(), context)?;
        Ok(Arc::new(rows).replay(layout, context))
    }
}

struct Replay {
    rows: Arc<Materialized>,
    /// Where the next morsel starts.
    batch: usize,
    row: usize,
    left: usize,
}

impl Source for Replay {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let Some((batch, _)) = self.rows.batches.get(self.batch) else {
            return Poll::Ready(Ok(None));
        };
        let rows = self.row..batch.rows.min(self.row + MORSEL_ROWS);
        (self.batch, self.row) =
            if rows.end < batch.rows { (self.batch, rows.end) } else { (self.batch + 1, 0) };
        self.left -= rows.len();
        Poll::Ready(Ok(Some(Box::new(Slices {
            batch: batch.clone(),
            rows,
            _owner: self.rows.clone(),
        }))))
    }

    fn backlog(&self) -> usize {
        self.left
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
        self.rows.start = rows.end;
        let slice = Selection::Range(rows.clone());
        out.fill(rows.len(), self.batch.columns.iter().map(|column| slice.of(scratch, column)))?;
        Poll::Ready(Ok(Flow::more_if(!self.rows.is_empty())))
    }
}

/// The rows that `make` gives for each of `parts`, in their order. A part is made by the job that
/// reads it, and only if one does: so its rows are in that job's cache, and few are in memory at once.
///
/// A single part is made now, which tells the operators above its size and its domains.
pub(in crate::operators) async fn lazy<T: Send + 'static>(
    mut parts: Vec<T>,
    layout: Layout,
    context: &Context,
    make: impl Fn(T, Context) -> BoxFuture<Batch> + Send + Sync + 'static,
) -> Result<Stream> {
    if parts.len() == 1 {
        let batch = context.meter.timed(make(parts.remove(0), context.clone())).await?;
        return Materialized::stream_of(&batch, &layout, context);
    }
    let part_rows = layout.rows.div_ceil(parts.len().max(1)).max(context.batch_rows);
    let source = Lazy {
        parts: parts.into_iter(),
        make: Arc::new(make),
        part_rows,
        context: context.clone(),
    };
    Ok(Stream::new(source, layout, context))
}

type Make<T> = Arc<dyn Fn(T, Context) -> BoxFuture<Batch> + Send + Sync>;

struct Lazy<T> {
    parts: std::vec::IntoIter<T>,
    make: Make<T>,
    part_rows: usize,
    context: Context,
}

impl<T: Send + 'static> Source for Lazy<T> {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let part = self.parts.next().map(|part| {
            let (make, meter) = (self.make.clone(), self.context.meter.clone());
            Box::new(Part::Unstarted(Some(Box::new(move |job: &Context| {
                let job = job.with_meter(&meter);
                let batch = make(part, job.clone());
                Box::pin(async move {
                    let batch = batch.await?;
                    Ok(Slices { _owner: job.reserve(batch.bytes())?, rows: 0..batch.rows, batch })
                })
            })))) as _
        });
        Poll::Ready(Ok(part))
    }

    fn backlog(&self) -> usize {
        self.parts.len().saturating_mul(self.part_rows)
    }
}

type Start = Box<dyn FnOnce(&Context) -> BoxFuture<Slices<Reservation>> + Send>;

enum Part {
    Unstarted(Option<Start>),
    Started(BoxFuture<Slices<Reservation>>),
    Made(Slices<Reservation>),
}

impl Morsel for Part {
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        loop {
            *self = match self {
                Self::Unstarted(start) => match start.take() {
                    Some(start) => Self::Started(start(job)),
                    None => return Poll::Ready(Ok(Flow::Done)),
                },
                Self::Started(future) => Self::Made(ready!(future.as_mut().poll(cx))?),
                Self::Made(rows) => return rows.poll_next(cx, job, scratch, out),
            };
        }
    }
}
