//! What a host uses to stop a statement, and to bound its memory.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crate::kernel::Forced;
use crate::{Error, Result};

/// Stops the statements of the sessions that it is given to. Clones share one switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Makes running and later statements fail with [`Error::Cancelled`]. Any thread may call it.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Lets later statements run again.
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }

    /// Whether it is cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Grants the memory that queries work in: their hash tables, sorted rows, collected results and
/// the input that they have read ahead. Tables, and the few batches that each thread has in hand,
/// are not counted.
pub trait MemoryBudget: Debug + Send + Sync {
    /// Grants `bytes` more, or says why not. A refusal fails the query.
    fn try_grow(&self, bytes: usize) -> Result<(), String>;

    /// Takes back bytes that were granted. A query gives all of them back, however it ends.
    fn shrink(&self, bytes: usize);
}

/// A [`MemoryBudget`] of a fixed size, for all the queries that share it together.
#[derive(Debug)]
pub struct MemoryLimit {
    limit: usize,
    used: AtomicUsize,
}

impl MemoryLimit {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self { limit: bytes, used: AtomicUsize::new(0) }
    }

    /// The bytes that queries hold now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl MemoryBudget for MemoryLimit {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        let grown = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.limit);
        match self.used.fetch_update(Relaxed, Relaxed, grown) {
            Ok(_) => Ok(()),
            Err(used) => {
                Err(format!("{used} of the memory limit's {} bytes are in use", self.limit))
            }
        }
    }

    fn shrink(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// A session's controls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Controls {
    pub cancellation: Option<Cancellation>,
    pub timeout: Option<Duration>,
    pub budget: Option<Arc<dyn MemoryBudget>>,
    pub profiling: bool,
    pub forced: Forced,
}

/// The controls of a statement that has started. The default never stops it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leash {
    controls: Controls,
    deadline: Option<Instant>,
}

impl Controls {
    pub fn start(&self) -> Leash {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Leash { controls: self.clone(), deadline }
    }

    #[inline]
    pub fn check_cancellation(&self) -> Result<()> {
        match &self.cancellation {
            Some(cancellation) if cancellation.is_cancelled() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}

impl Leash {
    /// Fails if the statement must stop.
    pub fn check(&self) -> Result<()> {
        self.controls.check_cancellation()?;
        match self.deadline.zip(self.controls.timeout) {
            Some((deadline, timeout)) if Instant::now() >= deadline => {
                Err(Error::TimedOut(timeout))
            }
            _ => Ok(()),
        }
    }

    /// A kernel knows that it had to stop, but not why.
    pub fn with_reason(&self, error: Error) -> Error {
        match error {
            Error::Cancelled => self.check().err().unwrap_or(Error::Cancelled),
            other => other,
        }
    }

    /// The same leash, for a statement that is profiled whatever its session says.
    pub fn profiled(&self) -> Self {
        Self { controls: Controls { profiling: true, ..self.controls.clone() }, ..*self }
    }

    pub fn budget(&self) -> Option<&Arc<dyn MemoryBudget>> {
        self.controls.budget.as_ref()
    }

    pub fn forced(&self) -> Forced {
        self.controls.forced
    }

    pub fn is_profiling(&self) -> bool {
        self.controls.profiling
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_stopped_gets_the_reason() {
        let reason = |controls: Controls| {
            controls.start().with_reason(sigla_kernels::Error::Cancelled.into())
        };
        let timeout = Some(Duration::ZERO);
        assert!(matches!(reason(Controls { timeout, ..Controls::default() }), Error::TimedOut(_)));
        // The switch may have been reset since the kernel saw it.
        assert!(matches!(reason(Controls::default()), Error::Cancelled));
    }
}
