//! Holding memory against the budget.

use std::sync::Arc;

use super::meter::Meter;
use crate::control::MemoryBudget;
use crate::{Error, Result};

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
