//! What lets a scan skip rows without reading them.

use sigla_planner::Scalar;

/// What is known of a column in some stretch of rows, without reading them.
#[derive(Clone, Debug)]
pub struct ZoneMap {
    /// No value lies outside these two, which have the column's SQL type. NaN is above all numbers.
    pub range: Option<(Scalar, Scalar)>,
    /// How many of the rows are NULL, if that is known.
    pub null_count: Option<usize>,
    /// How many rows it describes.
    pub rows: usize,
}
