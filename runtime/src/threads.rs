//! The calling thread alone, or a pool.

use std::ops::Range;
use std::sync::Arc;

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::Result;

/// Waking the pool costs about as much as pushing this many rows through a pipeline.
const PARALLEL_ROWS: usize = 20_000;

/// Where parallel work runs.
#[derive(Clone, Debug)]
pub(crate) enum Threads {
    Caller,
    Pool(Arc<ThreadPool>),
}

impl Threads {
    pub fn count(&self) -> usize {
        match self {
            Self::Caller => 1,
            Self::Pool(pool) => pool.current_num_threads(),
        }
    }

    /// The threads that are worth using for this many rows.
    pub fn for_rows(&self, rows: usize) -> &Self {
        if rows < PARALLEL_ROWS { &Self::Caller } else { self }
    }

    /// Calls `task` on this thread, and on enough of the pool's to make `threads`. The work starts
    /// at once, and does not wait for them to wake.
    pub fn run(&self, threads: usize, task: &(dyn Fn() + Sync)) {
        match self {
            Self::Caller => task(),
            Self::Pool(pool) => pool.in_place_scope(|scope| {
                (1..threads).for_each(|_| scope.spawn(|_| task()));
                task();
            }),
        }
    }

    /// `work` for each item, in order. A single item does not wake the pool.
    ///
    /// The caller sleeps meanwhile. With [`run`](Self::run), which has it work beside the threads
    /// that it wakes, a scan of 1 to 2 ms took a tenth longer on two cores.
    pub fn map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let items: Vec<T> = items.into_iter().collect();
        match self {
            Self::Pool(pool) if items.len() > 1 => {
                pool.install(|| items.into_par_iter().with_max_len(1).map(&work).collect())
            }
            _ => items.into_iter().map(work).collect(),
        }
    }
}

/// `0..rows` in pieces of at most `most` rows.
pub(crate) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most).map(move |start| start..rows.min(start.saturating_add(most)))
}
