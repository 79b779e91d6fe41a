//! Loops over slices that are always inlined, and so are compiled for the caller's instruction set.

use std::mem::MaybeUninit;

/// Replaces the contents of `out`. Unlike `Vec::extend`, the loop is always inlined, and so is
/// compiled for the caller's instruction set.
#[inline(always)]
pub(crate) fn refill<T>(out: &mut Vec<T>, values: impl ExactSizeIterator<Item = T>) {
    out.clear();
    out.reserve(values.len());
    let written = write_all(out.spare_capacity_mut(), values);
    // SAFETY: exactly the first `written` slots are initialised.
    unsafe { out.set_len(written) };
}

/// Fills `slots` from the front, and says how many it filled.
#[inline(always)]
pub(crate) fn write_all<T>(slots: &mut [MaybeUninit<T>], values: impl Iterator<Item = T>) -> usize {
    let mut written = 0;
    for (slot, value) in slots.iter_mut().zip(values) {
        slot.write(value);
        written += 1;
    }
    written
}

/// [`write_all`] that gives the values.
#[inline(always)]
pub(crate) fn initialised<T>(
    slots: &mut [MaybeUninit<T>],
    values: impl Iterator<Item = T>,
) -> &[T] {
    let len = write_all(slots, values);
    // SAFETY: the first `len` slots are initialised.
    unsafe { slots[..len].assume_init_ref() }
}

/// [`refill`] for a new vector.
#[inline(always)]
pub(crate) fn collect<T>(values: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut out = Vec::new();
    refill(&mut out, values);
    out
}

/// The least and the greatest value, in a loop that is always inlined.
#[inline(always)]
pub(crate) fn min_max<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let (mut least, mut greatest) = (*values.first()?, *values.first()?);
    for value in values {
        (least, greatest) = (least.min(*value), greatest.max(*value));
    }
    Some((least, greatest))
}

/// Replaces each count with the sum of those before it, which is where its rows start.
#[inline(always)]
pub(crate) fn exclusive_prefix_sum(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += std::mem::replace(count, total);
    }
}
