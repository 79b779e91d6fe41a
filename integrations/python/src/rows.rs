//! A statement's result: the batches that have been computed, and the stream of the rest.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyCapsule, PyList, PyTuple};
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use sigla::arrow_array::{RecordBatch, RecordBatchIterator};
use sigla::arrow_schema::{ArrowError, DataType, SchemaRef};
use sigla::planner::types;
use sigla::{Cancellation, Outcome, ResultStream};

use crate::connection::Frames;
use crate::error::{Class, Error, Failure, Result, catching};
use crate::fork::ProcessLocal;
use crate::frame::Reader;
use crate::to_python;
use crate::watch::Watch;

/// The rows that have not been fetched yet.
#[pyclass(frozen, module = "sigla._native")]
pub struct Rows {
    schema: SchemaRef,
    /// How many rows a write changed.
    #[pyo3(get)]
    changed: Option<usize>,
    shows_progress: bool,
    state: Arc<ProcessLocal<Mutex<State>>>,
}

struct State {
    /// None is empty.
    ready: VecDeque<RecordBatch>,
    ready_rows: usize,
    fetched: usize,
    rest: Rest,
}

enum Rest {
    Running {
        stream: ResultStream,
        /// Dropping the stream waits for the pool's threads, perhaps with the GIL held. Freeing a
        /// frame may need the GIL, so those threads must not be the last to hold one.
        _frames: Frames,
        _cancellation: Arc<Cancellation>,
    },
    Ended,
    /// Kept, so that a later read cannot take part of the result for all of it.
    Failed(Failure),
}

impl Rows {
    pub fn new(
        outcome: Outcome,
        frames: Frames,
        cancellation: Arc<Cancellation>,
        shows_progress: bool,
    ) -> Self {
        let mut state =
            State { ready: VecDeque::new(), ready_rows: 0, fetched: 0, rest: Rest::Ended };
        let (schema, changed) = match outcome {
            Outcome::Whole(result) => {
                result.batches.into_iter().for_each(|batch| state.push(batch));
                (result.schema, result.rows_changed)
            }
            Outcome::Stream(stream) => {
                let schema = stream.schema();
                state.rest = Rest::Running { stream, _frames: frames, _cancellation: cancellation };
                (schema, None)
            }
        };
        let state = Arc::new(ProcessLocal::new(Mutex::new(state)));
        Self { schema, changed, shows_progress, state }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Takes the rows that are left, a batch at a time.
    pub fn reader(&self, py: Python<'_>) -> Result<Reader> {
        self.ready(py, 0)?.check_not_spent()?;
        let shared = self.state.clone();
        Ok(Box::new(move |watch| {
            shared.get()?.lock().unwrap_or_else(PoisonError::into_inner).take_batch(watch)
        }))
    }

    /// The state, with `count` rows ready if there are that many.
    fn ready(&self, py: Python<'_>, count: usize) -> Result<MutexGuard<'_, State>> {
        let locked = self.state.get()?.lock_py_attached(py);
        let mut guard = locked.unwrap_or_else(PoisonError::into_inner);
        if guard.ready_rows < count {
            let state = &mut *guard;
            py.detach(|| state.fill(count, &mut Watch::new(self.shows_progress)))?;
        }
        Ok(guard)
    }

    fn capsule<'py>(
        &self,
        py: Python<'py>,
        batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
    ) -> Result<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        Ok(PyCapsule::new_with_value(py, stream, c"arrow_array_stream")?)
    }
}

#[pymethods]
impl Rows {
    /// Each column's name and SQL type, and whether that is a number.
    fn columns(&self) -> Vec<(String, String, bool)> {
        let columns = self.schema.fields().iter().map(|field| {
            let data_type = types::normalize(field.data_type());
            (field.name().clone(), types::name(&data_type).to_string(), data_type.is_numeric())
        });
        columns.collect()
    }

    /// Takes the next `count` rows, or all, as tuples. If one cannot be converted, none is taken.
    fn fetch<'py>(&self, py: Python<'py>, count: Option<usize>) -> Result<Bound<'py, PyList>> {
        let (count, rows) = (count.unwrap_or(usize::MAX), PyList::empty(py));
        let mut state = self.ready(py, count)?;
        for batch in state.head(count) {
            py.check_signals()?;
            let columns = batch.columns().iter().map(|it| catching(|| to_python::array(py, it)));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                rows.append(PyTuple::new(py, columns.iter().map(|values| &values[row]))?)?;
            }
        }
        state.skip(rows.len());
        Ok(rows)
    }

    /// The next `count` rows as text, without taking them.
    fn preview(&self, py: Python<'_>, count: usize) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in self.ready(py, count)?.head(count) {
            let first = rows.len();
            rows.resize(first + batch.num_rows(), Vec::new());
            for column in batch.columns() {
                let texts = catching(|| Ok(types::cast(column, &DataType::Utf8View)?))?;
                for (row, text) in rows[first..].iter_mut().zip(texts.as_string_view()) {
                    row.push(text.map(str::to_owned));
                }
            }
        }
        Ok(rows)
    }

    /// How many rows have been fetched, and how many are left if that is known.
    fn counts(&self, py: Python<'_>) -> Result<(usize, Option<usize>)> {
        let state = self.ready(py, 0)?;
        Ok((state.fetched, matches!(state.rest, Rest::Ended).then_some(state.ready_rows)))
    }

    /// Runs the query to its end, and keeps the rows.
    fn finish(&self, py: Python<'_>) -> Result<()> {
        self.ready(py, usize::MAX).map(drop)
    }

    /// A C stream of the rows that are left, which takes none of them.
    fn share<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let state = self.ready(py, usize::MAX)?;
        state.check_not_spent()?;
        self.capsule(py, state.ready.clone().into_iter().map(Ok))
    }

    /// A C stream that takes the rows as it is read. Some readers open one just for its schema.
    fn stream<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let (mut reader, mut watch) = (self.reader(py)?, Watch::new(false));
        let next = move || catching(|| reader(&mut watch)).map_err(across_c).transpose();
        self.capsule(py, std::iter::from_fn(next))
    }

    /// Stops the query, and frees its rows.
    fn close(&self, py: Python<'_>) -> Result<()> {
        let mut state = self.ready(py, 0)?;
        (state.ready, state.ready_rows) = (VecDeque::new(), 0);
        state.rest = Rest::Failed(Error::new(Class::Interface, "the result is closed").failure());
        Ok(())
    }
}

/// Only a message crosses the C interface, and Arrow aborts on a NUL in it.
fn across_c(error: Error) -> ArrowError {
    ArrowError::ExternalError(error.failure().message.replace('\0', "\\0").into())
}

impl State {
    fn push(&mut self, batch: RecordBatch) {
        self.ready_rows += batch.num_rows();
        self.ready.extend((batch.num_rows() > 0).then_some(batch));
    }

    fn fill(&mut self, count: usize, watch: &mut Watch) -> Result<()> {
        while self.ready_rows < count {
            let stream = match &mut self.rest {
                Rest::Running { stream, .. } => stream,
                Rest::Ended => break,
                Rest::Failed(failure) => return Err(Error::Own(failure.clone())),
            };
            match catching(|| watch.next(stream, self.ready_rows)) {
                Ok(Some(batch)) => self.push(batch),
                Ok(None) => self.rest = Rest::Ended,
                Err(error) => {
                    (self.ready, self.ready_rows) = (VecDeque::new(), 0);
                    self.rest = Rest::Failed(error.failure());
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// The first `count` rows that are ready.
    fn head(&self, mut count: usize) -> impl Iterator<Item = RecordBatch> {
        self.ready.iter().map_while(move |batch| {
            let rows = batch.num_rows().min(count);
            count -= rows;
            (rows > 0).then(|| batch.slice(0, rows))
        })
    }

    fn skip(&mut self, mut count: usize) {
        (self.ready_rows, self.fetched) = (self.ready_rows - count, self.fetched + count);
        while count > 0
            && let Some(batch) = self.ready.pop_front()
        {
            if count < batch.num_rows() {
                self.ready.push_front(batch.slice(count, batch.num_rows() - count));
            }
            count = count.saturating_sub(batch.num_rows());
        }
    }

    fn take_batch(&mut self, watch: &mut Watch) -> Result<Option<RecordBatch>> {
        self.fill(1, watch)?;
        let batch = self.ready.front().cloned();
        self.skip(batch.as_ref().map_or(0, RecordBatch::num_rows));
        Ok(batch)
    }

    /// A frame of no rows would pass for the query's answer.
    fn check_not_spent(&self) -> Result<()> {
        match &self.rest {
            Rest::Ended if self.ready_rows == 0 && self.fetched > 0 => {
                let message = "the result's rows have all been fetched; run the query again";
                Err(Error::new(Class::Interface, message))
            }
            Rest::Failed(failure) => Err(Error::Own(failure.clone())),
            _ => Ok(()),
        }
    }
}
