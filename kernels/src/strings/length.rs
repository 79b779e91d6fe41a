//! Lengths in characters: the bytes, less those that continue a character.

use arrow_array::{Array, StringViewArray};
use arrow_buffer::ScalarBuffer;

use super::span::Span;
use crate::Scratch;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Lanes};

/// How many characters each string has. A NULL's count means nothing.
pub fn char_lengths(scratch: Scratch<'_>, strings: &StringViewArray) -> ScalarBuffer<i64> {
    scratch.buffer_with(0, strings.len(), |lengths| {
        with_lanes!(scratch.isa, |lanes| for (row, length) in lengths.iter_mut().enumerate() {
            *length = characters(lanes, Span::of(strings, row)) as i64;
        })
    })
}

#[inline(always)]
fn characters(lanes: impl Lanes, span: Span<'_>) -> usize {
    let (mut at, mut count) = (span.bytes.start, span.bytes.len());
    while at < span.bytes.end {
        count -= span.mask_from(lanes, at, |byte| (byte as i8) < -0x40).count_ones() as usize;
        at += BLOCK;
    }
    count
}
