//! Cuts a text into blocks of whole records, which threads can then split side by side.
//!
//! A line end is a record's end unless it is inside quotes. So the cutter goes from quote to quote,
//! which for most files is far quicker than finding their fields.

use std::ops::Range;

use memchr::{memchr2, memrchr2};

use super::records::Dialect;
use super::text::{Stream, Text};
use crate::Result;
use crate::exec::{Control, Reservation};

/// A block and the bounds of its fields stay in the L2 cache.
pub(super) const BLOCK_BYTES: usize = 1 << 19;
/// The bounds of a block's fields have 32 bits.
const MOST_BYTES: usize = 1 << 31;

/// Where a block is in its text.
#[derive(Clone)]
pub(super) struct Extent {
    pub bytes: Range<u64>,
    /// Whether an empty line follows it.
    precedes_gap: bool,
}

impl Extent {
    pub fn length(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    /// Whether the line that starts `at` in the block's `text`, or just past it, is empty.
    pub fn has_gap_at(&self, text: &str, at: usize) -> bool {
        text.as_bytes().get(at).map_or(self.precedes_gap, |next| b"\n\r".contains(next))
    }
}

pub(super) struct Block {
    pub extent: Extent,
    pub bytes: Vec<u8>,
    pub memory: Reservation,
}

pub(super) struct Blocks<'a> {
    text: &'a Text,
    control: &'a Control,
    /// None once all of it has been read.
    stream: Option<Stream>,
    /// How many lines at the end are left out.
    footer: usize,
    /// What has been read of the text from `offset` on.
    ahead: Vec<u8>,
    offset: u64,
    memory: Reservation,
}

impl<'a> Blocks<'a> {
    pub fn new(text: &'a Text, offset: u64, footer: usize, control: &'a Control) -> Result<Self> {
        let (stream, memory) = (Some(text.open_at(offset)?), control.reserve(0)?);
        Ok(Self { text, control, stream, footer, ahead: Vec::new(), offset, memory })
    }

    /// At least `count` of the next bytes, or all that there are before the footer.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        let mut wanted = count;
        while self.stream.is_some() && self.footer_start() < count {
            self.read_up_to(wanted)?;
            wanted += wanted / 2 + 1;
        }
        Ok(&self.ahead[..self.footer_start()])
    }

    fn read_up_to(&mut self, wanted: usize) -> Result<()> {
        if self.ahead.len() >= MOST_BYTES {
            let cause = "a row is longer than 2 GiB, or a quote is never closed";
            return Err(self.text.error(self.offset, cause, &["quote", "escape"]).into());
        }
        let mut wanted = wanted.min(MOST_BYTES);
        if self.text.is_seekable() {
            // One byte more shows the end.
            let left = self.text.file.length().saturating_sub(self.offset).saturating_add(1);
            wanted = wanted.min(left.try_into().unwrap_or(usize::MAX));
        }
        self.memory.resize(wanted.max(self.ahead.len()))?;
        let more = wanted.saturating_sub(self.ahead.len());
        self.ahead.try_reserve_exact(more).map_err(|error| self.text.failed(error))?;
        while let Some(stream) = self.stream.as_mut().filter(|_| self.ahead.len() < wanted) {
            self.control.check()?;
            let step = (wanted - self.ahead.len()).min(8 * BLOCK_BYTES);
            if self.text.read(stream, step, &mut self.ahead)? < step {
                self.stream = None;
            }
        }
        Ok(())
    }

    /// Where the footer would start if the text ended with what has been read.
    fn footer_start(&self) -> usize {
        if self.footer == 0 {
            return self.ahead.len();
        }
        let (mut above, mut start) = (self.ahead.trim_ascii_end(), 0);
        for _ in 0..self.footer {
            let Some(end) = memrchr2(b'\n', b'\r', above) else { return 0 };
            start = end + 1;
            above = above[..start].strip_suffix(b"\r\n").unwrap_or(&above[..end]);
        }
        start
    }

    pub fn skip_lines(&mut self, count: usize) -> Result<()> {
        let mut left = count;
        while left > 0 {
            let length = self.length(|bytes| {
                let ends = std::iter::successors(line_end(bytes, 0), |end| line_end(bytes, *end));
                let (last, end) = ends.take(left).enumerate().last()?;
                left -= last + 1;
                Some(end)
            })?;
            if self.take(length)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The records that start in the next `size` bytes.
    pub fn next(&mut self, dialect: Dialect, size: usize) -> Result<Option<Block>> {
        self.peek(size + size / 16)?;
        let length = self.length(|bytes| record_end(dialect, bytes, size))?;
        self.take(length)
    }

    /// Reads on until `find` finds an end, or there is no more.
    fn length(&mut self, mut find: impl FnMut(&[u8]) -> Option<usize>) -> Result<usize> {
        loop {
            let bytes = &self.ahead[..self.footer_start()];
            let (found, count) = (find(bytes), bytes.len());
            if found.is_some() || self.stream.is_none() {
                return Ok(found.unwrap_or(count));
            }
            self.peek(2 * count + 1)?;
        }
    }

    fn take(&mut self, length: usize) -> Result<Option<Block>> {
        if length == 0 {
            return Ok(None);
        }
        let rest = self.ahead.split_off(length);
        let memory = std::mem::replace(&mut self.memory, self.control.reserve(rest.len())?);
        let extent = Extent {
            bytes: self.offset..self.offset + length as u64,
            precedes_gap: matches!(rest[..], [b'\n' | b'\r', ..]),
        };
        self.offset = extent.bytes.end;
        Ok(Some(Block { extent, bytes: std::mem::replace(&mut self.ahead, rest), memory }))
    }
}

/// Where the next line starts, if one of its bytes is there to show that.
fn line_end(bytes: &[u8], from: usize) -> Option<usize> {
    let at = from + memchr2(b'\n', b'\r', bytes.get(from..)?)?;
    let end = at + 1 + usize::from(bytes[at..].starts_with(b"\r\n"));
    (end < bytes.len()).then_some(end)
}

/// The end of the first record that reaches `least`. One with a stray quote ends at the line after it.
fn record_end(dialect: Dialect, bytes: &[u8], least: usize) -> Option<usize> {
    let (mut end, mut next) = (line_end(bytes, least)?, 0);
    while let Some(quote) = memchr::memchr(dialect.quote, &bytes[next..end]).map(|at| next + at) {
        next = quote + 1;
        if dialect.opens(bytes, quote) {
            match dialect.quoted_end(bytes, quote) {
                Ok(after) => next = after,
                Err(stray) => return line_end(bytes, stray.max(least)),
            }
            if next >= end {
                end = line_end(bytes, next)?;
            }
        }
    }
    Some(end)
}
