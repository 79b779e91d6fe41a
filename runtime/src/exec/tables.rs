//! Where a query's rows come from.

use std::sync::Arc;

use sigla_planner::logical::Metadata;
use sigla_planner::{Scalar, TableDefinition};

use super::Context;
use crate::Result;
use crate::vector::{Batch, Domain, LiveSegment};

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
