//! The window's rows, as morsels. A small part is prepared by the job that reads it. A large one is
//! prepared on all threads, and then cut into many morsels.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use sigla_kernels::Scratch;

use super::sorted::Sorted;
use super::{Function, Plan, Selected};
use crate::Result;
use crate::exec::{
    BoxFuture, Context, Flow, Layout, Meter, Morsel, Reservation, Source, Stream, stretches,
};
use crate::operators::materialize::Materialized;
use crate::vector::{Batch, Vector};

/// A large part is cut into morsels of this many batches.
const MORSEL_BATCHES: usize = 4;

pub(super) async fn stream(
    mut parts: Vec<Materialized>,
    plan: Arc<Plan>,
    layout: Layout,
    context: &Context,
) -> Result<Stream> {
    parts.retain(|part| part.rows() > 0);
    let (is_only, mut morsels) = (parts.len() == 1, Vec::new());
    for part in parts {
        if !is_only && part.rows() <= plan.large_rows {
            morsels.push(Rows::Waiting(Some(part), plan.clone(), context.meter.clone()));
            continue;
        }
        let prepared = Box::pin(Prepared::new(part, plan.clone(), context.clone()));
        let prepared = context.meter.timed(prepared).await?;
        let all = stretches(prepared.sorted.len(), MORSEL_BATCHES * context.batch_rows);
        morsels.extend(all.map(|rows| Rows::Ready(prepared.clone(), rows)));
    }
    let morsel_rows = layout.rows.div_ceil(morsels.len().max(1));
    Ok(Stream::new(Morsels { morsels: morsels.into_iter(), morsel_rows }, layout, context))
}

/// A part, and all that is needed to give any of its rows.
struct Prepared {
    sorted: Sorted,
    columns: Vec<Box<dyn Function>>,
    _memory: Reservation,
}

impl Prepared {
    async fn new(mut part: Materialized, plan: Arc<Plan>, job: Context) -> Result<Arc<Self>> {
        if let Some(top) = &plan.top {
            part = top.select(part, &plan, &job).await?;
        }
        let mut sorted = Sorted::new(part, &plan, &plan.order_by, &job).await?;
        if plan.calls().any(|call| call.reads_peers()) {
            sorted.find_peers(&plan, &job).await?;
        }
        let (mut columns, mut memory) = (Vec::new(), job.reservation());
        for selected in &plan.output {
            columns.push(match selected {
                Selected::Input(position) => Box::new(Input(*position)),
                Selected::Call(call) => call.prepare(&sorted, &mut memory, &job).await?,
            });
        }
        Ok(Arc::new(Self { sorted, columns, _memory: memory }))
    }

    /// Puts some of `rows`, from the first, in `out`.
    fn fill(&self, mut rows: Range<usize>, out: &mut Batch, scratch: Scratch<'_>) -> Result<()> {
        for column in &self.columns {
            rows.end = rows.start + column.affordable(&self.sorted, rows.clone(), scratch)?;
        }
        let columns =
            self.columns.iter().map(|it| it.evaluate(&self.sorted, rows.clone(), scratch));
        out.fill(rows.len(), columns)
    }
}

/// A column that is passed on.
struct Input(usize);

impl Function for Input {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        part.column(self.0, rows, scratch)
    }
}

struct Morsels {
    morsels: std::vec::IntoIter<Rows>,
    morsel_rows: usize,
}

impl Source for Morsels {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        Poll::Ready(Ok(self.morsels.next().map(|rows| Box::new(rows) as _)))
    }

    fn backlog(&self) -> usize {
        self.morsels.len() * self.morsel_rows
    }
}

enum Rows {
    Waiting(Option<Materialized>, Arc<Plan>, Meter),
    Preparing(BoxFuture<Arc<Prepared>>),
    Ready(Arc<Prepared>, Range<usize>),
}

impl Morsel for Rows {
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        loop {
            *self = match self {
                Self::Waiting(part, plan, meter) => {
                    let Some(part) = part.take() else { return Poll::Ready(Ok(Flow::Done)) };
                    Self::Preparing(Box::pin(Prepared::new(
                        part,
                        plan.clone(),
                        job.with_meter(meter),
                    )))
                }
                Self::Preparing(future) => {
                    let prepared = ready!(future.as_mut().poll(cx))?;
                    let rows = 0..prepared.sorted.len();
                    Self::Ready(prepared, rows)
                }
                Self::Ready(prepared, rows) => {
                    prepared.fill(
                        rows.start..rows.end.min(rows.start + job.batch_rows),
                        out,
                        scratch,
                    )?;
                    rows.start += out.rows;
                    return Poll::Ready(Ok(Flow::more_if(rows.start < rows.end)));
                }
            };
        }
    }
}
