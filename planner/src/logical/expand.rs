//! The copies of a row that grouping sets need.

use crate::{Column, ColumnId};

/// Repeats each row for each grouping set. Its columns follow those of the input.
///
/// A set with no keys has a group even if there are no rows. So an empty input gives a row for each
/// such set, in which all columns but `set` are NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Expand {
    /// Each has the value of that input column for the sets that list it, and NULL for the others.
    pub keys: Vec<(Column, ColumnId)>,
    /// Each set's keys, as positions in `keys`.
    pub sets: Vec<Vec<usize>>,
    /// A `BIGINT`: the position in `sets` of the set that the row is for.
    pub set: Column,
}

impl Expand {
    /// Repeats each row for each of `sets`.
    pub fn new(keys: Vec<(Column, ColumnId)>, sets: Vec<Vec<usize>>, set: Column) -> Self {
        Self { keys, sets, set }
    }

    /// The columns that it adds: the keys, and then the set.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.keys.iter().map(|(key, _)| key).chain([&self.set])
    }

    /// Each key, and the input column whose values it has.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (ColumnId, ColumnId)> {
        self.keys.iter().map(|(key, source)| (key.id, *source))
    }
}
