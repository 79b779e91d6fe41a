//! Folds constants, and gives disjunctions a form that scans and joins can use.

use std::mem;

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};

use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{boolean, conjuncts, connect, is_movable, update};

pub(super) fn simplify_expressions(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |mut node| {
        if let LogicalPlan::Join { kind: JoinKind::In(_), conditions, .. } = &mut node {
            // The condition must stay an equality, even of constants.
            conditions.iter_mut().flat_map(|equality| &mut equality.args).for_each(simplify);
        } else {
            node.for_each_expression(simplify);
        }
        node
    })
}

pub(super) fn simplify(expr: &mut Expr) {
    if !expr.args.is_empty() {
        update(expr, Expr::fold);
        simplify_disjunctions(expr);
    }
}

fn simplify_disjunctions(expr: &mut Expr) {
    expr.args.iter_mut().for_each(simplify_disjunctions);
    if expr.op == Op::Or && !expr.args.is_empty() {
        *expr = factor(mem::take(&mut expr.args));
    }
}

/// `(a AND b) OR (a AND c)` becomes `a AND (b OR c)`.
fn factor(branches: Vec<Expr>) -> Expr {
    let mut common: Vec<_> = conjuncts(&branches[0]).iter().filter(|e| is_movable(e)).collect();
    for branch in &branches[1..] {
        if common.is_empty() {
            break;
        }
        let own: HashSet<_> = conjuncts(branch).iter().collect();
        common.retain(|part| own.contains(part));
    }
    if common.is_empty() {
        return merge_equalities(branches);
    }
    let shared: HashSet<_> = common.iter().copied().collect();
    let remainders = branches.iter().map(|branch| {
        let rest: Vec<_> =
            conjuncts(branch).iter().filter(|e| !shared.contains(e)).cloned().collect();
        (!rest.is_empty()).then(|| connect(Op::And, rest))
    });
    // A branch with nothing left is true, and so then is the disjunction.
    let rest = remainders.collect::<Option<Vec<_>>>().map(merge_equalities);
    connect(Op::And, common.into_iter().cloned().chain(rest).collect())
}

/// The disjunction of `branches`, in which `x = 1 OR x = 2` has become `x IN (1, 2)`.
pub(super) fn merge_equalities(branches: Vec<Expr>) -> Expr {
    let mut merged: Vec<Expr> = Vec::new();
    let mut places = HashMap::new();
    for branch in &branches {
        let Some((value, items)) = as_list(branch) else {
            merged.push(branch.clone());
            continue;
        };
        match places.entry(value) {
            Entry::Vacant(place) => {
                place.insert(merged.len());
                merged.push(branch.clone());
            }
            Entry::Occupied(place) => {
                let list = &mut merged[*place.get()];
                if list.op != Op::In {
                    let first = as_list(list).into_iter().flat_map(|(_, items)| items);
                    *list = boolean(Op::In, [value].into_iter().chain(first).cloned().collect());
                }
                list.args.extend_from_slice(items);
            }
        }
    }
    connect(Op::Or, merged)
}

/// Reads a predicate as `value IN (constants)`.
fn as_list(predicate: &Expr) -> Option<(&Expr, &[Expr])> {
    let is_constant = |expr: &Expr| matches!(expr.op, Op::Literal(_) | Op::Parameter(_));
    let (value, items) = match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(Comparison::Equal), [a, b]) if is_constant(a) => (b, &predicate.args[..1]),
        (Op::Compare(Comparison::Equal) | Op::In, [value, items @ ..]) => (value, items),
        _ => return None,
    };
    (items.iter().all(is_constant) && value.is_deterministic()).then_some((value, items))
}
