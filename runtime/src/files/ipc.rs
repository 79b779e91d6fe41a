//! Reads Arrow IPC, in its file and stream formats.
//!
//! Arrow decodes each message. Only locating the messages is done here, for what its readers lack:
//!
//! - `FileReader` and `StreamReader` allocate whatever length a file claims for a message, and all
//!   readers whatever it claims for a compressed buffer. A corrupt length aborts the process.
//! - None gives a batch's count of rows without decoding it, and a stream is read only from its
//!   start. Chunks need the count, and are decoded side by side.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_schema::SchemaRef;

use super::chunk::{Cause, Chunk, Loading, OpenFile};
use crate::exec::stretches;
use crate::table::Charge;

/// What the file format starts and ends with.
const MAGIC: &[u8] = b"ARROW1";
/// What stands before a message's length, in all but the oldest files.
const CONTINUATION: u32 = u32::MAX;
const DAMAGED: &str = "it is truncated or corrupt, or is not Arrow IPC";

pub(super) fn open<'a>(path: &'a Path, loading: &'a Loading) -> Result<OpenFile<'a>, Cause> {
    let mut source = Source::open(path, loading)?;
    let (schema, mut messages) = match *source.bytes(0..MAGIC.len() as u64)? == *MAGIC {
        true => source.list_file()?,
        false => source.list_stream()?,
    };

    let mut decoder = Decoder::new(&schema);
    let leading = messages.iter().take_while(|message| message.rows.is_none()).count();
    for dictionary in messages.drain(..leading) {
        decoder.decode(&mut source, &dictionary)?;
    }
    // Where dictionaries change between batches, the batches must be read in turn.
    let runs = match messages.iter().all(|message| message.rows.is_some()) {
        true => messages.into_iter().map(|message| vec![message]).collect(),
        false => vec![messages],
    };
    let chunks = runs.into_iter().map(|run| chunk(path, loading, decoder.clone(), run)).collect();
    Ok(OpenFile { path, schema: Arc::new(super::schema::of_file(schema.fields())), chunks })
}

fn chunk<'a>(
    path: &'a Path,
    loading: &'a Loading,
    decoder: Decoder,
    messages: Vec<Message>,
) -> Chunk<'a> {
    Chunk {
        rows: messages.iter().filter_map(|message| message.rows).sum(),
        open: Box::new(move || {
            let (mut source, mut decoder) = (Source::open(path, loading)?, decoder.clone());
            let decode = move |message| decoder.decode(&mut source, &message).transpose();
            Ok(Box::new(messages.clone().into_iter().filter_map(decode)))
        }),
    }
}

#[derive(Clone)]
struct Message {
    header: Buffer,
    body: Range<u64>,
    /// How many rows it has, if it is a record batch.
    rows: Option<usize>,
}

impl Message {
    fn header(&self) -> Result<arrow_ipc::Message<'_>, Cause> {
        arrow_ipc::root_as_message(&self.header).map_err(|_| DAMAGED.into())
    }
}

struct Source<'a> {
    file: File,
    length: u64,
    loading: &'a Loading,
}

impl<'a> Source<'a> {
    fn open(path: &Path, loading: &'a Loading) -> Result<Self, Cause> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file, loading })
    }

    /// The schema, then the dictionaries and the batches that the footer lists.
    fn list_file(&mut self) -> Result<(SchemaRef, Vec<Message>), Cause> {
        let end = self.length.checked_sub(4 + MAGIC.len() as u64).ok_or(DAMAGED)?;
        let length = read_footer_length(self.bytes(end..self.length)?[..].try_into()?);
        let start = length.ok().and_then(|length| end.checked_sub(length as u64)).ok_or(DAMAGED)?;
        let footer = self.bytes(start..end)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| DAMAGED)?;
        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let messages =
            blocks.map(|block| Ok(self.message(block.offset() as u64)?.ok_or(DAMAGED)?));
        Ok((schema(footer.schema())?, messages.collect::<Result<_, Cause>>()?))
    }

    /// The schema, then every other message.
    fn list_stream(&mut self) -> Result<(SchemaRef, Vec<Message>), Cause> {
        let first = self.message(0)?.ok_or(DAMAGED)?;
        let schema = schema(first.header()?.header_as_schema())?;
        let (mut messages, mut offset) = (Vec::new(), first.body.end);
        while offset != self.length {
            let Some(message) = self.message(offset)? else {
                if self.file.stream_position()? < self.length {
                    return Err("it has more bytes after the end of its stream".into());
                }
                break;
            };
            offset = message.body.end;
            messages.push(message);
        }
        Ok((schema, messages))
    }

    /// The message at `offset`, or none at the mark that ends a stream.
    fn message(&mut self, offset: u64) -> Result<Option<Message>, Cause> {
        let (length, start) = match self.word(offset)? {
            CONTINUATION => (self.word(offset + 4)?, offset + 8),
            length => (length, offset + 4),
        };
        if length == 0 {
            return Ok(None);
        }
        let end = start + u64::from(length);
        let bytes = self.bytes(start..end)?;
        let header = arrow_ipc::root_as_message(&bytes).map_err(|_| DAMAGED)?;
        let count = |number: i64| usize::try_from(number).map_err(|_| DAMAGED);
        let rows =
            header.header_as_record_batch().map(|batch| count(batch.length())).transpose()?;
        let body = end..end + count(header.bodyLength())? as u64;
        Ok(Some(Message { header: bytes, body, rows }))
    }

    fn word(&mut self, offset: u64) -> Result<u32, Cause> {
        Ok(u32::from_le_bytes(self.bytes(offset..offset.saturating_add(4))?[..].try_into()?))
    }

    fn length_of(&self, range: &Range<u64>) -> Result<usize, Cause> {
        match range.end <= self.length {
            true => Ok((range.end - range.start).try_into()?),
            false => Err(DAMAGED.into()),
        }
    }

    fn bytes(&mut self, range: Range<u64>) -> Result<Buffer, Cause> {
        /// How much is read between two checks for cancellation.
        const STEP: usize = 4 << 20;

        let length = self.length_of(&range)?;
        let mut bytes = MutableBuffer::with_capacity(length);
        self.file.seek(SeekFrom::Start(range.start))?;
        for step in stretches(length, STEP) {
            self.loading.control.check()?;
            bytes.resize(step.end, 0);
            self.file.read_exact(&mut bytes[step])?;
        }
        Ok(bytes.into())
    }
}

fn schema(schema: Option<arrow_ipc::Schema>) -> Result<SchemaRef, Cause> {
    let schema = schema.ok_or(DAMAGED)?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err("its byte order is not this machine's".into());
    }
    Ok(Arc::new(fb_to_schema(schema)))
}

#[derive(Clone)]
struct Decoder {
    schema: SchemaRef,
    dictionaries: HashMap<i64, ArrayRef>,
    /// For the last batch, which has no id, and for the parts of each dictionary.
    memory: HashMap<Option<i64>, Vec<Arc<Charge>>>,
}

impl Decoder {
    fn new(schema: &SchemaRef) -> Self {
        Self { schema: Arc::clone(schema), dictionaries: HashMap::new(), memory: HashMap::new() }
    }

    /// Gives a batch's rows, or takes in a dictionary.
    fn decode(
        &mut self,
        source: &mut Source,
        message: &Message,
    ) -> Result<Option<RecordBatch>, Cause> {
        let Self { schema, dictionaries, memory } = self;
        let (header, budget) = (message.header()?, &source.loading.budget);
        let (dictionary, version) = (header.header_as_dictionary_batch(), header.version());
        let batch = dictionary.map_or(header.header_as_record_batch(), |own| own.data());
        let batch = batch.ok_or(DAMAGED)?;

        let memory = memory.entry(dictionary.map(|own| own.id())).or_default();
        if !dictionary.is_some_and(|own| own.isDelta()) {
            memory.clear();
        }
        memory.push(budget.charge(source.length_of(&message.body)?)?.into());
        let body = source.bytes(message.body.clone())?;
        let expanded = expanded_bytes(batch, &body)?;
        memory.push(budget.charge(expanded)?.into());
        Vec::<u8>::new().try_reserve_exact(expanded)?;

        Ok(match dictionary {
            Some(own) => {
                read_dictionary(&body, own, schema, dictionaries, &version).map(|()| None)?
            }
            None => Some(read_record_batch(
                &body,
                batch,
                Arc::clone(schema),
                dictionaries,
                None,
                &version,
            )?),
        })
    }
}

/// A compressed buffer starts with the length that it expands to, which Arrow allocates unchecked.
fn expanded_bytes(batch: arrow_ipc::RecordBatch, body: &[u8]) -> Result<usize, Cause> {
    /// Zstandard at its best spends 4 bytes on a block of 128 KiB. LZ4 reaches 255.
    const BEST_RATIO: i64 = 32_768;

    let mut total = 0_usize;
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten();
    for buffer in buffers.filter(|buffer| buffer.length() != 0) {
        let prefix = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk);
        let claimed = i64::from_le_bytes(*prefix.ok_or(DAMAGED)?);
        if claimed > buffer.length().saturating_mul(BEST_RATIO) {
            return Err(DAMAGED.into());
        }
        total = total.saturating_add(claimed.max(0).try_into()?);
    }
    Ok(total)
}
