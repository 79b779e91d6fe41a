//! What lets a scan skip rows without reading them.

use sigla_planner::Scalar;

/// What is known of a column in some stretch of rows, without reading them.
#[derive(Clone, Debug)]
pub(crate) struct ZoneMap {
    /// The least and the greatest value in SQL's order; none if all are NULL or the type has no
    /// order. Deleted rows count.
    pub range: Option<(Scalar, Scalar)>,
    pub null_count: usize,
    pub rows: usize,
}
