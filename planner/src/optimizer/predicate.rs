//! Taking predicates apart and putting them together, for every pass.
//!
//! A list of predicates is a conjunction in *safe order*: first those that cannot fail, and then
//! those that can, as they were written. One that can fail may rely on all that come before it, and
//! so stays where it is. An [early copy](Op::Early) of it cannot fail, and moves in its place.

use hashbrown::{HashMap, HashSet};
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

/// Whether a join gives this predicate an early copy.
pub(super) fn has_early_copy(predicate: &Expr) -> bool {
    predicate.can_fail() && predicate.is_deterministic() && !predicate.is_column_free()
}

pub(super) fn early_copies<'a>(predicates: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    predicates.into_iter().filter(|it| has_early_copy(it)).map(|it| it.clone().early()).collect()
}

/// The predicate that this is an early copy of, or else itself.
pub(super) fn original(predicate: &Expr) -> &Expr {
    if predicate.op == Op::Early { &predicate.args[0] } else { predicate }
}

/// The predicates without the early copies that got no further than their originals, or each other.
pub(super) fn without_idle_copies(predicates: Vec<Expr>) -> Vec<Expr> {
    if predicates.iter().all(|it| it.op != Op::Early) {
        return predicates;
    }
    let mut tested: HashSet<_> = predicates.iter().filter(|it| it.op != Op::Early).collect();
    let useful = predicates.iter().filter(|it| it.op != Op::Early || tested.insert(original(it)));
    useful.cloned().collect()
}

/// The columns of `a = b`, if each can stand in for the other.
pub(super) fn equal_columns(predicate: &Expr) -> Option<(ColumnId, ColumnId)> {
    match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(Comparison::Equal), [a, b])
            if !types::equal_values_can_differ(&a.data_type) =>
        {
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
