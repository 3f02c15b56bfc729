//! Noticing a fork. The child has a copy of the parent's memory but only the thread that forked, so
//! an inherited runtime never runs, and a lock that another thread held is never released.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

/// It grows in each forked child, and never in the parent.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    /// It is `false` in a forked child. It costs one load, so it can be asked for each item.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // Threads that race here each add a handler, and a fork that is counted twice is still noticed.
    static IS_COUNTING: OnceBox<()> = OnceBox::new();
    IS_COUNTING.get_or_init(|| {
        #[expect(unsafe_code, reason = "std has no fork handlers")]
        // SAFETY: the handler only adds to an atomic, which is allowed right after a fork.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_child))
        };
        Box::default()
    });
}

/// Like a `OnceLock`, but a forked child makes a value of its own, and never uses the parent's.
///
/// It is a list with an entry for each process, and `OnceBox` extends that without a lock.
#[derive(Default)]
pub(crate) struct PerProcess<T>(OnceBox<Entry<T>>);

struct Entry<T> {
    process: Process,
    value: OnceLock<T>,
    next: PerProcess<T>,
}

// The destructor of an inherited value could wait for a lock or a thread of the parent.
impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        if !self.process.is_current() {
            std::mem::forget(self.value.take());
        }
    }
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let entry = self.0.get_or_init(|| {
            Entry { process: Process::current(), value: OnceLock::new(), next: Self::new() }.into()
        });
        match entry.process.is_current() {
            true => entry.value.get_or_init(make),
            false => entry.next.get_or_init(make),
        }
    }
}
