//! Results that are computed as they are read.

use std::fmt;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::exec::Execution;
use crate::host::Hosted;
use crate::{Profile, Result};

/// A query's rows, in batches of at most [`batch_rows`](crate::DatabaseBuilder::batch_rows).
///
/// All work happens inside `next`, and only a few batches ahead of the one that it gives. So a slow
/// reader holds the query back, and dropping the stream ends it. An error is the last item.
pub struct ResultStream(pub(super) Execution<'static, Box<Hosted>>);

impl ResultStream {
    /// The columns, which every batch has.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// What each operator has done so far, if the session [profiles](crate::Session::set_profiling).
    pub fn profile(&self) -> Option<Profile> {
        self.0.profile()
    }
}

impl Iterator for ResultStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for ResultStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStream").field("schema", &self.schema()).finish_non_exhaustive()
    }
}
