//! Reading one view.

use std::ops::Deref;

use arrow_buffer::Buffer;

/// A longer string lies outside its view.
pub(crate) const INLINE_BYTES: usize = 12;

#[inline(always)]
pub(crate) fn len(view: u128) -> usize {
    view as u32 as usize
}

/// The buffer and the offset of a long string.
#[inline(always)]
pub(crate) fn place(view: u128) -> (usize, usize) {
    ((view >> 64) as u32 as usize, (view >> 96) as usize)
}

/// The view of the same long string in another place.
#[inline(always)]
pub(crate) fn moved(view: u128, buffer: usize, offset: usize) -> u128 {
    u128::from(view as u64) | u128::from(buffer as u32) << 64 | u128::from(offset as u32) << 96
}

/// The bytes of a long string.
#[inline(always)]
pub(crate) fn long<B: Deref<Target = [u8]>>(view: u128, buffers: &[B]) -> &[u8] {
    let (buffer, offset) = place(view);
    &buffers[buffer][offset..][..len(view)]
}

/// Asks for the first line of a string, if it is a long one.
#[inline(always)]
pub(crate) fn prefetch(view: u128, buffers: &[Buffer]) {
    let (buffer, offset) = place(view);
    if let Some(buffer) = buffers.get(buffer).filter(|_| len(view) > INLINE_BYTES) {
        crate::memory::prefetch(buffer, offset);
    }
}

/// Long strings that are copied end to end, in blocks that never move.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heap {
    pub blocks: Vec<Vec<u8>>,
}

impl Heap {
    /// Copies a long string, and gives its view here. A new block takes `expected` bytes.
    #[inline(always)]
    pub fn push(&mut self, view: u128, bytes: &[u8], expected: usize) -> u128 {
        let fits =
            |block: &Vec<u8>| block.capacity().min(i32::MAX as usize) >= block.len() + bytes.len();
        if !self.blocks.last().is_some_and(fits) {
            self.blocks.push(Vec::with_capacity(expected.min(1 << 30).max(bytes.len())));
        }
        let index = self.blocks.len() - 1;
        let (offset, block) = (self.blocks[index].len(), &mut self.blocks[index]);
        block.extend_from_slice(bytes);
        moved(view, index, offset)
    }

    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(Vec::capacity).sum()
    }

    pub fn into_buffers(self) -> Vec<Buffer> {
        self.blocks.into_iter().map(Buffer::from_vec).collect()
    }
}
