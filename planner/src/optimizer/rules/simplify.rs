//! Folds constants, and gives disjunctions a form that scans and joins can use.

use std::mem;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::conjuncts;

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
        *expr = std::mem::replace(expr, Expr::literal(true)).fold();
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
    let mut common: Vec<_> = conjuncts(&branches[0]).iter().filter(|e| e.is_movable()).collect();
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
        (!rest.is_empty()).then(|| Expr::connect(Op::And, rest))
    });
    // A branch with nothing left is true, and so then is the disjunction.
    let rest = remainders.collect::<Option<Vec<_>>>().map(merge_equalities);
    Expr::connect(Op::And, common.into_iter().cloned().chain(rest).collect())
}

/// The disjunction of `branches`, in which `x = 1 OR x = 2` has become `x IN (1, 2)`.
pub(super) fn merge_equalities(branches: Vec<Expr>) -> Expr {
    let lists = branches.iter().filter_map(as_list).into_group_map();
    let mut lists: HashMap<_, _> = (lists.into_iter())
        .filter(|(_, parts)| parts.len() > 1)
        .filter_map(|(value, parts)| {
            Some((value, Some(Expr::in_list(value.clone(), parts.concat()).ok()?)))
        })
        .collect();
    // A list takes the place of its first branch.
    let merged = branches.iter().filter_map(|branch| {
        let list = as_list(branch).and_then(|(value, _)| lists.get_mut(value));
        list.map_or_else(|| Some(branch.clone()), Option::take)
    });
    Expr::connect(Op::Or, merged.collect())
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
