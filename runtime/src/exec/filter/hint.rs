//! What an operator can tell the scan below it.

use std::sync::Arc;

use sigla_planner::ColumnId;

use super::cutoff::Cutoff;
use super::member::KeySet;

/// Rows that an operator will discard anyway, so that a scan below it may skip them.
#[derive(Clone)]
pub(in crate::exec) enum Hint {
    /// Those whose value is not among a join's build keys.
    Keys(ColumnId, KeySet),
    /// Those that sort after a top-N's last row. The columns are the first few of its keys.
    Cutoff(Vec<ColumnId>, Arc<Cutoff>),
}

impl Hint {
    /// What is left of the hint below an operator that gives each column under another id, or not.
    pub fn rename(&self, below: impl Fn(ColumnId) -> Option<ColumnId>) -> Option<Self> {
        match self {
            Self::Keys(column, keys) => Some(Self::Keys(below(*column)?, keys.clone())),
            Self::Cutoff(columns, cutoff) => {
                let columns: Vec<_> = columns.iter().map_while(|column| below(*column)).collect();
                (!columns.is_empty()).then(|| Self::Cutoff(columns, cutoff.clone()))
            }
        }
    }
}
