//! The parts of a pipeline: a source, operators and a sink.
//!
//! A source hands out morsels, and each of the pipeline's jobs takes one at a time. The job has its
//! own [`Worker`] of each operator and its own `Local` of the sink, so no batch needs a lock.
//! Batches belong to the driver, which has them filled again and again.

use std::sync::Arc;
use std::task::{self, Poll};

use sigla_kernels::Scratch;

use super::context::Context;
use super::layout::Layout;
use super::meter::Meter;
use crate::vector::Batch;
use crate::{Error, Result};

/// Gives a pipeline its rows. One job at a time polls it.
pub(crate) trait Source: Send {
    /// The next morsel, or none at the end. The work of reading it is left to the morsel.
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>>;

    /// About how many rows there are for other jobs to take, which decides whether any are started.
    fn backlog(&self) -> usize;
}

/// Rows that one job reads, in order.
pub(crate) trait Morsel: Send {
    /// Puts the next rows in `out`, which is empty and may stay so. Says whether there may be more.
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>>;
}

/// Whether more output may follow for the same input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    More,
    Done,
}

impl Flow {
    pub fn more_if(has_more: bool) -> Self {
        if has_more { Self::More } else { Self::Done }
    }
}

/// One job's instance of an operator, which turns each batch into any number of others.
pub(crate) trait Worker: Send {
    /// Puts the first output for `input` in `out`, which is empty and may stay so.
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow>;

    /// The next output for the same input.
    fn resume(&mut self, _input: &Batch, _out: &mut Batch, _: Scratch<'_>) -> Result<Flow> {
        Ok(Flow::Done)
    }
}

/// The end of a pipeline. Morsels are numbered in the order of the stream's rows.
pub(crate) trait Sink: Send + Sync + 'static {
    type Local: Send + 'static;

    fn local(&self) -> Result<Self::Local>;

    /// Awaited before each batch is made: the place for back-pressure, and for work on what has
    /// been consumed that takes longer than a batch.
    fn make_room(
        &self,
        _local: &mut Self::Local,
        _morsel: usize,
        _job: &Context,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    fn consume(
        &self,
        local: &mut Self::Local,
        morsel: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()>;

    /// Whether it needs no more rows. It may still be given some.
    fn is_full(&self) -> bool {
        false
    }

    /// Hears that a morsel has ended, perhaps with an error. Unless the sink keeps that for later,
    /// it fails the query.
    fn end_morsel(&self, _morsel: usize, error: Option<Error>) -> Result<()> {
        error.map_or(Ok(()), Err)
    }
}

/// Makes an operator's workers.
pub(super) type WorkerFactory = Arc<dyn Fn() -> Box<dyn Worker> + Send + Sync>;

pub(super) struct Pipeline {
    pub source: Box<dyn Source>,
    pub source_meter: Meter,
    /// Each with the meter of the plan node that it works for.
    pub operators: Vec<(WorkerFactory, Meter)>,
}

/// The rows of a plan node, not yet computed: pipelines that run one after another.
pub(crate) struct Stream {
    pub(super) pipelines: Vec<Pipeline>,
    pub layout: Layout,
}

impl Stream {
    pub fn new(source: impl Source + 'static, layout: Layout, context: &Context) -> Self {
        let (source, source_meter) = (Box::new(source), context.meter.clone());
        Self { pipelines: vec![Pipeline { source, source_meter, operators: Vec::new() }], layout }
    }

    /// The streams' rows, one stream after another. They all have the columns of `layout`.
    pub fn chain(streams: impl IntoIterator<Item = Self>, layout: Layout) -> Self {
        Self {
            pipelines: streams.into_iter().flat_map(|stream| stream.pipelines).collect(),
            layout,
        }
    }

    /// Appends an operator, whose output has `layout`. Each job gets a clone of `worker`.
    pub fn then(
        mut self,
        worker: impl Worker + Clone + Sync + 'static,
        layout: Layout,
        context: &Context,
    ) -> Self {
        let operator: WorkerFactory = Arc::new(move || Box::new(worker.clone()));
        for pipeline in &mut self.pipelines {
            pipeline.operators.push((operator.clone(), context.meter.clone()));
        }
        Self { layout, ..self }
    }

    /// Appends an operator that fills one batch from each.
    pub fn map<F>(self, layout: Layout, context: &Context, function: F) -> Self
    where
        F: FnMut(&Batch, &mut Batch, Scratch<'_>) -> Result<()> + Clone + Send + Sync + 'static,
    {
        self.then(Map(function), layout, context)
    }
}

#[derive(Clone)]
struct Map<F>(F);

impl<F: FnMut(&Batch, &mut Batch, Scratch<'_>) -> Result<()> + Send> Worker for Map<F> {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        (self.0)(input, out, scratch).map(|()| Flow::Done)
    }
}
