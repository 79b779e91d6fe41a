//! What all the jobs of one run of a query share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;
use sigla_kernels::Isa;
use sigla_planner::Scalar;

use super::control::Control;
use super::memory::Account;
use super::meter::StageMeter;
use super::pool::Pool;
use super::profile::StageProfile;
use super::scheduler::{Scheduler, Turn};

/// What a database gives each of its queries.
pub(crate) struct Resources {
    pub isa: Isa,
    /// The most rows that a source puts in one batch.
    pub batch_rows: usize,
    /// The most values that a dictionary of strings may have.
    pub dictionary_values: usize,
    /// The same, where each value stands for many rows.
    pub repeated_values: usize,
    pub pool: Option<Arc<Pool>>,
}

pub(crate) struct Query {
    pub isa: Isa,
    pub batch_rows: usize,
    pub dictionary_values: usize,
    pub repeated_values: usize,
    pub parameters: Vec<Scalar>,
    pub control: Control,
    pub(super) account: Arc<Account>,
    pub scheduler: Arc<Scheduler>,
    pub(super) started: Instant,
    pub(super) stages: Mutex<Vec<Arc<StageMeter>>>,
    /// How many threads may step at once.
    threads: AtomicUsize,
    seats: AtomicUsize,
    pool: Option<Arc<Pool>>,
    wants_pool: AtomicBool,
}

impl Query {
    pub fn new(resources: Resources, parameters: Vec<Scalar>, control: Control) -> Arc<Self> {
        let Resources { isa, batch_rows, dictionary_values, repeated_values, pool } = resources;
        Arc::new(Self {
            isa,
            batch_rows,
            dictionary_values,
            repeated_values,
            parameters,
            account: control.account(isa),
            control,
            scheduler: Arc::default(),
            started: Instant::now(),
            stages: Mutex::default(),
            threads: pool.as_ref().map_or(1, |pool| pool.threads()).into(),
            seats: 0.into(),
            wants_pool: pool.is_some().into(),
            pool,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }

    /// Leaves all the work to this many of the host's threads.
    pub fn run_without_pool(&self, threads: usize) {
        self.wants_pool.store(false, Relaxed);
        self.threads.store(threads, Relaxed);
    }

    /// A number for one more caller of [`step`](Self::step).
    pub fn seat(&self) -> usize {
        self.seats.fetch_add(1, Relaxed)
    }

    /// Has the pool's threads step too, from now on. A small query never pays for waking them.
    pub(super) fn share_with_pool(self: &Arc<Self>) {
        if let Some(pool) = self.pool.as_ref().filter(|_| self.wants_pool.swap(false, Relaxed)) {
            pool.help(self);
        }
    }

    /// Stops the query if it was cancelled, or has run out of time.
    pub fn check(&self) {
        if let Err(error) = self.control.check() {
            self.scheduler.fail(error);
        }
    }

    /// Runs one job for one time slice at most.
    pub fn step(&self, seat: usize, waker: &Waker) -> Turn {
        if !self.scheduler.is_stopping() {
            self.check();
        }
        self.scheduler.step(seat, waker)
    }

    pub fn stage_profiles(&self) -> Vec<StageProfile> {
        self.stages.lock().iter().map(|stage| stage.profile()).collect()
    }
}
