//! Spilling: moving rows that a query keeps from memory to a store, and reading them back.
//!
//! Operators keep their rows in [chunks](chunk), which never change. So a chunk can be written out at
//! any time, by any thread, without its operator knowing. That happens in one place: when the budget
//! refuses any request of a query, its [`Account`](super::memory::Account) spills chunks until the
//! request is granted. A host that wants memory back does the same from outside.
//!
//! What cannot be spilled, such as a hash table in use, takes at most half of the room that there is.
//! An operator that would need more works on smaller partitions.

mod chunk;
mod format;
mod store;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

pub(crate) use self::chunk::Chunk;
pub(super) use self::store::Files;
use self::store::Folder;
pub use self::store::{SpillFile, SpillStore};
use super::memory::Account;
use crate::Result;

/// Where queries put the rows that do not fit their memory budget. Clones share one store, one limit
/// and one list of queries.
///
/// By default, all of a database's sessions spill to [`std::env::temp_dir`], with no limit.
#[derive(Clone)]
pub struct Spill(Arc<Shared>);

struct Shared {
    store: Arc<dyn SpillStore>,
    limit: u64,
    stored: AtomicU64,
    /// The queries that have had rows to spill.
    accounts: Mutex<Vec<Weak<Account>>>,
    /// Read-locked while some memory is about to come back, so that a refused thread can wait for it.
    in_transit: RwLock<()>,
}

impl Spill {
    /// Spills to files in this folder, of up to `limit` bytes together. The files have no name and
    /// only the user can read them, so they are gone when the query or the process ends.
    pub fn to_folder(folder: impl Into<PathBuf>, limit: Option<u64>) -> Self {
        Self::to_store(Arc::new(Folder(folder.into())), limit)
    }

    /// Spills to a host's store, up to `limit` bytes at a time.
    pub fn to_store(store: Arc<dyn SpillStore>, limit: Option<u64>) -> Self {
        let (limit, (stored, accounts, in_transit)) =
            (limit.unwrap_or(u64::MAX), Default::default());
        Self(Arc::new(Shared { store, limit, stored, accounts, in_transit }))
    }

    /// Spills rows of the running queries until `bytes` are back in their budgets, or no more can be,
    /// and says how many are. It writes on the caller's thread, so the queries may be waiting. A
    /// [`MemoryBudget`](crate::MemoryBudget) may call it while it is asked to grow, but not
    /// with a lock held: the budget is then told to shrink on the same thread.
    pub fn reclaim(&self, bytes: usize) -> Result<usize> {
        self.evict(self.accounts(), bytes)
    }

    /// About how many bytes [`reclaim`](Self::reclaim) could give back now.
    pub fn reclaimable_bytes(&self) -> usize {
        self.accounts().iter().map(|account| account.spillable_bytes()).sum()
    }

    /// How many bytes the store holds now.
    pub fn stored_bytes(&self) -> u64 {
        self.0.stored.load(Relaxed)
    }

    pub(super) fn register(&self, account: &Arc<Account>) {
        push_weak(&mut self.0.accounts.lock(), account);
    }

    /// The newest query first.
    pub(super) fn accounts(&self) -> Vec<Arc<Account>> {
        self.0.accounts.lock().iter().rev().filter_map(Weak::upgrade).collect()
    }

    /// Spills about `bytes` of these queries' chunks, and says how many bytes that freed.
    pub(super) fn evict(&self, accounts: Vec<Arc<Account>>, bytes: usize) -> Result<usize> {
        let mut freed = 0;
        for account in accounts {
            while freed < bytes
                && let Some(own) = self.in_transit(|| account.evict_one())?
            {
                freed += own;
            }
        }
        Ok(freed)
    }

    /// Runs work at whose end some memory goes back to a budget.
    pub(super) fn in_transit<T>(&self, work: impl FnOnce() -> T) -> T {
        let _guard = self.0.in_transit.read_recursive();
        work()
    }

    /// Waits for all such work.
    pub(super) fn settle(&self) {
        drop(self.0.in_transit.write());
    }
}

impl Default for Spill {
    fn default() -> Self {
        Self::to_folder(std::env::temp_dir(), None)
    }
}

impl fmt::Debug for Spill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spill").field("store", &self.0.store).finish_non_exhaustive()
    }
}

/// Adds to a list from which the dead are dropped whenever it would have to grow.
pub(super) fn push_weak<T>(list: &mut Vec<Weak<T>>, item: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|item| item.strong_count() > 0);
        list.reserve(list.len());
    }
    list.push(Arc::downgrade(item));
}
