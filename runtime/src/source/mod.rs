//! Where a scan's rows come from: a table, or a host's batches.

mod columns;
mod import;
mod input;
mod into_batch;
mod queue;
mod sender;
mod splits;

use std::task::{self, Poll};

use sigla_kernels::{Mask, Scratch};
use sigla_planner::logical::SortKey;

pub(crate) use self::columns::{
    check_columns, check_definition, check_type, conform, conform_column, normalize, position,
    unnamed,
};
pub use self::input::Input;
pub(crate) use self::input::{InputSource, Puller};
pub use self::into_batch::IntoBatch;
pub use self::sender::Sender;
use crate::Result;
use crate::exec::Context;
use crate::vector::{Domain, Vector, ZoneMap};

/// Rows that a query can scan.
pub(crate) trait TableSource: Send + Sync {
    /// How many rows there are, if that is known.
    fn rows(&self) -> Option<usize>;

    /// The global dictionary of a column of strings or of arrays of them, or what is known of an
    /// integer-like column's values.
    fn domain(&self, column: usize) -> Result<Option<Domain>>;

    /// Whether its columns stay in memory for as long as the query runs.
    fn is_resident(&self) -> bool;

    fn scan(&self, request: &ScanRequest<'_>) -> Result<Box<dyn Splits>>;
}

pub(crate) struct ScanRequest<'a> {
    /// The columns that may be asked for.
    pub columns: &'a [usize],
    /// A column by which a top-N wants its rows. The sooner the best come, the more can be skipped.
    pub order: Option<(usize, SortKey)>,
    /// Whether rows may reach a reader, who may want no more, before all have been read.
    pub is_streamed: bool,
    pub context: &'a Context,
}

/// A scan's rows, in pieces that jobs read side by side.
pub(crate) trait Splits: Send {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>>;

    /// About how many rows the splits after the last one have.
    fn backlog(&self) -> usize;
}

/// Some rows, whose columns are read one by one as they are needed.
pub(crate) trait Split: Send {
    fn rows(&self) -> usize;

    fn zone_map(&self, _column: usize) -> Option<&ZoneMap> {
        None
    }

    /// Drops the rows that are deleted.
    fn keep_live(&self, _mask: &mut Mask) {}

    /// A value for each row. It may be any in the rows that are not `wanted`.
    fn poll_column(
        &mut self,
        cx: &mut task::Context<'_>,
        column: usize,
        wanted: &Mask,
        scratch: Scratch<'_>,
    ) -> Poll<Result<Vector>>;
}
