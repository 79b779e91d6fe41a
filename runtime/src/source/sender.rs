//! The host's end of an input that is pushed.

use std::sync::{Arc, OnceLock, Weak};
use std::task::{self, Poll};

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use sigla_planner::TableDefinition;

use super::check_batch;
use super::queue::Queue;
use crate::exec::{Parker, Query, Turn};
use crate::{Error, Result};

/// A sender waits once this many rows are queued for each of the query's threads.
const QUEUED_ROWS: usize = 1 << 17;

/// Pushes batches into an [`Input`](crate::Input), from any thread. Clones push into the same one.
///
/// The input ends when one of them calls [`finish`](Self::finish). If the last is dropped before
/// that, the query fails: so a producer that panics never leaves a short answer behind.
#[derive(Clone)]
pub struct Sender(Arc<Shared>);

struct Shared {
    table: Arc<TableDefinition>,
    queue: Arc<Queue>,
    query: QuerySlot,
}

/// The query that reads an input, once there is one.
pub(super) type QuerySlot = Arc<OnceLock<Weak<Query>>>;

impl Sender {
    pub(super) fn new(table: Arc<TableDefinition>, queue: Arc<Queue>, query: QuerySlot) -> Self {
        Self(Arc::new(Shared { table, queue, query }))
    }

    /// Adds a batch, and says whether the query wants more. It does not once a `LIMIT` is met, or the
    /// query has failed or been dropped.
    ///
    /// While the query is behind, the caller does some of its work. It blocks if there is none to do,
    /// as when nobody reads the result.
    ///
    /// # Errors
    /// If the batch has other columns than the input, or the input has ended. The query fails too.
    pub fn push(&self, batch: RecordBatch) -> Result<bool> {
        let (mut parker, mut helper) = (Parker::default(), None);
        loop {
            if let Poll::Ready(result) =
                self.poll_push(&mut task::Context::from_waker(parker.waker()), &batch)
            {
                helper.inspect(|(query, seat): &(Arc<Query>, _)| query.scheduler.leave_seat(*seat));
                return result;
            }
            helper = helper.or_else(|| self.0.query().map(|query| (query.clone(), query.seat())));
            match &helper {
                Some((query, seat)) if query.step(*seat, parker.waker()) == Turn::Progress => {}
                _ => parker.park(helper.as_ref().and_then(|(query, _)| query.control.deadline())),
            }
        }
    }

    /// [`push`](Self::push) for a host that must not block. If it is pending, the batch has not been
    /// taken, and the context's waker hears when to try again.
    pub fn poll_push(&self, cx: &mut task::Context<'_>, batch: &RecordBatch) -> Poll<Result<bool>> {
        if let Err(error) = check_batch(&self.0.table, batch) {
            self.0.fail(Error::bind(error.to_string()));
            return Poll::Ready(Err(error));
        }
        let late = || Error::Misuse("a batch was pushed after the end of its input");
        let pushed = self.0.queue.produce(|queue| {
            let threads = queue.scan.as_ref().map_or(1, |scan| scan.context.threads());
            if queue.has_ended {
                return Poll::Ready(Err(late()));
            } else if !queue.has_room(QUEUED_ROWS * threads) {
                queue.wait(cx.waker());
                return Poll::Pending;
            } else if !queue.is_abandoned {
                queue.push(batch.clone());
            }
            Poll::Ready(Ok(!queue.is_abandoned))
        });
        if let Poll::Ready(Err(_)) = pushed {
            self.0.fail(late());
        }
        pushed
    }

    /// Says that no more batches will come, from any clone.
    pub fn finish(&self) {
        self.0.queue.produce(|queue| queue.end(None));
    }

    /// Fails the query with [`Error::Input`].
    pub fn fail(&self, source: ArrowError) {
        self.0.fail(Error::Input { name: self.0.table.name.clone(), source });
    }
}

impl Shared {
    fn query(&self) -> Option<Arc<Query>> {
        self.query.get()?.upgrade()
    }

    fn fail(&self, error: Error) {
        match self.query() {
            Some(query) => query.scheduler.fail(error),
            None => self.queue.produce(|queue| queue.end(Some(error))),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let early = Error::Misuse("an input's sender was dropped before it had finished");
        self.queue.produce(|queue| queue.end((!queue.has_ended).then_some(early)));
    }
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender").field("input", &self.0.table.name).finish_non_exhaustive()
    }
}
