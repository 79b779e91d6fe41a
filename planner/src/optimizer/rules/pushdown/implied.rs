//! Predicates that a join's conditions imply, and that apply to one of its inputs alone.

use hashbrown::{HashMap, HashSet};

use crate::ColumnId;
use crate::expr::{Expr, Op};
use crate::optimizer::predicate::{conjuncts, equality_classes, original};
use crate::optimizer::rules::simplify::merge_equalities;

/// The most nodes of a predicate that is copied to an equal column.
const MAX_COPIED_SIZE: usize = 256;
/// The most predicates that are copied for one tree of joins.
const MAX_COPIED_PREDICATES: usize = 64;

/// New predicates that follow from `predicates`. `input_of` numbers the input that gives a column.
pub(super) fn implied_predicates(
    predicates: &[&Expr],
    input_of: &impl Fn(ColumnId) -> usize,
) -> Vec<Expr> {
    let mut implied: Vec<_> =
        predicates.iter().flat_map(|p| by_input(original(p), input_of)).collect();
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
        .filter(|predicate| predicate.size() <= MAX_COPIED_SIZE && predicate.is_movable())
        .filter_map(|predicate| Some((predicate, *class_of.get(&predicate.only_column()?)?)))
        .take(MAX_COPIED_PREDICATES)
        .collect();
    let mut seen: HashSet<Expr> = facts.iter().map(|(fact, _)| (*fact).clone()).collect();
    let copies = facts.iter().flat_map(|(fact, class)| {
        class.iter().map(|member| {
            let mut copy = (*fact).clone();
            copy.rename_columns(&|_| *member);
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
    predicate.for_each_column(&mut |id| inputs.push(input_of(id)));
    inputs.sort_unstable();
    inputs.dedup();
    if inputs.len() < 2 {
        return Vec::new();
    }
    let restrict = |branch: &Expr, input: usize| {
        let is_own =
            |part: &&Expr| part.reads_only(&|id| input_of(id) == input) && part.is_movable();
        let own: Vec<_> = conjuncts(branch).iter().filter(is_own).cloned().collect();
        (!own.is_empty()).then(|| Expr::connect(Op::And, own))
    };
    let branches = |input| predicate.args.iter().map(|branch| restrict(branch, input)).collect();
    inputs.into_iter().filter_map(branches).map(merge_equalities).collect()
}
