//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks without regard to poison: a panic reaches the consumer by another way, as an error.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
