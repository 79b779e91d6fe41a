//! Columns of a plan.

use std::sync::Arc;

use arrow_schema::DataType;
use hashbrown::HashSet;

/// Names a column throughout one plan, so that moving a node renumbers nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ColumnId(pub u32);

/// Some of a plan's columns.
pub type ColumnSet = HashSet<ColumnId>;

/// A column that a plan node gives. Every column is nullable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Column {
    /// Exactly one node of a plan defines this id; nodes above may pass it on.
    pub id: ColumnId,
    /// The name in results and in `EXPLAIN`.
    pub name: Arc<str>,
    /// The SQL type. Strings are always `Utf8View`, encoded or not.
    #[cfg_attr(feature = "serde", serde(with = "crate::serial"))]
    pub data_type: DataType,
}

impl Column {
    /// A column with this id. `PlanBuilder::new_column` finds one that is free.
    pub fn new(id: ColumnId, name: impl Into<Arc<str>>, data_type: DataType) -> Self {
        Self { id, name: name.into(), data_type }
    }

    /// A column with the same name and type.
    pub fn with_id(&self, id: ColumnId) -> Self {
        Self { id, ..self.clone() }
    }
}
