//! Taking predicates apart and putting them together, for every pass.
//!
//! A list of predicates is a conjunction in *safe order*: first those that cannot fail, and then
//! those that can, as they were written. One that can fail may rely on all that come before it.

use std::mem;

use arrow_schema::DataType;
use hashbrown::HashSet;

use crate::expr::{Comparison, Expr, Op};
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

/// Whether `predicate` is the literal false or NULL.
pub(super) fn is_never_true(predicate: &Expr) -> bool {
    matches!(literal(predicate), Some(Value::Null | Value::Boolean(false)))
}

/// The arguments of an `And`, or else the predicate itself.
pub(super) fn conjuncts(predicate: &Expr) -> &[Expr] {
    if predicate.op == Op::And { &predicate.args } else { std::slice::from_ref(predicate) }
}

/// The parts of all these predicates, in safe order, and without those that are always true.
pub(super) fn in_safe_order(predicates: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    fn flatten(predicate: Expr, parts: &mut Vec<Expr>) {
        if predicate.op == Op::And {
            predicate.args.into_iter().for_each(|arg| flatten(arg, parts));
        } else if literal(&predicate) != Some(&Value::Boolean(true)) {
            parts.push(predicate);
        }
    }
    let mut parts = Vec::new();
    predicates.into_iter().for_each(|predicate| flatten(predicate, &mut parts));
    parts.sort_by_cached_key(Expr::can_fail);
    parts
}

/// `input`, under a filter if there are predicates.
pub(super) fn filtered(input: LogicalPlan, predicates: Vec<Expr>) -> LogicalPlan {
    if predicates.is_empty() {
        return input;
    }
    LogicalPlan::Filter { input: Box::new(input), predicate: Expr::connect(Op::And, predicates) }
}

/// The columns of `a = b`, unless they are floats, whose two zeros are equal and yet differ.
pub(super) fn equal_columns(predicate: &Expr) -> Option<(ColumnId, ColumnId)> {
    match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(Comparison::Equal), [a, b]) if !a.data_type.is_floating() => {
            a.as_column().zip(b.as_column()).filter(|(a, b)| a != b)
        }
        _ => None,
    }
}

/// A join condition that equates an expression of each side.
pub(super) struct Equality<'a> {
    pub left: &'a Expr,
    pub right: &'a Expr,
    pub null_safe: bool,
}

impl<'a> Equality<'a> {
    pub fn of(condition: &'a Expr, is_left: &impl Fn(ColumnId) -> bool) -> Option<Self> {
        let null_safe = match condition.op {
            Op::Compare(Comparison::Equal) => false,
            Op::Compare(Comparison::NotDistinct) => true,
            _ => return None,
        };
        let [a, b] = &condition.args[..] else { return None };
        if is_column_free(a) || is_column_free(b) || !condition.is_deterministic() {
            return None;
        }
        [(a, b), (b, a)]
            .into_iter()
            .find(|(left, right)| {
                reads_only(left, is_left) && reads_only(right, &|id| !is_left(id))
            })
            .map(|(left, right)| Self { left, right, null_safe })
    }
}
