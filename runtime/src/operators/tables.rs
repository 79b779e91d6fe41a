//! What a query reads by name.

use std::sync::Arc;

use sigla_planner::logical::Metadata;
use sigla_planner::{Scalar, TableDefinition};

use crate::Result;
use crate::aggregates::AggregateBody;
use crate::source::TableSource;
use crate::vector::Batch;

/// One query's view of the tables. It holds one version of each throughout.
pub(crate) trait Tables: Send + Sync {
    fn source(&self, table: &TableDefinition) -> Result<Arc<dyn TableSource>>;

    /// Whether some are a host's inputs, whose rows come when the host has them.
    fn has_inputs(&self) -> bool;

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

    fn aggregate_body(&self, name: &str) -> Result<Arc<dyn AggregateBody>>;
}
