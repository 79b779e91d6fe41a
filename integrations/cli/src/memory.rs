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
        let (whole, freed) = (Arc::new(MemoryLimit::new(all)), Arc::default());
        let budget = |given: Option<ByteSize>, default: usize| -> Arc<dyn MemoryBudget> {
            let limit = given.map_or(default, |size| as_usize(size.as_u64()));
            let share = Share {
                own: MemoryLimit::new(limit),
                whole: given.is_none().then(|| whole.clone()),
            };
            Arc::new(Purging::new(share, limit, Arc::clone(&freed)))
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

/// A limit, which may be inside another.
#[derive(Debug)]
struct Share {
    own: MemoryLimit,
    whole: Option<Arc<MemoryLimit>>,
}

impl MemoryBudget for Share {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.own.try_grow(bytes)?;
        let granted = self.whole.iter().try_for_each(|whole| whole.try_grow(bytes));
        granted.inspect_err(|_| self.own.shrink(bytes))
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.own.would_grant(bytes) && self.whole.iter().all(|whole| whole.would_grant(bytes))
    }

    fn shrink(&self, bytes: usize) {
        self.whole.iter().for_each(|whole| whole.shrink(bytes));
        self.own.shrink(bytes);
    }
}

/// Gives freed memory back to the system before it takes the process far past a budget.
///
/// mimalloc keeps it for some seconds, and cannot always use it for blocks of another size. So a query
/// that rewrites all its rows would hold much of them twice, and be killed in a container.
#[derive(Debug)]
struct Purging {
    budget: Share,
    /// By how much what is held and what may still be kept can pass the budget.
    slack: usize,
    /// By tables and queries together, since the last purge.
    freed: Arc<AtomicUsize>,
}

impl Purging {
    fn new(budget: Share, limit: usize, freed: Arc<AtomicUsize>) -> Self {
        Self { budget, slack: (limit / 8).max(as_usize(16 * MIB)), freed }
    }
}

impl MemoryBudget for Purging {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.budget.try_grow(bytes)?;
        if !self.budget.would_grant(self.freed.load(Relaxed).saturating_sub(self.slack)) {
            self.freed.store(0, Relaxed);
            mimalloc::collect(true);
        }
        Ok(())
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.budget.would_grant(bytes)
    }

    fn shrink(&self, bytes: usize) {
        self.budget.shrink(bytes);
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
    fn freed_memory_is_purged_only_once_it_could_pass_the_limit() -> Result<(), String> {
        let megabytes = |count: usize| count << 20;
        let (limit, whole) = (megabytes(800), None);
        let budget =
            Purging::new(Share { own: MemoryLimit::new(limit), whole }, limit, Arc::default());
        budget.try_grow(megabytes(700))?;
        budget.shrink(megabytes(200));
        budget.try_grow(megabytes(200))?;
        assert_eq!(budget.freed.load(Relaxed), megabytes(200));
        budget.try_grow(1)?;
        assert_eq!(budget.freed.load(Relaxed), 0);
        Ok(())
    }
}
