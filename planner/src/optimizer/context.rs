//! What the passes over one query share.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use hashbrown::HashMap;

use super::estimate::Estimate;
use crate::expr::Expr;
use crate::logical::{LogicalPlan, WithTable, WithTableId};
use crate::{Catalog, Column, ColumnId};

/// The catalog, a source of ids that the query does not use yet, and its shared tables.
pub(super) struct Context<'a> {
    pub catalog: &'a dyn Catalog,
    last_id: Cell<u32>,
    last_table: Cell<u32>,
    /// The `WITH` tables that have been estimated so far, by their ids.
    pub with_tables: RefCell<HashMap<WithTableId, Estimated>>,
    /// Only the order and the sides of joins are worth the time that samples take.
    pub has_joins: bool,
    /// The rows of its table's sample that each predicate keeps, if that is known.
    pub sampled: RefCell<HashMap<Expr, Option<BooleanBuffer>>>,
}

/// What a reader knows of a `WITH` table.
pub(super) struct Estimated {
    pub estimate: Estimate,
    /// The column that the table gives for each position that is read.
    pub columns: HashMap<usize, ColumnId>,
}

impl<'a> Context<'a> {
    pub fn new(plan: &mut LogicalPlan, catalog: &'a dyn Catalog) -> Self {
        let (mut last_id, mut last_table) = (0, 0);
        *plan = plan.take().transform(&mut |mut node| {
            node.for_each_own_column(|column| last_id = last_id.max(column.id.0));
            let tables = match &node {
                LogicalPlan::With { tables, .. } => &tables[..],
                LogicalPlan::Recursive { table, .. } => std::slice::from_ref(table),
                _ => &[],
            };
            last_table = tables.iter().map(|table| table.id.0).fold(last_table, u32::max);
            node
        });
        let (last_id, last_table) = (Cell::new(last_id), Cell::new(last_table));
        let has_joins = plan.any(&mut |node| {
            matches!(node, LogicalPlan::Join { .. } | LogicalPlan::DependentJoin { .. })
        });
        let (with_tables, sampled) = Default::default();
        Self { catalog, last_id, last_table, with_tables, has_joins, sampled }
    }

    pub fn new_table(&self, name: &str) -> WithTable {
        self.last_table.set(self.last_table.get().wrapping_add(1));
        WithTable::new(WithTableId(self.last_table.get()), name)
    }

    pub fn new_id(&self) -> ColumnId {
        self.last_id.set(self.last_id.get().wrapping_add(1));
        ColumnId(self.last_id.get())
    }

    pub fn new_column(&self, name: impl Into<Arc<str>>, data_type: DataType) -> Column {
        Column::new(self.new_id(), name, data_type)
    }
}
