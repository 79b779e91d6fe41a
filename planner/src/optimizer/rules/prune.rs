//! Removes the columns that nothing reads, and the [joins](super::unused_joins) that only add such.
//!
//! It leaves a `Project` wherever columns count by position: at the root, and under a union or a
//! recursion. So later rules are free to change the order of any other node's columns.

use super::unused_joins::only_used_side;
use crate::Column;
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::{LogicalPlan, Scan, WithScan};
use crate::optimizer::context::Context;

pub(super) fn prune_columns(plan: LogicalPlan, context: &Context) -> LogicalPlan {
    let columns = plan.columns();
    select(plan, columns, &mut ColumnSet::new(), context)
}

/// Prunes `plan` to exactly `columns`. A repeated one gets an id of its own.
fn select(
    plan: LogicalPlan,
    columns: Vec<Column>,
    needed: &mut ColumnSet,
    context: &Context,
) -> LogicalPlan {
    let repeats = columns.iter().filter(|column| !needed.insert(column.id)).count();
    if repeats == 0 && matches!(plan, LogicalPlan::Project { .. }) {
        return prune(plan, needed, context);
    }
    let mut seen = ColumnSet::new();
    let columns = columns.into_iter().map(|column| match Expr::column(&column) {
        expr if seen.insert(column.id) => (column, expr),
        expr => (context.new_column(column.name, column.data_type), expr),
    });
    LogicalPlan::Project {
        columns: columns.collect(),
        input: Box::new(prune(plan, needed, context)),
    }
}

/// `needed` has every column that a node above reads. Ids are unique, so one set serves the tree.
fn prune(mut node: LogicalPlan, needed: &mut ColumnSet, context: &Context) -> LogicalPlan {
    if let Some(side) = only_used_side(&mut node, needed) {
        return prune(side.take(), needed, context);
    }
    match &mut node {
        LogicalPlan::Project { columns, .. } => columns.retain(|(c, _)| needed.contains(&c.id)),
        LogicalPlan::Values { columns, rows } => {
            let keep: Vec<_> = columns.iter().map(|column| needed.contains(&column.id)).collect();
            retain_by_position(columns, &keep);
            rows.iter_mut().for_each(|row| retain_by_position(row, &keep));
        }
        LogicalPlan::Aggregate { keys, aggregates, .. } => {
            aggregates.retain(|aggregate| needed.contains(&aggregate.column.id));
            if keys.is_empty() && aggregates.is_empty() {
                return LogicalPlan::Values { columns: Vec::new(), rows: vec![Vec::new()] };
            }
            needed.extend(keys.iter().copied().chain(aggregates.iter().flat_map(|it| it.inputs())));
        }
        LogicalPlan::Union { columns, .. } => {
            let keep: Vec<_> = columns.iter().map(|column| needed.contains(&column.id)).collect();
            retain_by_position(columns, &keep);
            return node.map_inputs(|input| {
                let mut columns = input.columns();
                retain_by_position(&mut columns, &keep);
                select(input, columns, needed, context)
            });
        }
        LogicalPlan::Recursive { .. } => {
            return node.map_inputs(|input| {
                let columns = input.columns();
                select(input, columns, needed, context)
            });
        }
        LogicalPlan::Window { input, window } => {
            window.columns.retain(|it| needed.contains(&it.column.id));
            if window.columns.is_empty() {
                return prune(input.take(), needed, context);
            }
            needed.extend(window.inputs());
        }
        LogicalPlan::Expand { expand, .. } => needed.extend(expand.sources().map(|it| it.1)),
        LogicalPlan::Unnest { array, .. } => _ = needed.insert(*array),
        LogicalPlan::Sort { keys, .. } => needed.extend(keys.iter().map(|key| key.column)),
        _ => {}
    }
    node.for_each_expression(|expr| expr.for_each_column(&mut |id| _ = needed.insert(id)));
    if let LogicalPlan::Scan(Scan { columns, .. })
    | LogicalPlan::WithScan(WithScan { columns, .. }) = &mut node
    {
        columns.retain(|(column, _)| needed.contains(&column.id));
    }
    node.map_inputs(|input| prune(input, needed, context))
}

fn retain_by_position<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}
