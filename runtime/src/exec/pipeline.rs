//! The parts of a pipeline: a source, operators and a sink.
//!
//! All three are shared by every thread and never change. What does change is in a [`Reader`], a
//! [`Worker`] or a sink's `Local`, each of which belongs to one task.

use std::sync::Arc;

use super::Context;
use super::layout::Layout;
use super::meter::Meter;
use crate::Result;
use crate::vector::Batch;

/// Gives a pipeline its rows in waves. It runs on the thread that drives the query, between the
/// pool's tasks, and so may block.
pub(super) trait Feed: Send {
    fn next_wave(&mut self, context: Context<'_>) -> Result<Option<Arc<dyn Source>>>;
}

/// One wave's rows in morsels, which threads claim in order.
pub(super) trait Source: Send + Sync {
    /// How many rows each morsel has at most.
    fn morsels(&self) -> Vec<usize>;
    fn reader(self: Arc<Self>) -> Box<dyn Reader>;
}

/// Rows that are all at hand are one wave.
impl Feed for Option<Arc<dyn Source>> {
    fn next_wave(&mut self, _: Context<'_>) -> Result<Option<Arc<dyn Source>>> {
        Ok(self.take())
    }
}

pub(super) trait Reader: Send {
    fn open(&mut self, morsel: usize) -> Result<()>;
    /// The open morsel's next batch.
    fn next(&mut self) -> Result<Option<Batch>>;
}

/// Turns each batch into any number of others.
pub(super) trait Operator: Send + Sync {
    fn worker(self: Arc<Self>) -> Box<dyn Worker>;
}

pub(super) trait Worker: Send {
    /// Takes a batch, and gives the first output for it. Nothing means that there is no more.
    fn push(&mut self, batch: Batch) -> Result<Option<Batch>>;

    /// The next output for the same batch.
    fn resume(&mut self) -> Result<Option<Batch>> {
        Ok(None)
    }
}

/// Where a batch comes from: its wave and its morsel. This is the order of a stream's rows.
pub(super) type Origin = (usize, usize);

/// The end of a pipeline. A task pauses when its sink wants no more for now.
pub(super) trait Sink: Sync {
    type Local: Send;

    fn local(&self) -> Result<Self::Local>;

    fn consume(&self, local: &mut Self::Local, origin: Origin, batch: Batch) -> Result<()>;

    fn wants_batch(&self, _local: &Self::Local) -> bool {
        true
    }

    fn wants_morsel(&self) -> bool {
        true
    }
}

/// A part of a pipeline, and the meter of the plan node that it works for.
pub(super) type Metered<T> = (T, Meter);

pub(super) struct Pipeline {
    pub feed: Metered<Box<dyn Feed>>,
    pub operators: Vec<Metered<Arc<dyn Operator>>>,
}

/// The rows of a plan node, not yet computed: pipelines that run one after another.
pub(super) struct Stream {
    pub pipelines: Vec<Pipeline>,
    pub layout: Layout,
}

impl Stream {
    pub fn new(source: impl Source + 'static, layout: Layout, context: Context<'_>) -> Self {
        Self::fed(Some(Arc::new(source) as Arc<dyn Source>), layout, context)
    }

    pub fn fed(feed: impl Feed + 'static, layout: Layout, context: Context<'_>) -> Self {
        Self {
            pipelines: vec![Pipeline {
                feed: (Box::new(feed), context.meter.clone()),
                operators: Vec::new(),
            }],
            layout,
        }
    }

    /// The streams' rows, one stream after another. They all have the columns of `layout`.
    pub fn chain(streams: impl IntoIterator<Item = Self>, layout: Layout) -> Self {
        Self {
            pipelines: streams.into_iter().flat_map(|stream| stream.pipelines).collect(),
            layout,
        }
    }

    /// Appends an operator, whose output has `layout`.
    pub fn then(
        mut self,
        operator: impl Operator + 'static,
        layout: Layout,
        context: Context<'_>,
    ) -> Self {
        let operator: Arc<dyn Operator> = Arc::new(operator);
        for pipeline in &mut self.pipelines {
            pipeline.operators.push((operator.clone(), context.meter.clone()));
        }
        Self { layout, ..self }
    }
}
