//! A whole result.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};

use crate::Profile;

/// What a statement gives back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryResult {
    /// The columns, which every batch has. A statement such as `INSERT` or `SET` gives none.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
    /// How many rows an `INSERT`, `UPDATE`, `DELETE` or `CREATE TABLE … AS` added, changed or
    /// deleted. A row that replaces another counts once.
    pub rows_changed: Option<usize>,
    /// The name of the [setting](crate::Session::setting) that a `SET` changed. It tells a host that
    /// runs statements on clones of a session what to carry back.
    pub setting_changed: Option<&'static str>,
    /// What each operator did, if the session [profiles](crate::Session::set_profiling).
    pub profile: Option<Profile>,
}

impl QueryResult {
    pub(super) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches, rows_changed: None, setting_changed: None, profile: None }
    }

    /// A result with no columns.
    pub(super) fn empty(rows_changed: Option<usize>) -> Self {
        Self { rows_changed, ..Self::new(Arc::new(Schema::empty()), Vec::new()) }
    }

    /// How many rows all the batches have.
    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}
