//! Charges a run's working memory to DataFusion's pool.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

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
    is_streaming: AtomicBool,
    /// What was granted while streaming, and is not back yet.
    uncharged: AtomicUsize,
}

impl PoolBudget {
    pub fn new(context: &TaskContext) -> Self {
        let reservation = MemoryConsumer::new("SiglaExec").register(context.memory_pool());
        Self { reservation, is_streaming: false.into(), uncharged: 0.into() }
    }

    /// Says that every hash table and sort is complete. From here on sigla asks only for batches on
    /// their way through, which DataFusion's operators do not charge either, and a refusal would
    /// come too late for a fallback.
    pub fn start_streaming(&self) {
        self.is_streaming.store(true, Relaxed);
    }
}

impl MemoryBudget for PoolBudget {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        if self.is_streaming.load(Relaxed) {
            self.uncharged.fetch_add(bytes, Relaxed);
            return Ok(());
        }
        self.reservation.try_grow(bytes).map_err(|error| error.message().into_owned())
    }

    fn shrink(&self, bytes: usize) {
        let lessen = |uncharged: usize| Some(uncharged.saturating_sub(bytes));
        let (Ok(uncharged) | Err(uncharged)) =
            self.uncharged.fetch_update(Relaxed, Relaxed, lessen);
        self.reservation.shrink(bytes.saturating_sub(uncharged));
    }
}
