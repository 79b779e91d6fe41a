//! How much memory tables and queries get, so that running out is an error and never an abort.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::{ByteSize, MIB};
use sigla::{MemoryBudget, MemoryLimit, Spill};

use crate::arguments::Arguments;

/// Under a limit on address space, there is a thread for every so many bytes at most.
const BYTES_PER_THREAD: u64 = 128 * MIB;

/// What the process may use.
pub struct Allowance {
    pub threads: usize,
    pub tables: Arc<dyn MemoryBudget>,
    pub queries: Arc<dyn MemoryBudget>,
    /// The most that `queries` ever grants.
    pub query_bytes: usize,
    pub spill: Option<Spill>,
}

impl Allowance {
    pub fn new(arguments: &Arguments) -> Self {
        let (cores, cap) = (std::thread::available_parallelism(), address_space());
        let affordable = cap.map_or(u64::MAX, |cap| cap / BYTES_PER_THREAD).max(1);
        let cores = cores.map_or(1, NonZeroUsize::get).min(as_usize(affordable));
        let threads = arguments.threads.map_or(cores, NonZeroUsize::get);

        let all = MemoryLimit::machine_bytes(threads);
        let spill_limit = arguments.spill_limit.map(|size| size.as_u64());
        let folder = arguments.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
        let (whole, heap) = (Arc::new(MemoryLimit::new(all)), Arc::new(Heap::new(all)));
        let budget = |given: Option<ByteSize>, default: usize| -> Arc<dyn MemoryBudget> {
            let budget: Box<dyn MemoryBudget> = match given {
                Some(size) => Box::new(MemoryLimit::new(as_usize(size.as_u64()))),
                None => Box::new(Share { own: MemoryLimit::new(default), whole: whole.clone() }),
            };
            Arc::new(Purging { budget, heap: heap.clone() })
        };
        Self {
            threads,
            // Full tables leave enough to query them, and to delete from them.
            tables: budget(arguments.table_memory_limit, all / 8 * 7),
            queries: budget(arguments.memory_limit, all),
            query_bytes: arguments.memory_limit.map_or(all, |size| as_usize(size.as_u64())),
            spill: (spill_limit != Some(0)).then(|| Spill::to_folder(folder, spill_limit)),
        }
    }
}

/// A limit inside another.
#[derive(Debug)]
struct Share {
    own: MemoryLimit,
    whole: Arc<MemoryLimit>,
}

impl MemoryBudget for Share {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.own.try_grow(bytes)?;
        self.whole.try_grow(bytes).inspect_err(|_| self.own.shrink(bytes))
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.own.would_grant(bytes) && self.whole.would_grant(bytes)
    }

    fn shrink(&self, bytes: usize) {
        self.whole.shrink(bytes);
        self.own.shrink(bytes);
    }
}

/// Gives freed memory back to the system before it fills the machine.
///
/// mimalloc keeps it for some seconds, and cannot always use it for blocks of another size. So a query
/// that rewrites all its rows would hold much of them twice, and be killed in a container.
#[derive(Debug)]
struct Purging {
    budget: Box<dyn MemoryBudget>,
    heap: Arc<Heap>,
}

impl MemoryBudget for Purging {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.budget.try_grow(bytes)?;
        if self.heap.needs_purge_after(bytes) {
            mimalloc::collect(true);
        }
        Ok(())
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.budget.would_grant(bytes)
    }

    fn shrink(&self, bytes: usize) {
        self.budget.shrink(bytes);
        self.heap.free(bytes);
    }
}

/// What tables and queries hold together, and what they have freed since the last purge.
#[derive(Debug)]
struct Heap {
    /// What they may hold by default.
    all: usize,
    held: AtomicUsize,
    freed: AtomicUsize,
}

impl Heap {
    fn new(all: usize) -> Self {
        Self { all, held: 0.into(), freed: 0.into() }
    }

    /// Counts `bytes` more. Freed memory may take the room that is left, and an eighth of `all` besides.
    fn needs_purge_after(&self, bytes: usize) -> bool {
        let held = self.held.fetch_add(bytes, Relaxed).saturating_add(bytes);
        let room = self.all.saturating_sub(held).saturating_add(self.all / 8);
        self.freed.fetch_update(Relaxed, Relaxed, |freed| (freed > room).then_some(0)).is_ok()
    }

    fn free(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.freed.fetch_add(bytes, Relaxed);
    }
}

fn as_usize(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

/// The lower of `ulimit -v` and `ulimit -d`, if either is set.
#[cfg(unix)]
fn address_space() -> Option<u64> {
    let limits = [rlimit::Resource::AS, rlimit::Resource::DATA].into_iter();
    limits.filter_map(|limit| limit.get_soft().ok()).filter(|cap| *cap != rlimit::INFINITY).min()
}

#[cfg(not(unix))]
fn address_space() -> Option<u64> {
    None
}

/// Under a limit on address space, starts the program again with allocators that reserve little.
///
/// mimalloc reserves a gigabyte at a time, which may leave no room for a thread's stack, and glibc
/// 64 MiB for each thread. Both read their settings before `main`.
pub fn restart_if_capped() {
    #[cfg(unix)]
    {
        use std::os::unix::process::CommandExt;
        use std::{env, process};

        const RESERVE: &str = "MIMALLOC_ARENA_RESERVE";
        let mut arguments = env::args_os();
        if let Some(cap) = address_space()
            && env::var_os(RESERVE).is_none()
            && let (Ok(program), Some(name)) = (env::current_exe(), arguments.next())
        {
            let mut command = process::Command::new(program);
            // With no reserve, each large block is mapped anew, and a scan takes three times as long.
            let reserve =
                Some((cap / 32).min(1024 * MIB)).filter(|it| *it >= 64 * MIB).unwrap_or(0);
            command.env(RESERVE, format!("{}KiB", reserve >> 10)).env("MALLOC_ARENA_MAX", "1");
            command.arg0(name).args(arguments);
            // It returns only if it fails, and then this process does as well as it can.
            let _ = command.exec();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_memory_is_purged_only_once_it_could_fill_the_machine() {
        let heap = Heap::new(800);
        assert!(!heap.needs_purge_after(700));
        heap.free(200);
        assert!(!heap.needs_purge_after(200));
        assert!(heap.needs_purge_after(1));
        // A limit that is given may be larger, and with nothing freed there is nothing to purge.
        assert!(!heap.needs_purge_after(5000));
    }
}
