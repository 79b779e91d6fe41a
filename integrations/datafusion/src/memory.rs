//! Charges a run's working memory to DataFusion's pool.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use sigla::MemoryBudget;

/// A host's own pool need not say what its limit is.
pub(crate) fn may_refuse(pool: &dyn MemoryPool) -> bool {
    !matches!(pool.memory_limit(), MemoryLimit::Infinite)
}

#[derive(Debug)]
pub(crate) struct PoolBudget {
    reservation: MemoryReservation,
    is_committed: AtomicBool,
}

impl PoolBudget {
    pub fn new(context: &TaskContext) -> Self {
        let reservation = MemoryConsumer::new("SiglaExec").register(context.memory_pool());
        Self { reservation, is_committed: false.into() }
    }

    /// Says that a refusal would come too late for a fallback. From here on the pool is charged
    /// without being asked, so that it is DataFusion's other operators that spill.
    pub fn commit(&self) {
        self.is_committed.store(true, Relaxed);
    }
}

impl MemoryBudget for PoolBudget {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        if self.is_committed.load(Relaxed) {
            self.reservation.grow(bytes);
            return Ok(());
        }
        self.reservation.try_grow(bytes).map_err(|error| error.message().into_owned())
    }

    fn shrink(&self, bytes: usize) {
        self.reservation.shrink(bytes);
    }
}
