//! Eager aggregation (Yan and Larson): groups one input of a tree of joins before it is joined.
//!
//! If all that is aggregated comes from that input, it can be grouped by the columns that the joins and
//! the keys read of it. A join then repeats a group's partial result wherever it would have repeated
//! each of its rows, and the aggregate above combines those. Each subtree is a candidate, and the one
//! that saves most is [rewritten](rewrite).

mod rewrite;

use self::rewrite::Split;
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;
use crate::optimizer::side::Side;

/// Estimates are rough, so the work must fall by this factor.
const MIN_GAIN: f64 = 1.3;
/// Beyond each of these numbers of entries, a hash table is taken to leave one more level of cache,
/// which doubles the cost of a row.
const SMALL_TABLE: f64 = 65_536.0;
const LARGE_TABLE: f64 = 1_048_576.0;

/// The estimates for a tree of joins.
struct Estimates {
    estimate: Estimate,
    /// Those of its inputs, if it is a join.
    sides: Option<Box<[Estimates; 2]>>,
}

/// A subtree, and what is known of the joins above it.
#[derive(Clone)]
struct Place {
    /// The side that is taken at each join.
    path: Vec<Side>,
    /// Whether an outer join may give NULLs in its place.
    is_padded: bool,
    joined_on: ColumnSet,
    /// What the joins and the aggregate cost.
    cost: f64,
    /// The rows that the nearest join gives, if it drops those with no match, and what its other side
    /// costs to build.
    filtering_join: Option<(f64, f64)>,
}

pub(super) fn aggregate_before_joins(plan: LogicalPlan, context: &Context) -> LogicalPlan {
    plan.transform(&mut |node| push_down(node, context))
}

fn push_down(node: LogicalPlan, context: &Context) -> LogicalPlan {
    let LogicalPlan::Aggregate { input, keys, .. } = &node else { return node };
    let joins = if let LogicalPlan::Project { input, .. } = &**input { input } else { input };
    if !matches!(**joins, LogicalPlan::Join { .. }) || !Split::is_possible(&node) {
        return node;
    }
    let estimates = Estimates::of(joins, context);
    let groups = match &**input {
        project @ LogicalPlan::Project { .. } => {
            Estimate::of_node(project, vec![estimates.estimate.clone()], context).groups(keys)
        }
        _ => estimates.estimate.groups(keys),
    };
    let cost = estimates.estimate.rows * row_cost(groups);
    let top = Place {
        path: Vec::new(),
        is_padded: false,
        joined_on: ColumnSet::new(),
        cost,
        filtering_join: None,
    };
    let mut best = None;
    search(&node, (joins, &estimates), &top, &mut best);
    match best {
        Some((_, path, split)) => {
            split.apply(node, &path, &|node| push_down(node, context), context)
        }
        None => node,
    }
}

/// What a row costs in a table of this many, relative to the smallest.
fn row_cost(entries: f64) -> f64 {
    match entries {
        ..=SMALL_TABLE => 1.0,
        ..=LARGE_TABLE => 2.0,
        _ => 4.0,
    }
}

impl Estimates {
    fn of(plan: &LogicalPlan, context: &Context) -> Self {
        let LogicalPlan::Join { left, right, .. } = plan else {
            return Self { estimate: Estimate::of(plan, context), sides: None };
        };
        let sides = [left, right].map(|side| Self::of(side, context));
        let estimates = sides.iter().map(|side| side.estimate.clone()).collect();
        Self { estimate: Estimate::of_node(plan, estimates, context), sides: Some(Box::new(sides)) }
    }
}

/// Looks at the subtrees below `plan`, and keeps in `best` the one that saves most.
fn search(
    aggregate: &LogicalPlan,
    (plan, estimates): (&LogicalPlan, &Estimates),
    above: &Place,
    best: &mut Option<(f64, Vec<Side>, Split)>,
) {
    let (LogicalPlan::Join { left, right, kind, conditions }, Some(sides)) =
        (plan, estimates.sides.as_deref())
    else {
        return;
    };
    if !conditions.iter().all(Expr::is_deterministic) {
        return;
    }
    for side in Side::BOTH {
        let (input, own) = (&**[left, right][side], &sides[side]);
        let (is_padded, drops_unmatched) = match (kind, side) {
            (JoinKind::Inner, _) | (JoinKind::Semi, Side::Left) => (false, true),
            (JoinKind::Left, Side::Right) | (JoinKind::Right, Side::Left) => (true, true),
            (JoinKind::Full, _) => (true, false),
            (JoinKind::Right, _) => (false, false),
            (_, Side::Left) if kind.is_driven_by_left() => (false, false),
            _ => continue,
        };
        let (other, rows) = (&sides[side.other()].estimate, estimates.estimate.rows);
        let mut place = above.clone();
        place.path.push(side);
        place.is_padded |= is_padded;
        place.joined_on.extend(conditions.iter().flat_map(Expr::columns));
        place.cost += rows * row_cost(own.estimate.rows.min(other.rows));
        place.filtering_join = drops_unmatched.then(|| (rows, other.build_cost()));
        // What fails here fails for every part of it too.
        let Some(split) = Split::new(aggregate, input, &place) else { continue };
        let saving = saving(&split, &own.estimate, &place);
        if saving > best.as_ref().map_or(0.0, |best| best.0) && split.has_keys() {
            *best = Some((saving, place.path.clone(), split));
        }
        search(aggregate, (input, own), &place, best);
    }
}

fn saving(split: &Split, input: &Estimate, place: &Place) -> f64 {
    let groups = input.groups_of(split.keys());
    // While it stays on the probe side, a runtime filter spares it the rows that have no match.
    let filtered = place
        .filtering_join
        .filter(|(_, other)| *other < input.with_fewer_rows(groups).build_cost());
    let rows = filtered.map_or(input.rows, |(joined, _)| joined.min(input.rows));
    let after =
        rows * row_cost(groups) + groups / input.rows.max(1.0) * split.group_cost() * place.cost;
    place.cost - MIN_GAIN * after
}
