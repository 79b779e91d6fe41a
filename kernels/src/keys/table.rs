//! Numbering keys of any width. The table of words numbers their hashes, and a copy of each group's
//! key confirms that.

use arrow_array::GenericByteViewArray;
use arrow_array::types::ByteViewType;
use arrow_buffer::{NullBuffer, ScalarBuffer};

use super::{Keys, NULL_VIEW, PREFETCH_ROWS, Views, equal, same_shape};
use crate::aggregate::GroupTable;
use crate::error::same_length;
use crate::memory::prefetch;
use crate::strings::view::{self, Heap, INLINE_BYTES};
use crate::{Indices, Result, Scratch};

/// A column's heap grows by blocks of its own size so far, within these.
const BLOCK_BYTES: (usize, usize) = (4 << 10, 1 << 20);

/// Gives each distinct key the next group id.
#[derive(Clone, Debug, Default)]
pub struct KeyTable {
    table: GroupTable,
    /// Each group's hash and key.
    hashes: Vec<u64>,
    words: Vec<Vec<u64>>,
    /// The strings, and then the other bytes.
    strings: Vec<(Vec<u128>, Heap)>,
    shape: [usize; 3],
}

impl KeyTable {
    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let words = self.words.iter().chain([&self.hashes]).map(|words| words.capacity() * 8);
        let strings = self.strings.iter().map(|(views, heap)| views.capacity() * 16 + heap.bytes());
        self.table.bytes() + words.chain(strings).sum::<usize>()
    }

    /// The bytes that `more` new keys may need at once, while the table of hashes grows.
    pub fn growth(&self, more: usize) -> usize {
        self.table.growth(more)
    }

    /// Makes room for `more` new keys in the table of hashes.
    pub fn reserve(&mut self, more: usize) {
        self.table.reserve(more);
    }

    /// Finds each key's group id, and makes one for a key that is new. All calls give the same
    /// columns, with hashes from one hasher.
    pub fn assign(
        &mut self,
        scratch: Scratch<'_>,
        keys: &Keys,
        hashes: &[u64],
        ids: &mut Indices,
    ) -> Result<()> {
        same_length(keys.rows()?, hashes.len())?;
        if self.is_empty() {
            self.shape = keys.shape();
            self.words.resize_with(keys.words.len(), Vec::new);
            self.strings.resize_with(keys.views().count(), Default::default);
        }
        same_shape(self.shape, keys.shape())?;
        let (isa, mut views) = (scratch.isa, keys.views());
        let none = Views { views: &[], buffers: &[], nulls: None };
        let views =
            scratch.temporary((0..self.strings.len()).map(|_| views.next().unwrap_or(none)));
        let keys = (&keys.words[..], &views[..]);
        self.table.assign(isa, hashes, ids)?;
        let (found, mut collided) = (ids.as_slice(), Vec::new());
        for (row, id) in found.iter().enumerate() {
            if let Some((views, _)) = self.strings.first() {
                prefetch(views, found.get(row + PREFETCH_ROWS).map_or(0, |id| *id as usize));
            }
            if !self.confirm(keys, hashes[row], row, *id as usize) {
                collided.push(row);
            }
        }
        if collided.is_empty() {
            return Ok(());
        }
        // A key whose hash is another's moves on to the next word that is free, or its own.
        let mut all = found.to_vec();
        for row in collided {
            let mut word = hashes[row];
            while !self.confirm(keys, hashes[row], row, all[row] as usize) {
                word = word.wrapping_add(1);
                self.table.assign(isa, &[word], ids)?;
                all[row] = ids.as_slice()[0];
            }
        }
        *ids = Indices::new(isa, all, self.len())?;
        Ok(())
    }

    /// Whether the group has the row's key. The next group is made with it.
    #[inline(always)]
    fn confirm(
        &mut self,
        (words, strings): (&[ScalarBuffer<u64>], &[Views<'_>]),
        hash: u64,
        row: usize,
        id: usize,
    ) -> bool {
        if id < self.hashes.len() {
            let mut strings = self.strings.iter().zip(strings);
            return self.words.iter().zip(words).all(|(own, given)| own[id] == given[row])
                && strings
                    .all(|((own, heap), given)| equal((own[id], &heap.blocks), given.at(row)));
        }
        self.hashes.push(hash);
        self.words.iter_mut().zip(words).for_each(|(own, given)| own.push(given[row]));
        for ((own, heap), given) in self.strings.iter_mut().zip(strings) {
            let (mut key, buffers) = given.at(row);
            if view::len(key) > INLINE_BYTES {
                let block = (own.len() * view::len(key)).clamp(BLOCK_BYTES.0, BLOCK_BYTES.1);
                key = heap.push(key, view::long(key, buffers), block);
            }
            own.push(key);
        }
        true
    }

    /// The key and the hash of each group, by id.
    pub fn into_keys(self) -> (Keys, Vec<u64>) {
        let mut columns = self.strings.into_iter();
        // SAFETY: each column has only had values of its own type, as `assign` checks.
        let (strings, bytes) = unsafe {
            let strings = columns.by_ref().take(self.shape[1]).map(|it| array(it)).collect();
            (strings, columns.map(|it| array(it)).collect())
        };
        (
            Keys { words: self.words.into_iter().map(Into::into).collect(), strings, bytes },
            self.hashes,
        )
    }
}

/// # Safety
/// Each view is NULL's, or that of a value of the type, with any long one in the heap.
unsafe fn array<T: ByteViewType>((mut views, heap): (Vec<u128>, Heap)) -> GenericByteViewArray<T> {
    let nulls = views.contains(&NULL_VIEW).then(|| {
        let valid: NullBuffer = views.iter().map(|own| *own != NULL_VIEW).collect();
        views.iter_mut().filter(|own| **own == NULL_VIEW).for_each(|own| *own = 0);
        valid
    });
    // SAFETY: the caller's promise, now that NULL's views are empty ones.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), heap.into_buffers(), nulls) }
}
