//! A statement's result: the batches that have been computed, and the stream of the rest.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyTuple};
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use sigla::arrow_array::{RecordBatch, RecordBatchIterator};
use sigla::arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use sigla::planner::types;
use sigla::{Cancellation, Outcome, ResultStream};

use crate::connection::Frames;
use crate::duration::to_durations;
use crate::error::{Class, Error, Failure, Result, catching};
use crate::fork::ProcessLocal;
use crate::frame::Reader;
use crate::to_python;
use crate::watch::{TICK, Watch};

/// The rows that have not been fetched yet.
#[pyclass(frozen, module = "sigla._native")]
pub struct Rows {
    schema: SchemaRef,
    /// How many rows a write changed.
    #[pyo3(get)]
    changed: Option<usize>,
    shows_progress: bool,
    shared: Arc<ProcessLocal<Shared>>,
}

/// What a result shares with the streams that read it.
struct Shared {
    /// A reader holds this while the query runs. It is reentrant so that a signal's handler, which runs
    /// on that reader's thread, is refused rather than deadlocked.
    state: ReentrantMutex<RefCell<State>>,
    /// These two let `close` work without the lock.
    cancellation: Arc<Cancellation>,
    is_closed: AtomicBool,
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
                state.rest = Rest::Running { stream, _frames: frames };
                (schema, None)
            }
        };
        let state = ReentrantMutex::new(RefCell::new(state));
        let shared = Shared { state, cancellation, is_closed: AtomicBool::new(false) };
        Self { schema, changed, shows_progress, shared: Arc::new(ProcessLocal::new(shared)) }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Takes the rows that are left, a batch at a time.
    pub fn reader(&self) -> Result<Reader> {
        self.shared.get()?.with(&mut Watch::new(false), |state, _| state.check_not_spent())?;
        let shared = self.shared.clone();
        Ok(Box::new(move |watch| shared.get()?.with(watch, State::take_batch)))
    }

    /// Gives `work` the state, with `count` rows ready if there are that many.
    fn ready<T: Send>(
        &self,
        count: usize,
        work: impl FnOnce(&mut State) -> Result<T> + Send,
    ) -> Result<T> {
        self.shared.get()?.with(&mut Watch::new(self.shows_progress), |state, watch| {
            if state.ready_rows < count {
                watch.detached(|watch| state.fill(count, watch))?;
            }
            work(state)
        })
    }

    /// The rows that are left, without taking them.
    fn all(&self) -> Result<Vec<RecordBatch>> {
        self.ready(usize::MAX, |state| {
            state.check_not_spent()?;
            Ok(state.ready.iter().cloned().collect())
        })
    }
}

fn capsule<'py>(
    py: Python<'py>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> Result<Bound<'py, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    Ok(PyCapsule::new_with_value(py, stream, c"arrow_array_stream")?)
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
    fn fetch(&self, count: Option<usize>) -> Result<Py<PyList>> {
        let count = count.unwrap_or(usize::MAX);
        self.ready(count, |state| Python::attach(|py| state.take_tuples(py, count)))
    }

    /// The next `count` rows as text, without taking them.
    fn preview(&self, count: usize) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in self.ready(count, |state| Ok(Vec::from_iter(state.head(count))))? {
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
    fn counts(&self) -> Result<(usize, Option<usize>)> {
        self.ready(0, |state| {
            Ok((state.fetched, matches!(state.rest, Rest::Ended).then_some(state.ready_rows)))
        })
    }

    /// Runs the query to its end, and keeps the rows.
    fn finish(&self) -> Result<()> {
        self.ready(usize::MAX, |_| Ok(()))
    }

    /// A C stream of the rows that are left, which takes none of them.
    fn share<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        capsule(py, self.schema(), self.all()?.into_iter().map(Ok))
    }

    /// Like `share`, for Polars and pandas: with these names, and with durations for intervals.
    fn share_as_frame<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
    ) -> Result<Bound<'py, PyCapsule>> {
        let (batches, mut fields, mut columns) = (self.all()?, Vec::new(), Vec::new());
        for (index, (field, name)) in self.schema.fields().iter().zip(names).enumerate() {
            let chunks = Vec::from_iter(batches.iter().map(|batch| batch.column(index).clone()));
            let durations = (*field.data_type() == types::INTERVAL).then(|| to_durations(&chunks));
            let (data_type, chunks) =
                durations.flatten().unwrap_or((field.data_type().clone(), chunks));
            fields.push(Field::clone(field).with_name(name).with_data_type(data_type));
            columns.push(chunks);
        }
        let schema = Arc::new(Schema::new(fields));
        let batch = |index: usize| {
            RecordBatch::try_new(
                schema.clone(),
                columns.iter().map(|it| it[index].clone()).collect(),
            )
        };
        capsule(py, schema.clone(), Vec::from_iter((0..batches.len()).map(batch)).into_iter())
    }

    /// A C stream that takes the rows as it is read. Some readers open one just for its schema.
    fn stream<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let (mut reader, mut watch) = (self.reader()?, Watch::new(false));
        let next = move || catching(|| reader(&mut watch)).map_err(across_c).transpose();
        capsule(py, self.schema(), std::iter::from_fn(next))
    }

    /// Stops the query, and frees its rows. It does not wait for a reader, which frees them as it ends.
    fn close(&self) -> Result<()> {
        let shared = self.shared.get()?;
        shared.is_closed.store(true, Relaxed);
        shared.cancellation.cancel();
        if let Some(lock) = shared.state.try_lock()
            && let Ok(mut state) = lock.try_borrow_mut()
        {
            shared.free_if_closed(&mut state);
        }
        Ok(())
    }
}

impl Shared {
    /// Does `work` under the lock. Ctrl-C stops the wait for that.
    fn with<T: Send>(
        &self,
        watch: &mut Watch,
        work: impl FnOnce(&mut State, &mut Watch) -> Result<T> + Send,
    ) -> Result<T> {
        let run = |state: &RefCell<State>, watch: &mut Watch| {
            let busy =
                |_| Error::new(Class::Interface, "this thread is already reading the result");
            let mut state = state.try_borrow_mut().map_err(busy)?;
            self.free_if_closed(&mut state);
            let outcome = work(&mut state, watch);
            self.free_if_closed(&mut state);
            outcome
        };
        if let Some(state) = self.state.try_lock() {
            return run(&state, watch);
        }
        watch.detached(|watch| {
            loop {
                match self.state.try_lock_for(TICK) {
                    Some(state) => return run(&state, watch),
                    None => watch.tick(0)?,
                }
            }
        })
    }

    fn free_if_closed(&self, state: &mut State) {
        if self.is_closed.load(Relaxed) {
            state.fail(&Error::new(Class::Interface, "the result is closed"));
        }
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

    fn fail(&mut self, error: &Error) {
        (self.ready, self.ready_rows) = (VecDeque::new(), 0);
        self.rest = Rest::Failed(error.failure());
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
                    self.fail(&error);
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

    fn take_tuples(&mut self, py: Python<'_>, count: usize) -> Result<Py<PyList>> {
        let rows = PyList::empty(py);
        for batch in self.head(count) {
            py.check_signals()?;
            let columns = batch.columns().iter().map(|it| catching(|| to_python::array(py, it)));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                rows.append(PyTuple::new(py, columns.iter().map(|values| &values[row]))?)?;
            }
        }
        self.skip(rows.len());
        Ok(rows.unbind())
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
