//! Lets a renamed column keep its id, so that later passes, and the filters that a join hands to
//! a scan, can follow it through projections.

use hashbrown::HashMap;

use crate::ColumnId;
use crate::ColumnSet;
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

pub(super) fn remove_aliases(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    let mut originals: HashMap<ColumnId, ColumnId> = HashMap::new();
    plan.transform(&mut |mut node| {
        if !originals.is_empty() {
            node.rename_columns(&|id| originals.get(&id).copied().unwrap_or(id));
        }
        if let LogicalPlan::Project { columns, .. } = &mut node
            && columns.iter().any(|(column, e)| e.as_column().is_some_and(|id| id != column.id))
        {
            let mut taken: ColumnSet = columns.iter().map(|(column, _)| column.id).collect();
            for (column, expr) in columns {
                if let Some(original) = expr.as_column().filter(|id| taken.insert(*id)) {
                    originals.insert(column.id, original);
                    column.id = original;
                }
            }
        }
        node
    })
}
