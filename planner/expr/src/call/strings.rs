//! Results that are strings, made row by row. The closures see no row in which an argument is NULL.

use std::mem::take;
use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringViewArray};
use arrow_buffer::NullBuffer;
use sigla_kernels::{Mask, Scratch, strings};

use super::output::is_valid;
use super::{Call, LOT};
use crate::limits::MAX_STRING_BYTES;
use crate::types::short_text::{self, ShortText};
use crate::{Error, ErrorKind, Result};

/// A string this long becomes a buffer of the results as it is, so that it is never held twice.
const UNCOPIED_BYTES: usize = 64 << 10;

/// The longest string that Arrow holds.
const ARROW_BYTES: usize = u32::MAX as usize - 1;

impl Call<'_> {
    pub fn scratch(&self) -> Scratch<'static> {
        self.budget.isa().into()
    }

    /// The first argument's strings, if it has one for each row and all others are constants. That is
    /// the shape that kernels take.
    pub fn column_of_strings(&self) -> Option<&StringViewArray> {
        let (first, others) = self.args.split_first()?;
        let suits = !first.is_constant() && others.iter().all(|it| it.is_constant());
        first.values().as_string_view_opt().filter(|_| suits)
    }

    /// A kernel's verdict on each row.
    pub fn mask(&self, rows: &Mask) -> ArrayRef {
        Arc::new(BooleanArray::new(self.scratch().bits(rows), self.nulls()))
    }

    /// A kernel's strings, with the arguments' NULLs.
    pub fn views(&self, strings: sigla_kernels::Result<StringViewArray>) -> Result<ArrayRef> {
        let strings = strings.and_then(|strings| {
            let nulls = NullBuffer::union(strings.nulls(), self.nulls().as_ref());
            strings::with_nulls(strings, nulls)
        });
        Ok(Arc::new(strings?))
    }

    /// A part of the first argument's string for each row. Long parts share that argument's buffers.
    pub fn parts(
        &self,
        mut part: impl FnMut(usize, &str) -> Result<Option<&str>>,
    ) -> Result<ArrayRef> {
        let (source, nulls, mut outcome) =
            (self.args[0].to_array(self.rows)?, self.nulls(), Ok(()));
        let parts = strings::parts(self.scratch(), source.as_string_view(), |row, whole| {
            let is_wanted = outcome.is_ok() && is_valid(&nulls, row);
            is_wanted.then(|| part(row, whole).map_err(|error| outcome = Err(error)).ok())??
        });
        outcome.and_then(|()| self.views(parts))
    }

    /// A new string for each row, about as long as an argument. `write` starts on an empty one.
    pub fn strings(&self, write: impl FnMut(usize, &mut Writer) -> Result<()>) -> Result<ArrayRef> {
        self.write_strings(self.nulls(), ARROW_BYTES, write)
    }

    /// The text of a number or a date for each row.
    pub fn short_strings(&self, mut write: impl FnMut(usize, &mut ShortText)) -> Result<ArrayRef> {
        /// Each text has its length before it, which is the layout that views are quickest made of.
        const ROOM: usize = size_of::<u32>() + short_text::CAPACITY;
        // Offsets have 32 bits.
        let most = self.rows.saturating_mul(ROOM);
        let nulls = self.nulls();
        if i32::try_from(most).is_err() {
            let long =
                |row, out: &mut Writer| out.push(&ShortText::string(|text| write(row, text)));
            return self.strings(long);
        }
        let (mut bytes, mut end) = (Vec::new(), 0);
        for row in 0..self.rows {
            if bytes.len() < end + ROOM {
                let expected = (end / row.max(1) + 1) * self.rows;
                bytes.resize(expected.max(end + end / 8) + ROOM, 0);
            }
            let (length, room) = bytes[end..].split_at_mut(size_of::<u32>());
            let room = room.first_chunk_mut().filter(|_| is_valid(&nulls, row));
            let written = room.map_or(0, |room| ShortText::write(room, |text| write(row, text)));
            length.copy_from_slice(&(written as u32).to_le_bytes());
            end += length.len() + written;
        }
        bytes.truncate(end);
        self.reserve(bytes.capacity())?;
        let texts = self.views(strings::of_plain(self.scratch(), &bytes.into(), self.rows))?;
        match nulls {
            Some(nulls) => {
                Ok(arrow_select::nullif::nullif(&texts, &BooleanArray::new(!nulls.inner(), None))?)
            }
            None => Ok(texts),
        }
    }

    /// The same as [`strings`](Self::strings) for results that may be any number of times longer than the arguments. A row fails if
    /// its string passes [`MAX_STRING_BYTES`], so the function must be fallible.
    pub fn limited_strings(
        &self,
        write: impl FnMut(usize, &mut Writer) -> Result<()>,
    ) -> Result<ArrayRef> {
        self.limited_strings_with_nulls(self.nulls(), write)
    }

    /// The same for a function that has its own rule for NULL.
    pub fn limited_strings_with_nulls(
        &self,
        nulls: Option<NullBuffer>,
        write: impl FnMut(usize, &mut Writer) -> Result<()>,
    ) -> Result<ArrayRef> {
        self.write_strings(nulls, MAX_STRING_BYTES, write)
    }

    /// A `BLOB` for each row that is not among `nulls`, about as long as the arguments.
    pub fn blobs_with_nulls(
        &self,
        nulls: Option<NullBuffer>,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (mut builder, mut bytes) = (BinaryViewBuilder::with_capacity(self.rows), Vec::new());
        for row in 0..self.rows {
            if !is_valid(&nulls, row) {
                builder.append_null();
                continue;
            }
            bytes.clear();
            write(row, &mut bytes)?;
            self.reserve(bytes.len())?;
            builder.try_append_value(&bytes)?;
        }
        Ok(Arc::new(builder.finish()))
    }

    fn write_strings(
        &self,
        nulls: Option<NullBuffer>,
        limit: usize,
        mut write: impl FnMut(usize, &mut Writer) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut builder = StringViewBuilder::with_capacity(self.rows);
        let mut out = Writer { call: self, text: String::new(), limit, is_too_long: false };
        for row in 0..self.rows {
            if !is_valid(&nulls, row) {
                builder.append_null();
                continue;
            }
            out.text.clear();
            if let Err(error) = write(row, &mut out) {
                if !take(&mut out.is_too_long) {
                    return Err(error);
                }
                out.text.clear();
                self.fail::<()>(row, || error)?;
            }
            let len = out.text.len();
            if len < UNCOPIED_BYTES {
                self.reserve(len)?;
                builder.try_append_value(&out.text)?;
            } else {
                let block = builder.append_block(take(&mut out.text).into_bytes().into());
                builder.try_append_view(block, 0, len as u32)?;
            }
        }
        Ok(Arc::new(builder.finish()))
    }
}

/// One row's string, which asks before it grows and counts its own work.
pub(crate) struct Writer<'a> {
    call: &'a Call<'a>,
    /// Its capacity has been reserved, and is within the limit.
    text: String,
    limit: usize,
    is_too_long: bool,
}

impl Writer<'_> {
    #[inline]
    pub fn push(&mut self, part: &str) -> Result<()> {
        self.room(part.len()).map(|text| text.push_str(part))
    }

    pub fn push_repeated(&mut self, part: &str, times: usize) -> Result<()> {
        let bytes = part.len().saturating_mul(times);
        let text = self.room(bytes)?;
        let (start, end) = (text.len(), text.len() + bytes);
        text.push_str(if times > 0 { part } else { "" });
        while text.len() < end {
            text.extend_from_within(start..start + (text.len() - start).min(end - text.len()));
        }
        Ok(())
    }

    /// The string so far, to which at most `bytes` more may be added.
    #[inline]
    pub fn room(&mut self, bytes: usize) -> Result<&mut String> {
        if bytes > self.text.capacity() - self.text.len() {
            self.grow(self.text.len().saturating_add(bytes))?;
        }
        self.call.spend(bytes + 1)?;
        Ok(&mut self.text)
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        if needed > self.limit {
            self.is_too_long = true;
            let message =
                format!("a string would pass the limit of {} MiB", self.limit.div_ceil(1 << 20));
            return Err(Error::new(ErrorKind::Limit, message));
        }
        // The slack spares a long string from being moved for a short ending.
        let capacity = (needed + needed / 16 + 64).max(2 * self.text.capacity()).min(self.limit);
        self.call.reserve(capacity)?;
        self.text.reserve_exact(capacity - self.text.len());
        Ok(())
    }
}

/// A string in pieces that each take little time, for a body that is slow on each character.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(LOT));
        (!piece.is_empty()).then_some(piece)
    })
}

/// `strip_prefix`, for a prefix that is often empty. Such a string points at no memory, and there the
/// masked load in glibc's AVX-512 `memcmp` takes hundreds of cycles, even for no bytes.
pub(crate) fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    if prefix.is_empty() { Some(text) } else { text.strip_prefix(prefix) }
}

/// Like [`without_prefix`], at the other end.
pub(crate) fn without_suffix<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    if suffix.is_empty() { Some(text) } else { text.strip_suffix(suffix) }
}

/// `==`, for the strings that [`without_prefix`] is for.
pub(crate) fn are_equal(a: &str, b: &str) -> bool {
    without_prefix(a, b).is_some_and(str::is_empty)
}
