//! Moves each predicate as near to the scans as it may go.
//!
//! One that can fail moves only where it sees no more rows than before, and so never into a join's
//! input or ahead of a predicate that stays. One that is not deterministic does not move.

use std::mem;

use hashbrown::HashMap;

use super::implied::implied_predicates;
use super::outer_joins::narrow_outer_joins;
use super::projects::MAX_INLINED_SIZE;
use super::simplify::simplify;
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{filtered, in_safe_order};
use crate::optimizer::walk::{
    ColumnSet, column_set, for_each_column, is_movable, reads_only, rename, size, substitute,
};
use crate::{Column, ColumnId};

/// The most expression nodes that all the branches of a union are given together.
const MAX_COPIED_NODES: usize = 1_000_000;

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub(super) fn push_down_predicates(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    push(plan, Vec::new())
}

/// Gives the rows of `plan` that meet `predicates`, which are deterministic and in safe order.
fn push(mut plan: LogicalPlan, predicates: Vec<Expr>) -> LogicalPlan {
    if let LogicalPlan::Filter { input, predicate } = plan {
        let predicates = in_safe_order([predicate].into_iter().chain(predicates));
        let (pushed, kept) = split(predicates, Expr::is_deterministic);
        return filtered(push(*input, pushed), kept);
    }
    let (mut pushed, kept) = match &mut plan {
        LogicalPlan::Scan(scan) => {
            scan.predicates = in_safe_order(scan.predicates.drain(..).chain(predicates));
            return plan;
        }
        LogicalPlan::Join { .. } => return push_into_join(plan, predicates),
        LogicalPlan::Union { inputs, columns } => {
            let copies = inputs.iter().map(leaves).sum::<usize>();
            if copies * predicates.iter().map(size).sum::<usize>() > MAX_COPIED_NODES {
                (Vec::new(), predicates)
            } else {
                for input in inputs {
                    *input = push_into_branch(input.take(), columns, predicates.clone());
                }
                return plan;
            }
        }
        LogicalPlan::Project { columns, .. } => through_project(columns, predicates),
        LogicalPlan::Aggregate { keys, .. } if !keys.is_empty() => {
            let keys: ColumnSet = keys.iter().copied().collect();
            split(predicates, |predicate| reads_only(predicate, &|id| keys.contains(&id)))
        }
        LogicalPlan::Unnest { element, .. } => {
            split(predicates, |p| !p.can_fail() && reads_only(p, &|id| id != element.id))
        }
        LogicalPlan::Sort { .. } => (predicates, Vec::new()),
        _ => (Vec::new(), predicates),
    };
    filtered(plan.map_inputs(|input| push(input, mem::take(&mut pushed))), kept)
}

/// Splits predicates into those that go down and those that stay, both in safe order.
fn split(predicates: Vec<Expr>, can_push: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    let (mut pushed, mut kept) = (Vec::new(), Vec::new());
    for predicate in predicates {
        let goes = can_push(&predicate) && (kept.is_empty() || !predicate.can_fail());
        if goes { &mut pushed } else { &mut kept }.push(predicate);
    }
    (pushed, kept)
}

fn through_project(columns: &[(Column, Expr)], predicates: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    if predicates.is_empty() {
        return (Vec::new(), Vec::new());
    }
    let computed: HashMap<_, _> = (columns.iter())
        .filter(|(column, expr)| expr.as_column() != Some(column.id))
        .map(|(column, expr)| (column.id, (expr, size(expr) - 1, expr.is_deterministic())))
        .collect();
    let (mut pushed, kept) = split(predicates, |predicate| {
        let (mut growth, mut deterministic) = (0, true);
        for_each_column(predicate, &mut |id| {
            if let Some((_, nodes, is_deterministic)) = computed.get(&id) {
                growth += nodes;
                deterministic &= is_deterministic;
            }
        });
        deterministic && (growth == 0 || growth + depth(predicate) <= MAX_INLINED_SIZE)
    });
    for predicate in pushed.iter_mut().filter(|p| !reads_only(p, &|id| !computed.contains_key(&id)))
    {
        substitute(predicate, &|id, _| computed.get(&id).map(|(expr, ..)| (*expr).clone()));
        simplify(predicate);
    }
    (in_safe_order(pushed), kept)
}

fn depth(expr: &Expr) -> usize {
    1 + expr.args.iter().map(depth).max().unwrap_or(0)
}

fn leaves(plan: &LogicalPlan) -> usize {
    plan.inputs().map(leaves).sum::<usize>().max(1)
}

fn push_into_branch(
    branch: LogicalPlan,
    union: &[Column],
    mut predicates: Vec<Expr>,
) -> LogicalPlan {
    let own: HashMap<_, _> =
        union.iter().zip(branch.columns()).map(|(a, b)| (a.id, b.id)).collect();
    for predicate in &mut predicates {
        rename(predicate, &|id| own.get(&id).copied().unwrap_or(id));
    }
    push(branch, predicates)
}

fn push_into_join(mut plan: LogicalPlan, above: Vec<Expr>) -> LogicalPlan {
    narrow_outer_joins(&mut plan, &above.iter().collect::<Vec<_>>());
    let LogicalPlan::Join { left, kind, conditions, .. } = &mut plan else { return plan };
    if *kind == JoinKind::Inner {
        return push_into_inner_joins(plan, above);
    }
    let left_columns = column_set(left);
    let side_of = |id| if left_columns.contains(&id) { LEFT } else { RIGHT };
    let reads_side = |p: &Expr, side| is_movable(p) && reads_only(p, &|id| side_of(id) == side);
    let mut sides = [Vec::new(), Vec::new()];

    // A predicate above may enter the side whose rows come out as they are. A condition may enter
    // a side whose rows count for nothing unless they match.
    let (passing_side, matching_sides): (_, &[usize]) = match kind {
        JoinKind::Full => (None, &[]),
        JoinKind::In(_) => (Some(LEFT), &[]),
        JoinKind::Semi => (Some(LEFT), &[RIGHT, LEFT]),
        JoinKind::RightSemi => (Some(RIGHT), &[LEFT, RIGHT]),
        JoinKind::Right | JoinKind::RightAnti => (Some(RIGHT), &[LEFT]),
        _ => (Some(LEFT), &[RIGHT]),
    };
    let (pushed, kept) = split(above, |p| passing_side.is_some_and(|side| reads_side(p, side)));
    if !matching_sides.is_empty() {
        *conditions = in_safe_order(mem::take(conditions));
        let known: Vec<_> = conditions.iter().chain(&pushed).collect();
        let mut implied = implied_predicates(&known, &side_of);
        for &side in matching_sides {
            sides[side].extend(conditions.extract_if(.., |p| reads_side(p, side)));
            sides[side].extend(implied.extract_if(.., |p| reads_side(p, side)));
        }
    }
    sides[passing_side.unwrap_or(LEFT)].extend(pushed);
    let mut sides = sides.into_iter().map(in_safe_order);
    filtered(plan.map_inputs(|side| push(side, sides.next().unwrap_or_default())), kept)
}

/// Treats a whole tree of inner joins at once, so that what is implied does not depend on its shape.
fn push_into_inner_joins(plan: LogicalPlan, above: Vec<Expr>) -> LogicalPlan {
    let mut region = Region::default();
    let mut plan = region.gather(plan);
    let (movable, fallible): (Vec<_>, Vec<_>) = above.into_iter().partition(is_movable);
    if let LogicalPlan::Join { conditions, .. } = &mut plan {
        conditions.extend(fallible);
    }
    let Region { mut predicates, input_of, .. } = region;
    predicates.extend(movable);
    let input_of = |id| input_of.get(&id).copied().unwrap_or(0);
    let implied = implied_predicates(&predicates.iter().collect::<Vec<_>>(), &input_of);
    distribute(plan, in_safe_order(predicates.into_iter().chain(implied)))
}

/// The movable predicates of a tree of inner joins, and which of its inputs gives each column.
#[derive(Default)]
struct Region {
    predicates: Vec<Expr>,
    input_of: HashMap<ColumnId, usize>,
    inputs: usize,
}

impl Region {
    /// Takes the movable predicates out of `plan`.
    fn gather(&mut self, mut plan: LogicalPlan) -> LogicalPlan {
        match plan {
            LogicalPlan::Filter { input, predicate } if is_movable(&predicate) => {
                self.predicates.extend(in_safe_order([predicate]));
                self.gather(*input)
            }
            LogicalPlan::Join { kind: JoinKind::Inner, ref mut conditions, .. } => {
                *conditions = in_safe_order(mem::take(conditions));
                self.predicates.extend(conditions.extract_if(.., |p| is_movable(p)));
                plan.map_inputs(|side| self.gather(side))
            }
            _ => {
                self.input_of.extend(plan.columns().iter().map(|column| (column.id, self.inputs)));
                self.inputs += 1;
                plan
            }
        }
    }
}

/// Puts each movable predicate at the lowest inner join, or input of one, that has its columns.
fn distribute(mut plan: LogicalPlan, mut predicates: Vec<Expr>) -> LogicalPlan {
    let LogicalPlan::Join { left, right, kind: JoinKind::Inner, conditions } = &mut plan else {
        return push(plan, predicates);
    };
    let on_right = column_set(right);
    let for_left = predicates.extract_if(.., |p| reads_only(p, &|id| !on_right.contains(&id)));
    **left = distribute(left.take(), for_left.collect());
    let for_right = predicates.extract_if(.., |p| reads_only(p, &|id| on_right.contains(&id)));
    **right = distribute(right.take(), for_right.collect());
    conditions.splice(..0, predicates);
    plan
}
