//! Orders inner, semi and anti joins by their estimated results. Lowering picks the build sides.

mod greedy;

use self::greedy::{Graph, Input, SemiJoin};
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
    let mut graph = Graph::default();
    if let LogicalPlan::Join { kind: JoinKind::Inner, conditions, .. } = &mut plan {
        graph.last_conditions = conditions.extract_if(.., |c| !c.is_movable()).collect();
    }
    if is_reorderable(&plan) {
        gather(plan, &mut graph, context);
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

/// Whether `plan` is a join that may trade places with the like joins next to it.
fn is_reorderable(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Join { kind, conditions, .. } => {
            matches!(kind, JoinKind::Inner | JoinKind::Semi | JoinKind::Anti)
                && conditions.iter().all(Expr::is_movable)
        }
        _ => false,
    }
}

fn gather(plan: LogicalPlan, graph: &mut Graph, context: &Context) {
    let reorderable = is_reorderable(&plan);
    match plan {
        LogicalPlan::Join { left, right, kind, conditions } if reorderable => {
            gather(*left, graph, context);
            if kind == JoinKind::Inner {
                gather(*right, graph, context);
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
