//! Splits text into records and fields.
//!
//! Arrow's CSV reader and the tokenizer beneath it forget which fields were quoted, and let a stray
//! quote swallow the rest of a file.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use memchr::{memchr2, memchr3};

use super::options::{CsvOptions, Names};
use crate::LoadError;
use crate::exec::Control;

/// A file's text, and the characters that divide it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub options: &'a CsvOptions,
    pub control: &'a Control,
    pub delimiter: u8,
    pub quote: u8,
    /// What stands before a quote inside quotes, which may be a quote too.
    pub escape: u8,
    /// Whether the delimiter was found by looking at the text.
    pub is_guessed: bool,
}

pub(super) type Parsed<'a> = Result<Record<'a>, LoadError>;

pub(super) struct Record<'a> {
    pub bytes: Range<usize>,
    pub fields: Vec<Field<'a>>,
}

#[derive(Clone, Default)]
pub(super) struct Field<'a> {
    pub text: Cow<'a, str>,
    /// The text as the file has it, with its escapes but without the spaces around it.
    pub word: &'a str,
    pub is_quoted: bool,
}

impl<'a> Source<'a> {
    /// The records in `bytes`. An empty line has one empty field.
    pub fn records(&self, bytes: Range<usize>) -> impl Iterator<Item = Parsed<'a>> + use<'a> {
        let (source, mut start) = (Self { text: &self.text[..bytes.end], ..*self }, bytes.start);
        let mut width = 0;
        std::iter::from_fn(move || {
            let record = (start < bytes.end).then(|| source.record(start, width))?;
            (start, width) =
                record.as_ref().map_or((bytes.end, 0), |r| (r.bytes.end, r.fields.len()));
            Some(record)
        })
    }

    fn record(&self, start: usize, likely_width: usize) -> Parsed<'a> {
        self.control.check().map_err(|stopped| LoadError::new(self.path, stopped))?;
        let (mut fields, mut end) = (Vec::with_capacity(likely_width), start);
        loop {
            fields.push(self.field(&mut end)?);
            match self.text.as_bytes()[end..] {
                [next, ..] if next == self.delimiter => end += 1,
                [b'\r', b'\n', ..] => return Ok(Record { bytes: start..end + 2, fields }),
                _ => return Ok(Record { bytes: start..self.text.len().min(end + 1), fields }),
            }
        }
    }

    /// Reads a field, and moves `offset` to the delimiter or the line end after it.
    fn field(&self, offset: &mut usize) -> Result<Field<'a>, LoadError> {
        let Self { text: all, delimiter, quote, escape, .. } = *self;
        let bytes = all.as_bytes();
        let end_from =
            |at| memchr3(delimiter, b'\n', b'\r', &bytes[at..]).map_or(all.len(), |n| at + n);
        let bare = &all[*offset..end_from(*offset)];
        let Some(inside) = bare.trim_start_matches(' ').strip_prefix(char::from(quote)) else {
            *offset += bare.len();
            return Ok(Field { text: bare.into(), word: bare.trim(), is_quoted: false });
        };
        let first = *offset + bare.len() - inside.len();
        let (mut text, mut start, mut next) = (Cow::Borrowed(""), first, first);
        while let Some(end) = memchr2(quote, escape, &bytes[next..]).map(|length| next + length) {
            text += &all[start..end];
            if end + 1 < all.len() && (bytes[end] != quote || bytes[end + 1] == quote) {
                (start, next) = (end + 1, end + 2);
            } else if all[end..end_from(end)].trim_end_matches(' ').as_bytes() == [quote] {
                *offset = end_from(end);
                return Ok(Field { text, word: all[first..end].trim(), is_quoted: true });
            } else {
                break;
            }
        }
        let cause = "a quote is never closed, or one inside a field is not doubled";
        Err(self.error(*offset, cause, &["quote", "escape"]))
    }

    /// An error in the line that has the byte at `offset`, which these options may settle.
    pub fn error(&self, offset: usize, cause: &str, options: Names) -> LoadError {
        LoadError::new(self.path, format!("line {}: {cause}", self.line(offset)))
            .settled_by(options)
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

pub(super) fn are_blank(fields: &[Field]) -> bool {
    fields.iter().all(|field| field.word.is_empty())
}
