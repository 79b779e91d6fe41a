//! Turns impossible conditions into an empty result, and removes what that leaves without rows.

use hashbrown::HashMap;

use crate::Value;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, Limit, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{conjuncts, is_never_true};

pub(super) fn propagate_empty_results(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |mut node| {
        if let LogicalPlan::Union { inputs, .. } = &mut node {
            inputs.retain(|input| !is_empty(input));
        }
        if let LogicalPlan::Join { right, kind, conditions, .. } = &mut node
            && matches!(
                kind,
                JoinKind::Left | JoinKind::Anti | JoinKind::Single | JoinKind::Exists(_)
            )
            && is_impossible(conditions)
        {
            **right = LogicalPlan::empty(right.columns());
        }
        match node {
            LogicalPlan::Join { left, right, kind: JoinKind::Anti, .. } if is_empty(&right) => {
                *left
            }
            _ if gives_no_rows(&node) => LogicalPlan::empty(node.columns()),
            _ => node,
        }
    })
}

fn is_empty(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Values { rows, .. } if rows.is_empty())
}

fn gives_no_rows(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Scan(scan) => is_impossible(&scan.predicates),
        LogicalPlan::MetaScan(_) | LogicalPlan::Values { .. } => false,
        LogicalPlan::With { .. } | LogicalPlan::WithScan(_) => false,
        LogicalPlan::Recursive { .. } | LogicalPlan::DependentJoin { .. } => false,
        LogicalPlan::Filter { input, predicate } => {
            is_empty(input) || is_impossible(conjuncts(predicate))
        }
        LogicalPlan::Aggregate { input, keys, .. } => is_empty(input) && !keys.is_empty(),
        LogicalPlan::Join { left, right, kind, conditions } => match kind {
            JoinKind::Inner | JoinKind::Semi | JoinKind::RightSemi => {
                is_empty(left) || is_empty(right) || is_impossible(conditions)
            }
            _ if kind.needs_right_row() => is_empty(right),
            JoinKind::Full => is_empty(left) && is_empty(right),
            _ => is_empty(left),
        },
        LogicalPlan::Union { inputs, .. } => inputs.is_empty(),
        LogicalPlan::Limit { input, limit } => {
            // A negative limit is an error, whatever the input.
            limit.expressions().all(|expr| Limit::constant(expr).is_some())
                && (is_empty(input) || limit.count.as_ref().and_then(Limit::constant) == Some(0))
        }
        LogicalPlan::Expand { input, expand } => {
            is_empty(input) && !expand.sets.iter().any(Vec::is_empty)
        }
        LogicalPlan::Project { input, .. }
        | LogicalPlan::Window { input, .. }
        | LogicalPlan::Unnest { input, .. }
        | LogicalPlan::Sort { input, .. } => is_empty(input),
    }
}

/// Whether one predicate is never true, or two equate a column with different values.
fn is_impossible(predicates: &[Expr]) -> bool {
    let mut values = HashMap::new();
    predicates.iter().any(|predicate| {
        let (Op::Compare(Comparison::Equal), [a, b]) = (&predicate.op, &predicate.args[..]) else {
            return is_never_true(predicate);
        };
        match a.as_column().zip(b.literal_value()).or_else(|| b.as_column().zip(a.literal_value()))
        {
            Some((_, Value::Null)) => true,
            Some((column, value @ (Value::Integer(_) | Value::String(_)))) => {
                predicates.len() > 1 && *values.entry(column).or_insert(value) != value
            }
            _ => false,
        }
    })
}
