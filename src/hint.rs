//! Hints to the processor.

/// Starts loading both ends of an item, so that the processor waits for many cache misses at once.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn announce<T>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in [0, size_of::<T>().saturating_sub(1)] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let address = std::ptr::from_ref(item).cast::<i8>().wrapping_add(offset);
        #[expect(unsafe_code, reason = "stable Rust has a prefetch hint only as an intrinsic")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
        if size_of::<T>() <= align_of::<T>() {
            break;
        }
    }
}
