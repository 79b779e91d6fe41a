//! Room for copies of long strings.

use arrow_buffer::Buffer;

use super::view::moved;

/// Long strings that are copied end to end, in blocks that never move.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heap {
    blocks: Vec<Vec<u8>>,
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

    pub fn into_buffers(self) -> Vec<Buffer> {
        self.blocks.into_iter().map(Buffer::from_vec).collect()
    }
}
