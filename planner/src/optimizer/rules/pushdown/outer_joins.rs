//! An outer join need not pad rows that a predicate above it would reject.

use crate::ColumnSet;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::predicate::is_never_true;
use crate::{Scalar, Value};

/// Narrows the outer joins that `plan` reaches through inner joins and filters, given that its
/// rows must meet the predicates `above`.
pub(super) fn narrow_outer_joins(plan: &mut LogicalPlan, above: &[&Expr]) {
    match plan {
        LogicalPlan::Filter { input, predicate } => {
            narrow_outer_joins(input, &[above, &[&*predicate]].concat());
        }
        LogicalPlan::Join { left, right, kind, conditions } => {
            let survives_padding = |side: &LogicalPlan| {
                let padded = side.column_set();
                !above.iter().any(|predicate| rejects_nulls(predicate, &padded))
            };
            if matches!(kind, JoinKind::Left | JoinKind::Right | JoinKind::Full) {
                let keeps_left = *kind != JoinKind::Right && survives_padding(right);
                let keeps_right = *kind != JoinKind::Left && survives_padding(left);
                *kind = match (keeps_left, keeps_right) {
                    (true, true) => JoinKind::Full,
                    (true, false) => JoinKind::Left,
                    (false, true) => JoinKind::Right,
                    (false, false) => JoinKind::Inner,
                };
            }
            if *kind == JoinKind::Inner {
                let above: Vec<_> = above.iter().copied().chain(&*conditions).collect();
                narrow_outer_joins(left, &above);
                narrow_outer_joins(right, &above);
            }
        }
        _ => {}
    }
}

/// Whether `predicate` cannot be true when all of `nulls` are NULL.
fn rejects_nulls(predicate: &Expr, nulls: &ColumnSet) -> bool {
    match predicate.op {
        Op::And => predicate.args.iter().any(|arg| rejects_nulls(arg, nulls)),
        Op::Or => predicate.args.iter().all(|arg| rejects_nulls(arg, nulls)),
        _ => {
            is_null(predicate, nulls)
                || on_nulls(predicate, nulls).is_some_and(|e| is_never_true(&e))
        }
    }
}

/// Whether `expr` is sure to be NULL when all of `nulls` are.
fn is_null(expr: &Expr, nulls: &ColumnSet) -> bool {
    match &expr.op {
        Op::Column(id) => nulls.contains(id),
        Op::Compare(Comparison::Distinct | Comparison::NotDistinct) => false,
        Op::Compare(_) | Op::Cast | Op::Not => expr.args.iter().any(|arg| is_null(arg, nulls)),
        _ if expr.as_arithmetic().is_some() => expr.args.iter().any(|arg| is_null(arg, nulls)),
        Op::In | Op::InSet(_) => is_null(&expr.args[0], nulls),
        _ => {
            on_nulls(expr, nulls).is_some_and(|folded| folded.literal_value() == Some(&Value::Null))
        }
    }
}

/// What `expr` folds to when all of `nulls` are NULL, if it reads no other column.
fn on_nulls(expr: &Expr, nulls: &ColumnSet) -> Option<Expr> {
    expr.reads_only(&|id| nulls.contains(&id)).then(|| {
        let mut expr = expr.clone();
        expr.replace_columns(&|_, data_type| Some(Expr::literal(Scalar::null(data_type.clone()))));
        expr.fold()
    })
}
