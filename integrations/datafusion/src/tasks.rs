//! Steps a sigla query on tokio's own threads, none of which ever waits for it.
//!
//! Whoever polls the result steps the first of the query's tasks. The others are spawned, but only
//! once the query has outlasted a time slice, so a small query stays on one thread.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::Stream;
use sigla::{Result, ResultStream, Step, Task};

/// A step that ends sooner is followed by another, which is cheaper than going through tokio's queue.
const SLICE: Duration = Duration::from_micros(500);

/// A query's batches. Dropping it stops the query.
pub(crate) struct Tasks {
    first: Task,
    unspawned: Vec<Task>,
    spawned: Vec<SpawnedTask<()>>,
    started: Instant,
}

impl Tasks {
    pub fn new(result: ResultStream, threads: usize) -> Self {
        let mut unspawned = result.into_tasks(threads);
        Self { first: unspawned.remove(0), unspawned, spawned: Vec::new(), started: Instant::now() }
    }
}

impl Stream for Tasks {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { first, unspawned, spawned, started } = &mut *self;
        if !unspawned.is_empty() && started.elapsed() >= SLICE {
            spawned.extend(unspawned.drain(..).map(|mut task| {
                // Only the first task gives rows or an error.
                SpawnedTask::spawn(poll_fn(move |cx| poll_task(&mut task, cx).map(drop)))
            }));
        }
        poll_task(first, cx)
    }
}

fn poll_task(task: &mut Task, cx: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
    let start = Instant::now();
    while start.elapsed() < SLICE {
        match task.step(cx.waker())? {
            Step::Progress => {}
            Step::Output(batch) => return Poll::Ready(Some(Ok(batch))),
            Step::Blocked => return Poll::Pending,
            Step::Done => return Poll::Ready(None),
        }
    }
    cx.waker().wake_by_ref();
    Poll::Pending
}
