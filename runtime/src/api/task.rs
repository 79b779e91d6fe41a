//! A query's work, for a host that schedules it.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use arrow_array::RecordBatch;

use super::execution::Execution;
use crate::exec::Turn;
use crate::operators::Results;
use crate::source::Puller;
use crate::{Error, Profile, Result};

/// One thread's worth of a query's work, from [`ResultStream::into_tasks`](crate::ResultStream::into_tasks).
///
/// A host calls [`step`](Self::step) until it is done, from any thread and at any pace. The tasks of
/// a query take their work from one queue, so one that is slow holds up no other. The first gives the
/// rows, in order, and any error. Dropping a task before the query's end fails the query.
pub struct Task {
    pub(super) execution: Arc<Execution>,
    seat: usize,
    /// What only the first task has, until it is done.
    reader: Option<Reader>,
}

struct Reader {
    results: Arc<Results>,
    pullers: Vec<Puller>,
}

/// What a call of [`Task::step`] did.
#[derive(Debug)]
pub enum Step {
    /// Some work was done. Step again.
    Progress,
    /// The result's next rows. The query runs only a little ahead of these.
    Output(RecordBatch),
    /// Nothing can be done now. The waker will say when to step again.
    Blocked,
    /// The query has ended, and has given back all of its memory.
    Done,
}

impl Task {
    pub(super) fn reading(
        execution: Arc<Execution>,
        results: Arc<Results>,
        pullers: Vec<Puller>,
    ) -> Self {
        Self { seat: execution.query.seat(), execution, reader: Some(Reader { results, pullers }) }
    }

    pub(super) fn another(&self) -> Self {
        Self { seat: self.execution.query.seat(), execution: self.execution.clone(), reader: None }
    }

    /// Works for one [time slice](crate::Session::set_time_slice) at most, and never waits.
    ///
    /// The first task also pulls any [`Input`](crate::Input) that is an iterator, and so blocks if that
    /// does. An input that is pushed or is a stream never blocks.
    pub fn step(&mut self, waker: &Waker) -> Result<Step> {
        let query = &*self.execution.query;
        if let Some(reader) = &mut self.reader {
            query.check();
            if !query.scheduler.has_failed() {
                // Asked first: if nothing could run then, all rows so far are in the channel by now.
                let is_idle = !reader.pullers.is_empty() && query.scheduler.poll_idle(waker);
                match reader.results.channel.poll_receive(waker) {
                    Poll::Ready(Some(Ok(batch))) => {
                        query.scheduler.leave_seat(self.seat);
                        return Ok(Step::Output(batch));
                    }
                    Poll::Ready(Some(Err(error))) => query.scheduler.fail(error),
                    _ if reader.pullers.iter_mut().any(|it| {
                        it.pull(is_idle, waker, || query.scheduler.leave_seat(self.seat))
                    }) =>
                    {
                        return Ok(Step::Progress);
                    }
                    _ => {}
                }
            }
        }
        match (query.step(self.seat, waker), &self.reader) {
            (Turn::Progress, _) => Ok(Step::Progress),
            (Turn::Blocked, _) => Ok(Step::Blocked),
            (Turn::Done, None) => Ok(Step::Done),
            (Turn::Done, Some(reader)) => match query.scheduler.take_error() {
                None if !reader.results.channel.is_drained() => Ok(Step::Progress),
                error => {
                    self.reader = None;
                    error.map_or(Ok(Step::Done), Err)
                }
            },
        }
    }

    /// When the query times out, if it has a [timeout](crate::Session::set_timeout). sigla has no timer,
    /// so a host that wants a blocked query to notice steps it then.
    pub fn deadline(&self) -> Option<Instant> {
        self.execution.query.control.deadline()
    }

    /// What each operator has done so far, if the session [profiles](crate::Session::set_profiling).
    pub fn profile(&self) -> Option<Profile> {
        self.execution.profile()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let scheduler = &self.execution.query.scheduler;
        if !scheduler.is_stopping() {
            scheduler.fail(Error::Misuse(
                "one of the query's tasks was dropped before the query had ended",
            ));
        }
        scheduler.leave_seat(self.seat);
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("gives_rows", &self.reader.is_some()).finish_non_exhaustive()
    }
}
