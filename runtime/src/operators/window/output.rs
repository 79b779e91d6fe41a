//! The window's rows. A small part is prepared by the job that reads it. A large one is prepared on
//! all threads, and cut into morsels for them.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll};

use sigla_kernels::Scratch;

use super::keys::DenseKeys;
use super::sorted::Sorted;
use super::{Function, Plan, Selected, parts};
use crate::Result;
use crate::exec::{BoxFuture, Context, Flow, Layout, Morsel, Reservation, Source, Stream};
use crate::operators::materialize::{Made, Spool, is_skewed};
use crate::vector::{Batch, Vector};

/// A part is cut into morsels of this many batches.
const MORSEL_BATCHES: usize = 4;

/// A part that there is no room for is split again, by a hash, unless it has most of `rows`.
pub(super) fn stream(
    rows: Spool,
    plan: Arc<Plan>,
    dense: Option<DenseKeys>,
    layout: Layout,
    context: Context,
) -> BoxFuture<Stream> {
    Box::pin(async move {
        let (total, layout) = (rows.rows(), layout.with_rows(rows.rows()));
        let parts = parts::split(rows, &plan, dense.as_ref(), &context).await?;
        let bytes = |part: &Spool, plan: &Plan| parts::bytes_for(part.rows(), part.bytes(), plan);
        let (is_only, mut streams, mut later) = (parts.len() == 1, Vec::new(), Vec::new());
        for part in parts {
            if is_only || part.rows() > plan.large_rows && context.has_room(bytes(&part, &plan)) {
                let rows = Box::pin(Prepared::stream(part, &plan, &layout, &context));
                streams.push(context.meter.timed(rows).await?);
            } else {
                later.push(part);
            }
        }
        let own = layout.clone();
        streams.push(Made::later(later, layout.clone(), &context, move |part, job| {
            let (plan, layout) = (plan.clone(), own.clone());
            Box::pin(async move {
                let rows = match is_skewed(part.rows(), total) || job.has_room(bytes(&part, &plan))
                {
                    true => Prepared::stream(part, &plan, &layout, &job).await,
                    false => stream(part, plan, None, layout, job).await,
                };
                rows.map(Made::Stream)
            })
        }));
        Ok(Stream::chain(streams, layout))
    })
}

/// A part, and all that is needed to give any of its rows.
struct Prepared {
    sorted: Sorted,
    columns: Vec<Box<dyn Function>>,
    _memory: Reservation,
}

impl Prepared {
    async fn stream(
        mut part: Spool,
        plan: &Plan,
        layout: &Layout,
        job: &Context,
    ) -> Result<Stream> {
        if let Some(top) = &plan.top {
            part = top.select(part, plan, job).await?;
        }
        let mut sorted = Sorted::new(part, plan, &plan.order_by, job).await?;
        if plan.calls().any(|call| call.reads_peers()) {
            sorted.find_peers(plan, job).await?;
        }
        let (mut columns, mut memory) = (Vec::new(), job.reservation());
        for selected in &plan.output {
            columns.push(match selected {
                Selected::Input(position) => Box::new(Input(*position)),
                Selected::Call(call) => call.prepare(&sorted, &mut memory, job).await?,
            });
        }
        let (rows, part) = (0..sorted.len(), Arc::new(Self { sorted, columns, _memory: memory }));
        let morsels = Morsels { rest: Rows { part, rows }, most: MORSEL_BATCHES * job.batch_rows };
        Ok(Stream::new(morsels, layout.clone(), job))
    }
}

/// A column that is passed on.
struct Input(usize);

impl Function for Input {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        part.column(self.0, rows, scratch)
    }

    fn affordable(&self, part: &Sorted, rows: Range<usize>, _: Scratch<'_>) -> Result<usize> {
        Ok(part.affordable(self.0, rows))
    }
}

struct Morsels {
    rest: Rows,
    most: usize,
}

impl Source for Morsels {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let Rows { part, rows: rest } = &mut self.rest;
        let rows = rest.start..rest.end.min(rest.start + self.most);
        rest.start = rows.end;
        Poll::Ready(
            Ok((!rows.is_empty()).then(|| Box::new(Rows { part: part.clone(), rows }) as _)),
        )
    }

    fn backlog(&self) -> usize {
        self.rest.rows.len()
    }
}

struct Rows {
    part: Arc<Prepared>,
    rows: Range<usize>,
}

impl Morsel for Rows {
    fn poll_next(
        &mut self,
        _: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let Prepared { sorted, columns, .. } = &*self.part;
        let mut rows = self.rows.start..self.rows.end.min(self.rows.start + job.batch_rows);
        for column in columns {
            rows.end = rows.start + column.affordable(sorted, rows.clone(), scratch)?;
        }
        out.fill(rows.len(), columns.iter().map(|it| it.evaluate(sorted, rows.clone(), scratch)))?;
        self.rows.start = rows.end;
        Poll::Ready(Ok(Flow::more_if(!self.rows.is_empty())))
    }
}
