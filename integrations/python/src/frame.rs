//! Batches from a result, from pyarrow, or from anything that has `__arrow_c_stream__`.

use std::sync::Arc;

use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use sigla::Cancellation;
use sigla::arrow_array::ffi_stream::ArrowArrayStreamReader;
use sigla::arrow_array::{RecordBatch, RecordBatchReader};
use sigla::arrow_schema::{DataType, Schema, SchemaRef};
use sigla::planner::types::{to_intervals, with_intervals};
use sigla::planner::{TableDefinition, types};

use crate::error::{Class, Error, Result, catching};
use crate::rows::Rows;
use crate::watch::Watch;

/// A table is given this many rows at a time, so that Ctrl-C is seen within one long batch.
const PIECE_ROWS: usize = 1 << 16;

/// Gives the next batch. It is called without the GIL.
pub type Reader = Box<dyn FnMut(&mut Watch) -> Result<Option<RecordBatch>> + Send>;

pub type Batches<'a> = &'a mut dyn Iterator<Item = sigla::Result<RecordBatch>>;

/// One pass over a frame. It stays on the calling thread, which a Python generator may depend on.
pub struct Frame {
    given: SchemaRef,
    /// The columns that the batches are for.
    wanted: SchemaRef,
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
        // Through the C interface, errors and Ctrl-C would lose their classes.
        let (given, reader) = if let Ok(rows) = frame.cast::<Rows>() {
            (rows.get().schema(), rows.get().reader()?)
        } else if frame.get_type().name()? == "PyArrowBatches" {
            of_pyarrow(frame)?
        } else {
            of_c_stream(frame)?
        };
        let wanted = with_intervals(&given);
        Ok(Self { given, wanted, reader, watch, cancellation, rows: 0 })
    }

    pub fn schema(&self) -> SchemaRef {
        self.wanted.clone()
    }

    /// Adds the rows to a table. A stream can be read only once, so its columns are checked first.
    pub fn append_to(
        mut self,
        table: &TableDefinition,
        append: impl Fn(Batches<'_>) -> sigla::Result<usize>,
    ) -> Result<usize> {
        self.wanted = table.schema.clone();
        let empty = to_intervals(RecordBatch::new_empty(self.given.clone()), &self.wanted)?;
        append(&mut std::iter::once(Ok(empty.clone())))?;
        check_types(table, &empty.schema())?;
        self.write_to(append)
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

    /// Gives `write` the batches. If the frame fails, that is the error.
    pub fn write_to<T>(mut self, write: impl FnOnce(Batches<'_>) -> sigla::Result<T>) -> Result<T> {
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
        Ok(Some(batch.slice(0, rows)))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = (self.reader)(&mut self.watch)?;
        Ok(batch.map(|batch| to_intervals(batch, &self.wanted)).transpose()?)
    }

    fn advance(&mut self, rows: usize) -> Result<()> {
        self.rows += rows;
        self.watch.tick(self.rows)?;
        if self.cancellation.is_cancelled() { Err(sigla::Error::Cancelled.into()) } else { Ok(()) }
    }
}

/// A table checks the types only of a batch that has rows.
fn check_types(table: &TableDefinition, given: &Schema) -> Result<()> {
    for (given, field) in given.fields().iter().zip(table.schema.fields()) {
        let given = types::normalize(given.data_type());
        if given != DataType::Null && given != *field.data_type() {
            let (name, wanted) = (field.name(), types::name(field.data_type()));
            let column = format!("column \"{name}\" of table \"{}\" is {wanted}", table.name);
            let message = format!("{column}, but the frame gives it {}", types::name(&given));
            return Err(Error::new(Class::Programming, message));
        }
    }
    Ok(())
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(Class::Data, format!("cannot read the frame: {cause}"))
}

/// Reads a `sigla._frames.PyArrowBatches`.
fn of_pyarrow(frame: &Bound<'_, PyAny>) -> Result<(SchemaRef, Reader)> {
    let schema = Schema::from_pyarrow_bound(&frame.getattr("schema")?)?;
    let batches = frame.getattr("batches")?.try_iter()?.unbind();
    let next = move |py: Python<'_>| {
        let batch = batches.bind(py).clone().next();
        let batch = batch.map(|batch| RecordBatch::from_pyarrow_bound(&batch?)).transpose();
        batch.map_err(|error| match error.is_instance_of::<PyException>(py) {
            true => unreadable(error),
            false => error.into(),
        })
    };
    let exiting = || Err(sigla::Error::Cancelled.into());
    Ok((schema.into(), Box::new(move |_| Python::try_attach(&next).unwrap_or_else(exiting))))
}

fn of_c_stream(frame: &Bound<'_, PyAny>) -> Result<(SchemaRef, Reader)> {
    if !frame.hasattr("__arrow_c_stream__")? {
        let (wanted, given) = ("a frame with __arrow_c_stream__", frame.get_type().name()?);
        let message = format!("expected {wanted}, such as Polars' or pandas', not {given}");
        return Err(PyTypeError::new_err(message).into());
    }
    let mut stream = catching(|| Ok(ArrowArrayStreamReader::from_pyarrow_bound(frame)?))?;
    let schema = stream.schema();
    let next = move |_: &mut Watch| {
        catching(|| stream.next().transpose().map_err(unreadable)).map_err(|error| {
            // Arrow's import applies a nested struct's offset twice, and panics.
            match error.failure().message.contains("end <= self.len()") {
                true => unreadable("it is a slice of nested structs; pass pyarrow.table(frame)"),
                false => error,
            }
        })
    };
    Ok((schema, Box::new(next)))
}
