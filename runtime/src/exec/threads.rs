//! Plain parallel loops on the calling thread or a pool, for loads and writes.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::pool::Pool;
use crate::Result;

/// Where parallel work runs.
#[derive(Clone, Debug)]
pub(crate) enum Threads {
    Caller,
    Pool(Arc<Pool>),
}

impl Threads {
    pub fn count(&self) -> usize {
        match self {
            Self::Caller => 1,
            Self::Pool(pool) => pool.threads(),
        }
    }

    pub fn pool(&self) -> Option<&Arc<Pool>> {
        match self {
            Self::Caller => None,
            Self::Pool(pool) => Some(pool),
        }
    }

    /// `work` for each item, in order. A single item does not wake the pool.
    pub fn map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let items: Vec<T> = items.into_iter().collect();
        match self {
            Self::Pool(pool) if items.len() > 1 => {
                pool.rayon.install(|| items.into_par_iter().with_max_len(1).map(&work).collect())
            }
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// [`map`](Self::map), with the calling thread in the place of one of the pool's. An item is made
    /// only when a thread is free for it, and none after an error.
    pub fn map_with_caller<T: Send, R: Send>(
        &self,
        items: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let helpers = self.count().min(items.size_hint().1.unwrap_or(usize::MAX)).saturating_sub(1);
        let (queue, results) = (Mutex::new(Some(items.fuse().enumerate())), Mutex::new(Vec::new()));
        let next = || queue.lock().as_mut()?.next();
        let take_items = || {
            while let Some((index, item)) = next() {
                let result = work(item);
                if result.is_err() {
                    *queue.lock() = None;
                }
                results.lock().push((index, result));
            }
        };
        match self {
            Self::Caller => take_items(),
            Self::Pool(pool) => pool.rayon.in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| take_items()));
                take_items();
            }),
        }
        let mut results = results.into_inner();
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// `0..rows` in pieces of at most `most` rows.
pub(crate) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most).map(move |start| start..rows.min(start.saturating_add(most)))
}
