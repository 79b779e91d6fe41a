//! Lets a renamed column keep its id, so that later passes, and the filters that a join hands to
//! a scan, can follow it through projections.

use hashbrown::HashMap;

use crate::ColumnId;
use crate::column::ColumnSet;
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

pub(super) fn remove_aliases(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    let mut originals: HashMap<ColumnId, ColumnId> = HashMap::new();
    plan.transform(&mut |mut node| {
        if !originals.is_empty() {
            rename_columns(&mut node, &|id| originals.get(&id).copied().unwrap_or(id));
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

fn rename_columns(node: &mut LogicalPlan, new_id: &impl Fn(ColumnId) -> ColumnId) {
    node.for_each_expression(|expr| expr.rename_columns(new_id));
    let replace = |id: &mut ColumnId| *id = new_id(*id);
    match node {
        LogicalPlan::Project { columns, .. } => {
            columns.iter_mut().map(|(column, _)| &mut column.id).for_each(replace);
        }
        LogicalPlan::Aggregate { keys, aggregates, .. } => {
            let arguments = aggregates.iter_mut().filter_map(|a| a.argument.as_mut());
            keys.iter_mut().chain(arguments).for_each(replace);
        }
        LogicalPlan::Unnest { array, .. } => replace(array),
        LogicalPlan::Sort { keys, .. } => keys.iter_mut().for_each(|key| replace(&mut key.column)),
        _ => {}
    }
}
