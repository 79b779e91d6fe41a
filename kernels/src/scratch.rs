//! Memory that one task uses again for each batch.
//!
//! What dies within a batch, such as hashes and slots, comes from a bump arena that is reset between
//! batches. A column that leaves in a batch is an Arrow buffer, which may live on anywhere. The arena
//! keeps a handle to it, and fills it again once every other handle has been dropped. So after the
//! first few batches a pipeline allocates nothing.

use std::cell::RefCell;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{Ordering, fence};

use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, ScalarBuffer};
use bumpalo::Bump;

use crate::memory::{collect, write_all};
use crate::{Isa, Mask};

/// A larger buffer is not a batch's, and is freed as soon as its owner is done with it.
const RECYCLED_BYTES: usize = 1 << 20;
/// Past this many buffers, the arena forgets those that are still in use.
const RECYCLED_BUFFERS: usize = 96;
/// Sizes come in classes, so that batches of varying length share a few buffers. A size is rounded up
/// to one of this many equal steps to the next power of two.
const CLASS_STEPS: usize = 8;
/// The smallest class, and the smallest step between two.
const LEAST_CLASS_BYTES: usize = 256;

/// One task's reusable memory.
#[derive(Default)]
pub struct Arena {
    bump: Bump,
    buffers: RefCell<Vec<Buffer>>,
    masks: RefCell<Vec<Mask>>,
    #[cfg(feature = "arrow")]
    arrays: RefCell<Vec<std::sync::Arc<dyn arrays::Recycled>>>,
}

impl Arena {
    /// Frees the last batch's temporaries, and lends the arena out for the next one.
    #[inline]
    pub fn scratch(&mut self, isa: Isa) -> Scratch<'_> {
        self.bump.reset();
        Scratch { isa, arena: Some(self) }
    }

    /// A buffer of at least `bytes` bytes that has no other handle than the arena's.
    fn free_buffer(&self, bytes: usize) -> Buffer {
        let mut buffers = self.buffers.borrow_mut();
        let step = (bytes.next_power_of_two() / CLASS_STEPS).max(LEAST_CLASS_BYTES);
        let class = bytes.next_multiple_of(step).max(LEAST_CLASS_BYTES);
        let fits = |it: &&Buffer| (bytes..=2 * class).contains(&it.len()) && it.strong_count() == 1;
        if let Some(buffer) = buffers.iter().find(fits) {
            // Pairs with the release of the last other handle, which may have been read elsewhere.
            fence(Ordering::Acquire);
            return buffer.clone();
        }
        if buffers.len() >= RECYCLED_BUFFERS {
            buffers.retain(|buffer| buffer.strong_count() == 1);
            buffers.truncate(RECYCLED_BUFFERS / 2);
        }
        let words = MutableBuffer::from(vec![0_u128; class / size_of::<u128>()]);
        buffers.push(words.into());
        buffers[buffers.len() - 1].clone()
    }
}

/// It must not print its buffers, since a caller may be writing one.
impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arena").finish_non_exhaustive()
    }
}

/// An instruction set, and where kernels put their results. One that is made from a bare [`Isa`]
/// allocates each result on the heap, at its exact size.
#[derive(Clone, Copy, Debug)]
pub struct Scratch<'a> {
    /// The instruction set.
    pub isa: Isa,
    arena: Option<&'a Arena>,
}

impl From<Isa> for Scratch<'_> {
    #[inline]
    fn from(isa: Isa) -> Self {
        Self { isa, arena: None }
    }
}

impl<'a> Scratch<'a> {
    /// A buffer of the values that `fill` writes into `capacity` slots.
    ///
    /// # Safety
    /// `fill` initialises as many slots from the front as it says, and uninitialises none.
    #[inline(always)]
    pub(crate) unsafe fn write<T: ArrowNativeType>(
        self,
        capacity: usize,
        fill: impl FnOnce(&mut [MaybeUninit<T>]) -> usize,
    ) -> ScalarBuffer<T> {
        let bytes = capacity.saturating_mul(size_of::<T>());
        let arena = self.arena.filter(|_| bytes <= RECYCLED_BYTES && align_of::<T>() <= 16);
        let (recycled, mut fresh) = (arena.map(|arena| arena.free_buffer(bytes)), Vec::new());
        let slots = match &recycled {
            // SAFETY: the buffer is large enough and aligned, and was allocated as mutable memory.
            // Its only other handle is the arena's, which never reads it, and which will not lend
            // it again while this one lives.
            Some(buffer) => unsafe {
                std::slice::from_raw_parts_mut(buffer.data_ptr().as_ptr().cast(), capacity)
            },
            None => {
                fresh.reserve_exact(capacity);
                &mut fresh.spare_capacity_mut()[..capacity]
            }
        };
        let len = fill(slots).min(capacity);
        match recycled {
            Some(buffer) => ScalarBuffer::new(buffer, 0, len),
            None => {
                // SAFETY: by the caller's promise, the first `len` slots are initialised.
                unsafe { fresh.set_len(len) };
                fresh.into()
            }
        }
    }

    /// A buffer of these values, for a column that may leave the task.
    #[inline(always)]
    pub fn buffer<T: ArrowNativeType>(
        self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> ScalarBuffer<T> {
        // SAFETY: `write_all` says how many slots it has written.
        unsafe {
            self.write(
                values.len(),
                #[inline(always)]
                |slots| write_all(slots, values),
            )
        }
    }

    /// A buffer of `len` times `value`, which `change` may then overwrite.
    #[inline(always)]
    pub fn buffer_with<T: ArrowNativeType>(
        self,
        value: T,
        len: usize,
        change: impl FnOnce(&mut [T]),
    ) -> ScalarBuffer<T> {
        // SAFETY: every slot is written before `change` sees it.
        unsafe {
            self.write(
                len,
                #[inline(always)]
                |slots| {
                    slots.fill(MaybeUninit::new(value));
                    change(slots.assume_init_mut());
                    len
                },
            )
        }
    }

    /// The mask's bits as Arrow's.
    pub fn bits(self, mask: &Mask) -> BooleanBuffer {
        BooleanBuffer::new(self.buffer(mask.words().iter().copied()).into_inner(), 0, mask.len())
    }

    /// A slice of these values, which lasts until the next batch.
    #[inline(always)]
    pub fn temporary<T: Copy>(self, values: impl ExactSizeIterator<Item = T>) -> Temporary<'a, T> {
        let Some(arena) = self.arena else { return Temporary(Place::Heap(collect(values))) };
        let slots = arena.bump.alloc_slice_fill_copy(values.len(), MaybeUninit::uninit());
        let len = write_all(slots, values);
        // SAFETY: the first `len` slots were just written.
        Temporary(Place::Arena(unsafe { slots[..len].assume_init_mut() }))
    }

    /// A mask that keeps all of `len` rows.
    pub fn mask(self, len: usize) -> ScratchMask<'a> {
        let mut mask = self.arena.and_then(|it| it.masks.borrow_mut().pop()).unwrap_or_default();
        mask.reset(len);
        ScratchMask { mask, arena: self.arena }
    }

    /// A mask that keeps the rows whose bits are set.
    pub fn mask_of(self, bits: &BooleanBuffer) -> ScratchMask<'a> {
        let mut mask = self.mask(bits.len());
        mask.and_bits(bits);
        mask
    }
}

#[cfg(feature = "arrow")]
mod arrays {
    use std::any::Any;
    use std::sync::Arc;

    use arrow_array::{Array, ArrayRef};

    /// A kept array holds on to its buffers until its place is used again, so few are kept.
    const RECYCLED_ARRAYS: usize = 32;

    pub(super) trait Recycled: Array + Any {}

    impl<A: Array + Any> Recycled for A {}

    impl super::Scratch<'_> {
        /// The array behind a pointer, in the place of one that is no longer in use if there is any.
        pub fn array<A: Array + Any>(self, array: A) -> ArrayRef {
            let Some(arena) = self.arena else { return Arc::new(array) };
            let mut arrays = arena.arrays.borrow_mut();
            for kept in arrays.iter_mut().filter(|kept| Arc::strong_count(kept) == 1) {
                if let Some(place) =
                    Arc::get_mut(kept).and_then(|it| (it as &mut dyn Any).downcast_mut())
                {
                    *place = array;
                    return kept.clone();
                }
            }
            if arrays.len() == RECYCLED_ARRAYS {
                arrays.clear();
            }
            let array = Arc::new(array);
            arrays.push(array.clone());
            array
        }
    }
}

/// A slice that [`Scratch::temporary`] gave.
#[derive(Debug)]
pub struct Temporary<'a, T>(Place<'a, T>);

#[derive(Debug)]
enum Place<'a, T> {
    Arena(&'a mut [T]),
    Heap(Vec<T>),
}

impl<T> Deref for Temporary<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Place::Arena(values) => values,
            Place::Heap(values) => values,
        }
    }
}

impl<T> DerefMut for Temporary<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Place::Arena(values) => values,
            Place::Heap(values) => values,
        }
    }
}

/// A mask that goes back to its arena when it is dropped.
#[derive(Debug)]
pub struct ScratchMask<'a> {
    mask: Mask,
    arena: Option<&'a Arena>,
}

impl Deref for ScratchMask<'_> {
    type Target = Mask;

    #[inline]
    fn deref(&self) -> &Mask {
        &self.mask
    }
}

impl DerefMut for ScratchMask<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Mask {
        &mut self.mask
    }
}

impl Drop for ScratchMask<'_> {
    fn drop(&mut self) {
        if let Some(arena) = self.arena {
            arena.masks.borrow_mut().push(std::mem::take(&mut self.mask));
        }
    }
}
