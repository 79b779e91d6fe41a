//! The memory that the machine has, and the budget of a session that was given none.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sysinfo::System;

use super::memory::{MemoryBudget, MemoryLimit};

const MIB: u64 = 1 << 20;
/// The address space that a program's own code and data take.
const PROGRAM_BYTES: u64 = if cfg!(debug_assertions) { 192 * MIB } else { 96 * MIB };
/// And that each thread takes: its stack, its pages of each size in the allocator, and its batches.
const THREAD_BYTES: u64 = 32 * MIB;

impl MemoryLimit {
    /// The bytes that tables and queries may take together in a process with this many threads: 80% of
    /// the machine's memory or of its container's, or less under `ulimit -v` or `ulimit -d`.
    pub fn machine_bytes(threads: usize) -> usize {
        // Freed memory keeps its addresses, and what grows may need new ones, so half are spare.
        let overhead = THREAD_BYTES.saturating_mul(threads as u64).saturating_add(PROGRAM_BYTES);
        let room = address_space().map_or(u64::MAX, |cap| cap.saturating_sub(overhead) / 2);
        usize::try_from(room.max(MIB).min(installed_bytes() / 5 * 4)).unwrap_or(usize::MAX)
    }
}

fn installed_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |own| own.total_memory);
    // sysinfo gives 0 on a system that it does not know.
    if total == 0 { u64::MAX } else { total }
}

#[cfg(unix)]
fn address_space() -> Option<u64> {
    let limits = [rlimit::Resource::AS, rlimit::Resource::DATA].into_iter();
    limits.filter_map(|limit| limit.get_soft().ok()).filter(|cap| *cap != rlimit::INFINITY).min()
}

#[cfg(not(unix))]
fn address_space() -> Option<u64> {
    None
}

/// What a database's tables leave of the machine's memory. However large they are, an eighth is left.
#[derive(Debug)]
pub(crate) struct DefaultBudget {
    all: usize,
    queries: MemoryLimit,
    pub tables: Arc<TableBytes>,
}

/// Counts what tables take, and passes their requests on to the host's budget for them, if any.
#[derive(Debug)]
pub(crate) struct TableBytes {
    used: AtomicUsize,
    host: Option<Arc<dyn MemoryBudget>>,
}

impl DefaultBudget {
    pub fn new(all: usize, table_budget: Option<Arc<dyn MemoryBudget>>) -> Self {
        let tables = Arc::new(TableBytes { used: 0.into(), host: table_budget });
        Self { all, queries: MemoryLimit::new(all), tables }
    }

    fn table_bytes(&self) -> usize {
        self.tables.used.load(Relaxed).min(self.all / 8 * 7)
    }
}

impl MemoryBudget for DefaultBudget {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        if !self.would_grant(bytes) {
            let (used, all) = (self.queries.used() + self.table_bytes(), self.all);
            return Err(format!("tables and queries use {used} of the default {all} bytes"));
        }
        self.queries.try_grow(bytes)
    }

    fn shrink(&self, bytes: usize) {
        self.queries.shrink(bytes);
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.queries.would_grant(bytes.saturating_add(self.table_bytes()))
    }
}

impl MemoryBudget for TableBytes {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.host.iter().try_for_each(|host| host.try_grow(bytes))?;
        self.used.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn shrink(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.host.iter().for_each(|host| host.shrink(bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_get_what_tables_leave_and_at_least_an_eighth() {
        let budget = DefaultBudget::new(800, None);
        assert!(budget.would_grant(800) && !budget.would_grant(801));
        budget.tables.try_grow(300).unwrap();
        budget.try_grow(450).unwrap();
        assert_eq!(
            budget.try_grow(51).unwrap_err(),
            "tables and queries use 750 of the default 800 bytes"
        );
        budget.shrink(450);
        budget.tables.try_grow(10_000).unwrap();
        assert!(budget.would_grant(100) && !budget.would_grant(101));
    }
}
