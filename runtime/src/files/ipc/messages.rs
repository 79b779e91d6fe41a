//! Locates the messages of an IPC file or stream.

use std::io::SeekFrom;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::MutableBuffer;
use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::read_footer_length;
use arrow_schema::SchemaRef;

use crate::exec::{Control, stretches};
use crate::files::chunk::Cause;
use crate::files::disk::{DiskFile, Seekable};

/// What the file format starts and ends with.
const MAGIC: &[u8] = b"ARROW1";
/// What stands before a message's length, in all but the oldest files.
const CONTINUATION: u32 = u32::MAX;
pub(super) const DAMAGED: &str = "it is truncated or corrupt, or is not Arrow IPC";

/// What a file has, and where.
pub(super) struct Contents {
    pub schema: SchemaRef,
    /// For each column, the dictionaries that it needs.
    pub dictionary_ids: Vec<Vec<i64>>,
    pub entries: Vec<Entry>,
}

pub(super) enum Entry {
    Dictionary { offset: u64, id: i64 },
    Batch { offset: u64, rows: usize },
}

impl Entry {
    pub fn rows(&self) -> Option<usize> {
        if let Self::Batch { rows, .. } = self { Some(*rows) } else { None }
    }
}

pub(super) struct Message {
    pub header: MutableBuffer,
    pub body: Range<u64>,
}

impl Message {
    pub fn header(&self) -> Result<arrow_ipc::Message<'_>, Cause> {
        arrow_ipc::root_as_message(&self.header).map_err(|_| DAMAGED.into())
    }

    fn entry(&self, offset: u64) -> Result<Entry, Cause> {
        let header = self.header()?;
        if let Some(dictionary) = header.header_as_dictionary_batch() {
            return Ok(Entry::Dictionary { offset, id: dictionary.id() });
        }
        let batch = header.header_as_record_batch().ok_or(DAMAGED)?;
        // With no column read, nothing else would show a count that is wrong.
        let is_borne_out = batch
            .nodes()
            .and_then(|all| all.iter().next())
            .is_none_or(|first| first.length() == batch.length());
        let rows = usize::try_from(batch.length()).ok().filter(|_| is_borne_out);
        Ok(Entry::Batch { offset, rows: rows.ok_or(DAMAGED)? })
    }
}

pub(super) struct Messages<'a> {
    file: Box<dyn Seekable>,
    length: u64,
    control: &'a Control,
}

impl<'a> Messages<'a> {
    pub fn open(file: &DiskFile, control: &'a Control) -> Result<Self, Cause> {
        Ok(Self { file: file.open()?, length: file.length(), control })
    }

    pub fn list(&mut self) -> Result<Contents, Cause> {
        match *self.bytes(0..MAGIC.len() as u64)? == *MAGIC {
            true => self.list_file(),
            false => self.list_stream(),
        }
    }

    /// The dictionaries and the batches that the footer lists.
    fn list_file(&mut self) -> Result<Contents, Cause> {
        let end = self.length.checked_sub(4 + MAGIC.len() as u64).ok_or(DAMAGED)?;
        let length = read_footer_length(self.bytes(end..self.length)?[..].try_into()?);
        let start = length.ok().and_then(|length| end.checked_sub(length as u64)).ok_or(DAMAGED)?;
        let footer = self.bytes(start..end)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| DAMAGED)?;
        let mut contents = Contents::of(footer.schema())?;
        for block in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
            let offset = block.offset() as u64;
            contents.entries.push(self.at(offset)?.ok_or(DAMAGED)?.entry(offset)?);
        }
        Ok(contents)
    }

    /// The schema, then every other message.
    fn list_stream(&mut self) -> Result<Contents, Cause> {
        let first = self.at(0)?.ok_or(DAMAGED)?;
        let (mut contents, mut offset) =
            (Contents::of(first.header()?.header_as_schema())?, first.body.end);
        while offset != self.length {
            let Some(message) = self.at(offset)? else {
                if self.file.stream_position()? < self.length {
                    return Err("it has more bytes after the end of its stream".into());
                }
                break;
            };
            contents.entries.push(message.entry(offset)?);
            offset = message.body.end;
        }
        Ok(contents)
    }

    /// The message at `offset`, or none at the mark that ends a stream.
    pub fn at(&mut self, offset: u64) -> Result<Option<Message>, Cause> {
        let (length, start) = match self.word(offset)? {
            CONTINUATION => (self.word(offset + 4)?, offset + 8),
            length => (length, offset + 4),
        };
        if length == 0 {
            return Ok(None);
        }
        let end = start + u64::from(length);
        let mut message = Message { header: self.bytes(start..end)?, body: end..end };
        message.body.end += u64::try_from(message.header()?.bodyLength()).map_err(|_| DAMAGED)?;
        if message.body.end <= self.length { Ok(Some(message)) } else { Err(DAMAGED.into()) }
    }

    fn word(&mut self, offset: u64) -> Result<u32, Cause> {
        Ok(u32::from_le_bytes(self.bytes(offset..offset.saturating_add(4))?[..].try_into()?))
    }

    fn bytes(&mut self, range: Range<u64>) -> Result<MutableBuffer, Cause> {
        let mut bytes = MutableBuffer::new(0);
        self.append(range, &mut bytes).map(|()| bytes)
    }

    pub fn append(&mut self, range: Range<u64>, bytes: &mut MutableBuffer) -> Result<(), Cause> {
        /// How much is read between two checks for cancellation.
        const STEP: usize = 4 << 20;

        if range.end > self.length {
            return Err(DAMAGED.into());
        }
        self.file.seek(SeekFrom::Start(range.start))?;
        for step in stretches((range.end - range.start).try_into()?, STEP) {
            self.control.check()?;
            let start = bytes.len();
            bytes.resize(start + step.len(), 0);
            self.file.read_exact(&mut bytes[start..])?;
        }
        Ok(())
    }
}

impl Contents {
    fn of(schema: Option<arrow_ipc::Schema>) -> Result<Self, Cause> {
        fn dictionary_ids(field: arrow_ipc::Field) -> Vec<i64> {
            let inner = field.children().into_iter().flatten().flat_map(dictionary_ids);
            inner.chain(field.dictionary().map(|own| own.id())).collect()
        }
        let schema = schema.ok_or(DAMAGED)?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err("its byte order is not this machine's".into());
        }
        Ok(Self {
            schema: Arc::new(fb_to_schema(schema)),
            dictionary_ids: schema.fields().into_iter().flatten().map(dictionary_ids).collect(),
            entries: Vec::new(),
        })
    }
}
