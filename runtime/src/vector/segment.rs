//! The unit that a table is made of, and that a scan hands to one thread.

use std::sync::Arc;

use sigla_kernels::Mask;
use sigla_planner::Scalar;

use super::Vector;

/// Rows that never change, with every column of their table.
#[derive(Debug)]
pub(crate) struct Segment {
    pub columns: Vec<SegmentColumn>,
    pub rows: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct SegmentColumn {
    pub vector: Vector,
    pub zone_map: ZoneMap,
}

/// What is known of a column in some stretch of rows, without reading them.
#[derive(Clone, Debug)]
pub(crate) struct ZoneMap {
    /// The least and the greatest value in SQL's order; none if all are NULL or the type has no
    /// order. Deleted rows count.
    pub range: Option<(Scalar, Scalar)>,
    pub null_count: usize,
    pub rows: usize,
}

/// A segment as one table version sees it.
#[derive(Clone, Debug)]
pub(crate) struct LiveSegment {
    pub segment: Arc<Segment>,
    /// The rows that are not deleted, if any is.
    pub live: Option<Arc<Mask>>,
}
