//! The least and the greatest value of a column that is kept in several parts.

use sigla_planner::Scalar;

use crate::vector::compare_scalars;

/// Those of the whole column, from those of its segments or its files.
pub(crate) fn merge_min_max<'a>(
    parts: impl Iterator<Item = &'a (Scalar, Scalar)> + Clone,
) -> Option<(Scalar, Scalar)> {
    let least = parts.clone().map(|(least, _)| least).min_by(|a, b| compare_scalars(a, b))?;
    let greatest = parts.map(|(_, greatest)| greatest).max_by(|a, b| compare_scalars(a, b))?;
    Some((least.clone(), greatest.clone()))
}
