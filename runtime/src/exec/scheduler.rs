//! One query's jobs, and the queue of those that can go on.
//!
//! It has no thread. Whoever calls [`Scheduler::step`] runs one job until that awaits. A caller that
//! finds nothing to run leaves a waker, and each job that becomes ready wakes one such sleeper.
//!
//! Jobs form a tree: each is owned by the one that started it, and ends when its handle is dropped.
//! So a query stops by dropping its root. It is done only once every job's future has been dropped,
//! and with it all the memory that the job held.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use async_task::Runnable;

use super::sync::Mutex;
use super::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::{Error, Result};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// Moves a large future to the heap, so that the one that awaits it stays small.
pub(crate) fn boxed<'a, T>(
    future: impl Future<Output = T> + Send + 'a,
) -> Pin<Box<dyn Future<Output = T> + Send + 'a>> {
    Box::pin(future)
}

/// Gives a job's result. A job that fails gives none, since it stops the whole query.
pub(crate) type Job<T> = async_task::Task<T>;

/// What a call of [`Scheduler::step`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Progress,
    /// Nothing can run now, and the waker is kept.
    Blocked,
    Done,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    state: Mutex<State>,
    /// Changes only while `state` is locked, and is read without that between batches.
    is_stopping: AtomicBool,
    /// How many jobs' futures have not been dropped.
    live: AtomicUsize,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Runnable>,
    /// Jobs that start only when a thread has nothing else to do.
    deferred: VecDeque<Runnable>,
    /// How many threads are running or dropping a job.
    running: usize,
    /// The waker of each blocked caller, by its seat.
    sleepers: Vec<(usize, Waker)>,
    idle_waker: Option<Waker>,
    root: Option<Job<()>>,
    error: Option<Error>,
    has_failed: bool,
}

impl State {
    fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.deferred.is_empty()
    }

    fn take_sleeper(&mut self, seat: usize) -> Option<Waker> {
        let position = self.sleepers.iter().position(|(other, _)| *other == seat)?;
        Some(self.sleepers.remove(position).1)
    }

    fn sleeper_for_work(&mut self) -> Option<Waker> {
        self.has_work().then(|| self.sleepers.pop()).flatten().map(|(_, waker)| waker)
    }
}

impl Scheduler {
    /// Queues the job whose end is the query's.
    pub fn start(self: &Arc<Self>, root: impl Future<Output = Result<()>> + Send + 'static) {
        let scheduler = self.clone();
        let root = self.spawn(Box::pin(async move { root.await.map(|()| scheduler.stop()) }));
        self.state.lock().root = Some(root);
    }

    pub fn spawn<T: Send + 'static>(self: &Arc<Self>, future: BoxFuture<T>) -> Job<T> {
        let (runnable, job) = self.job(future);
        self.enqueue(|state| state.ready.push_back(runnable));
        job
    }

    /// Like [`spawn`](Self::spawn), for work that would only take memory and cache from the jobs
    /// that are running, for as long as those keep every thread busy.
    pub fn defer<T: Send + 'static>(self: &Arc<Self>, future: BoxFuture<T>) -> Job<T> {
        let (runnable, job) = self.job(future);
        self.enqueue(|state| state.deferred.push_back(runnable));
        job
    }

    fn job<T: Send + 'static>(self: &Arc<Self>, future: BoxFuture<T>) -> (Runnable, Job<T>) {
        self.live.fetch_add(1, Ordering::Relaxed);
        let scheduler = self.clone();
        let schedule = move |runnable| scheduler.enqueue(|state| state.ready.push_back(runnable));
        let future = Supervised { future: Some(future), scheduler: self.clone() };
        async_task::spawn(future, schedule)
    }

    fn enqueue(&self, push: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        push(&mut state);
        let sleeper = state.sleeper_for_work();
        drop(state);
        sleeper.into_iter().for_each(Waker::wake);
    }

    /// Runs one job until it awaits. Each caller has a `seat` of its own. Once it has been woken it
    /// must call again, or [leave its seat](Self::leave_seat).
    pub fn step(&self, seat: usize, waker: &Waker) -> Turn {
        let mut state = self.state.lock();
        // Dropping a waker runs a host's code, so it waits until the lock is released.
        let _stale = state.take_sleeper(seat);
        let Some(job) = state.ready.pop_front().or_else(|| state.deferred.pop_front()) else {
            let is_done = self.is_done(&state);
            state.sleepers.extend((!is_done).then(|| (seat, waker.clone())));
            drop(state);
            return if is_done { Turn::Done } else { Turn::Blocked };
        };
        state.running += 1;
        let sleeper = state.sleeper_for_work();
        drop(state);
        sleeper.into_iter().for_each(Waker::wake);
        if self.is_stopping() {
            drop(job);
        } else {
            job.run();
        }
        self.leave();
        Turn::Progress
    }

    /// Gives up a seat, for a caller that will not step again soon. Any work goes to the others.
    pub fn leave_seat(&self, seat: usize) {
        let mut stale = None;
        self.enqueue(|state| stale = state.take_sleeper(seat));
    }

    fn leave(&self) {
        let mut state = self.state.lock();
        state.running -= 1;
        if state.running > 0 || state.has_work() {
            return;
        }
        let sleepers =
            if self.is_done(&state) { std::mem::take(&mut state.sleepers) } else { vec![] };
        let idle_waker = state.idle_waker.take();
        drop(state);
        sleepers.into_iter().map(|(_, waker)| waker).chain(idle_waker).for_each(Waker::wake);
    }

    /// Whether every job waits for something outside. If not, `waker` hears when they all do.
    pub fn poll_idle(&self, waker: &Waker) -> bool {
        let mut state = self.state.lock();
        let is_idle = state.running == 0 && !state.has_work();
        let _stale = std::mem::replace(&mut state.idle_waker, (!is_idle).then(|| waker.clone()));
        drop(state);
        is_idle
    }

    /// Whether some job waits for a thread.
    pub fn has_work(&self) -> bool {
        self.state.lock().has_work()
    }

    /// Stops the query with this error, unless it has one. Its jobs are dropped by later steps.
    pub fn fail(&self, error: Error) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_failed, true) {
            state.error = Some(error);
        }
        drop(state);
        self.stop();
    }

    /// Ends every job.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        self.is_stopping.store(true, Ordering::Relaxed);
        let root = state.root.take();
        state.running += 1;
        drop(state);
        drop(root);
        self.leave();
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    pub fn has_failed(&self) -> bool {
        self.is_stopping() && self.state.lock().has_failed
    }

    pub fn take_error(&self) -> Option<Error> {
        self.state.lock().error.take()
    }

    fn is_done(&self, state: &State) -> bool {
        self.is_stopping() && state.running == 0 && self.live.load(Ordering::Relaxed) == 0
    }
}

/// A job's future. An error or a panic in it becomes the query's error.
struct Supervised<T> {
    future: Option<BoxFuture<T>>,
    scheduler: Arc<Scheduler>,
}

impl<T> Future for Supervised<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let Some(future) = &mut self.future else { return Poll::Pending };
        let error = match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(Ok(output))) => return Poll::Ready(output),
            Ok(Poll::Ready(Err(error))) => error,
            Err(panic) => Error::panicked(&*panic),
        };
        self.scheduler.fail(error);
        self.drop_future();
        Poll::Pending
    }
}

impl<T> Supervised<T> {
    /// It may own a host's objects, and `async_task` would abort if dropping one panicked.
    fn drop_future(&mut self) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.future = None)) {
            self.scheduler.fail(Error::panicked(&*panic));
        }
    }
}

impl<T> Drop for Supervised<T> {
    fn drop(&mut self) {
        self.drop_future();
        self.scheduler.live.fetch_sub(1, Ordering::Relaxed);
    }
}
