//! Predicates that a join's conditions imply, and that apply to one of its inputs alone.

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::simplify::merge_equalities;
use crate::ColumnId;
use crate::expr::{Expr, Op};
use crate::optimizer::predicate::{conjuncts, equal_columns};
use crate::optimizer::walk::{for_each_column, is_movable, only_column, reads_only, rename, size};

/// The most nodes of a predicate that is copied to an equal column.
const MAX_COPIED_SIZE: usize = 256;
/// The most predicates that are copied for one tree of joins.
const MAX_COPIED_PREDICATES: usize = 64;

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

/// New predicates that follow from `predicates`. `input_of` numbers the input that gives a column.
pub(super) fn implied_predicates(
    predicates: &[&Expr],
    input_of: &impl Fn(ColumnId) -> usize,
) -> Vec<Expr> {
    let mut implied: Vec<_> = predicates.iter().flat_map(|p| by_input(p, input_of)).collect();
    let known: Vec<_> = predicates.iter().copied().chain(&implied).collect();
    let copies = across_equalities(&known);
    implied.extend(copies);
    implied
}

/// `a = b AND a < 5` implies `b < 5`.
fn across_equalities(predicates: &[&Expr]) -> Vec<Expr> {
    let classes = equality_classes(predicates.iter().copied());
    let class_of: HashMap<_, _> =
        classes.iter().flat_map(|class| class.iter().map(move |id| (*id, class))).collect();
    let facts: Vec<_> = (predicates.iter().copied())
        .filter(|predicate| size(predicate) <= MAX_COPIED_SIZE && is_movable(predicate))
        .filter_map(|predicate| Some((predicate, *class_of.get(&only_column(predicate)?)?)))
        .take(MAX_COPIED_PREDICATES)
        .collect();
    let mut seen: HashSet<Expr> = facts.iter().map(|(fact, _)| (*fact).clone()).collect();
    let copies = facts.iter().flat_map(|(fact, class)| {
        class.iter().map(|member| {
            let mut copy = (*fact).clone();
            rename(&mut copy, &|_| *member);
            copy
        })
    });
    copies.filter(|copy| seen.insert(copy.clone())).collect()
}

/// `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` implies `a IN (1, 3)` and `b IN (2, 4)`.
fn by_input(predicate: &Expr, input_of: &impl Fn(ColumnId) -> usize) -> Vec<Expr> {
    if predicate.op != Op::Or {
        return Vec::new();
    }
    let mut inputs = Vec::new();
    for_each_column(predicate, &mut |id| inputs.push(input_of(id)));
    inputs.sort_unstable();
    inputs.dedup();
    if inputs.len() < 2 {
        return Vec::new();
    }
    let restrict = |branch: &Expr, input: usize| {
        let is_own =
            |part: &&Expr| reads_only(part, &|id| input_of(id) == input) && is_movable(part);
        let own: Vec<_> = conjuncts(branch).iter().filter(is_own).cloned().collect();
        (!own.is_empty()).then(|| Expr::connect(Op::And, own))
    };
    let branches = |input| predicate.args.iter().map(|branch| restrict(branch, input)).collect();
    inputs.into_iter().filter_map(branches).map(merge_equalities).collect()
}
