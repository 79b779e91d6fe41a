//! Reading one of Arrow's string views, as a `u128`.
//!
//! From the lowest bits, it has four fields of 32: the length, the first four bytes, a buffer's
//! number and an offset there. A string of up to 12 bytes lies in the last three instead, padded with
//! zeros.

use arrow_buffer::Buffer;

/// A longer string lies outside its view.
pub(crate) const INLINE_BYTES: usize = 12;

/// Stands for NULL where there is no bitmap. No real view has no length and other bits.
pub(crate) const NULL: u128 = 1 << 64;

/// How many rows ahead a loop asks for a string.
pub(crate) const PREFETCH_ROWS: usize = 16;

#[inline(always)]
pub(crate) fn len(view: u128) -> usize {
    view as u32 as usize
}

/// The first four bytes, padded with zeros. Where two differ, their strings order as they do.
#[inline(always)]
pub(crate) fn prefix(view: u128) -> u32 {
    ((view >> 32) as u32).swap_bytes()
}

/// The buffer and the offset of a long string.
#[inline(always)]
pub(crate) fn place(view: u128) -> (usize, usize) {
    ((view >> 64) as u32 as usize, (view >> 96) as usize)
}

/// The view of the same long string in another place. Both numbers must fit 32 bits.
#[inline(always)]
pub(crate) fn moved(view: u128, buffer: usize, offset: usize) -> u128 {
    u128::from(view as u64) | u128::from(buffer as u32) << 64 | u128::from(offset as u32) << 96
}

/// The bytes of a long string.
#[inline(always)]
pub(crate) fn long(view: u128, buffers: &[Buffer]) -> &[u8] {
    let (buffer, offset) = place(view);
    &buffers[buffer][offset..][..len(view)]
}

/// The bytes of any string.
#[inline(always)]
pub(crate) fn bytes<'a>(view: &'a u128, buffers: &'a [Buffer]) -> &'a [u8] {
    match len(*view) {
        len @ ..=INLINE_BYTES => &bytemuck::bytes_of(view)[size_of::<u32>()..][..len],
        _ => long(*view, buffers),
    }
}

/// How many bytes these strings take outside their views.
#[inline(always)]
pub(crate) fn long_bytes(views: &[u128]) -> usize {
    views.iter().map(|own| len(*own)).map(|len| if len > INLINE_BYTES { len } else { 0 }).sum()
}

/// Asks for the first bytes of a long string, which mostly settle its order.
#[inline(always)]
pub(crate) fn prefetch_start(view: u128, buffers: &[Buffer]) {
    let (buffer, offset) = place(view);
    if let Some(buffer) = buffers.get(buffer).filter(|_| len(view) > INLINE_BYTES) {
        crate::prefetch::prefetch(buffer, offset);
        crate::prefetch::prefetch(buffer, offset + 31);
    }
}

/// Whether two long strings of one length are equal. Up to 32 bytes that takes no branch. `memcmp` loads 32 bytes even of shorter ones, and
/// would often wait for a line that it does not need.
#[inline(always)]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    let len = a.len();
    if !(8..=32).contains(&len) || b.len() != len {
        return a == b;
    }
    let word =
        |bytes: &[u8], at: usize| bytes[at..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
    let starts = [0, 8.min(len - 8), len.saturating_sub(16), len - 8];
    starts.iter().fold(0, |differing, at| differing | word(a, *at) ^ word(b, *at)) == 0
}

/// Asks for the lines of a long string, up to three.
#[inline(always)]
pub(crate) fn prefetch(view: u128, buffers: &[Buffer]) {
    let (buffer, offset) = place(view);
    if let Some(buffer) = buffers.get(buffer).filter(|_| len(view) > INLINE_BYTES) {
        prefetch_lines(buffer, offset, len(view));
    }
}

#[inline(always)]
pub(crate) fn prefetch_lines(memory: &[u8], start: usize, len: usize) {
    let last = len.min(128) - 1;
    for at in [start, start + last / 2, start + last] {
        crate::prefetch::prefetch(memory, at);
    }
}
