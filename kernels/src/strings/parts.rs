//! Substrings as views of the same bytes.

use std::ops::Range;

use arrow_array::builder::make_view;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::NullBuffer;

use super::span::Span;
use super::view::{self, INLINE_BYTES};
use crate::error::fits_u32;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Lanes};
use crate::{Error, Result, Scratch};

/// What `part` cuts out of each row's string; NULL where it gives nothing. It sees NULL rows too.
pub fn parts(
    scratch: Scratch<'_>,
    strings: &StringViewArray,
    mut part: impl FnMut(usize, &str) -> Option<&str>,
) -> Result<StringViewArray> {
    check_offsets(strings)?;
    let (mut valid, mut is_within) = (scratch.mask(strings.len()), true);
    let views = scratch.buffer((0..strings.len()).map(|row| {
        let (span, whole) = (Span::of(strings, row), strings.value(row));
        let Some(part) = part(row, whole) else {
            valid.set(row, false);
            return 0;
        };
        let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        if start > whole.len() || part.len() > whole.len() - start {
            is_within &= part.is_empty();
            return 0;
        }
        let start = span.bytes.start + start;
        view_of(strings.views()[row], span.memory, start..start + part.len())
    }));
    let nulls = Some(NullBuffer::new(scratch.bits(&valid))).filter(|it| it.null_count() > 0);
    let (_, buffers, _) = strings.clone().into_parts();
    match is_within {
        // SAFETY: each view is of a `str` within the buffer that it names.
        true => Ok(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) }),
        false => Err(Error::NotAPart),
    }
}

/// What lies after `index` separators and before the next in each string; an empty string if it has
/// fewer. The separator is an ASCII character.
pub fn field(
    scratch: Scratch<'_>,
    strings: &StringViewArray,
    separator: u8,
    index: usize,
) -> Result<StringViewArray> {
    if !separator.is_ascii() {
        return Err(Error::NotUtf8);
    }
    check_offsets(strings)?;
    let views = scratch.buffer_with(0, strings.len(), |views| {
        with_lanes!(scratch.isa, |lanes| for (row, view) in views.iter_mut().enumerate() {
            let span = Span::of(strings, row);
            let field = find_field(lanes, &span, separator, index);
            *view = view_of(strings.views()[row], span.memory, field);
        })
    });
    let (_, buffers, nulls) = strings.clone().into_parts();
    // SAFETY: each view is of a part of its string, and an ASCII byte is a whole character.
    Ok(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) })
}

/// A part starts later than its string, and in a longer buffer its offset might not fit a view.
fn check_offsets(strings: &StringViewArray) -> Result<()> {
    let longest = strings.data_buffers().iter().map(|buffer| buffer.len()).max();
    fits_u32("the size of a buffer of strings", longest.unwrap_or(0)).map(drop)
}

#[inline(always)]
fn find_field(lanes: impl Lanes, span: &Span<'_>, separator: u8, mut index: usize) -> Range<usize> {
    let Range { mut start, end } = span.bytes;
    let mut at = start;
    while at < end {
        let mut separators = span.mask_from(lanes, at, |byte| byte == separator);
        while separators != 0 {
            let found = at + separators.trailing_zeros() as usize;
            if index == 0 {
                return start..found;
            }
            (start, index) = (found + 1, index - 1);
            separators &= separators - 1;
        }
        at += BLOCK;
    }
    if index == 0 { start..end } else { end..end }
}

/// The view of `part` of the memory that the string `whole` lies in. A long part starts within 4 GiB.
#[inline(always)]
pub(crate) fn view_of(whole: u128, memory: &[u8], part: Range<usize>) -> u128 {
    let (len, buffer) = (part.len(), view::place(whole).0);
    let Some(bytes) = memory[part.start..].first_chunk() else {
        return make_view(&memory[part.clone()], buffer as u32, part.start as u32);
    };
    let view = u128::from_le_bytes(*bytes) << 32 | len as u128;
    match len {
        ..=INLINE_BYTES => view & u128::MAX >> (8 * (INLINE_BYTES - len)),
        _ => view::moved(view, buffer, part.start),
    }
}
