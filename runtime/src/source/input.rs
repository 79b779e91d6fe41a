//! One stream of a host's batches, as a source that can be scanned once.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use futures_core::Stream;
use parking_lot::Mutex;
use sigla_planner::TableDefinition;

use super::named::definition;
use super::queue::{Queue, Receiver};
use super::sender::{QuerySlot, Sender};
use super::splits::{BatchSplits, Batches};
use super::{GlobalDictionary, IntoBatch, NamedSource, ScanRequest, Splits, TableSource, position};
use crate::exec::Query;
use crate::{Error, Result};

/// Batches that a query reads under a table's name, with nothing loaded.
///
/// A column that the schema gives as a dictionary of strings runs on codes, whether the batches
/// share one dictionary or each brings its own. A query reads an input once, so it may name it only
/// once, or share it through `WITH`.
///
/// ```
/// use std::sync::Arc;
/// use arrow_array::{DictionaryArray, RecordBatch, types::Int32Type};
/// use sigla::{Database, Input};
///
/// let cities: DictionaryArray<Int32Type> = ["Oslo", "Lima", "Oslo"].into_iter().collect();
/// let batch = RecordBatch::try_from_iter([("city", Arc::new(cities) as _)])?;
/// let visits = Input::new("visits", &batch.schema(), [batch])?;
///
/// let session = Database::new()?.session();
/// let mut cities = session.stream("SELECT DISTINCT city FROM visits", vec![visits])?;
/// assert_eq!(cities.next().unwrap()?.num_rows(), 2);
/// # Ok::<(), sigla::Error>(())
/// ```
pub struct Input {
    source: NamedSource,
    /// The same source, if it is a stream of batches.
    stream: Option<Arc<BatchStream>>,
    puller: Option<Puller>,
    query: Option<QuerySlot>,
}

struct BatchStream {
    schema: SchemaRef,
    definition: Arc<TableDefinition>,
    rows: Mutex<Option<usize>>,
    dictionaries: Mutex<Vec<Option<GlobalDictionary>>>,
    /// Gone once a scan has them.
    batches: Mutex<Option<Box<dyn Batches>>>,
}

impl Input {
    /// An input whose batches have `schema`'s columns, in any of Arrow's layouts for their types.
    ///
    /// The batches are asked for only by the thread that reads the result, which they may block. Rows
    /// that need no further input are given to that reader before the next batch is asked for.
    pub fn new(
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item: IntoBatch, IntoIter: Send + 'static>,
    ) -> Result<Self> {
        let (queue, own) = (Arc::<Queue>::default(), name.to_owned());
        let batches = Box::new(batches.into_iter().map(move |batch| named(&own, batch)));
        let input = Self::of(name, schema, Box::new(Receiver(queue.clone())))?;
        Ok(Self { puller: Some(Puller { queue, batches: Some(batches) }), ..input })
    }

    /// An input of an asynchronous stream, which any of the query's threads may poll. It must not block.
    pub fn from_stream(
        name: &str,
        schema: &Schema,
        batches: impl Stream<Item: IntoBatch> + Send + 'static,
    ) -> Result<Self> {
        Self::of(
            name,
            schema,
            Box::new(Polled { name: name.to_owned(), batches: Box::pin(batches) }),
        )
    }

    /// An input whose batches the host pushes as they come.
    pub fn pushed(name: &str, schema: &Schema) -> Result<(Self, Sender)> {
        let (queue, query) = (Arc::<Queue>::default(), QuerySlot::default());
        let input = Self::of(name, schema, Box::new(Receiver(queue.clone())))?;
        let sender = Sender::new(input.definition(), queue, query.clone());
        Ok((Self { query: Some(query), ..input }, sender))
    }

    /// An input that reads a source, which gives its own estimates and dictionaries.
    pub fn from_source(name: &str, source: Arc<dyn TableSource>) -> Result<Self> {
        let source = NamedSource::new(name, source)?;
        Ok(Self { source, stream: None, puller: None, query: None })
    }

    fn of(name: &str, schema: &Schema, batches: Box<dyn Batches>) -> Result<Self> {
        let definition = definition(name, schema)?;
        let stream = Arc::new(BatchStream {
            schema: Arc::new(schema.clone()),
            definition: definition.clone(),
            rows: Mutex::default(),
            dictionaries: Mutex::new(vec![None; schema.fields().len()]),
            batches: Mutex::new(Some(batches)),
        });
        let source = NamedSource { definition, source: stream.clone() };
        Ok(Self { source, stream: Some(stream), puller: None, query: None })
    }

    /// About how many rows the batches have, for the join order and the choice of kernels. The
    /// default is ten million.
    pub fn estimated_rows(self, rows: u64) -> Self {
        self.stream.as_ref().inspect(|it| *it.rows.lock() = usize::try_from(rows).ok());
        self
    }

    /// Declares every string that a column will have; any other fails the query.
    ///
    /// If `values` are sorted and distinct, batches whose dictionary is this very array have their
    /// keys used as codes. Other batches are translated.
    pub fn global_dictionary(self, column: &str, values: ArrayRef) -> Result<Self> {
        self.dictionary_column(column, values.data_type())?;
        self.with_dictionary(column, &GlobalDictionary::new(values)?)
    }

    /// [`global_dictionary`](Self::global_dictionary), with one that is already sorted for another
    /// query.
    pub fn with_dictionary(self, column: &str, dictionary: &GlobalDictionary) -> Result<Self> {
        let (stream, position) =
            self.dictionary_column(column, dictionary.domain.dictionary.data_type())?;
        stream.dictionaries.lock()[position] = Some(dictionary.clone());
        Ok(self)
    }

    fn dictionary_column(&self, column: &str, given: &DataType) -> Result<(&BatchStream, usize)> {
        let stream = self.stream.as_deref();
        let stream = stream.ok_or(Error::Misuse("a source gives its own dictionaries"))?;
        let position = position(&stream.schema, column)?;
        match stream.schema.field(position).data_type() {
            DataType::Dictionary(_, values) if values.is_string() && given.is_string() => {
                Ok((stream, position))
            }
            _ => Err(Error::bind(format!(
                "column \"{column}\" must be a dictionary array, and its dictionary must hold strings"
            ))),
        }
    }

    /// The table that the plan builder scans to read this input.
    pub fn definition(&self) -> Arc<TableDefinition> {
        self.source.definition.clone()
    }

    pub(crate) fn source(&self) -> &NamedSource {
        &self.source
    }

    /// Hands the input to the query that reads it, and gives what that query's reader has to pull.
    pub(crate) fn attach(self, query: &Arc<Query>) -> Option<Puller> {
        self.query.inspect(|slot| _ = slot.set(Arc::downgrade(query)));
        self.puller
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("definition", &self.source.definition).finish_non_exhaustive()
    }
}

fn named(name: &str, batch: impl IntoBatch) -> Result<RecordBatch> {
    batch.into_batch().map_err(|error| {
        let source = if let Error::Arrow(error) = error {
            error
        } else {
            ArrowError::ExternalError(error.into())
        };
        Error::Input { name: name.to_owned(), source }
    })
}

impl TableSource for BatchStream {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> Option<usize> {
        *self.rows.lock()
    }

    fn dictionary(&self, column: usize) -> Result<Option<GlobalDictionary>> {
        Ok(self.dictionaries.lock().get(column).cloned().flatten())
    }

    fn can_rescan(&self) -> bool {
        false
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let name = &self.definition.name;
        let again = || {
            Error::bind(format!(
                "input \"{name}\" can be read only once, but the query reads it twice"
            ))
        };
        let mut batches = self.batches.lock().take().ok_or_else(again)?;
        batches.start(request);
        Ok(Box::new(BatchSplits::new(Some(self.definition.clone()), batches)))
    }
}

struct Polled<S> {
    name: String,
    batches: Pin<Box<S>>,
}

impl<S: Stream<Item: IntoBatch> + Send> Batches for Polled<S> {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        self.batches
            .as_mut()
            .poll_next(cx)
            .map(|batch| batch.map(|batch| named(&self.name, batch)).transpose())
    }
}

/// An iterator that may block, and the queue that the reader of the result fills from it.
pub(crate) struct Puller {
    queue: Arc<Queue>,
    batches: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
}

impl Puller {
    /// Pulls one batch if the query has a use for it, and says whether it did. Otherwise `waker` hears
    /// when that may have changed. The query `is_idle` if it can give no more without input.
    pub fn pull(&mut self, is_idle: bool, waker: &Waker, before_blocking: impl FnOnce()) -> bool {
        let Some(batches) = &mut self.batches else { return false };
        let is_wanted = self.queue.produce(|queue| {
            let is_wanted = match &queue.scan {
                // Reading ahead starts small, so that the work starts soon.
                Some(scan) if !scan.is_streamed && scan.context.threads() > 1 => {
                    queue.is_starved() || queue.taken > 0 && queue.has_room(queue.taken)
                }
                _ => is_idle && queue.is_starved(),
            };
            if !is_wanted {
                queue.wait(waker);
            }
            is_wanted
        });
        if is_wanted {
            before_blocking();
            let next = catch_unwind(AssertUnwindSafe(|| batches.next()));
            let next = next.unwrap_or_else(|panic| Some(Err(Error::panicked(&*panic))));
            self.batches.take_if(|_| !matches!(next, Some(Ok(_))));
            self.queue.produce(|queue| match next {
                Some(Ok(batch)) => queue.push(batch),
                end => queue.end(end.and_then(Result::err)),
            });
        }
        is_wanted
    }
}
