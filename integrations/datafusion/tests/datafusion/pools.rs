//! Memory pools for the tests.

use std::any::Any;
use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
    UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{DiskManager, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use sigla_harness::Result;
use tokio::time::{sleep, timeout};

use crate::PATIENCE;

pub fn unbounded() -> Arc<dyn MemoryPool> {
    Arc::new(UnboundedMemoryPool::default())
}

pub fn greedy(bytes: usize) -> Arc<dyn MemoryPool> {
    Arc::new(GreedyMemoryPool::new(bytes))
}

pub fn fair(bytes: usize) -> Arc<dyn MemoryPool> {
    Arc::new(FairSpillPool::new(bytes))
}

/// Changes a session's runtime, as `SET datafusion.runtime.memory_limit` does.
pub fn set_runtime(
    context: &SessionContext,
    change: impl FnOnce(RuntimeEnvBuilder) -> RuntimeEnvBuilder,
) -> Result {
    let runtime = change(RuntimeEnvBuilder::from_runtime_env(&context.runtime_env()));
    let state = SessionStateBuilder::from(context.state()).with_runtime_env(runtime.build_arc()?);
    *context.state_ref().write() = state.build();
    Ok(())
}

type Hook = Box<dyn Fn(usize) -> datafusion::error::Result<()> + Send + Sync>;

/// A pool that notes what sigla does with it.
pub struct Watched {
    inner: Arc<dyn MemoryPool>,
    disk: Arc<DiskManager>,
    hook: OnceLock<Hook>,
    requests: AtomicUsize,
    /// How many consumers sigla has.
    consumers: AtomicUsize,
    held: AtomicUsize,
    has_spilled: AtomicBool,
    /// Whether sigla has taken bytes without asking, or held more than the limit.
    has_overdrawn: AtomicBool,
}

impl Watched {
    /// Makes `inner` the session's pool.
    pub fn install(context: &SessionContext, inner: Arc<dyn MemoryPool>) -> Result<Arc<Self>> {
        let disk = Arc::clone(&context.runtime_env().disk_manager);
        let (hook, requests, consumers, held, has_spilled, has_overdrawn) = Default::default();
        let pool =
            Self { inner, disk, hook, requests, consumers, held, has_spilled, has_overdrawn };
        let pool = Arc::new(pool);
        set_runtime(context, |runtime| runtime.with_memory_pool(pool.clone()))?;
        Ok(pool)
    }

    /// The pool that a session has.
    pub fn of(context: &SessionContext) -> Result<Arc<Self>> {
        let pool: Arc<dyn Any + Send + Sync> = context.runtime_env().memory_pool.clone();
        Ok(pool.downcast().map_err(|_| "another pool")?)
    }

    /// `hook` gets the number of each of sigla's requests, and may refuse it.
    pub fn on_request(
        &self,
        hook: impl Fn(usize) -> datafusion::error::Result<()> + Send + Sync + 'static,
    ) {
        assert!(self.hook.set(Box::new(hook)).is_ok());
    }

    /// Whether the disk was in use at some time when sigla called the pool.
    pub fn has_spilled(&self) -> bool {
        self.has_spilled.load(SeqCst)
    }

    /// Fails unless sigla kept to the limit, and gives back all of its memory and its files. The tasks
    /// of a query that has ended are dropped when tokio next runs them.
    pub async fn check_settled(&self) -> Result {
        let left = || {
            let files = self.disk.spilling_progress();
            let [consumers, held] = [&self.consumers, &self.held].map(|it| it.load(SeqCst));
            [consumers, held, files.active_files_count, files.current_bytes as usize]
        };
        let settled = async {
            while left() != [0; 4] {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let outcome = timeout(PATIENCE, settled).await;
        outcome.map_err(|_| format!("consumers, bytes, files and their bytes: {:?}", left()))?;
        match self.has_overdrawn.load(SeqCst) {
            true => Err(format!("sigla overdrew {self}").into()),
            false => Ok(()),
        }
    }

    fn is_siglas(&self, consumer: &MemoryConsumer) -> bool {
        let is_siglas = consumer.name() == "SiglaExec";
        self.has_spilled.fetch_or(is_siglas && self.disk.used_disk_space() > 0, SeqCst);
        is_siglas
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.inner, f)
    }
}

impl MemoryPool for Watched {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.consumers.fetch_add(self.is_siglas(consumer).into(), SeqCst);
        self.inner.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.inner.unregister(consumer);
        self.consumers.fetch_sub(self.is_siglas(consumer).into(), SeqCst);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.has_overdrawn.fetch_or(self.is_siglas(reservation.consumer()), SeqCst);
        self.inner.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        if self.is_siglas(reservation.consumer()) {
            self.held.fetch_sub(bytes, SeqCst);
        }
        self.inner.shrink(reservation, bytes);
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::error::Result<()> {
        if !self.is_siglas(reservation.consumer()) {
            return self.inner.try_grow(reservation, bytes);
        }
        self.hook.get().map_or(Ok(()), |hook| hook(self.requests.fetch_add(1, SeqCst)))?;
        self.inner.try_grow(reservation, bytes)?;
        let held = self.held.fetch_add(bytes, SeqCst) + bytes;
        let is_over = matches!(self.memory_limit(), MemoryLimit::Finite(limit) if held > limit);
        self.has_overdrawn.fetch_or(is_over, SeqCst);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.inner.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.inner.memory_limit()
    }
}
