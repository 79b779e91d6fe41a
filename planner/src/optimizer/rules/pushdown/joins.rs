//! Moves predicates, and a join's own conditions, into the join's inputs.
//!
//! Outer joins are first narrowed where a predicate rejects their padded rows. A tree of inner joins is
//! then treated as one: its predicates are gathered, those that they imply are added, and each goes to
//! the lowest place that has its columns. Any other join lets a predicate from above enter only the
//! side that it preserves, and one of its own conditions only a side whose unmatched rows it drops.

use std::mem;

use hashbrown::HashMap;

use super::implied::implied_predicates;
use super::outer_joins::narrow_outer_joins;
use super::{push, split};
use crate::ColumnId;
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::predicate::{early_copies, filtered, in_safe_order};
use crate::optimizer::side::Side;

pub(super) fn push_into_join(mut plan: LogicalPlan, above: Vec<Expr>) -> LogicalPlan {
    let above = with_early_copies(above);
    narrow_outer_joins(&mut plan, &above.iter().collect::<Vec<_>>());
    let LogicalPlan::Join { left, kind, conditions, .. } = &mut plan else { return plan };
    if *kind == JoinKind::Inner {
        return push_into_inner_joins(plan, above);
    }
    let left_columns = left.column_set();
    let side_of = |id| Side::of(id, &|id| left_columns.contains(&id));
    let reads_side = |p: &Expr, side| p.is_movable() && p.reads_only(&|id| side_of(id) == side);
    let mut sides = [Vec::new(), Vec::new()];

    // A predicate above may enter the side whose rows come out as they are. A condition may enter
    // a side whose rows count for nothing unless they match.
    let (passing_side, matching_sides): (_, &[Side]) = match kind {
        JoinKind::Full => (None, &[]),
        JoinKind::In(_) => (Some(Side::Left), &[]),
        JoinKind::Semi => (Some(Side::Left), &[Side::Right, Side::Left]),
        JoinKind::RightSemi => (Some(Side::Right), &[Side::Left, Side::Right]),
        _ if kind.needs_right_row() => (Some(Side::Right), &[Side::Left]),
        _ => (Some(Side::Left), &[Side::Right]),
    };
    let (pushed, kept) = split(above, |p| passing_side.is_some_and(|side| reads_side(p, side)));
    if !matches!(kind, JoinKind::In(_)) {
        *conditions = with_early_copies(mem::take(conditions));
        let known: Vec<_> = conditions.iter().chain(&pushed).collect();
        let mut implied = implied_predicates(&known, &|id| side_of(id) as usize);
        for &side in matching_sides {
            sides[side].extend(conditions.extract_if(.., |p| reads_side(p, side)));
            sides[side].extend(implied.extract_if(.., |p| reads_side(p, side)));
        }
    }
    sides[passing_side.unwrap_or(Side::Left)].extend(pushed);
    let mut sides = sides.into_iter().map(in_safe_order);
    filtered(plan.map_inputs(|side| push(side, sides.next().unwrap_or_default())), kept)
}

fn with_early_copies(predicates: Vec<Expr>) -> Vec<Expr> {
    let mut all = in_safe_order(predicates);
    let first_fallible = all.partition_point(|it| !it.can_fail());
    let copies = early_copies(&all[first_fallible..]);
    all.splice(first_fallible..first_fallible, copies);
    all
}

/// Treats a whole tree of inner joins at once, so that what is implied does not depend on its shape.
fn push_into_inner_joins(plan: LogicalPlan, above: Vec<Expr>) -> LogicalPlan {
    let mut region = Region::default();
    let mut plan = region.gather(plan);
    let (movable, fallible): (Vec<_>, Vec<_>) = above.into_iter().partition(Expr::is_movable);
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
            LogicalPlan::Filter { input, predicate } if predicate.is_movable() => {
                self.predicates.extend(in_safe_order([predicate]));
                self.gather(*input)
            }
            LogicalPlan::Join { kind: JoinKind::Inner, ref mut conditions, .. } => {
                *conditions = with_early_copies(mem::take(conditions));
                self.predicates.extend(conditions.extract_if(.., |p| p.is_movable()));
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
    let on_right = right.column_set();
    let for_left = predicates.extract_if(.., |p| p.reads_only(&|id| !on_right.contains(&id)));
    **left = distribute(left.take(), for_left.collect());
    let for_right = predicates.extract_if(.., |p| p.reads_only(&|id| on_right.contains(&id)));
    **right = distribute(right.take(), for_right.collect());
    conditions.splice(..0, predicates);
    plan
}
