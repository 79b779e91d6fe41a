//! Taking predicates apart and putting them together, for every pass.
//!
//! A list of predicates is a conjunction in *safe order*: first those that cannot fail, and then
//! those that can, as they were written. One that can fail may rely on all that come before it.

use super::walk::{is_column_free, literal, reads_only};
use crate::expr::{Comparison, Expr, Op};
use crate::logical::LogicalPlan;
use crate::{ColumnId, Value};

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
