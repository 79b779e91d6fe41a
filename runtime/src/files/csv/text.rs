//! A file's text as a stream of UTF-8, whatever its compression and its encoding are.

use std::io::{self, BufRead, BufReader, Read, SeekFrom};

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8};

use super::options::Names;
use crate::LoadError;
use crate::files::compression::Compression;
use crate::files::disk::DiskFile;

const BUFFER_BYTES: usize = 1 << 16;

pub(super) type Stream = Box<dyn Read + Send>;

/// Offsets count the bytes of its UTF-8 form, after any byte order mark.
pub(super) struct Text {
    pub file: DiskFile,
    compression: Option<Compression>,
    encoding: &'static Encoding,
    mark_bytes: u64,
}

impl Text {
    /// A byte order mark overrides the encoding that `label` names, which is UTF-8 by default.
    pub fn new(file: DiskFile, label: Option<&str>) -> Result<Self, LoadError> {
        let mut text = Self { file, compression: None, encoding: UTF_8, mark_bytes: 0 };
        let mut start = text.first_bytes()?;
        text.compression = match start[..] {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            // The second is a frame that holds no data, such as `pzstd` starts with.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
            _ => None,
        };
        if text.compression.is_some() {
            start = text.first_bytes()?;
        }
        let label = label.unwrap_or("utf-8");
        let named = Encoding::for_label(label.as_bytes()).ok_or_else(|| {
            text.failed(format!("unknown encoding {label:?}")).settled_by(&["encoding"])
        })?;
        let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((named, 0));
        Ok(Self { encoding, mark_bytes: mark_bytes as u64, ..text })
    }

    fn first_bytes(&self) -> Result<Vec<u8>, LoadError> {
        let mut start = Vec::new();
        self.read(&mut self.open_at(0)?, 4, &mut start).map(|_| start)
    }

    /// Whether the text is the file's own bytes, so that any part of it can be read at once.
    pub fn is_seekable(&self) -> bool {
        self.compression.is_none() && self.encoding == UTF_8
    }

    pub fn open_at(&self, offset: u64) -> Result<Stream, LoadError> {
        let open = || -> io::Result<Stream> {
            let mut file = self.file.open()?;
            if self.is_seekable() {
                file.seek(SeekFrom::Start(self.mark_bytes + offset))?;
                return Ok(file);
            }
            let file = BufReader::with_capacity(BUFFER_BYTES, file);
            let mut stream: Stream = match self.compression {
                None => Box::new(file),
                Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
                Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(file)?),
            };
            skip(&mut stream, self.mark_bytes)?;
            if self.encoding != UTF_8 {
                stream = Box::new(BufReader::new(Transcoder {
                    bytes: BufReader::with_capacity(BUFFER_BYTES, stream),
                    decoder: Some(self.encoding.new_decoder_without_bom_handling()),
                }));
            }
            skip(&mut stream, offset).map(|()| stream)
        };
        open().map_err(|error| self.unreadable(error))
    }

    /// Appends `count` bytes of one of its streams, or all that are left. Says how many those were.
    pub fn read(
        &self,
        stream: &mut Stream,
        count: usize,
        bytes: &mut Vec<u8>,
    ) -> Result<usize, LoadError> {
        bytes.try_reserve_exact(count).map_err(|error| self.failed(error))?;
        stream.take(count as u64).read_to_end(bytes).map_err(|error| self.unreadable(error))
    }

    fn unreadable(&self, error: io::Error) -> LoadError {
        match error.get_ref().is_some_and(|inner| inner.is::<Malformed>()) {
            true => self.malformed(),
            false => self.failed(error),
        }
    }

    pub fn malformed(&self) -> LoadError {
        self.failed(format!("it is not {} text", self.encoding.name())).settled_by(&["encoding"])
    }

    pub fn failed(&self, cause: impl std::fmt::Display) -> LoadError {
        LoadError::new(&self.file.path, cause)
    }

    /// An error in the line that has the byte at `offset`, which these options may settle.
    pub fn error(&self, offset: u64, cause: &str, options: Names) -> LoadError {
        match self.line(offset) {
            Ok(line) => self.failed(format!("line {line}: {cause}")).settled_by(options),
            Err(unreadable) => unreadable,
        }
    }

    /// Only errors need it, so the text is read again.
    pub fn line(&self, offset: u64) -> Result<usize, LoadError> {
        let mut stream: Stream = Box::new(self.open_at(0)?.take(offset));
        let (mut line, mut bytes, mut last) = (1, Vec::new(), 0);
        while self.read(&mut stream, BUFFER_BYTES, &mut bytes)? > 0 {
            for byte in bytes.drain(..) {
                line += usize::from(byte == b'\r' || (byte == b'\n' && last != b'\r'));
                last = byte;
            }
        }
        Ok(line)
    }
}

fn skip(stream: &mut Stream, count: u64) -> io::Result<()> {
    io::copy(&mut stream.take(count), &mut io::sink()).map(drop)
}

#[derive(Debug, thiserror::Error)]
#[error("the text is not in its encoding")]
struct Malformed;

/// It must be read into buffers that hold a character.
struct Transcoder {
    bytes: BufReader<Stream>,
    /// None at the end.
    decoder: Option<Decoder>,
}

impl Read for Transcoder {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written, is_malformed) =
                decoder.decode_to_utf8(bytes, text, is_last);
            self.bytes.consume(read);
            if is_last && result == CoderResult::InputEmpty {
                self.decoder = None;
            }
            if is_malformed {
                return Err(io::Error::other(Malformed));
            } else if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
