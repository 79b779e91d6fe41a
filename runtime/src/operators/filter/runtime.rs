//! Runtime filters: what an operator learns while a query runs, and can tell the scans below it.

use std::sync::Arc;

use sigla_planner::ColumnId;

use super::cutoff::Cutoff;
use super::member::KeySet;

/// A test that drops only rows which an operator above would discard anyway.
pub(in crate::operators) struct RuntimeFilter {
    pub columns: Vec<ColumnId>,
    pub condition: Condition,
}

#[derive(Clone)]
pub(in crate::operators) enum Condition {
    /// The one column's value is among a join's build keys.
    Keys(KeySet),
    /// The row may sort before a top-N's last. The columns are the first few of its keys.
    Cutoff(Arc<Cutoff>),
}
