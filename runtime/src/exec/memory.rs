//! Holding memory against the budget.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::meter::Meter;
use crate::{Error, Result};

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

/// Bytes of the budget that an operator holds, until this is dropped.
pub(crate) struct Reservation {
    budget: Option<Arc<dyn MemoryBudget>>,
    meter: Meter,
    bytes: usize,
}

impl Reservation {
    pub fn new(budget: Option<&Arc<dyn MemoryBudget>>, meter: &Meter) -> Self {
        Self { budget: budget.cloned(), meter: meter.clone(), bytes: 0 }
    }

    /// An empty reservation from the same budget, for the same operator.
    pub fn another(&self) -> Self {
        Self::new(self.budget.as_ref(), &self.meter)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes.saturating_add(bytes))
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|more| *more > 0) else {
            self.release(self.bytes - bytes);
            return Ok(());
        };
        if let Some(budget) = &self.budget {
            budget.try_grow(more).map_err(|reason| Error::OutOfMemory { bytes: more, reason })?;
        }
        self.meter.took(more);
        self.bytes = bytes;
        Ok(())
    }

    /// Takes over the bytes of another reservation of the same operator.
    pub fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Hands over up to `bytes` of its bytes.
    pub fn split(&mut self, bytes: usize) -> Self {
        let mut part = self.another();
        part.bytes = bytes.min(self.bytes);
        self.bytes -= part.bytes;
        part
    }

    fn release(&mut self, bytes: usize) {
        if let Some(budget) = self.budget.as_ref().filter(|_| bytes > 0) {
            budget.shrink(bytes);
        }
        self.meter.gave_back(bytes);
        self.bytes -= bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}
