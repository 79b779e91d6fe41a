//! How much memory tables and queries get, so that running out is an error and never an abort.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bytesize::{ByteSize, MIB};
use sigla::{MemoryBudget, MemoryLimit};
use sysinfo::System;

use crate::arguments::Arguments;

/// The address space that the program's own code and data take.
const PROGRAM_BYTES: u64 = if cfg!(debug_assertions) { 192 * MIB } else { 96 * MIB };
/// And that each thread takes: its stack, its pages of each size in the allocator, and its batches.
const THREAD_BYTES: u64 = 32 * MIB;

/// What the process may use.
pub struct Allowance {
    pub threads: usize,
    pub tables: Arc<dyn MemoryBudget>,
    pub queries: Arc<dyn MemoryBudget>,
    /// The most that `queries` ever grants.
    pub query_bytes: usize,
}

impl Allowance {
    pub fn new(arguments: &Arguments) -> Self {
        let (cores, cap) = (std::thread::available_parallelism(), address_space());
        let affordable = cap.map_or(u64::MAX, |cap| cap / 4 / THREAD_BYTES).max(1);
        let cores = cores.map_or(1, NonZeroUsize::get).min(as_usize(affordable));
        let threads = arguments.threads.map_or(cores, NonZeroUsize::get);

        // Freed memory keeps its addresses, and what grows may need new ones, so half are spare.
        let overhead = THREAD_BYTES.saturating_mul(threads as u64).saturating_add(PROGRAM_BYTES);
        let room = cap.map_or(u64::MAX, |cap| cap.saturating_sub(overhead) / 2);
        let all = as_usize(room.max(MIB).min(machine_bytes() / 5 * 4));
        let whole = Arc::new(MemoryLimit::new(all));
        let budget = |given: Option<ByteSize>, default: usize| -> Arc<dyn MemoryBudget> {
            match given {
                Some(size) => Arc::new(MemoryLimit::new(as_usize(size.as_u64()))),
                None => Arc::new(Share { own: MemoryLimit::new(default), whole: whole.clone() }),
            }
        };
        Self {
            threads,
            // Full tables leave enough to query them, and to delete from them.
            tables: budget(arguments.table_memory_limit, all / 8 * 7),
            queries: budget(arguments.memory_limit, all),
            query_bytes: arguments.memory_limit.map_or(all, |size| as_usize(size.as_u64())),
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

    fn shrink(&self, bytes: usize) {
        self.whole.shrink(bytes);
        self.own.shrink(bytes);
    }
}

fn as_usize(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

/// The machine's memory, or its container's.
fn machine_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |own| own.total_memory);
    // sysinfo gives 0 on a system that it does not know.
    if total == 0 { u64::MAX } else { total }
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
