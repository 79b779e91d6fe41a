//! Building an index's arrays in short steps, each of which the caller may refuse.
//!
//! An index of many keys takes gigabytes, and seconds to fill. A new array is always built beside
//! the old one, so a refusal at any step leaves the index as it was.

use crate::Error;

/// Asked before an index allocates, with all the bytes that it will then hold, and again between the
/// steps of filling them. An error from it ends the work, and leaves the index as it was.
pub type Permit<'a, E> = &'a mut dyn FnMut(usize) -> Result<(), E>;

/// A step reads or writes this much, which takes a few milliseconds at most.
const STEP_BYTES: usize = 1 << 20;

pub(super) fn always(_: usize) -> Result<(), Error> {
    Ok(())
}

/// One change of an index's size.
pub(super) struct Growth<'a, E> {
    permit: Permit<'a, E>,
    bytes: usize,
}

impl<'a, E> Growth<'a, E> {
    /// For an index that holds `bytes` now.
    pub(super) fn new(bytes: usize, permit: Permit<'a, E>) -> Self {
        Self { permit, bytes }
    }

    /// `len` times `value`.
    pub(super) fn filled<T: Clone>(&mut self, value: T, len: usize) -> Result<Vec<T>, E> {
        let mut filled = self.allocate(len)?;
        while filled.len() < len {
            filled.resize(len.min(filled.len() + STEP_BYTES / size_of::<T>()), value.clone());
            (self.permit)(self.bytes)?;
        }
        Ok(filled)
    }

    pub(super) fn copy<T: Clone>(&mut self, values: &[T]) -> Result<Vec<T>, E> {
        let mut copy = self.allocate(values.len())?;
        self.read(values, |_, part| copy.extend_from_slice(part))?;
        Ok(copy)
    }

    /// Calls `step` with each stretch of `values`, and where it starts.
    pub(super) fn read<T>(
        &mut self,
        values: &[T],
        mut step: impl FnMut(usize, &[T]),
    ) -> Result<(), E> {
        let len = STEP_BYTES / size_of::<T>();
        values.chunks(len).enumerate().try_for_each(|(number, part)| {
            step(number * len, part);
            (self.permit)(self.bytes)
        })
    }

    fn allocate<T>(&mut self, len: usize) -> Result<Vec<T>, E> {
        self.bytes = self.bytes.saturating_add(len.saturating_mul(size_of::<T>()));
        (self.permit)(self.bytes).map(|()| Vec::with_capacity(len))
    }
}
