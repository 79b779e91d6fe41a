//! Batches from anything that has `__arrow_c_stream__`.

use std::sync::Arc;

use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use sigla::Cancellation;
use sigla::arrow_array::ffi_stream::ArrowArrayStreamReader;
use sigla::arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use sigla::arrow_schema::{DataType, SchemaRef};

use crate::error::{Class, Error, Result, catching};
use crate::rows::Rows;
use crate::watch::Watch;

/// A table is given this many rows at a time, so that Ctrl-C is seen within one long batch.
const PIECE_ROWS: usize = 1 << 16;

/// Gives the next batch. It is called without the GIL.
pub type Reader = Box<dyn FnMut(&mut Watch) -> Result<Option<RecordBatch>> + Send>;

/// One pass over a frame. It stays on the calling thread, which a Python generator may depend on.
pub struct Frame {
    schema: SchemaRef,
    reader: Reader,
    watch: Watch,
    cancellation: Arc<Cancellation>,
    rows: usize,
}

impl Frame {
    pub fn open(
        frame: &Bound<'_, PyAny>,
        watch: Watch,
        cancellation: Arc<Cancellation>,
    ) -> Result<Self> {
        // Through the C interface, a result's errors and Ctrl-C would lose their classes.
        let (schema, reader) = match frame.cast::<Rows>() {
            Ok(rows) => (rows.get().schema(), rows.get().reader(frame.py())?),
            Err(_) => foreign(frame)?,
        };
        Ok(Self { schema, reader, watch, cancellation, rows: 0 })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// All the batches, which keep the frame's memory alive.
    pub fn share(mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next_batch()? {
            self.advance(batch.num_rows())?;
            batches.push(batch);
        }
        Ok(batches)
    }

    /// Gives `write` copies of the batches. A table may keep an array as it is, and NumPy's memory can
    /// be changed afterwards.
    pub fn copy_to<T>(
        mut self,
        write: impl FnOnce(&mut dyn Iterator<Item = sigla::Result<RecordBatch>>) -> sigla::Result<T>,
    ) -> Result<T> {
        let (mut rest, mut cause) = (None, None);
        let mut pieces = std::iter::from_fn(|| {
            let stop = |error| {
                cause = Some(error);
                sigla::Error::Cancelled
            };
            self.next_piece(&mut rest).map_err(stop).transpose()
        });
        write(&mut pieces).map_err(|error| cause.unwrap_or_else(|| error.into()))
    }

    fn next_piece(&mut self, rest: &mut Option<RecordBatch>) -> Result<Option<RecordBatch>> {
        let batch = if rest.is_some() { rest.take() } else { self.next_batch()? };
        let Some(batch) = batch else { return Ok(None) };
        let rows = batch.num_rows().min(PIECE_ROWS);
        *rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        self.advance(rows)?;
        let copy = |array: &ArrayRef| match array.data_type() {
            // These are always encoded afresh.
            DataType::Dictionary(..) => Ok(array.slice(0, rows)),
            // Of one array, `concat` makes no copy.
            _ => arrow_select::concat::concat(&[&array.slice(0, rows), &array.slice(0, 0)]),
        };
        let columns = batch.columns().iter().map(copy).collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(batch.schema(), columns)?))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        (self.reader)(&mut self.watch)
    }

    fn advance(&mut self, rows: usize) -> Result<()> {
        self.rows += rows;
        self.watch.tick(self.rows)?;
        if self.cancellation.is_cancelled() { Err(sigla::Error::Cancelled.into()) } else { Ok(()) }
    }
}

fn foreign(frame: &Bound<'_, PyAny>) -> Result<(SchemaRef, Reader)> {
    if !frame.hasattr("__arrow_c_stream__")? {
        let (wanted, given) = ("a frame with __arrow_c_stream__", frame.get_type().name()?);
        let message = format!("expected {wanted}, such as Polars' or pandas', not {given}");
        return Err(PyTypeError::new_err(message).into());
    }
    let mut stream = catching(|| Ok(ArrowArrayStreamReader::from_pyarrow_bound(frame)?))?;
    let failed = |error| Error::new(Class::Data, format!("cannot read the frame: {error}"));
    Ok((stream.schema(), Box::new(move |_| stream.next().transpose().map_err(failed))))
}
