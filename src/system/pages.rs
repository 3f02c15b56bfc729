//! Hints to the kernel, which spare large buffers their page faults.

/// The size of a huge page, where we ask for them.
pub(crate) const HUGE: usize = 2 << 20;

/// Gives some advice on the huge pages that lie wholly inside a buffer.
#[cfg(target_os = "linux")]
fn advise<T>(buffer: &Vec<T>, advice: libc::c_int) {
    let (start, bytes) = (buffer.as_ptr().cast::<u8>(), buffer.capacity() * size_of::<T>());
    let before = start.align_offset(HUGE);
    let whole = bytes.saturating_sub(before) / HUGE * HUGE;
    if whole > 0 {
        #[expect(unsafe_code, reason = "std has no `madvise`")]
        // SAFETY: the range lies inside our own buffer, and no advice that we give changes its bytes.
        unsafe {
            libc::madvise(start.add(before).cast_mut().cast(), whole, advice);
        }
    }
}

/// Asks Linux to back a new buffer with huge pages, which takes 512 times fewer faults.
pub(crate) fn prefer_huge_pages<T>(buffer: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    advise(&buffer, libc::MADV_HUGEPAGE);
    buffer
}

/// Asks Linux to move a large buffer into huge pages, unless they are turned off. Reads at random
/// otherwise spend a quarter of their time in the page tables.
pub(crate) fn move_into_huge_pages<T>(buffer: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    if size_of_val(&*buffer) >= 16 * HUGE
        && std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
            .is_ok_and(|setting| !setting.contains("[never]"))
    {
        /// `libc` has it for only some targets. Kernels before 6.1 refuse it.
        const MADV_COLLAPSE: libc::c_int = 25;
        advise(&buffer, MADV_COLLAPSE);
    }
    buffer
}
