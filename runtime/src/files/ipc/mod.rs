//! Reads Arrow IPC, in its file and stream formats, with a split for each record batch.
//!
//! Arrow decodes each message. Only locating and reading the messages is done here, for what its
//! readers lack:
//!
//! - `FileReader` and `StreamReader` allocate whatever length a file claims for a message, and all
//!   readers whatever it claims for a compressed buffer. A corrupt length aborts the process.
//! - None gives a batch's count of rows without decoding it, and a stream is read only from its
//!   start. Splits need the count, and are decoded side by side.
//! - They read the bytes of every column, whichever are asked for.

mod body;
mod messages;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;

use self::messages::{Contents, DAMAGED, Entry, Messages};
use super::chunk::{self, BATCH_ROWS, Cause, Chunk, guarded, in_column};
use super::disk::DiskFile;
use super::validate::validate;
use crate::Result;
use crate::exec::{Control, Reservation};
use crate::source::{ColumnRequest, ScanRequest, Splits, TableSource};
use crate::vector::unshared_bytes;

struct IpcFile {
    file: DiskFile,
    contents: Contents,
    /// The SQL columns, but for strings that the file has as dictionaries.
    schema: SchemaRef,
    rows: usize,
}

pub(super) fn open(path: &Path, control: &Control) -> Result<Arc<dyn TableSource>> {
    guarded(path, || {
        let file = DiskFile::new(path, control)?;
        let contents = Messages::open(&file, control)?.list()?;
        let mut counts = contents.entries.iter().filter_map(Entry::rows);
        let rows = counts.try_fold(0, usize::checked_add).ok_or(DAMAGED)?;
        let columns = super::schema::of_file(contents.schema.fields());
        let fields =
            columns.fields().iter().zip(contents.schema.fields()).map(|(sql, own)| {
                match (sql.data_type(), own.data_type()) {
                    (DataType::Utf8View, encoded @ DataType::Dictionary(..)) => {
                        Arc::new(Field::new(sql.name(), encoded.clone(), true))
                    }
                    _ => sql.clone(),
                }
            });
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Ok(Arc::new(Arc::new(IpcFile { file, contents, schema, rows })) as _)
    })
}

impl TableSource for Arc<IpcFile> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.rows)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let columns = request.columns().iter().copied().sorted().dedup().collect();
        let scan = Arc::new(Scan { file: self.clone(), columns, request: request.clone() });
        let mut cursor = Cursor { scan, next: 0, dictionaries: Arc::default(), rest: None };
        Ok(chunk::splits(&self.file.path, self.rows, move || cursor.next()))
    }
}

struct Scan {
    file: Arc<IpcFile>,
    /// In the file's order.
    columns: Vec<usize>,
    request: ScanRequest,
}

/// The dictionaries as they stand at some place in a file.
#[derive(Clone, Default)]
struct Dictionaries {
    values: HashMap<i64, ArrayRef>,
    /// For the parts of each.
    memory: HashMap<i64, Vec<Arc<Reservation>>>,
}

/// Goes through a file's messages. It decodes the dictionaries, and leaves the batches to the splits.
struct Cursor {
    scan: Arc<Scan>,
    next: usize,
    dictionaries: Arc<Dictionaries>,
    /// The last batch, and its rows that are in no split yet.
    rest: Option<(Arc<LazyBatch>, Range<usize>)>,
}

/// A record batch that the first of its splits to need it decodes.
struct LazyBatch {
    offset: u64,
    dictionaries: Arc<Dictionaries>,
    decoded: Mutex<Option<(RecordBatch, Reservation)>>,
}

impl Cursor {
    fn next(&mut self) -> Result<Option<Chunk>, Cause> {
        let (batch, rows) = loop {
            if let Some(rest) = self.rest.take().filter(|(_, rows)| !rows.is_empty()) {
                break rest;
            }
            let Some(entry) = self.scan.file.contents.entries.get(self.next) else {
                return Ok(None);
            };
            self.next += 1;
            match *entry {
                Entry::Batch { offset, rows } => {
                    let (dictionaries, decoded) = (self.dictionaries.clone(), Mutex::default());
                    self.rest =
                        Some((Arc::new(LazyBatch { offset, dictionaries, decoded }), 0..rows));
                }
                Entry::Dictionary { offset, id } => {
                    let used = &self.scan.file.contents.dictionary_ids;
                    if self.scan.columns.iter().any(|column| used[*column].contains(&id)) {
                        self.scan.dictionary(offset, Arc::make_mut(&mut self.dictionaries))?;
                    }
                }
            }
        };
        // Even parts, so that a batch just over the limit leaves no sliver.
        let (start, count) = (rows.start, rows.len().div_ceil(rows.len().div_ceil(BATCH_ROWS)));
        self.rest = (count < rows.len()).then(|| (batch.clone(), start + count..rows.end));
        let (scan, mut memory) = (self.scan.clone(), self.scan.request.context.reservation());
        let read = move |request: &ColumnRequest<'_>| {
            let array = scan.column(&batch, request.column)?.slice(start, count);
            let name = scan.file.schema.field(request.column).name();
            validate(&array).map_err(|cause| in_column(name, cause))?;
            scan.file
                .typed(array, request.column, &mut memory)
                .map_err(|cause| in_column(name, cause))
        };
        Ok(Some(Chunk { rows: count, read: Box::new(read) }))
    }
}

impl IpcFile {
    /// An array that has its column's SQL type keeps its layout, so that strings keep their codes.
    /// One that takes much memory to convert is converted here, so that it is paid for only once.
    fn typed(
        &self,
        array: ArrayRef,
        column: usize,
        memory: &mut Reservation,
    ) -> Result<ArrayRef, Cause> {
        let wanted = sigla_planner::types::normalize(self.schema.field(column).data_type());
        let bytes = unshared_bytes(&array);
        memory.grow(bytes)?;
        match bytes == 0 && sigla_planner::types::normalize(array.data_type()) == wanted {
            true => Ok(array),
            false => super::convert::convert(&array, &wanted),
        }
    }
}

impl Scan {
    fn messages(&self) -> Result<Messages<'_>, Cause> {
        Messages::open(&self.file.file, &self.request.context.control)
    }

    fn dictionary(&self, offset: u64, known: &mut Dictionaries) -> Result<(), Cause> {
        let mut messages = self.messages()?;
        let message = messages.at(offset)?.ok_or(DAMAGED)?;
        let header = message.header()?;
        let own = header.header_as_dictionary_batch().ok_or(DAMAGED)?;
        let whole = std::iter::once(message.body.clone()).collect_vec();
        let (body, mut memory) = body::read(&mut messages, &whole, &self.request)?;
        body::reserve_expanded(own.data().ok_or(DAMAGED)?, &body, &mut memory)?;
        let parts = known.memory.entry(own.id()).or_default();
        parts.retain(|_| own.isDelta());
        parts.push(Arc::new(memory));
        let schema = &self.file.contents.schema;
        Ok(read_dictionary(&body, own, schema, &mut known.values, &header.version())?)
    }

    fn column(&self, batch: &LazyBatch, column: usize) -> Result<ArrayRef, Cause> {
        let mut decoded = batch.decoded.lock();
        let (columns, _) = match &*decoded {
            Some(decoded) => decoded,
            None => decoded.insert(self.batch(batch)?),
        };
        let unasked = |_| crate::Error::Misuse("a scan reads a column that it did not ask for");
        Ok(columns.column(self.columns.binary_search(&column).map_err(unasked)?).clone())
    }

    fn batch(&self, batch: &LazyBatch) -> Result<(RecordBatch, Reservation), Cause> {
        let (mut messages, schema) = (self.messages()?, self.file.contents.schema.clone());
        let mut message = messages.at(batch.offset)?.ok_or(DAMAGED)?;
        let ranges = body::narrow(&mut message, &schema, &self.columns)?;
        let (body, mut memory) = body::read(&mut messages, &ranges, &self.request)?;
        let header = message.header()?;
        let (own, version) = (header.header_as_record_batch().ok_or(DAMAGED)?, header.version());
        body::reserve_expanded(own, &body, &mut memory)?;
        let (dictionaries, columns) = (&batch.dictionaries.values, Some(&self.columns[..]));
        Ok((read_record_batch(&body, own, schema, dictionaries, columns, &version)?, memory))
    }
}
