//! A rayon pool's threads, as callers of `step` for all of a database's queries.
//!
//! Queries take turns in one queue, a time slice each. Rayon's own queues would not do: a worker
//! prefers what it spawned itself, so a long query would keep a new one out.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use rayon::ThreadPool;

use super::query::Query;
use super::scheduler::Turn;

pub(crate) struct Pool {
    pub rayon: Arc<ThreadPool>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    helpers: VecDeque<Arc<Helper>>,
    /// How many rayon tasks are taking helpers from the queue.
    runners: usize,
    /// The threads that have one on their stack.
    busy: Vec<Option<usize>>,
}

/// One thread's worth of help for one query. It is in the queue, running, or a sleeper of the query.
struct Helper {
    pool: Arc<Pool>,
    query: Arc<Query>,
    seat: usize,
}

impl Pool {
    pub fn new(rayon: Arc<ThreadPool>) -> Arc<Self> {
        Arc::new(Self { rayon, queue: Mutex::default() })
    }

    pub fn threads(&self) -> usize {
        self.rayon.current_num_threads()
    }

    /// Steps `query` until it ends, on one thread fewer than there are, since its reader works too.
    pub(super) fn help(self: &Arc<Self>, query: &Arc<Query>) {
        for _ in 1..self.threads() {
            self.submit(Arc::new(Helper {
                pool: self.clone(),
                query: query.clone(),
                seat: query.seat(),
            }));
        }
    }

    fn submit(self: &Arc<Self>, helper: Arc<Helper>) {
        let mut queue = self.queue.lock();
        queue.helpers.push_back(helper);
        if queue.runners < self.threads() {
            queue.runners += 1;
            drop(queue);
            self.spawn_runner();
        }
    }

    fn spawn_runner(self: &Arc<Self>) {
        let pool = self.clone();
        self.rayon.spawn(move || pool.run());
    }

    fn run(self: Arc<Self>) {
        let (thread, mut queue) = (rayon::current_thread_index(), self.queue.lock());
        if queue.busy.contains(&thread) {
            // The runner below has yielded. This one is for another thread, so it goes back.
            drop(queue);
            rayon::yield_now();
            return self.spawn_runner();
        }
        queue.busy.push(thread);
        while let Some(helper) = queue.helpers.pop_front() {
            drop(queue);
            if helper.query.step(helper.seat, &Waker::from(helper.clone())) == Turn::Progress {
                self.queue.lock().helpers.push_back(helper);
                // The host's tasks, and those of loads, get their turn too.
                rayon::yield_now();
            } else {
                drop(helper);
            }
            queue = self.queue.lock();
        }
        queue.busy.retain(|busy| *busy != thread);
        queue.runners -= 1;
    }
}

impl Wake for Helper {
    fn wake(self: Arc<Self>) {
        // Waking a thread just to drop jobs would take longer than leaving those to the reader.
        match self.query.scheduler.is_stopping() {
            true => self.query.scheduler.leave_seat(self.seat),
            false => self.pool.clone().submit(self),
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads()).finish_non_exhaustive()
    }
}
