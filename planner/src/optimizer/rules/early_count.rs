//! Counts a join's rows before the join, where many of them share each key.
//!
//! `count(b.x)` for each `a.k` of `a LEFT JOIN b` becomes a sum of the counts for each join key of
//! `b`. Sums are left alone, since a partial sum could overflow where the whole does not.

use std::mem;

use arrow_schema::DataType;
use itertools::Itertools;

use crate::expr::{Expr, Op};
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, JoinKind, LogicalPlan, Phase};
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;
use crate::optimizer::predicate::equal_columns;
use crate::{ColumnId, Scalar};

/// How many joined rows each group must stand for, to pay for the second aggregate.
const MIN_REDUCTION: f64 = 4.0;

pub(super) fn count_before_joins(plan: LogicalPlan, context: &Context) -> LogicalPlan {
    plan.transform(&mut |node| match early_keys(&node, context) {
        Some(keys) => count_early(node, keys, context),
        None => node,
    })
}

/// The keys by which the join's right side would be grouped, if `node` qualifies and gains.
fn early_keys(node: &LogicalPlan, context: &Context) -> Option<Vec<ColumnId>> {
    let LogicalPlan::Aggregate { input, keys, aggregates } = node else { return None };
    let LogicalPlan::Join { left, right, kind: JoinKind::Left, conditions } = &**input else {
        return None;
    };
    let on_right = right.column_set();
    let counts_right = |aggregate: &Aggregate| {
        aggregate.function == AggregateFunction::Count
            && !aggregate.distinct
            && aggregate.phase == Phase::Whole
            && !aggregate.arguments.is_empty()
            && aggregate.inputs().all(|id| on_right.contains(&id))
    };
    if !aggregates.iter().all(counts_right) || keys.iter().any(|key| on_right.contains(key)) {
        return None;
    }
    let pairs: Vec<_> = conditions.iter().map(equal_columns).collect::<Option<_>>()?;
    let columns = pairs.into_iter().flat_map(<[ColumnId; 2]>::from);
    let early: Vec<_> = columns.filter(|id| on_right.contains(id)).unique().collect();
    if early.is_empty() {
        return None;
    }
    let (left, right) = (Estimate::of(left, context), Estimate::of(right, context));
    let joined = left.join_rows(&right, &JoinKind::Inner, conditions);
    (joined.min(right.rows) >= right.groups(&early) * MIN_REDUCTION).then_some(early)
}

fn count_early(mut node: LogicalPlan, keys: Vec<ColumnId>, context: &Context) -> LogicalPlan {
    let mut columns: Vec<_> = node.columns().iter().map(|c| (c.clone(), Expr::column(c))).collect();
    let LogicalPlan::Aggregate { input, aggregates, .. } = &mut node else { return node };
    let LogicalPlan::Join { right, .. } = &mut **input else { return node };
    let mut counts = Vec::new();
    let results = columns.iter_mut().rev();
    for (aggregate, (_, result)) in aggregates.iter_mut().rev().zip(results) {
        let partial = context.new_column("partial_count", DataType::Int64);
        let total = context.new_column("total_count", DataType::Int64);
        let args = vec![Expr::column(&total), Expr::literal(Scalar::from(0_i64))];
        *result = Expr::from_parts(Op::Coalesce, args, DataType::Int64);
        let sum = Aggregate::new(total, AggregateFunction::Sum, [partial.id]);
        counts.push(Aggregate { column: partial, ..mem::replace(aggregate, sum) });
    }
    **right = LogicalPlan::Aggregate { input: Box::new(right.take()), keys, aggregates: counts };
    LogicalPlan::Project { input: Box::new(node), columns }
}
