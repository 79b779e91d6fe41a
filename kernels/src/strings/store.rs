//! The buffers behind a column of views that grows, or whose views are replaced.
//!
//! A long string's view names a buffer of the batch that it came in. To outlive the batch it is
//! *adopted*: either its bytes are copied here, or the whole buffer is kept and numbered anew.
//! Copying lets the batch's memory go, and sharing costs nothing for buffers that stay in memory
//! anyway.

use std::collections::HashMap;

use arrow_array::GenericByteViewArray;
use arrow_array::types::ByteViewType;
use arrow_buffer::{Buffer, NullBuffer};
use foldhash::fast::RandomState;

use super::heap::Heap;
use super::view::{self, INLINE_BYTES, NULL, PREFETCH_ROWS};

/// A buffer's handle, and what it points to beside the bytes.
const HANDLE_BYTES: usize = 96;

#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    pub buffers: Vec<Buffer>,
    /// Whether it keeps the buffers that strings come in, and copies none.
    pub shares: bool,
    /// The number of each shared buffer, by its address and length.
    shared: HashMap<(usize, usize), usize, RandomState>,
    copied_bytes: usize,
}

impl Store {
    pub fn new(shares: bool) -> Self {
        Self { shares, ..Self::default() }
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        self.copied_bytes + self.buffers.len() * HANDLE_BYTES
    }

    /// Makes views of `source` name the same strings here.
    pub fn adopt(&mut self, views: &mut [u128], source: &[Buffer]) {
        match source {
            [] => {}
            _ if self.shares => self.share(views, source),
            _ => self.copy(views, source),
        }
    }

    fn share(&mut self, views: &mut [u128], source: &[Buffer]) {
        let mut last = (usize::MAX, 0);
        for own in views.iter_mut().filter(|own| view::len(**own) > INLINE_BYTES) {
            let (number, offset) = view::place(*own);
            if number != last.0 {
                let buffer = &source[number];
                let known = self.shared.entry((buffer.as_ptr().addr(), buffer.len()));
                let push = || {
                    self.buffers.push(buffer.clone());
                    self.buffers.len() - 1
                };
                last = (number, *known.or_insert_with(push));
            }
            *own = view::moved(*own, last.1, offset);
        }
    }

    fn copy(&mut self, views: &mut [u128], source: &[Buffer]) {
        let (mut heap, mut left) = (Heap::default(), view::long_bytes(views));
        self.copied_bytes += left;
        for row in 0..views.len() {
            view::prefetch(views.get(row + PREFETCH_ROWS).copied().unwrap_or(0), source);
            let own = views[row];
            if view::len(own) > INLINE_BYTES {
                let (block, offset) = view::place(heap.push(own, view::long(own, source), left));
                views[row] = view::moved(own, self.buffers.len() + block, offset);
                left -= view::len(own);
            }
        }
        self.buffers.extend(heap.into_buffers());
    }

    /// # Safety
    /// Each view is [`NULL`], or that of a value of the type that was adopted.
    pub unsafe fn array<T: ByteViewType>(&self, mut views: Vec<u128>) -> GenericByteViewArray<T> {
        let nulls = views.contains(&NULL).then(|| {
            let valid: NullBuffer = views.iter().map(|own| *own != NULL).collect();
            views.iter_mut().filter(|own| **own == NULL).for_each(|own| *own = 0);
            valid
        });
        // SAFETY: the caller's promise, now that NULL's views are empty ones.
        unsafe { GenericByteViewArray::new_unchecked(views.into(), &self.buffers[..], nulls) }
    }
}
