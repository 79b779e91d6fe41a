//! A source of rows that are made a part at a time.

use std::sync::Arc;
use std::task::{self, Poll, ready};

use sigla_kernels::Scratch;

use super::{Slices, stream_of};
use crate::Result;
use crate::exec::{BoxFuture, Context, Flow, Layout, Morsel, Nested, Source, Stream};
use crate::vector::Batch;

/// The rows of one part.
pub(in crate::operators) enum Made {
    Batch(Batch),
    /// One job reads all of it, in order.
    Stream(Stream),
}

/// The rows that `make` gives for each of `parts`, in their order. A part is made by the job that
/// reads it, and only if one does: so its rows are in that job's cache, and few are in memory at once.
///
/// A single part is made now, which tells the operators above its size and its domains.
pub(in crate::operators) async fn lazy<T: Send + 'static>(
    mut parts: Vec<T>,
    layout: Layout,
    context: &Context,
    make: impl Fn(T, Context) -> BoxFuture<Made> + Send + Sync + 'static,
) -> Result<Stream> {
    if parts.len() == 1 {
        return match context.meter.timed(make(parts.remove(0), context.clone())).await? {
            Made::Batch(batch) => stream_of(&batch, &layout, context),
            Made::Stream(stream) => Ok(Stream::chain([stream], layout)),
        };
    }
    Ok(Made::later(parts, layout, context, make))
}

impl Made {
    /// [`lazy`], with no part made now.
    pub fn later<T: Send + 'static>(
        parts: Vec<T>,
        layout: Layout,
        context: &Context,
        make: impl Fn(T, Context) -> BoxFuture<Self> + Send + Sync + 'static,
    ) -> Stream {
        let part_rows = layout.rows.div_ceil(parts.len().max(1)).max(context.batch_rows);
        let (parts, make) = (parts.into_iter(), Arc::new(make));
        let source =
            Lazy { parts, make, part_rows, layout: layout.clone(), context: context.clone() };
        Stream::new(source, layout, context)
    }

    fn into_morsel(self, layout: &Layout, job: &Context) -> Result<Box<dyn Morsel>> {
        let batch = match self {
            Self::Batch(batch) => batch,
            Self::Stream(stream) => return Ok(Box::new(Nested::from(stream))),
        };
        let mut memory = job.reservation();
        Ok(match memory.try_resize(batch.bytes())? {
            true => Box::new(Slices { _owner: memory, rows: 0..batch.rows, batch }),
            false => Box::new(Nested::from(stream_of(&batch, layout, job)?)),
        })
    }
}

type Make<T> = Arc<dyn Fn(T, Context) -> BoxFuture<Made> + Send + Sync>;

struct Lazy<T> {
    parts: std::vec::IntoIter<T>,
    make: Make<T>,
    part_rows: usize,
    layout: Layout,
    context: Context,
}

impl<T: Send + 'static> Source for Lazy<T> {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let part = self.parts.next().map(|part| {
            let (make, meter, layout) =
                (self.make.clone(), self.context.meter.clone(), self.layout.clone());
            Box::new(Part::Unstarted(Some(Box::new(move |job: &Context| {
                let job = job.with_meter(&meter);
                let made = make(part, job.clone());
                Box::pin(async move { made.await?.into_morsel(&layout, &job) })
            })))) as _
        });
        Poll::Ready(Ok(part))
    }

    fn backlog(&self) -> usize {
        self.parts.len().saturating_mul(self.part_rows)
    }
}

type Start = Box<dyn FnOnce(&Context) -> BoxFuture<Box<dyn Morsel>> + Send>;

enum Part {
    Unstarted(Option<Start>),
    Started(BoxFuture<Box<dyn Morsel>>),
    Made(Box<dyn Morsel>),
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
