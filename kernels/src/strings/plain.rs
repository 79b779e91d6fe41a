//! Strings that each follow their length, as in a page of a Parquet file.

use arrow_array::builder::make_view;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::Buffer;

use super::view::{self, INLINE_BYTES};
use crate::error::fits_u32;
use crate::{Error, Result, Scratch};

/// Views of the first `len` strings in `bytes`, where each has a length of four bytes before it.
pub fn of_plain(scratch: Scratch<'_>, bytes: &Buffer, len: usize) -> Result<StringViewArray> {
    fits_u32("a page's size", bytes.len())?;
    let (page, mut end, mut lengths) = (bytes.as_slice(), 0, 0);
    // SAFETY: it says how many slots it has written.
    let views = unsafe {
        scratch.write(len.min(page.len() / 4), |slots| {
            for (row, slot) in slots.iter_mut().enumerate() {
                let Some((length, view)) = view_at(page, end) else { return row };
                slot.write(view);
                (end, lengths) = (end + 4 + length, lengths | length);
            }
            slots.len()
        })
    };
    if views.len() < len {
        return Err(Error::Truncated { values: len });
    }
    // Lengths whose bytes are all ASCII part the strings, which can then be checked as one.
    let is_utf8 = |text| simdutf8::basic::from_utf8(text).is_ok();
    let mut start = 0;
    let is_valid = match lengths & 0x8080_8080 {
        0 => is_utf8(&page[..end]),
        _ => views.iter().all(|it| {
            start += 4 + view::len(*it);
            is_utf8(&page[start - view::len(*it)..start])
        }),
    };
    match is_valid {
        // SAFETY: each view is of valid UTF-8 within the one buffer, and a short one is padded with zeros.
        true => Ok(unsafe { StringViewArray::new_unchecked(views, [bytes.clone()], None) }),
        false => Err(Error::NotUtf8),
    }
}

/// Appends what [`of_plain`] reads. A NULL is written as an empty string.
pub fn write_plain(strings: &StringViewArray, out: &mut Vec<u8>) {
    let (views, buffers) = (strings.views(), strings.data_buffers());
    for (row, own) in views.iter().enumerate() {
        view::prefetch(views.get(row + view::PREFETCH_ROWS).copied().unwrap_or(0), buffers);
        let (own, start) = (if strings.is_null(row) { 0 } else { *own }, out.len());
        out.extend_from_slice(&own.to_le_bytes());
        if view::len(own) <= INLINE_BYTES {
            out.truncate(start + 4 + view::len(own));
        } else {
            out.truncate(start + 4);
            out.extend_from_slice(view::long(own, buffers));
        }
    }
}

/// The length and the view of the string whose length is at `start`.
#[inline(always)]
fn view_at(page: &[u8], start: usize) -> Option<(usize, u128)> {
    let rest = page.get(start..)?;
    let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
    let text = rest[4..].get(..length)?;
    // A length and the bytes after it are laid out just as a view is.
    let view = match rest.first_chunk().map(|bytes| u128::from_le_bytes(*bytes)) {
        Some(view) if length <= INLINE_BYTES => view & u128::MAX >> (8 * (INLINE_BYTES - length)),
        Some(view) => view::moved(view, 0, start + 4),
        None => make_view(text, 0, 0),
    };
    Some((length, view))
}
