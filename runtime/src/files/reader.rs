//! Reads a source outside any query, as a load does.

use std::iter;
use std::sync::Arc;
use std::task::{self, Poll};

use sigla_kernels::Mask;
use sigla_planner::expr::Expr;

use super::open::Opener;
use crate::Result;
use crate::exec::{Context, Parker, Query};
use crate::source::{ColumnRequest, Pushdown, ScanRequest, Split, Splits, TableSource};
use crate::vector::{Batch, Vector, ZoneMap};

/// A scan of all rows of some columns.
pub(crate) struct Reader(ScanRequest);

impl Reader {
    pub fn new(columns: impl IntoIterator<Item = usize>, opener: &Opener) -> Self {
        let query = Query::new(opener.config.resources(), Vec::new(), opener.control.clone());
        let columns = Arc::from_iter(columns);
        Self(ScanRequest {
            origins: columns.iter().copied().map(Some).collect(),
            columns,
            pushdown: Arc::new(AllRows),
            order: None,
            limit: None,
            is_streamed: false,
            context: Context::new(&query),
        })
    }

    /// Each split, with about how many rows it has.
    pub fn splits(
        &self,
        source: &dyn TableSource,
    ) -> Result<impl Iterator<Item = Result<(Box<dyn Split>, usize)>> + Send> {
        let mut splits: Box<dyn Splits> = source.scan(&self.0)?;
        let mut next = move || {
            self.0.context.control.check()?;
            let before = splits.backlog();
            let split = wait(|cx| splits.poll_next(cx))?;
            Ok(split.map(|split| (split, before.saturating_sub(splits.backlog()))))
        };
        Ok(iter::from_fn(move || next().transpose()))
    }

    /// A split's rows. Arrays are in whatever layout the source gives them.
    pub fn batches(&self, split: Box<dyn Split>) -> impl Iterator<Item = Result<Batch>> {
        let mut unread = Some(split);
        let mut next = move || {
            while let Some(mut split) = unread.take() {
                let batch = (split.rows() > 0).then(|| self.chunk(&mut *split)).transpose()?;
                unread = wait(|cx| split.poll_advance(cx))?.then_some(split);
                if batch.is_some() {
                    return Ok(batch);
                }
            }
            Ok(None)
        };
        iter::from_fn(move || next().transpose())
    }

    fn chunk(&self, split: &mut dyn Split) -> Result<Batch> {
        let (context, rows) = (&self.0.context, Mask::all(split.rows()));
        let columns = self.0.columns().iter().map(|&column| {
            context.control.check()?;
            let request = ColumnRequest { column, rows: &rows, scratch: context.isa.into() };
            Ok(wait(|cx| split.poll_column(cx, &request))?.vector)
        });
        Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: rows.len() })
    }
}

fn wait<T>(mut poll: impl FnMut(&mut task::Context<'_>) -> Poll<T>) -> T {
    let mut parker = Parker::default();
    loop {
        match poll(&mut task::Context::from_waker(parker.waker())) {
            Poll::Ready(value) => return value,
            Poll::Pending => parker.park(None),
        }
    }
}

struct AllRows;

impl Pushdown for AllRows {
    fn conditions(&self) -> Result<Vec<Expr>> {
        Ok(Vec::new())
    }

    fn tested(&self) -> Vec<usize> {
        Vec::new()
    }

    fn may_match<'a>(&self, _: &dyn Fn(usize) -> Option<&'a ZoneMap>) -> Result<bool> {
        Ok(true)
    }

    fn admits_any(&self, _: usize, _: &Vector) -> Result<bool> {
        Ok(true)
    }
}
