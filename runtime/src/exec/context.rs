//! What a job knows: its query, the plan node that it works for, and when its time slice ends.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::kernel::Kernel;
use super::meter::{Meter, StageMeter, timed};
use super::query::Query;
use super::scheduler::{BoxFuture, Job};
use crate::Result;

#[derive(Clone)]
pub(crate) struct Context {
    pub query: Arc<Query>,
    /// The meter of the plan node at work.
    pub meter: Meter,
    pub(super) stage: Option<Arc<StageMeter>>,
    /// Whether other threads are busy with work of the same kind, so that forking gains nothing.
    pub(super) is_serial: bool,
    /// How many parts of the operator may each hold as much memory as this one.
    pub(super) holders: usize,
    /// In nanoseconds from the query's start.
    slice_end: Arc<AtomicU64>,
}

impl Deref for Context {
    type Target = Query;

    fn deref(&self) -> &Query {
        &self.query
    }
}

impl Context {
    /// For work that has no job.
    pub fn new(query: &Arc<Query>) -> Self {
        let (meter, slice_end) = Default::default();
        Self { query: query.clone(), meter, stage: None, is_serial: false, holders: 1, slice_end }
    }

    /// Queues a query's first job. Nothing runs until someone steps.
    pub fn start<F>(query: &Arc<Query>, root: impl FnOnce(Self) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let context = Self::new(query);
        query.scheduler.start(context.clone().sliced(Box::pin(root(context))));
        query.control.watch(&query.scheduler);
    }

    pub fn with_meter(&self, meter: &Meter) -> Self {
        Self { meter: meter.clone(), ..self.clone() }
    }

    /// For work that one of many parallel jobs does by itself.
    pub fn serial(&self) -> Self {
        Self { is_serial: true, stage: None, ..self.clone() }
    }

    /// For one of this many parts of an operator, which share the room that it has.
    pub fn divided(&self, parts: usize) -> Self {
        Self { holders: self.holders * parts, ..self.clone() }
    }

    /// Starts a job, which ends if its handle is dropped.
    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce(Self) -> BoxFuture<T>) -> Job<T> {
        self.scheduler.spawn(self.job(job))
    }

    pub(super) fn job<T: 'static>(&self, job: impl FnOnce(Self) -> BoxFuture<T>) -> BoxFuture<T> {
        let context = Self { slice_end: Arc::default(), ..self.clone() };
        Box::pin(context.clone().sliced(job(context)))
    }

    /// Starts a time slice whenever `future` is polled.
    async fn sliced<T>(self, mut future: BoxFuture<T>) -> Result<T> {
        let sliced = poll_fn(|cx| {
            let end = self.started.elapsed().saturating_add(self.control.time_slice());
            self.slice_end.store(end.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
            future.as_mut().poll(cx)
        });
        timed(self.stage.as_ref().map(|stage| &stage.total), pin!(sliced)).await
    }

    /// Gives the thread back if the job's time is up. Every loop over batches or partitions awaits
    /// this, and needs no other check for cancellation: a query that stops resumes no job.
    pub async fn tick(&self) {
        let is_up = self.started.elapsed().as_nanos() as u64 >= self.slice_end.load(Relaxed);
        let mut must_yield = is_up || self.scheduler.is_stopping();
        if is_up && self.scheduler.has_work() {
            self.query.share_with_pool();
        }
        poll_fn(|cx| match std::mem::take(&mut must_yield) {
            true => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            false => Poll::Ready(()),
        })
        .await
    }

    pub fn allows(&self, kernel: Kernel) -> bool {
        self.control.forced().allows(kernel)
    }

    pub fn forces(&self, kernel: Kernel) -> bool {
        self.control.forced().has(kernel)
    }
}
