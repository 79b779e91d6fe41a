//! A string as a stretch of the memory around it.
//!
//! A vector loop over one short string is mostly its ragged end. Reading on into the neighbours'
//! bytes, and then masking those off, lets each string be whole blocks.

use std::ops::Range;

use arrow_array::GenericByteViewArray;
use arrow_array::types::ByteViewType;

use super::view::{self, INLINE_BYTES, PREFETCH_ROWS};
use crate::lanes::{BLOCK, Block, Lanes};

pub(crate) struct Span<'a> {
    /// A buffer of long strings or, for a short one, the views.
    pub memory: &'a [u8],
    pub bytes: Range<usize>,
}

impl<'a> Span<'a> {
    /// The string of one row. It also asks the cache for a later row's.
    #[inline(always)]
    pub fn of<T: ByteViewType>(strings: &'a GenericByteViewArray<T>, row: usize) -> Self {
        let (views, buffers) = (strings.views(), strings.data_buffers());
        view::prefetch(views.get(row + PREFETCH_ROWS).copied().unwrap_or(0), buffers);
        let (len, (buffer, offset)) = (view::len(views[row]), view::place(views[row]));
        let (memory, start) = match len {
            ..=INLINE_BYTES => (views.inner(), row * size_of::<u128>() + size_of::<u32>()),
            _ => (&buffers[buffer], offset),
        };
        Self { memory, bytes: start..start + len }
    }

    /// A bit for each of the string's next 64 bytes from `at` that passes the test.
    #[inline(always)]
    pub fn mask_from(&self, lanes: impl Lanes, at: usize, holds: impl Fn(u8) -> bool) -> u64 {
        let (rest, last);
        rest = &self.memory[at..];
        let block = match rest.first_chunk() {
            Some(block) => block,
            None => {
                last = padded(rest);
                &last
            }
        };
        let mask = lanes.mask_where(
            #[inline(always)]
            |byte| holds(block[byte]),
        );
        mask & !u64::MAX.unbounded_shl((self.bytes.end - at).min(BLOCK) as u32)
    }
}

#[cold]
fn padded(bytes: &[u8]) -> Block<u8> {
    let mut block = [0; BLOCK];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}
