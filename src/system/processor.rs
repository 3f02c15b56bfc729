//! Hints to the processor.

/// Starts loading both ends of an item, so that the processor waits for many cache misses at once.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch_line<T>(item: &T) {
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

/// Starts loading a slice, up to where the processor goes on by itself.
#[inline]
pub(crate) fn prefetch_lines<T>(items: &[T]) {
    let start = &items[..items.len().min(256usize.div_ceil(size_of::<T>().max(1)))];
    start
        .iter()
        .step_by((64 / size_of::<T>().max(1)).max(1))
        .chain(start.last())
        .for_each(prefetch_line);
}

/// Runs `work` with the widest vector instructions that the processor has, as far as it is inlined.
///
/// Rust never fuses or reorders operations on floats, so the result is the same with any. `multiversion`
/// does not use AVX-512 on the early processors that slow their clock for it.
#[multiversion::multiversion(targets("x86_64+avx512bw+avx512vl+bmi2", "x86_64+avx2+bmi2"))]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    work()
}
