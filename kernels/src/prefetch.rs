//! Software prefetching: asking for a cache line some time before it is read.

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
