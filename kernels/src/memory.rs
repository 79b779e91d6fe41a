//! Loops over slices that are always inlined, and hints to the cache.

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

/// [`refill`] for a new vector.
#[inline(always)]
pub(crate) fn collect<T>(values: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut out = Vec::new();
    refill(&mut out, values);
    out
}

/// Asks for the cache line of `slice[index]`. An index past the end is harmless.
#[inline(always)]
pub fn prefetch<T>(slice: &[T], index: usize) {
    prefetch_line::<false>(slice.as_ptr().wrapping_add(index).cast());
}

/// The same, but only as far as the L2 cache, which can wait for more lines at a time.
#[inline(always)]
pub(crate) fn prefetch_to_l2<T>(slice: &[T], index: usize) {
    prefetch_line::<true>(slice.as_ptr().wrapping_add(index).cast());
}

#[inline(always)]
fn prefetch_line<const L2: bool>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if L2 { _mm_prefetch::<_MM_HINT_T1>(address) } else { _mm_prefetch::<_MM_HINT_T0>(address) }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!(
            "prfm pldl{level}keep, [{address}]",
            level = const 1 + L2 as u8,
            address = in(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// The least and the greatest value, in a loop that is always inlined.
#[inline(always)]
pub(crate) fn extremes<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let (mut least, mut greatest) = (*values.first()?, *values.first()?);
    for value in values {
        (least, greatest) = (least.min(*value), greatest.max(*value));
    }
    Some((least, greatest))
}
