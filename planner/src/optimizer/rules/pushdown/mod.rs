//! Moves each predicate as near to the scans as it may go.
//!
//! One that can fail moves only where it sees no more rows than before, and so never into a join's
//! input or ahead of a predicate that stays. At a join, an [early copy](Op::Early) goes on for it. One
//! that is not deterministic does not move.

mod implied;
mod joins;
mod outer_joins;

use std::mem;

use hashbrown::HashMap;

use self::joins::push_into_join;
use super::projects::MAX_INLINED_SIZE;
use super::simplify::simplify;
use crate::ColumnSet;
use crate::expr::{Expr, Op};
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{filtered, in_safe_order};
use crate::{Column, ColumnId, types};

/// The most expression nodes that all the branches of a union are given together.
const MAX_COPIED_NODES: usize = 1_000_000;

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
            if copies * predicates.iter().map(Expr::size).sum::<usize>() > MAX_COPIED_NODES {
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
            of_whole_groups(keys, predicates)
        }
        LogicalPlan::Window { window, .. } => of_whole_groups(&window.partition_by, predicates),
        LogicalPlan::Unnest { element, .. } => {
            split(predicates, |p| !p.can_fail() && p.reads_only(&|id| id != element.id))
        }
        LogicalPlan::Sort { .. } => (predicates, Vec::new()),
        _ => (Vec::new(), predicates),
    };
    filtered(plan.map_inputs(|input| push(input, mem::take(&mut pushed))), kept)
}

/// Splits off the predicates that keep or drop all rows with the same `keys` together.
fn of_whole_groups(keys: &[ColumnId], predicates: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let keys: ColumnSet = keys.iter().copied().collect();
    split(predicates, |p| p.reads_only(&|id| keys.contains(&id)) && !tells_equal_values_apart(p))
}

/// Whether `expr` may give different results for equal values, and so would split a group.
fn tells_equal_values_apart(expr: &Expr) -> bool {
    let is_read =
        |arg: &Expr| arg.as_column().is_some() && types::equal_values_can_differ(&arg.data_type);
    expr.any(&mut |part| {
        !matches!(part.op, Op::Compare(_) | Op::In | Op::InSet(_) | Op::IsNull)
            && part.args.iter().any(is_read)
    })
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
        .map(|(column, expr)| (column.id, (expr, expr.size() - 1, expr.is_deterministic())))
        .collect();
    let (mut pushed, kept) = split(predicates, |predicate| {
        let (mut growth, mut deterministic) = (0, true);
        predicate.for_each_column(&mut |id| {
            if let Some((_, nodes, is_deterministic)) = computed.get(&id) {
                growth += nodes;
                deterministic &= is_deterministic;
            }
        });
        deterministic && (growth == 0 || growth + predicate.depth() <= MAX_INLINED_SIZE)
    });
    for predicate in pushed.iter_mut().filter(|p| !p.reads_only(&|id| !computed.contains_key(&id)))
    {
        predicate.replace_columns(&|id, _| computed.get(&id).map(|(expr, ..)| (*expr).clone()));
        simplify(predicate);
    }
    (in_safe_order(pushed), kept)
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
        predicate.rename_columns(&|id| own.get(&id).copied().unwrap_or(id));
    }
    push(branch, predicates)
}
