//! Takes the working memory of runs from DataFusion's pool, and spills when that refuses.
//!
//! All the runs in a pool with a limit are one consumer, with one budget and one [`Spill`]. So a run
//! that is refused can spill the rows of another, which may be waiting for its reader.
//!
//! DataFusion's operators cannot make sigla spill, nor sigla them. Two rules keep either from starving
//! the other: sigla [leaves room](Memory::leave_room) whenever a batch passes between them, and it
//! keeps some of what it has freed, so that it can go on after an operator has taken all the rest.

use std::sync::{Arc, Weak};

use datafusion::execution::DiskManager;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use parking_lot::Mutex;
use sigla::{MemoryBudget, Session, Spill};

use crate::disk::Disk;

/// sigla spills until one part in this many of the pool is free for DataFusion's operators.
const FREE_SHARE: usize = 4;
/// Up to one part in this many stays reserved once sigla has used it, until its last run ends.
const KEPT_SHARE: usize = 8;

/// The pools with a limit in which sigla is running. Sessions and Ballista's stages share pools, and
/// DataFusion has no place beside a pool to keep this in.
static RUNNING: Mutex<Vec<Weak<Memory>>> = Mutex::new(Vec::new());

/// A host's own pool need not say what its limit is.
pub(crate) fn may_refuse(pool: &dyn MemoryPool) -> bool {
    !matches!(pool.memory_limit(), MemoryLimit::Infinite)
}

/// Whether a step that outgrows the pool would fail in sigla, and not in DataFusion.
pub(crate) fn only_datafusion_can_spill(runtime: &RuntimeEnv) -> bool {
    may_refuse(runtime.memory_pool.as_ref()) && Disk(Arc::clone(&runtime.disk_manager)).is_opaque()
}

/// sigla's part in one pool and disk manager, for as long as some run holds it.
pub(crate) struct Memory {
    pool: Arc<dyn MemoryPool>,
    disk: Arc<DiskManager>,
    budget: Arc<PoolBudget>,
    spill: Option<Spill>,
}

impl Memory {
    pub fn of(runtime: &RuntimeEnv) -> Arc<Self> {
        let RuntimeEnv { memory_pool: pool, disk_manager: disk, .. } = runtime;
        if !may_refuse(pool.as_ref()) {
            return Arc::new(Self::new(pool, disk));
        }
        let mut running = RUNNING.lock();
        running.retain(|memory| memory.strong_count() > 0);
        let is_it = |it: &Arc<Self>| Arc::ptr_eq(&it.pool, pool) && Arc::ptr_eq(&it.disk, disk);
        let known = running.iter().filter_map(Weak::upgrade).find(is_it);
        known.unwrap_or_else(|| {
            let memory = Arc::new(Self::new(pool, disk));
            running.push(Arc::downgrade(&memory));
            memory
        })
    }

    fn new(pool: &Arc<dyn MemoryPool>, disk: &Arc<DiskManager>) -> Self {
        let can_spill = disk.tmp_files_enabled();
        let reservation = MemoryConsumer::new("SiglaExec").with_can_spill(can_spill).register(pool);
        let kept = limit(pool.as_ref()).map_or(0, |limit| limit / KEPT_SHARE);
        let budget = Arc::new(PoolBudget(Mutex::new(Ledger { reservation, used: 0, kept })));
        let spill = (can_spill && may_refuse(pool.as_ref()))
            .then(|| Spill::to_store(Arc::new(Disk(Arc::clone(disk))), None));
        Self { pool: Arc::clone(pool), disk: Arc::clone(disk), budget, spill }
    }

    /// Makes a session's queries use the pool and the disk manager, and nothing else.
    pub fn govern(&self, session: &mut Session) {
        session.set_memory_budget(Some(self.budget.clone()));
        session.set_spill(self.spill.clone());
    }

    /// Spills if the pool is nearly full, since one of DataFusion's operators may be about to ask it.
    pub fn leave_room(&self) {
        let Some((spill, limit)) = self.spill.as_ref().zip(limit(self.pool.as_ref())) else {
            return;
        };
        let excess = self.pool.reserved().saturating_sub(limit - limit / FREE_SHARE);
        if excess > 0 {
            // After an error the rows are still in memory, and nobody may need the room.
            _ = spill.reclaim(excess);
        }
    }
}

/// The budget may outlive this by a moment, in tasks that tokio has yet to drop.
impl Drop for Memory {
    fn drop(&mut self) {
        let mut ledger = self.budget.0.lock();
        ledger.kept = 0;
        ledger.trim(0);
    }
}

fn limit(pool: &dyn MemoryPool) -> Option<usize> {
    if let MemoryLimit::Finite(bytes) = pool.memory_limit() { Some(bytes) } else { None }
}

/// One thread asks at a time: a fair pool would grant two of them the same bytes.
#[derive(Debug)]
struct PoolBudget(Mutex<Ledger>);

#[derive(Debug)]
struct Ledger {
    reservation: MemoryReservation,
    /// How much of the reservation the runs hold.
    used: usize,
    /// How much of it stays when they hold less.
    kept: usize,
}

impl Ledger {
    /// Makes the reservation large enough for `bytes` more.
    fn cover(&self, bytes: usize) -> Result<(), String> {
        // DataFusion's pools add without a check.
        let wanted = self.used.saturating_add(bytes).min(isize::MAX as usize);
        match wanted.saturating_sub(self.reservation.size()) {
            0 => Ok(()),
            more => self.reservation.try_grow(more).map_err(|error| error.message().into_owned()),
        }
    }

    /// Gives the pool what is reserved beyond both `least` and what the runs hold.
    fn trim(&self, least: usize) {
        let spare = self.reservation.size().saturating_sub(self.used.max(least));
        if spare > 0 {
            self.reservation.shrink(spare);
        }
    }
}

impl MemoryBudget for PoolBudget {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        let mut ledger = self.0.lock();
        ledger.cover(bytes).map_err(|reason| match ledger.reservation.consumer().can_spill() {
            true => format!("the pool refused: {reason}"),
            false => format!("the disk manager is disabled, and the pool refused: {reason}"),
        })?;
        ledger.used += bytes;
        Ok(())
    }

    fn shrink(&self, bytes: usize) {
        let mut ledger = self.0.lock();
        ledger.used -= bytes;
        ledger.trim(ledger.kept);
    }

    /// A pool can only be asked by taking the bytes. The lock hides that from sigla's other threads.
    fn would_grant(&self, bytes: usize) -> bool {
        let ledger = self.0.lock();
        let before = ledger.reservation.size();
        let is_granted = ledger.cover(bytes).is_ok();
        ledger.trim(before);
        is_granted
    }
}
