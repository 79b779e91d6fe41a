//! What the passes over one query share.

use std::cell::Cell;
use std::sync::Arc;

use arrow_schema::DataType;

use crate::logical::{JoinKind, LogicalPlan};
use crate::{Catalog, Column, ColumnId};

/// The catalog, and a source of column ids that the query does not use yet.
pub(super) struct Context<'a> {
    pub catalog: &'a dyn Catalog,
    last_id: Cell<u32>,
}

impl<'a> Context<'a> {
    pub fn new(plan: &LogicalPlan, catalog: &'a dyn Catalog) -> Self {
        Self { catalog, last_id: Cell::new(last_id(plan)) }
    }

    pub fn new_column(&self, name: impl Into<Arc<str>>, data_type: DataType) -> Column {
        self.last_id.set(self.last_id.get().wrapping_add(1));
        Column { id: ColumnId(self.last_id.get()), name: name.into(), data_type }
    }
}

fn last_id(plan: &LogicalPlan) -> u32 {
    let own = match plan {
        LogicalPlan::Scan(scan) => scan.columns.iter().map(|(column, _)| column.id).max(),
        LogicalPlan::MetaScan(scan) => scan.columns.iter().map(|(column, _)| column.id).max(),
        LogicalPlan::Project { columns, .. } => columns.iter().map(|(column, _)| column.id).max(),
        LogicalPlan::Values { columns, .. } | LogicalPlan::Union { columns, .. } => {
            columns.iter().map(|column| column.id).max()
        }
        LogicalPlan::Aggregate { aggregates, .. } => aggregates.iter().map(|a| a.column.id).max(),
        LogicalPlan::Join { kind: JoinKind::Exists(column) | JoinKind::In(column), .. }
        | LogicalPlan::Unnest { element: column, .. } => Some(column.id),
        _ => None,
    };
    plan.inputs().map(last_id).fold(own.map_or(0, |id| id.0), u32::max)
}
