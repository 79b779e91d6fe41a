//! Splits a join's conditions into keys, alternatives, inequalities and a residual.
//!
//! A key or a bound is computed for every row of its side, so one that can fail comes from an
//! [early copy](Op::Early), and is NULL where it fails. Such a row must still meet the original, which
//! raises its error unless a guard drops the row first. So it is paired on the other keys alone, by an
//! alternative of its own, and its bound is open. That is not needed if a condition on its own side
//! drops it.

use std::cmp::Reverse;
use std::mem;

use arrow_schema::DataType;
use itertools::Itertools;

use crate::expr::{Comparison, Expr, Op};
use crate::logical::JoinKind;
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;
use crate::optimizer::join_condition::{Alternative, Range, Sides, alternatives, one_sided};
use crate::optimizer::predicate::{in_safe_order, original, without_idle_copies};
use crate::optimizer::side::{IsLeft, Side};
use crate::physical::{Inequality, Join, JoinKey, Operator, Output, PhysicalPlan};
use crate::{Column, ColumnId, ColumnSet, Scalar};

/// A join that marks its build rows tries every pair, where one that marks its probe rows stops at the
/// first match. It is worth that up to this many pairs for each row.
const MARKED_PAIRS: f64 = 4.0;
/// The two inequalities for the index are chosen among so many.
const WEIGHED_RANGES: usize = 16;

/// The columns that one input has to compute.
struct Computed<'a> {
    values: Vec<(Output, Expr)>,
    /// These read the values.
    flags: Vec<(Output, Expr)>,
    /// The join's conditions on this input alone.
    guards: Vec<Expr>,
    context: &'a Context<'a>,
}

/// Makes the join of two `inputs`, with a `Project` below for any key that is not a column.
pub(super) fn lower(
    kind: JoinKind,
    conditions: Vec<Expr>,
    inputs: Vec<PhysicalPlan>,
    estimated_rows: f64,
    context: &Context,
) -> PhysicalPlan {
    let output = kind.columns(inputs[0].output.clone(), inputs[1].output.clone());
    let left: ColumnSet = inputs[0].output.iter().map(|output| output.column.id).collect();
    let mut sides = [(); 2].map(|()| Computed {
        values: Vec::new(),
        flags: Vec::new(),
        guards: Vec::new(),
        context,
    });
    let join = match (&kind, conditions.first().map(|it| &it.args[..])) {
        // These are computed as they were written.
        (JoinKind::In(_), Some([left, right])) => {
            let key = JoinKey::new(
                sides[Side::Left].value(left.clone()).id,
                sides[Side::Right].value(right.clone()).id,
            );
            Join::new(kind, vec![key])
        }
        _ => split(kind, in_safe_order(conditions), &|id| left.contains(&id), &mut sides),
    };
    let inputs =
        inputs.into_iter().zip(sides).map(|(it, own)| it.extended(own.values).extended(own.flags));
    PhysicalPlan {
        operator: Operator::Join(join),
        inputs: inputs.collect(),
        output,
        estimated_rows,
    }
}

fn split(
    kind: JoinKind,
    conditions: Vec<Expr>,
    is_left: IsLeft,
    sides: &mut [Computed; 2],
) -> Join {
    let (mut join, mut early_keys) = (Join::new(kind, Vec::new()), Vec::new());
    for condition in &conditions {
        match Sides::of_equality(condition, is_left).filter(|_| !condition.can_fail()) {
            Some(equality) if condition.op == Op::Early => early_keys.push(equality),
            Some(equality) => join.keys.push(key(&equality, sides)),
            None => join.residual.push(condition.clone()),
        }
    }
    let usable = || conditions.iter().filter(|it| !it.can_fail());
    for (side, guards) in sides.iter_mut().zip(one_sided(&conditions, is_left)) {
        side.guards = early(&guards);
    }
    let branches = match early_keys.is_empty() {
        true => usable().find_map(|it| alternatives(it, is_left)).unwrap_or_default(),
        false => vec![Alternative::Keys(early_keys)],
    };
    let mut keys = Vec::new();
    for branch in &branches {
        join.alternatives.push(match branch {
            Alternative::Keys(all) => {
                keys.extend(all);
                all.iter().map(|it| key(it, sides)).collect()
            }
            Alternative::Rows(all) => vec![pairing(all.each_ref().map(|it| early(it)), sides)],
        });
    }
    for side in Side::BOTH {
        if let Some(failed) =
            sides[side].failure(keys.iter().map(|it: &&Sides| [it.left, it.right][side]))
        {
            let mut conditions = [Vec::new(), Vec::new()];
            conditions[side].push(failed);
            join.alternatives.push(vec![pairing(conditions, sides)]);
        }
    }

    // A bound is kept for every row. Beside keys, that does not pay for a computed one of any length.
    let is_small = |bound: &Expr| bound.as_column().is_some() || bound.data_type.is_primitive();
    let pays =
        |it: &Range| join.keys.is_empty() || is_small(it.sides.left) && is_small(it.sides.right);
    let ranges = usable().filter_map(|it| Range::of(it, is_left)).filter(pays);
    let ranges = ranges.take(WEIGHED_RANGES).collect_vec();
    let best = ranges.iter().tuple_combinations().min_by_key(|(a, b)| Reverse(a.affinity(b)));
    let chosen = best.map_or_else(|| ranges.iter().collect(), |(a, b)| vec![a, b]);
    join.inequalities = chosen.into_iter().map(|range| inequality(range, sides)).collect();
    Join { residual: without_idle_copies(join.residual), ..join }
}

fn early(conditions: &[&Expr]) -> Vec<Expr> {
    conditions.iter().map(|it| (*it).clone().early()).collect()
}

/// A key that pairs each left row which meets its side's conditions with each such right row.
fn pairing(conditions: [Vec<Expr>; 2], sides: &mut [Computed; 2]) -> JoinKey {
    let [left, right] = conditions.map(|all| {
        let (one, null) = (Expr::literal(1_i32), Expr::literal(Scalar::null(DataType::Int32)));
        Expr::from_parts(Op::Case, vec![Expr::connect(Op::And, all), one, null], DataType::Int32)
            .fold()
    });
    JoinKey::new(sides[Side::Left].flag("paired", left), sides[Side::Right].flag("paired", right))
}

fn key(equality: &Sides, [left, right]: &mut [Computed; 2]) -> JoinKey {
    JoinKey {
        left: left.attempted(equality.left).id,
        right: right.attempted(equality.right).id,
        null_safe: equality.comparison == Comparison::NotDistinct,
    }
}

fn inequality(Range { sides: own, open }: &Range, sides: &mut [Computed; 2]) -> Inequality {
    let [(left, left_open), (right, right_open)] = Side::BOTH.map(|side| {
        let (bound, side, terms) = ([own.left, own.right][side], &mut sides[side], &open[side]);
        let terms = early(terms).into_iter().chain(side.failure([bound])).collect_vec();
        let open = (!terms.is_empty()).then(|| side.flag("open", Expr::connect(Op::Or, terms)));
        (side.attempted(bound).id, open)
    });
    Inequality { left, comparison: own.comparison, right, left_open, right_open }
}

impl Computed<'_> {
    fn value(&mut self, value: Expr) -> Column {
        if let Some(id) = value.as_column() {
            return Column::new(id, "key", value.data_type);
        } else if let Some((known, _)) = self.values.iter().find(|(_, other)| *other == value) {
            return known.column.clone();
        }
        let column = self.context.new_column("key", value.data_type.clone());
        self.values.push((column.clone().into(), value));
        column
    }

    fn attempted(&mut self, value: &Expr) -> Column {
        self.value(value.clone().or_null())
    }

    fn flag(&mut self, name: &str, flag: Expr) -> ColumnId {
        let column = self.context.new_column(name, flag.data_type.clone());
        self.flags.push((column.clone().into(), flag));
        column.id
    }

    /// The condition that one of these values fails, if any can, in a row that passes the guards. Only a
    /// NULL is computed again.
    fn failure<'e>(&mut self, values: impl IntoIterator<Item = &'e Expr>) -> Option<Expr> {
        let failures = values.into_iter().filter(|value| value.can_fail()).unique().map(|value| {
            let is_null = Expr::column(&self.attempted(value)).is_null();
            Expr::connect(Op::And, vec![is_null, value.clone().is_null().or_null().is_null()])
        });
        let any = Some(failures.collect_vec()).filter(|all| !all.is_empty())?;
        Some(Expr::connect(
            Op::And,
            [self.guards.clone(), vec![Expr::connect(Op::Or, any)]].concat(),
        ))
    }
}

/// Whether a join had better build its left side.
pub(super) fn builds_left(
    kind: &JoinKind,
    conditions: &[Expr],
    left: &Estimate,
    right: &Estimate,
) -> bool {
    let is_key = |it: &&Expr| Sides::of_equality(original(it), &|id| left.has(id)).is_some();
    let stops_early = matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Exists(_));
    let is_crowded = || {
        let pairs = left.join_rows(right, &JoinKind::Inner, conditions.iter().filter(is_key));
        conditions.iter().any(|it| !is_key(&it)) && pairs > MARKED_PAIRS * (left.rows + right.rows)
    };
    // With no condition, a second right row is an error as soon as it is met.
    let is_scalar = *kind == JoinKind::Single && conditions.is_empty();
    left.build_cost() < right.build_cost() && !is_scalar && !(stops_early && is_crowded())
}

/// Builds what a join probed, and probes what it built, if its kind allows that.
pub(super) fn swap_sides(plan: &mut PhysicalPlan) {
    if let Operator::Join(join) = &mut plan.operator
        && let Some(kind) = join.kind.mirrored()
    {
        join.kind = kind;
        for key in join.keys.iter_mut().chain(join.alternatives.iter_mut().flatten()) {
            mem::swap(&mut key.left, &mut key.right);
        }
        for it in &mut join.inequalities {
            it.comparison = it.comparison.mirrored();
            mem::swap(&mut it.left, &mut it.right);
            mem::swap(&mut it.left_open, &mut it.right_open);
        }
        plan.inputs.reverse();
    }
}
