//! Sharing the work on a whole input among the caller's threads, by fork and join.
//!
//! The crate starts no thread. A kernel cuts its input into parts and puts them in a queue, from
//! which each of the pool's threads takes the next when it is free. The calling thread then takes
//! whatever is left, so the work is done even if the pool is busy or runs nothing.

use std::fmt;
use std::ops::Range;
use std::sync::Mutex;

use crate::isa::with_lanes;
use crate::{Assembly, Error, Isa, Result};

/// Threads that a caller lends to the kernels that take a whole input: a sort, or a join's build.
///
/// ```
/// use sigla_kernels::{Pool, concat};
///
/// struct Scoped(usize);
///
/// impl Pool for Scoped {
///     fn threads(&self) -> usize {
///         self.0
///     }
///
///     fn run(&self, threads: usize, task: &(dyn Fn() + Sync)) {
///         std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(task)));
///     }
/// }
///
/// let part = vec![7; 100_000];
/// assert_eq!(concat(&Scoped(4), &[&part, &part])?, vec![7; 200_000]);
/// # Ok::<(), sigla_kernels::Error>(())
/// ```
pub trait Pool: Sync {
    /// How many threads can work at once.
    fn threads(&self) -> usize;

    /// Calls `task` on up to `threads` threads, and waits for them. A task never waits for another,
    /// but may call this again. The kernel itself finishes whatever the pool leaves undone.
    fn run(&self, threads: usize, task: &(dyn Fn() + Sync));

    /// About how many rows a thread takes at a time. None is woken for fewer.
    fn part_rows(&self) -> usize {
        1 << 16
    }

    /// Whether the kernel should give up, with [`Error::Cancelled`]. It is asked between parts.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// The [`Pool`] of a caller that has no other threads.
#[derive(Clone, Copy, Debug)]
pub struct OneThread;

impl Pool for OneThread {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, _: usize, task: &(dyn Fn() + Sync)) {
        task();
    }
}

/// The values of all `parts`, one after another.
pub fn concat<T: Copy + Send + Sync>(pool: &dyn Pool, parts: &[&[T]]) -> Result<Vec<T>> {
    let parts =
        parts.iter().flat_map(|part| part.chunks(pool.part_len())).map(|part| (part.len(), part));
    pool.assemble(parts, |all, at, part| all.write(at, part))
}

impl dyn Pool + '_ {
    pub(crate) fn part_len(&self) -> usize {
        self.part_rows().max(1)
    }

    /// The threads that are worth waking for this many rows.
    pub(crate) fn threads_for(&self, rows: usize) -> usize {
        self.threads().min(rows / self.part_len()).max(1)
    }

    /// What `work` gives for each of `parts`, which have `rows` rows in all. Unless this fails, it
    /// has run to its end on every part, whatever the pool does.
    pub(crate) fn map<P: Send, R: Send>(
        &self,
        rows: usize,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Result<Vec<R>> {
        let parts: Vec<P> = parts.into_iter().collect();
        let mut results: Vec<Option<R>> = parts.iter().map(|_| None).collect();
        let threads = self.threads_for(rows).min(parts.len());
        let queue = Mutex::new(parts.into_iter().zip(&mut results));
        let next = || queue.lock().ok()?.next();
        let task = || {
            while let Some((part, result)) = next().filter(|_| !self.is_cancelled()) {
                *result = Some(work(part));
            }
        };
        if threads > 1 {
            self.run(threads, &task);
        }
        task();
        drop(queue);
        results.into_iter().collect::<Option<_>>().ok_or(Error::Cancelled)
    }

    /// Gives `work` each part of `0..rows`.
    pub(crate) fn for_each_part(
        &self,
        rows: usize,
        work: impl Fn(Range<usize>) + Sync,
    ) -> Result<()> {
        self.map(rows, stretches(rows, self.part_len()), work).map(drop)
    }

    /// Gives `work` each part of `values` to change, with its rows.
    pub(crate) fn update<T: Send>(
        &self,
        values: &mut [T],
        work: impl Fn(Range<usize>, &mut [T]) + Sync,
    ) -> Result<()> {
        let (rows, len) = (values.len(), self.part_len());
        let parts = stretches(rows, len).zip(values.chunks_mut(len));
        self.map(rows, parts, |(rows, values)| work(rows, values)).map(drop)
    }

    /// A value for each of `rows` rows, which `values` gives for each part.
    pub(crate) fn collect<T: Copy + Send + Sync, I: ExactSizeIterator<Item = T>>(
        &self,
        isa: Isa,
        rows: usize,
        values: impl Fn(Range<usize>) -> I + Sync,
    ) -> Result<Vec<T>> {
        let parts = stretches(rows, self.part_len()).map(|rows| (rows.len(), rows));
        self.assemble(parts, |all, at, rows| {
            let values = values(rows);
            with_lanes!(isa, |_| all.write_from(at, values))
        })
    }

    /// Has `write` fill an [`Assembly`], given the number of each of `parts`, which come with their
    /// lengths.
    pub(crate) fn assemble<P: Send, T: Copy + Send + Sync>(
        &self,
        parts: impl Iterator<Item = (usize, P)>,
        write: impl Fn(&Assembly<T>, usize, P) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let (lengths, parts): (Vec<_>, Vec<_>) = parts.unzip();
        let (rows, all) = (lengths.iter().sum(), Assembly::new(lengths));
        let written = self.map(rows, (0..).zip(parts), |(at, part)| write(&all, at, part))?;
        written.into_iter().collect::<Result<()>>()?;
        all.finish()
    }
}

impl fmt::Debug for dyn Pool + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads()).finish()
    }
}

/// `0..rows` in pieces of at most `most` rows.
pub(crate) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let most = most.max(1);
    (0..rows).step_by(most).map(move |start| start..rows.min(start.saturating_add(most)))
}
