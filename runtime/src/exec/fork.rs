//! Sharing one piece of work among a query's threads.

use std::sync::Arc;

use parking_lot::Mutex;
use sigla_kernels::{Arena, Scratch};

use super::context::Context;
use super::meter::ParallelTimes;
use super::scheduler::{BoxFuture, Job};
use crate::{Error, Result};

/// Waking the pool costs about as much as pushing this many batches through a pipeline.
const PARALLEL_BATCHES: usize = 2;
/// A job holds a file's pages and rows that wait for their run, which cannot be spilled. So a small
/// budget gets fewer jobs than there are threads.
const JOB_BYTES: usize = 8 << 20;

impl Context {
    /// How many jobs are worth having for this many rows.
    pub fn jobs_for(&self, rows: usize) -> usize {
        if rows <= PARALLEL_BATCHES * self.batch_rows || self.is_serial {
            return 1;
        }
        let mut halves = std::iter::successors(Some(self.threads()), |jobs| Some(jobs.div_ceil(2)));
        let fits =
            |jobs: &usize| *jobs == 1 || !self.can_spill() || self.could_reserve(jobs * JOB_BYTES);
        halves.find(fits).unwrap_or(1)
    }

    /// Starts `count` jobs beside this one.
    pub(super) fn fork<T: Send + 'static>(
        &self,
        count: usize,
        job: impl Fn(Self) -> BoxFuture<T>,
    ) -> Vec<Job<T>> {
        let jobs = (0..count).map(|_| self.spawn(&job)).collect();
        if count > 0 {
            self.query.share_with_pool();
        }
        jobs
    }

    /// What `work` gives for each of `items`, in their order. Each should take a millisecond or so,
    /// and all together about as long as `rows` rows take in a pipeline.
    pub async fn map<T: Send + 'static, R: Send + 'static>(
        &self,
        rows: usize,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T, Scratch<'_>) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let items: Vec<T> = items.into_iter().collect();
        let (count, jobs) = (items.len(), self.jobs_for(rows).min(items.len()));
        let results = Arc::new(Mutex::new(Vec::from_iter((0..count).map(|_| None))));
        let (items, slots) = (Mutex::new(items.into_iter().enumerate()), results.clone());
        let next = move |scratch: Scratch<'_>| {
            let Some((index, item)) = items.lock().next() else { return Ok(false) };
            let result = work(item, scratch)?;
            slots.lock()[index] = Some(result);
            Ok(true)
        };
        self.repeat(jobs, Arc::new(next)).await?;
        Ok(reclaim(results)?.into_inner().into_iter().flatten().collect())
    }

    /// Has `jobs` jobs call `next` until it has no more to do.
    async fn repeat(&self, jobs: usize, next: Arc<Next>) -> Result<()> {
        let step = ParallelTimes::new(self.stage.as_deref());
        let job = |context: Self| {
            let (next, step) = (next.clone(), step.clone());
            async move {
                let mut arena = Arena::default();
                while step.time(|| context.meter.time(|| next(arena.scratch(context.isa))))? {
                    context.tick().await;
                }
                Ok(())
            }
        };
        let others = self.fork(jobs.saturating_sub(1), |context| Box::pin(job(context)));
        job(self.clone()).await?;
        for other in others {
            other.await;
        }
        Ok(())
    }
}

type Next = dyn Fn(Scratch<'_>) -> Result<bool> + Send + Sync;

/// Takes back what was shared with jobs that have all ended.
pub(crate) fn reclaim<T>(shared: Arc<T>) -> Result<T> {
    Arc::into_inner(shared).ok_or_else(|| Error::invalid_plan("a job outlived its work"))
}
