//! Computes expressions after a limit has cut the rows. This also brings a limit next to its sort.

use std::mem;

use crate::Column;
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::{Limit, LogicalPlan, passed_on};
use crate::optimizer::context::Context;

pub(super) fn project_after_limits(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |node| match node {
        LogicalPlan::Limit { input, limit } => limited(*input, limit),
        other => other,
    })
}

fn limited(mut plan: LogicalPlan, limit: Limit) -> LogicalPlan {
    let mut late = None;
    match &mut plan {
        LogicalPlan::Project { input, columns } if is_deterministic(columns) => {
            **input = limited(input.take(), limit);
            return plan;
        }
        LogicalPlan::Sort { input, keys } => {
            if let LogicalPlan::Project { input, columns } = &mut **input {
                let keys = keys.iter().map(|key| key.column).collect();
                late = Some(postpone(columns, input, &keys));
            }
        }
        _ => {}
    }
    let plan = LogicalPlan::Limit { input: Box::new(plan), limit };
    match late {
        Some(columns) => LogicalPlan::Project { input: Box::new(plan), columns },
        None => plan,
    }
}

fn is_deterministic(columns: &[(Column, Expr)]) -> bool {
    columns.iter().all(|(_, expr)| expr.is_deterministic())
}

/// Leaves in a projection only what a sort by `keys` needs, and gives the projection that
/// finishes its work.
fn postpone(
    columns: &mut Vec<(Column, Expr)>,
    input: &LogicalPlan,
    keys: &ColumnSet,
) -> Vec<(Column, Expr)> {
    let mut late = mem::take(columns);
    let mut read_late = ColumnSet::new();
    for (column, expr) in &mut late {
        if keys.contains(&column.id) || !expr.is_deterministic() {
            columns.push((column.clone(), mem::replace(expr, Expr::column(column))));
        } else {
            expr.for_each_column(&mut |id| _ = read_late.insert(id));
        }
    }
    let passed = input.columns().into_iter();
    let passed =
        passed.filter(|column| read_late.contains(&column.id) && !keys.contains(&column.id));
    columns.extend(passed.map(|column| passed_on(&column)));
    late
}
