//! Plain parallel loops on the calling thread or a pool, for loads and writes.

use std::ops::Range;
use std::sync::Arc;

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
}

/// `0..rows` in pieces of at most `most` rows.
pub(crate) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most).map(move |start| start..rows.min(start.saturating_add(most)))
}
