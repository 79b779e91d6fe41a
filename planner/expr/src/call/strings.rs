//! Results that are strings, made row by row. The closures see no row in which an argument is NULL.

use std::mem::take;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{BinaryViewBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;

use super::output::is_valid;
use super::{Call, LOT};
use crate::limits::MAX_STRING_BYTES;
use crate::{Error, ErrorKind, Result};

/// The longest string that a view holds by itself.
const INLINE_BYTES: usize = 12;

/// A string this long becomes a buffer of the results as it is, so that it is never held twice.
const UNCOPIED_BYTES: usize = 64 << 10;

/// The longest string that Arrow holds.
const ARROW_BYTES: usize = u32::MAX as usize - 1;

/// Where a long string's bytes are.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub buffer: usize,
    pub offset: usize,
}

impl Place {
    /// The place that an Arrow view names, unless the string is in the view itself.
    pub fn of(view: u128) -> Option<Self> {
        let word = |index: u32| (view >> (32 * index)) as u32 as usize;
        (word(0) > INLINE_BYTES).then(|| Self { buffer: word(2), offset: word(3) })
    }
}

impl Call<'_> {
    /// A part of the first argument's string for each row. Long parts share that argument's buffers.
    pub fn parts(
        &self,
        mut part: impl FnMut(usize, &str) -> Result<Option<&str>>,
    ) -> Result<ArrayRef> {
        let (source, nulls) = (self.args[0].values().as_string_view(), self.nulls());
        let mut blocks = vec![None; source.data_buffers().len()];
        let mut builder = StringViewBuilder::with_capacity(self.rows);
        for row in 0..self.rows {
            let index = self.args[0].index(row);
            let whole = source.value(index);
            let part = if is_valid(&nulls, row) { part(row, whole)? } else { None };
            match (part, Place::of(source.views()[index])) {
                (Some(part), Some(Place { buffer, offset })) if part.len() > INLINE_BYTES => {
                    let share = || builder.append_block(source.data_buffers()[buffer].clone());
                    let block = *blocks[buffer].get_or_insert_with(share);
                    let start = offset + (part.as_ptr().addr() - whole.as_ptr().addr());
                    builder.try_append_view(block, start as u32, part.len() as u32)?;
                }
                _ => builder.append_option(part),
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    /// A new string for each row, about as long as an argument. `write` starts on an empty one.
    pub fn strings(&self, write: impl FnMut(usize, &mut Writer) -> Result<()>) -> Result<ArrayRef> {
        self.write_strings(self.nulls(), ARROW_BYTES, write)
    }

    /// The same for results that may be any number of times longer than the arguments. A row fails if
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
