//! Where a Parquet file's bytes come from.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Error;
use crate::exec::Reservation;
use crate::files::chunk::Cause;
use crate::files::disk::DiskFile;

/// Bytes that are on their way. Any of a query's threads may poll it.
pub type PendingBytes = Pin<Box<dyn Future<Output = io::Result<Bytes>> + Send>>;

/// One version of a file, in a host's object store or cache.
pub trait RangeReader: Send + Sync {
    /// How many bytes the file has.
    fn size(&self) -> u64;

    /// Just these bytes, which lie within the file, or an error if the file has changed. Only a
    /// read of a local file may block.
    fn read(&self, range: Range<u64>) -> PendingBytes;

    /// Hears which column chunks a job may soon read from, so that it can fetch ahead and join ranges.
    fn prefetch(&self, _ranges: &[Range<u64>]) {}
}

impl RangeReader for DiskFile {
    fn size(&self) -> u64 {
        self.length()
    }

    fn read(&self, range: Range<u64>) -> PendingBytes {
        Box::pin(std::future::ready(self.read_range(range).map(Bytes::from)))
    }
}

/// [`RangeReader::read`], for a range that a damaged file may have given.
pub(super) fn read(reader: &dyn RangeReader, range: Range<u64>) -> PendingBytes {
    if range.start > range.end || range.end > reader.size() {
        return Box::pin(std::future::ready(Err(io::Error::other(super::footer::DAMAGED))));
    }
    let (len, bytes) = (range.end - range.start, reader.read(range));
    Box::pin(async move {
        let bytes = bytes.await?;
        match bytes.len() as u64 {
            given if given == len => Ok(bytes),
            given => Err(io::Error::other(format!("a read of {len} bytes gave {given}"))),
        }
    })
}

/// Some parts of a file that are in memory, for the parquet crate's readers.
#[derive(Clone)]
pub(super) struct Fetched {
    /// Each with the position of its first byte.
    pub parts: Vec<(u64, Bytes)>,
    state: Arc<Mutex<State>>,
}

struct State {
    asked: Range<u64>,
    /// The sizes in the last header.
    page: Option<(usize, usize)>,
    /// For the largest page so far, which is asked for before it is decompressed.
    memory: Reservation,
    refusal: Option<Error>,
}

/// A reader holds a dictionary, the page that it decodes, and what it makes of them.
const PAGES_HELD: usize = 3;
/// This much of a column counts among the few batches that a thread has in hand.
pub(super) const UNCOUNTED_BYTES: usize = 4 << 20;

impl Fetched {
    pub fn new(memory: Reservation) -> Self {
        let state = State { asked: 0..0, page: None, memory, refusal: None };
        Self { parts: Vec::new(), state: Arc::new(Mutex::new(state)) }
    }

    /// The range that was last asked for. That of a page's header is empty, as its end is not known.
    pub fn asked(&self) -> Range<u64> {
        self.state.lock().asked.clone()
    }

    /// Why a reader failed, which it may have put in its own words.
    pub fn cause(&self, error: impl Into<Cause>) -> Cause {
        self.state.lock().refusal.take().map_or_else(|| error.into(), Into::into)
    }

    fn from(&self, range: Range<u64>) -> Result<Bytes, ParquetError> {
        self.state.lock().asked = range.clone();
        let holds = |(start, bytes): &&(u64, Bytes)| {
            *start <= range.start && range.end <= start + bytes.len() as u64
        };
        let parts = self.parts.iter().filter(holds);
        let rests = parts.map(|(start, bytes)| bytes.slice((range.start - start) as usize..));
        let outside = || ParquetError::General("a page lies outside its column".into());
        rests.max_by_key(Bytes::len).ok_or_else(outside)
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.parts.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let bytes = self.from(start..start)?;
        if let Some(sizes) = super::footer::page_sizes(&bytes) {
            self.state.lock().page = Some(sizes);
        }
        Ok(bytes.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.from(start..start.saturating_add(length as u64))?.slice(..length);
        let State { page, memory, refusal, .. } = &mut *self.state.lock();
        let size = page.filter(|(_, stored)| *stored == length).map_or(0, |(size, _)| size);
        let needed = size.saturating_mul(PAGES_HELD).saturating_sub(UNCOUNTED_BYTES);
        *refusal = memory.resize(needed.max(memory.bytes())).err();
        refusal.as_ref().map_or(Ok(bytes), |error| Err(ParquetError::General(error.to_string())))
    }
}
