//! Memory pools for the tests.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use datafusion::common::resources_err;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;
use sigla_harness::{Result, Sessions};

/// Gives a session another pool, as `SET datafusion.runtime.memory_limit` does.
pub fn set_pool(context: &SessionContext, pool: Arc<dyn MemoryPool>) -> Result {
    let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env());
    let runtime = runtime.with_memory_pool(pool).build_arc()?;
    let state = SessionStateBuilder::from(context.state()).with_runtime_env(runtime).build();
    *context.state_ref().write() = state;
    Ok(())
}

pub fn limit_memory(sessions: &Sessions, bytes: usize) -> Result {
    set_pool(&sessions.plain, Arc::new(GreedyMemoryPool::new(bytes)))?;
    set_pool(&sessions.sigla, Arc::new(GreedyMemoryPool::new(bytes)))
}

/// Grants DataFusion whatever it asks for, and sigla only its first few requests.
#[derive(Debug)]
pub struct Refusing {
    inner: UnboundedMemoryPool,
    granted: usize,
    panics: bool,
    requests: AtomicUsize,
}

impl Refusing {
    pub fn after(granted: usize) -> Self {
        Self { inner: UnboundedMemoryPool::default(), granted, panics: false, requests: 0.into() }
    }

    pub fn by_panicking() -> Self {
        Self { panics: true, ..Self::after(0) }
    }
}

impl fmt::Display for Refusing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Refusing {
    fn name(&self) -> &str {
        "refusing"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.shrink(reservation, bytes);
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::common::Result<()> {
        if reservation.consumer().name() == "SiglaExec"
            && self.requests.fetch_add(1, SeqCst) >= self.granted
        {
            assert!(!self.panics, "the test panics in sigla");
            return resources_err!("the test refuses sigla");
        }
        self.inner.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.inner.reserved()
    }
}
