//! Sources, operators and sinks, and the tasks that push batches from one to the next.
//!
//! All three are shared by every thread and never change. What does change is in a [`Reader`], a
//! [`Worker`] or a sink's `Local`, each of which belongs to one task.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Context;
use super::layout::Layout;
use crate::Result;
use crate::vector::Batch;

/// Rows in morsels, which threads claim in order.
pub(super) trait Source: Send + Sync {
    /// How many rows each morsel has at most. It is asked once the earlier pipelines are done.
    fn morsels(&self) -> Vec<usize>;
    fn reader(&self) -> Box<dyn Reader + '_>;
}

pub(super) trait Reader: Send {
    fn open(&mut self, morsel: usize) -> Result<()>;
    /// The open morsel's next batch.
    fn next(&mut self) -> Result<Option<Batch>>;
}

/// Turns each batch into any number of others.
pub(super) trait Operator: Send + Sync {
    fn worker(&self) -> Box<dyn Worker + '_>;
}

pub(super) trait Worker: Send {
    /// Takes a batch, and gives the first output for it. Nothing means that there is no more.
    fn push(&mut self, batch: Batch) -> Result<Option<Batch>>;

    /// The next output for the same batch.
    fn resume(&mut self) -> Result<Option<Batch>> {
        Ok(None)
    }
}

/// Where a batch comes from: its pipeline and its morsel. This is the order of a stream's rows.
pub(super) type Origin = (usize, usize);

/// The end of a pipeline.
pub(super) trait Sink: Sync {
    type Local: Send;

    fn local(&self) -> Result<Self::Local>;

    fn consume(&self, local: &mut Self::Local, origin: Origin, batch: Batch) -> Result<Demand>;

    /// Whether to start another morsel.
    fn wants_morsel(&self) -> bool {
        true
    }
}

/// Whether a sink wants the rest of the morsel.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    More,
    Enough,
}

struct Pipeline {
    source: Box<dyn Source>,
    operators: Vec<Arc<dyn Operator>>,
}

/// The rows of a plan node, not yet computed: pipelines that run one after another.
pub(super) struct Stream {
    pipelines: Vec<Pipeline>,
    pub layout: Layout,
}

impl Stream {
    pub fn new(source: impl Source + 'static, layout: Layout) -> Self {
        Self {
            pipelines: vec![Pipeline { source: Box::new(source), operators: Vec::new() }],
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
    pub fn then(mut self, operator: impl Operator + 'static, layout: Layout) -> Self {
        let operator: Arc<dyn Operator> = Arc::new(operator);
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.operators.push(operator.clone()));
        Self { layout, ..self }
    }

    /// Pushes every row into `sink`, and gives the state of each thread that took part.
    pub fn drain<S: Sink>(self, sink: &S, context: Context<'_>) -> Result<Vec<S::Local>> {
        let mut locals: Vec<Option<S::Local>> =
            (0..context.threads.count()).map(|_| None).collect();
        for (number, pipeline) in self.pipelines.iter().enumerate() {
            let morsels = pipeline.source.morsels();
            let tasks = context.threads.for_rows(morsels.iter().sum()).count().min(morsels.len());
            let queue = Queue { pipeline: number, morsels: morsels.len(), ..Queue::default() };
            context.threads.map(locals.iter_mut().take(tasks), |local| {
                let local = match local {
                    Some(local) => local,
                    None => local.insert(sink.local()?),
                };
                let mut task = Task::new(pipeline, &queue);
                while task.step(sink, local).inspect_err(|_| queue.failed.store(true, Relaxed))?
                    == Step::Progress
                {}
                Ok(())
            })?;
        }
        Ok(locals.into_iter().flatten().collect())
    }
}

/// The morsels of one pipeline that no task has claimed.
#[derive(Default)]
struct Queue {
    pipeline: usize,
    morsels: usize,
    next: AtomicUsize,
    failed: AtomicBool,
}

#[derive(PartialEq)]
enum Step {
    Progress,
    Done,
}

/// One thread's share of a pipeline. It can stop after any step, and go on later on any thread.
struct Task<'a> {
    queue: &'a Queue,
    reader: Box<dyn Reader + 'a>,
    workers: Vec<Box<dyn Worker + 'a>>,
    morsel: Option<usize>,
    /// How many workers, from the first, may have more output for their last input.
    busy: usize,
}

impl<'a> Task<'a> {
    fn new(pipeline: &'a Pipeline, queue: &'a Queue) -> Self {
        let workers = pipeline.operators.iter().map(|operator| operator.worker()).collect();
        Self { queue, reader: pipeline.source.reader(), workers, morsel: None, busy: 0 }
    }

    /// Claims a morsel, or moves one batch as far as it goes.
    fn step<S: Sink>(&mut self, sink: &S, local: &mut S::Local) -> Result<Step> {
        if self.queue.failed.load(Relaxed) {
            return Ok(Step::Done);
        }
        let Some(morsel) = self.morsel else {
            let claimed = sink.wants_morsel().then(|| self.queue.next.fetch_add(1, Relaxed));
            self.morsel = claimed.filter(|morsel| *morsel < self.queue.morsels);
            return self.morsel.map_or(Ok(Step::Done), |morsel| {
                self.reader.open(morsel).map(|()| Step::Progress)
            });
        };
        let mut next = match self.busy.checked_sub(1) {
            Some(last) => self.workers[last].resume()?,
            None => self.reader.next()?,
        };
        while let Some(batch) = next {
            if batch.rows == 0 {
                return Ok(Step::Progress);
            }
            let Some(worker) = self.workers.get_mut(self.busy) else {
                let demand = sink.consume(local, (self.queue.pipeline, morsel), batch)?;
                return Ok(if demand == Demand::More { Step::Progress } else { Step::Done });
            };
            next = worker.push(batch)?;
            self.busy += 1;
        }
        match self.busy.checked_sub(1) {
            Some(busy) => self.busy = busy,
            None => self.morsel = None,
        }
        Ok(Step::Progress)
    }
}
