//! What every part of one query's execution shares.

use std::sync::Arc;

use sigla_kernels::{Isa, Pool};
use sigla_planner::logical::Metadata;
use sigla_planner::{Scalar, TableDefinition};

use super::memory::Reservation;
use super::meter::Meter;
use crate::Result;
use crate::control::Leash;
use crate::kernel::Kernel;
use crate::threads::Threads;
use crate::vector::{Batch, Domain, LiveSegment};

/// Copying this many batches takes about as long as one takes in a pipeline.
const BATCHES_PER_PART: usize = 8;

/// One query's view of the tables. It holds one version of each throughout.
pub(crate) trait Tables: Sync {
    /// The table's rows.
    fn segments(&self, table: &TableDefinition) -> Result<Vec<LiveSegment>>;

    /// These columns of a host's stream, if the table is one. Then it has no `segments`.
    fn feed(
        &self,
        _table: &TableDefinition,
        _columns: &[usize],
    ) -> Result<Option<Box<dyn SegmentFeed>>> {
        Ok(None)
    }

    /// Whether some table is a host's stream.
    fn has_feeds(&self) -> bool {
        false
    }

    /// The global dictionary of a column of strings or of arrays of them, or what is known of an
    /// integer-like column's values.
    fn domain(&self, table: &TableDefinition, column: usize) -> Result<Option<Domain>>;

    /// These columns, in plain vectors, of the rows whose key is some combination of `keys`. There
    /// is a list for each key column, in which NULLs and repeats add no row.
    fn probe(
        &self,
        table: &TableDefinition,
        keys: &[Vec<Scalar>],
        columns: &[usize],
    ) -> Result<Batch>;

    /// One fact from the table's metadata.
    fn metadata(&self, table: &TableDefinition, fact: Metadata) -> Result<Scalar>;
}

/// Rows that arrive while a query runs.
pub(crate) trait SegmentFeed: Send {
    /// The next few segments, which have only the columns that were asked for; none at the end.
    fn next(&mut self, context: Context<'_>) -> Result<Option<Arc<dyn Segments>>>;
}

/// What a scan reads. A segment is asked for by the thread that scans it, and may be made then.
pub(crate) trait Segments: Send + Sync {
    /// How many rows each has.
    fn rows(&self) -> Vec<usize>;
    fn segment(&self, index: usize) -> Result<LiveSegment>;
}

impl Segments for Vec<LiveSegment> {
    fn rows(&self) -> Vec<usize> {
        self.iter().map(|part| part.segment.rows).collect()
    }

    fn segment(&self, index: usize) -> Result<LiveSegment> {
        Ok(self[index].clone())
    }
}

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
