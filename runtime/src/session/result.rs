//! What a statement gives back.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::Profile;

/// The rows that a query gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryResult {
    /// The columns, which every batch has.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
    /// What each operator did, if the session [profiles](crate::Session::set_profiling).
    pub profile: Option<Profile>,
}

impl QueryResult {
    /// How many rows all the batches have.
    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}
