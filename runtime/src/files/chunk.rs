//! What the readers share: a file as a source, its chunks as splits, and errors that name it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{self, Poll};

use arrow_array::ArrayRef;

use crate::error::panic_message;
use crate::source::{ColumnRequest, Split, Splits, TableSource};
use crate::{ColumnData, Error, LoadError, Result};

/// The most rows that a reader puts in a batch.
pub(crate) const BATCH_ROWS: usize = 131_072;

/// A library's reason for refusing a file.
pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A file whose rows have been located, but not yet decoded.
#[derive(Clone)]
pub(super) struct OpenFile {
    pub path: PathBuf,
    /// Its columns have names that do not repeat. It knows its rows, and its errors name the file.
    pub source: Arc<dyn TableSource>,
}

/// A cause that lies in one column.
pub(super) fn in_column(name: &str, cause: Cause) -> Cause {
    match cause.is::<Error>() {
        true => cause,
        false => format!("in its column \"{name}\": {cause}").into(),
    }
}

/// A run of a file's rows.
pub(super) struct Chunk {
    pub rows: usize,
    pub read: Box<ReadColumn>,
}

type ReadColumn = dyn FnMut(&ColumnRequest<'_>) -> Result<ArrayRef, Cause> + Send;

/// The splits of a file that has `rows` in all, and whose chunks `next` gives in turn.
pub(super) fn splits(
    path: &Path,
    rows: usize,
    next: impl FnMut() -> Result<Option<Chunk>, Cause> + Send + 'static,
) -> Box<dyn Splits> {
    Box::new(ChunkSplits { path: path.into(), rows, next })
}

struct ChunkSplits<F> {
    path: Arc<Path>,
    rows: usize,
    next: F,
}

impl<F: FnMut() -> Result<Option<Chunk>, Cause> + Send> Splits for ChunkSplits<F> {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        Poll::Ready(Ok(guarded(&self.path, &mut self.next)?.map(|chunk| {
            self.rows = self.rows.saturating_sub(chunk.rows);
            Box::new(ChunkSplit { path: self.path.clone(), chunk }) as _
        })))
    }

    fn backlog(&self) -> usize {
        self.rows
    }
}

struct ChunkSplit {
    path: Arc<Path>,
    chunk: Chunk,
}

impl Split for ChunkSplit {
    fn rows(&self) -> usize {
        self.chunk.rows
    }

    fn poll_column(
        &mut self,
        _: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        Poll::Ready(guarded(&self.path, || (self.chunk.read)(request)).map(ColumnData::from))
    }
}

/// Runs a decoder on a file's bytes. Arrow's and Parquet's decoders panic on some corrupt input.
pub(super) fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    let blame = |cause: Cause| match cause.downcast::<LoadError>() {
        Ok(named) => Error::Load(*named),
        Err(cause) => LoadError::new(path, cause).into(),
    };
    // A decoder that has panicked is dropped, and it shares no state.
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|cause| match cause.downcast::<Error>() {
            Ok(error) => match *error {
                Error::Query(_) | Error::Arrow(_) | Error::Kernel(_) => blame(error),
                // The file is not at fault, or is named already.
                other => other,
            },
            Err(cause) => blame(cause),
        }),
        Err(panic) => {
            let message = panic_message(&*panic);
            Err(LoadError::new(path, format!("it may be corrupt: its decoder failed: {message}"))
                .into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoders_panic_keeps_its_message() {
        let error = guarded::<()>(Path::new("t.arrow"), || panic!("offset 9 of 4")).unwrap_err();
        let expected = "cannot load t.arrow: it may be corrupt: its decoder failed: offset 9 of 4";
        assert_eq!(error.to_string(), expected);
    }
}
