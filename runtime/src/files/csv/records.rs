//! Splits text into records and fields.
//!
//! Arrow's CSV reader forgets which fields were quoted, and lets a stray quote swallow the rest of
//! a file. So this drives the tokenizer beneath it, and checks each quoted field.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::LoadError;

/// A file's text, and the characters that divide it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: Option<u8>,
}

impl<'a> Source<'a> {
    /// The records that start in `bytes`.
    pub fn records(&self, bytes: Range<usize>) -> Records<'a> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.delimiter).quote(self.quote).escape(self.escape);
        let (reader, unescaped) = (builder.build(), vec![0; 256]);
        Records { source: *self, offset: bytes.start, end: bytes.end, reader, unescaped }
    }

    /// An error in the line that has the byte at `offset`.
    pub fn error(&self, offset: usize, cause: impl std::fmt::Display) -> LoadError {
        LoadError::new(self.path, format!("line {}: {cause}", self.line(offset)))
    }

    pub fn line(&self, offset: usize) -> usize {
        line_starts(self.text).take_while(|start| *start <= offset).count()
    }
}

/// Where each line starts, whether lines end in LF, CRLF or CR.
pub(super) fn line_starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    std::iter::once(0).chain(ends.map(|(at, _)| at + 1))
}

#[derive(Clone, Default)]
pub(super) struct Field<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

pub(super) struct Records<'a> {
    source: Source<'a>,
    offset: usize,
    end: usize,
    reader: Reader,
    unescaped: Vec<u8>,
}

impl<'a> Records<'a> {
    /// Reads the next record into `fields`, and gives its bytes. An empty line has one empty field.
    pub fn read(&mut self, fields: &mut Vec<Field<'a>>) -> Result<Option<Range<usize>>, LoadError> {
        let start = self.offset;
        if start >= self.end {
            return Ok(None);
        }
        fields.clear();
        loop {
            fields.push(self.field()?);
            match self.source.text.as_bytes()[self.offset..self.end] {
                [next, ..] if next == self.source.delimiter => {
                    self.offset += 1;
                    continue;
                }
                [b'\r', b'\n', ..] => self.offset += 2,
                [_, ..] => self.offset += 1,
                [] => {}
            }
            return Ok(Some(start..self.offset));
        }
    }

    /// Reads a field, up to the delimiter or the line end after it.
    fn field(&mut self) -> Result<Field<'a>, LoadError> {
        let Source { text, delimiter, quote, .. } = self.source;
        let rest = &text[self.offset..self.end];
        let unpadded = if delimiter == b' ' { rest } else { rest.trim_start_matches(' ') };
        if unpadded.as_bytes().first() == Some(&quote) {
            self.offset += rest.len() - unpadded.len();
            return self.quoted_field(unpadded);
        }
        let length = rest.bytes().position(|byte| [delimiter, b'\n', b'\r'].contains(&byte));
        let text = &rest[..length.unwrap_or(rest.len())];
        self.offset += text.len();
        Ok(Field { text: text.into(), is_quoted: false })
    }

    fn quoted_field(&mut self, rest: &'a str) -> Result<Field<'a>, LoadError> {
        let (mut read, mut written) = (0, 0);
        self.reader.reset();
        let length = loop {
            let (input, output) = (&rest.as_bytes()[read..], &mut self.unescaped[written..]);
            let (result, more_read, more_written) = self.reader.read_field(input, output);
            (read, written) = (read + more_read, written + more_written);
            match result {
                ReadFieldResult::OutputFull => self.unescaped.resize(2 * written, 0),
                ReadFieldResult::Field { .. } => break read - 1,
                ReadFieldResult::InputEmpty | ReadFieldResult::End => break read,
            }
        };
        // The tokenizer takes spaces after the closing quote for part of the value.
        let raw = rest[..length].trim_end_matches(' ');
        let value = &self.unescaped[..written - (length - raw.len())];

        let Source { quote, escape, .. } = self.source;
        let quotes = value.iter().filter(|byte| **byte == quote).count();
        let inside = raw[1..].strip_suffix(char::from(quote));
        let is_sound = |inside: &&str| escape.is_some() || inside.len() == value.len() + quotes;
        let Some(inside) = inside.filter(is_sound) else {
            let cause = "a quote is never closed, or one inside a field is not doubled";
            return Err(self.source.error(self.offset, cause).settled_by(&["quote", "escape"]));
        };
        self.offset += length;
        let text = match inside.len() == value.len() {
            true => inside.into(),
            false => String::from_utf8_lossy(value).into_owned().into(),
        };
        Ok(Field { text, is_quoted: true })
    }
}
