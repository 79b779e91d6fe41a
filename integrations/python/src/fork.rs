//! What a forked child inherits but cannot use.
//!
//! The child has none of its parent's threads, and any lock that those held stays locked. So it must
//! neither use nor drop the parent's connections and results.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;

use crate::error::{Class, Error, Result};

/// Stands for the process's id, which would cost each lookup a system call.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Tells the module that this process is a new child.
#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// A value that only the process which made it can reach.
pub struct ProcessLocal<T> {
    value: Option<T>,
    forks: usize,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), forks: FORKS.load(Relaxed) }
    }

    pub fn get(&self) -> Result<&T> {
        let message =
            "a forked process cannot use its parent's connections or results; call connect() in it";
        let own = self.value.as_ref().filter(|_| self.forks == FORKS.load(Relaxed));
        own.ok_or_else(|| Error::new(Class::Interface, message))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.forks != FORKS.load(Relaxed) {
            std::mem::forget(self.value.take());
        }
    }
}
