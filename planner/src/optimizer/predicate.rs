//! Taking predicates apart and putting them together, for every pass.
//!
//! A list of predicates is a conjunction in *safe order*: first those that cannot fail, and then
//! those that can, as they were written. One that can fail may rely on all that come before it.

use hashbrown::HashMap;
use itertools::Itertools;

use crate::expr::{Comparison, Expr, Op};
use crate::logical::LogicalPlan;
use crate::{ColumnId, Value, types};

/// Whether `predicate` is the literal false or NULL.
pub(super) fn is_never_true(predicate: &Expr) -> bool {
    matches!(predicate.literal_value(), Some(Value::Null | Value::Boolean(false)))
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
        } else if predicate.literal_value() != Some(&Value::Boolean(true)) {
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

/// A join condition that equates an expression of each side.
pub(super) struct Equality<'a> {
    pub left: &'a Expr,
    pub right: &'a Expr,
    pub null_safe: bool,
}

impl<'a> Equality<'a> {
    /// The sides of `condition`, if a join can use it as a key.
    pub fn of(condition: &'a Expr, is_left: &impl Fn(ColumnId) -> bool) -> Option<Self> {
        let null_safe = match condition.op {
            Op::Compare(Comparison::Equal) => false,
            Op::Compare(Comparison::NotDistinct) => true,
            _ => return None,
        };
        let [a, b] = &condition.args[..] else { return None };
        if a.is_column_free() || b.is_column_free() || !condition.is_deterministic() {
            return None;
        }
        [(a, b), (b, a)]
            .into_iter()
            .find(|(left, right)| left.reads_only(is_left) && right.reads_only(&|id| !is_left(id)))
            .map(|(left, right)| Self { left, right, null_safe })
    }
}

/// Whether `predicate` equates two tables that `plan` joins. Held back, it could leave their join
/// to try every pair of rows.
pub(crate) fn is_join_key(predicate: &Expr, plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join { left, .. } = plan else { return false };
    let on_left = left.column_set();
    Equality::of(predicate, &|id| on_left.contains(&id)).is_some()
        || plan.inputs().any(|side| is_join_key(predicate, side))
}

/// The columns of `a = b`, if each can stand in for the other.
pub(super) fn equal_columns(predicate: &Expr) -> Option<(ColumnId, ColumnId)> {
    match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(Comparison::Equal), [a, b]) if !types::has_synonyms(&a.data_type) => {
            a.as_column().zip(b.as_column()).filter(|(a, b)| a != b)
        }
        _ => None,
    }
}

/// The sets of columns that `predicates` make equal, each in order of id.
pub(super) fn equality_classes<'a>(
    predicates: impl IntoIterator<Item = &'a Expr>,
) -> Vec<Vec<ColumnId>> {
    let mut neighbours: HashMap<ColumnId, Vec<ColumnId>> = HashMap::new();
    for (a, b) in predicates.into_iter().filter_map(equal_columns) {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    let mut classes = Vec::new();
    for first in neighbours.keys().copied().sorted() {
        let (mut class, mut pending) = (Vec::new(), vec![first]);
        while let Some(column) = pending.pop() {
            if let Some(next) = neighbours.remove(&column) {
                class.push(column);
                pending.extend(next);
            }
        }
        class.sort_unstable();
        classes.extend((!class.is_empty()).then_some(class));
    }
    classes
}
