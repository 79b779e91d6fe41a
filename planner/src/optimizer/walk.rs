//! Reading and changing expressions and their columns, for every pass.

use std::mem;

use arrow_schema::DataType;
use hashbrown::HashSet;

use crate::expr::{Expr, Op};
use crate::logical::LogicalPlan;
use crate::{ColumnId, Value};

pub(super) type ColumnSet = HashSet<ColumnId>;

/// The ids of the columns that `plan` gives.
pub(super) fn column_set(plan: &LogicalPlan) -> ColumnSet {
    plan.columns().iter().map(|column| column.id).collect()
}

/// Shows `f` every use of a column in `expr`.
pub(super) fn for_each_column(expr: &Expr, f: &mut impl FnMut(ColumnId)) {
    match expr.op {
        Op::Column(id) => f(id),
        _ => expr.args.iter().for_each(|arg| for_each_column(arg, f)),
    }
}

/// Whether `test` holds for every column that `expr` reads.
pub(super) fn reads_only(expr: &Expr, test: &impl Fn(ColumnId) -> bool) -> bool {
    match expr.op {
        Op::Column(id) => test(id),
        _ => expr.args.iter().all(|arg| reads_only(arg, test)),
    }
}

pub(super) fn is_column_free(expr: &Expr) -> bool {
    reads_only(expr, &|_| false)
}

/// The column that `expr` reads, if it reads exactly one.
pub(super) fn only_column(expr: &Expr) -> Option<ColumnId> {
    let mut last = None;
    for_each_column(expr, &mut |id| last = Some(id));
    last.filter(|last| reads_only(expr, &|id| id == *last))
}

/// Puts an expression in the place of each column for which `replacement` has one. It is also
/// given the column's type.
pub(super) fn substitute(
    expr: &mut Expr,
    replacement: &impl Fn(ColumnId, &DataType) -> Option<Expr>,
) {
    if let Op::Column(id) = expr.op {
        if let Some(replacement) = replacement(id, &expr.data_type) {
            *expr = replacement;
        }
    } else {
        expr.args.iter_mut().for_each(|arg| substitute(arg, replacement));
    }
}

/// Changes the id of each column that `expr` reads.
pub(super) fn rename(expr: &mut Expr, new_id: &impl Fn(ColumnId) -> ColumnId) {
    match &mut expr.op {
        Op::Column(id) => *id = new_id(*id),
        _ => expr.args.iter_mut().for_each(|arg| rename(arg, new_id)),
    }
}

/// Replaces `expr` with what `f` makes of it.
pub(super) fn update(expr: &mut Expr, f: impl FnOnce(Expr) -> Expr) {
    *expr = f(mem::replace(expr, Expr::literal(true)));
}

/// How many nodes `expr` has.
pub(super) fn size(expr: &Expr) -> usize {
    1 + expr.args.iter().map(size).sum::<usize>()
}

/// Whether `expr` may be evaluated on any rows, any number of times.
pub(super) fn is_movable(expr: &Expr) -> bool {
    !expr.can_fail() && expr.is_deterministic()
}

pub(super) fn literal(expr: &Expr) -> Option<&Value> {
    expr.as_literal().map(|scalar| scalar.value())
}

/// The value of a `LIMIT` or an `OFFSET`, if it is a valid literal.
pub(super) fn row_count(expr: &Expr) -> Option<u64> {
    match literal(expr)? {
        Value::Integer(count) => u64::try_from(*count).ok(),
        _ => None,
    }
}
