//! Results that are computed as they are read.

use std::fmt;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::task::{Step, Task};
use crate::exec::Parker;
use crate::{Profile, Result};

/// A query's rows, in batches of at most [`batch_rows`](crate::DatabaseBuilder::batch_rows).
///
/// It can be iterated, [polled](Self::poll_next), or [turned into tasks](Self::into_tasks). Work starts
/// with the first of those, and stays only a few batches ahead of the reader. So a slow reader holds
/// the query back, and dropping the stream ends it. An error is the last item.
pub struct ResultStream(pub(in crate::api) Task);

impl ResultStream {
    /// The columns, which every batch has.
    pub fn schema(&self) -> SchemaRef {
        self.0.execution.schema()
    }

    /// What each operator has done so far, if the session [profiles](crate::Session::set_profiling).
    pub fn profile(&self) -> Option<Profile> {
        self.0.profile()
    }

    /// [`next`](Iterator::next) for an asynchronous host. It does one [step](Task::step) of the work
    /// itself, beside the database's threads.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        match self.0.step(cx.waker()) {
            Ok(Step::Output(batch)) => Poll::Ready(Some(Ok(batch))),
            Ok(Step::Done) => Poll::Ready(None),
            Err(error) => Poll::Ready(Some(Err(error))),
            Ok(Step::Blocked) => Poll::Pending,
            Ok(Step::Progress) => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    /// Hands all of the work to the host, as one task for each of `threads` threads, and at least
    /// one. The database's own threads then take no part.
    pub fn into_tasks(self, threads: usize) -> Vec<Task> {
        let threads = threads.clamp(1, super::database::MAX_THREADS);
        self.0.execution.query.run_without_pool(threads);
        let others = Vec::from_iter((1..threads).map(|_| self.0.another()));
        [self.0].into_iter().chain(others).collect()
    }
}

impl Iterator for ResultStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut parker = Parker::default();
        loop {
            match self.0.step(parker.waker()) {
                Ok(Step::Progress) => {}
                Ok(Step::Blocked) => parker.park(
                    self.0.deadline().filter(|_| !self.0.execution.query.scheduler.is_stopping()),
                ),
                Ok(Step::Output(batch)) => return Some(Ok(batch)),
                Ok(Step::Done) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl fmt::Debug for ResultStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStream").field("schema", &self.schema()).finish_non_exhaustive()
    }
}
