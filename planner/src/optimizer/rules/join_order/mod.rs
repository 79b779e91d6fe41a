//! Orders inner, semi and anti joins. Lowering picks the build sides.
//!
//! Up to a dozen inputs are ordered by [dynamic programming](exhaustive). More are first brought down to
//! that by a [greedy search](search).

mod exhaustive;
mod search;

use self::search::{Graph, Input, SemiJoin};
use crate::expr::Expr;
use crate::limits;
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;

pub(super) fn order_joins(plan: LogicalPlan, context: &Context) -> LogicalPlan {
    let has_join = plan.any(&mut |node| matches!(node, LogicalPlan::Join { .. }));
    if has_join { reorder(plan, context).plan } else { plan }
}

fn reorder(mut plan: LogicalPlan, context: &Context) -> Input {
    let mut last = Vec::new();
    if let LogicalPlan::Join { kind: JoinKind::Inner, conditions, .. } = &mut plan {
        last = conditions.extract_if(.., |c| !c.is_movable()).collect();
    }
    if is_reorderable(&plan) {
        let mut graph = Graph::default();
        gather(plan, &mut graph, context);
        graph.last_conditions.extend(last);
        return graph.solve();
    }
    let mut estimates = Vec::new();
    let plan = plan.map_inputs(|input| {
        let input = reorder(input, context);
        estimates.push(input.estimate);
        input.plan
    });
    Input { estimate: Estimate::of_node(&plan, estimates, context), plan }
}

/// Whether `plan` is a join that may trade places with the like joins next to it. An inner join's
/// condition that can fail may wait until after them all, when no new row can reach it.
fn is_reorderable(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Join { kind: JoinKind::Inner, conditions, .. } => {
            conditions.iter().all(Expr::is_deterministic)
        }
        LogicalPlan::Join { kind: JoinKind::Semi | JoinKind::Anti, conditions, .. } => {
            conditions.iter().all(Expr::is_movable)
        }
        _ => false,
    }
}

fn gather(plan: LogicalPlan, graph: &mut Graph, context: &Context) {
    let reorderable = is_reorderable(&plan);
    match plan {
        LogicalPlan::Join { left, right, kind, mut conditions } if reorderable => {
            gather(*left, graph, context);
            if kind == JoinKind::Inner {
                gather(*right, graph, context);
                graph.last_conditions.extend(conditions.extract_if(.., |it| it.can_fail()));
                graph.conditions.extend(conditions);
            } else {
                graph.semi_joins.push(SemiJoin {
                    right: reorder(*right, context),
                    kind,
                    conditions,
                });
            }
        }
        // Tables that `WITH` had kept apart may be more than one search can take.
        LogicalPlan::Project { input, columns }
            if graph.inputs.len() < limits::JOINED_TABLES.get()
                && columns.iter().all(|(column, expr)| expr.as_column() == Some(column.id)) =>
        {
            gather(*input, graph, context);
        }
        other => graph.inputs.push(reorder(other, context)),
    }
}
