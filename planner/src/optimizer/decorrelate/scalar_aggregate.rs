//! Decorrelates a scalar aggregate, which is one with no keys.
//!
//! It has a row even for a left row that has no group. That row has what each function gives for no
//! input, which need not be NULL: the "count bug". So the groups are reached by a left join, and the
//! padding is then replaced.

use std::mem;

use arrow_schema::DataType;

use super::Join;
use crate::expr::{Expr, Op};
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, JoinKind, LogicalPlan, Phase};
use crate::optimizer::context::Context;

pub(super) fn matches(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate { keys, .. } if keys.is_empty())
}

/// Each of `rows`, with the aggregates of the one of `groups` that meets `conditions`, or of none.
pub(super) fn join(
    rows: LogicalPlan,
    mut groups: LogicalPlan,
    conditions: Vec<Expr>,
    context: &Context,
) -> LogicalPlan {
    use AggregateFunction::{AnyValue, Avg, Count, Max, Min, Sum};
    let (mut results, mut of_no_rows) = (Vec::new(), None);
    if let LogicalPlan::Aggregate { input, aggregates, .. } = &mut groups {
        let (size, mut unknown) = (context.new_column("rows", DataType::Int64), Vec::new());
        for aggregate in aggregates.iter_mut() {
            let is_whole = aggregate.phase == Phase::Whole;
            if is_whole && matches!(aggregate.function, Sum | Avg | Min | Max | AnyValue) {
                continue;
            }
            let of_group = aggregate.column.with_id(context.new_id());
            let result = mem::replace(&mut aggregate.column, of_group.clone());
            let (op, args) = if is_whole && aggregate.function == Count {
                (Op::Coalesce, vec![Expr::column(&of_group), Expr::literal(0_i64)])
            } else {
                // Only the function knows, so it is run on no rows.
                let column = result.with_id(context.new_id());
                let choices = [Expr::column(&size).is_null(), Expr::column(&column)];
                unknown.push(Aggregate { column, ..aggregate.clone() });
                (Op::Case, choices.into_iter().chain([Expr::column(&of_group)]).collect())
            };
            results.push((result, Expr::from_parts(op, args, of_group.data_type)));
        }
        if !unknown.is_empty() {
            aggregates.push(Aggregate::new(size, Count, []));
            let input = Box::new(LogicalPlan::empty(input.columns()));
            let total = LogicalPlan::Aggregate { input, keys: Vec::new(), aggregates: unknown };
            let (total, new_ids) = total.renumbered(|| context.new_id());
            for (_, result) in results.iter_mut().filter(|(_, result)| result.op == Op::Case) {
                result.args[1].rename_columns(&|id| new_ids[&id]);
            }
            of_no_rows = Some(total);
        }
    }
    let joined = Join { left: rows, right: groups, kind: JoinKind::Left, conditions }.plain();
    let joined = of_no_rows.into_iter().fold(joined, |all, row| Join::inner(all, row, Vec::new()));
    joined.extend(results)
}
