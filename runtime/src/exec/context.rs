//! What every part of one query's execution shares.

use sigla_kernels::{Isa, Pool};
use sigla_planner::Scalar;

use super::memory::Reservation;
use super::meter::Meter;
use super::tables::Tables;
use crate::Result;
use crate::control::Leash;
use crate::kernel::Kernel;
use crate::threads::Threads;

/// Copying this many batches takes about as long as one takes in a pipeline.
const BATCHES_PER_PART: usize = 8;

/// Everything that a plan needs in order to run.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub isa: Isa,
    pub threads: &'a Threads,
    pub tables: &'a dyn Tables,
    pub parameters: &'a [Scalar],
    /// The most rows that a source puts in one batch.
    pub batch_rows: usize,
    pub leash: &'a Leash,
    /// The meter of the plan node at work.
    pub meter: &'a Meter,
}

impl Context<'_> {
    /// With only the threads that are worth using for this many rows.
    pub fn for_rows(self, rows: usize) -> Self {
        Self { threads: self.threads.for_rows(rows), ..self }
    }

    /// The same for a pass that only copies or translates its rows.
    pub fn for_copying(self, rows: usize) -> Self {
        self.for_rows(rows / BATCHES_PER_PART)
    }

    /// [`Threads::map`], which stops between items if the query must.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.threads.map(items, |item| self.leash.check().and_then(|()| work(item)))
    }

    pub fn allows(self, kernel: Kernel) -> bool {
        self.leash.forced().allows(kernel)
    }

    /// Whether the budget would grant `bytes` now.
    pub fn could_reserve(self, bytes: usize) -> bool {
        Reservation::new(self.leash.budget(), &Meter::default()).grow(bytes).is_ok()
    }

    /// A reservation of no bytes yet.
    pub fn reservation(self) -> Reservation {
        Reservation::new(self.leash.budget(), self.meter)
    }
}

impl Pool for Context<'_> {
    fn threads(&self) -> usize {
        self.threads.count()
    }

    fn run(&self, threads: usize, task: &(dyn Fn() + Sync)) {
        self.threads.run(threads, task);
    }

    fn part_rows(&self) -> usize {
        self.batch_rows * BATCHES_PER_PART
    }

    fn is_cancelled(&self) -> bool {
        self.leash.check().is_err()
    }
}
