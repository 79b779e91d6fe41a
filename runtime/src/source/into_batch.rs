//! What a host may hand over as a batch.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;

use crate::Result;

/// A batch, or an attempt to read one. So a `Vec` of batches, an Arrow `RecordBatchReader` and a
/// [`ResultStream`](crate::ResultStream) can each be a source of rows.
///
/// Only sigla implements it.
pub trait IntoBatch: sealed::Sealed {
    /// The batch, or why there is none.
    fn into_batch(self) -> Result<RecordBatch>;
}

impl IntoBatch for RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self)
    }
}

impl IntoBatch for Result<RecordBatch, ArrowError> {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self?)
    }
}

impl IntoBatch for Result<RecordBatch> {
    fn into_batch(self) -> Result<RecordBatch> {
        self
    }
}

mod sealed {
    use super::RecordBatch;

    pub trait Sealed {}

    impl Sealed for RecordBatch {}
    impl<E> Sealed for Result<RecordBatch, E> {}
}
