//! What every reader makes of its files: chunks that can be decoded independently.

use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::exec::Control;
use crate::table::Budget;
use crate::{Error, LoadError, Result};

/// The most rows that a reader puts in a batch.
pub(super) const BATCH_ROWS: usize = 131_072;

/// A library's reason for refusing a file.
pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, Cause>> + 'a>;

/// What a reader asks before it allocates, and between the short steps of its work.
pub(super) struct Loading {
    pub budget: Budget,
    pub control: Control,
}

/// A file whose rows have been located, but not yet decoded.
pub(super) struct OpenFile<'a> {
    pub path: &'a Path,
    /// The SQL columns, under names that do not repeat. A batch may have any layout for them.
    pub schema: SchemaRef,
    pub chunks: Vec<Chunk<'a>>,
}

/// A cause that lies in one column.
pub(super) fn in_column(name: &str, cause: Cause) -> String {
    format!("in its column \"{name}\": {cause}")
}

/// A run of a file's rows, which can be read any number of times.
pub(super) struct Chunk<'a> {
    pub rows: usize,
    pub open: Box<dyn Fn() -> Result<Batches<'a>, Cause> + Send + Sync + 'a>,
}

impl<'a> Chunk<'a> {
    /// Decodes the chunk as it is iterated. An error is the last item.
    pub fn read(&self, path: &'a Path) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut state = Some(guarded(path, &self.open));
        let mut rows = 0;
        iter::from_fn(move || {
            let next = state.take()?.and_then(|mut batches| {
                let batch = guarded(path, || batches.next().transpose())?;
                match &batch {
                    Some(batch) => (rows, state) = (rows + batch.num_rows(), Some(Ok(batches))),
                    None if rows == self.rows => {}
                    None => {
                        let cause = format!("it is corrupt: {rows} rows stand for {}", self.rows);
                        return Err(LoadError::new(path, cause).into());
                    }
                }
                Ok(batch)
            });
            next.transpose()
        })
    }
}

/// Runs a decoder on a file's bytes. Arrow's and Parquet's decoders panic on some corrupt input.
pub(super) fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    // A decoder that has panicked is dropped, and it shares no state.
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|cause| match cause.downcast::<Error>() {
            // The file is not at fault.
            Ok(error)
                if matches!(
                    *error,
                    Error::Cancelled | Error::TablesFull { .. } | Error::OutOfMemory { .. }
                ) =>
            {
                *error
            }
            Ok(cause) => LoadError::new(path, cause).into(),
            Err(cause) => LoadError::new(path, cause).into(),
        }),
        Err(_) => Err(LoadError::new(path, "it is corrupt").into()),
    }
}
