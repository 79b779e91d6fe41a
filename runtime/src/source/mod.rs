//! Where a scan's rows come from: a table, a file, Arrow batches or a host's storage.
//!
//! All of them are a [`TableSource`]. A scan asks it for [`Splits`], and jobs read those side by
//! side. A [`Split`] gives one column at a time: first those that predicates test, and the others
//! only if any row is left. Push-down is advice, since the scan tests every predicate itself.

mod arrow;
mod columns;
mod dictionary;
mod import;
mod input;
mod into_batch;
mod min_max;
mod named;
mod queue;
mod request;
mod sender;
mod splits;

use std::task::{self, Poll};

use arrow_schema::SchemaRef;
use sigla_kernels::Mask;
use sigla_planner::ColumnStatistics;

pub use self::arrow::ArrowTable;
pub(crate) use self::columns::{
    check_batch, check_columns, check_definition, check_type, conform, conform_column, normalize,
    position, unnamed,
};
pub use self::dictionary::GlobalDictionary;
pub(crate) use self::import::Importer;
pub use self::input::Input;
pub(crate) use self::input::Puller;
pub use self::into_batch::IntoBatch;
pub(crate) use self::min_max::merge_min_max;
pub(crate) use self::named::NamedSource;
pub(crate) use self::request::Pushdown;
pub use self::request::{ColumnRequest, ScanRequest};
pub use self::sender::Sender;
use crate::Result;
use crate::vector::{ColumnData, ZoneMap};

/// Rows that a query can scan. Columns are named by their positions in the schema.
pub trait TableSource: Send + Sync {
    /// The columns, in any of Arrow's layouts. Strings that it gives as dictionaries run on codes.
    fn schema(&self) -> SchemaRef;

    /// About how many rows there are, for the join order. Ten million are assumed otherwise.
    fn rows(&self) -> Option<usize> {
        None
    }

    /// Estimates for one column. They guide the plan, and never decide an answer.
    fn statistics(&self, _column: usize) -> ColumnStatistics {
        ColumnStatistics::default()
    }

    /// A dictionary that holds every value of a column. A value that it lacks fails the query.
    fn dictionary(&self, _column: usize) -> Result<Option<GlobalDictionary>> {
        Ok(None)
    }

    /// Whether its columns stay in memory anyway, so that a query which keeps some of their strings
    /// need neither copy nor pay for them.
    fn is_resident(&self) -> bool {
        false
    }

    /// Whether it can be scanned more than once, even at the same time.
    fn can_rescan(&self) -> bool {
        true
    }

    /// Starts a scan. It must not block.
    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>>;
}

/// A scan's rows in order, in pieces that jobs read side by side.
pub trait Splits: Send {
    /// The next split, or none at the end. Other jobs wait meanwhile, so reading is left to the split.
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>>;

    /// About how many rows the splits after the last one have. Few are not worth another thread.
    fn backlog(&self) -> usize {
        usize::MAX
    }
}

/// Rows that one job reads, in one or more chunks. A chunk should have up to about 100,000 rows.
///
/// All methods but [`poll_advance`](Self::poll_advance) speak of the current chunk.
pub trait Split: Send {
    /// How many rows there are. A split that must do work to know starts with a chunk of none.
    fn rows(&self) -> usize;

    /// What is known of a column without reading it. It must be true, since rows are skipped by it.
    fn zone_map(&self, _column: usize) -> Option<&ZoneMap> {
        None
    }

    /// Drops the rows that are deleted, or that it knows the scan does not want, from a full mask.
    fn keep_live(&self, _mask: &mut Mask) {}

    /// A value for each row. Once it has given a column, it is not asked for it again.
    fn poll_column(
        &mut self,
        cx: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>>;

    /// Moves on to the next chunk, and says whether there is one.
    fn poll_advance(&mut self, _cx: &mut task::Context<'_>) -> Poll<Result<bool>> {
        Poll::Ready(Ok(false))
    }
}
