//! Splits a join's conditions into keys and a residual.

use std::mem;

use crate::ColumnSet;
use crate::expr::{Expr, Op};
use crate::logical::JoinKind;
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{Equality, in_safe_order};
use crate::physical::{Join, JoinKey, Operator, Output, PhysicalPlan};
use crate::{ColumnId, Scalar};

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
    let is_left = |id| left.contains(&id);

    let mut computed = [Vec::new(), Vec::new()];
    let mut key = |sides: [Expr; 2], null_safe| {
        let [left, right] = sides;
        let left = key_column(left, &mut computed[0], context);
        let right = key_column(right, &mut computed[1], context);
        JoinKey { left, right, null_safe }
    };
    let (mut keys, mut residual) = (Vec::new(), Vec::new());
    for condition in in_safe_order(conditions) {
        match (&kind, &condition.args[..], Equality::of(&condition, &is_left)) {
            (JoinKind::In(_), [left, right], _) => {
                keys.push(key([left.clone(), right.clone()], false))
            }
            (.., Some(Equality { left, right, null_safe })) if !condition.can_fail() => {
                keys.push(key([left.clone(), right.clone()], null_safe));
            }
            // A key is computed for every row of its side. So an equality that can fail becomes
            // one only where the join would otherwise try every pair of rows.
            (.., Some(equality))
                if keys.is_empty() && residual.iter().all(Expr::is_deterministic) =>
            {
                let left = guarded(equality.left, &residual, &is_left);
                let right = guarded(equality.right, &residual, &|id| !is_left(id));
                keys.push(key([left, right], equality.null_safe));
            }
            _ => residual.push(condition),
        }
    }
    let inputs = inputs.into_iter().zip(computed).map(|(input, keys)| input.extended(keys));
    let operator = Operator::Join(Join { kind, keys, residual });
    PhysicalPlan { operator, inputs: inputs.collect(), output, estimated_rows }
}

fn key_column(key: Expr, computed: &mut Vec<(Output, Expr)>, context: &Context) -> ColumnId {
    key.as_column().unwrap_or_else(|| {
        let column = context.new_column("key", key.data_type.clone());
        let id = column.id;
        computed.push((column.into(), key));
        id
    })
}

/// `key`, but NULL for the rows that an `earlier` condition on its own side rejects.
fn guarded(key: &Expr, earlier: &[Expr], is_own: &impl Fn(ColumnId) -> bool) -> Expr {
    let guards: Vec<_> = earlier.iter().filter(|guard| guard.reads_only(is_own)).cloned().collect();
    if guards.is_empty() || !key.can_fail() {
        return key.clone();
    }
    let data_type = key.data_type.clone();
    let null = Expr::literal(Scalar::null(data_type.clone()));
    Expr::from_parts(Op::Case, vec![Expr::connect(Op::And, guards), key.clone(), null], data_type)
}

/// Builds what a join probed, and probes what it built, if its kind allows that.
pub(super) fn swap_sides(plan: &mut PhysicalPlan) {
    if let Operator::Join(join) = &mut plan.operator
        && let Some(kind) = join.kind.mirrored()
    {
        join.kind = kind;
        join.keys.iter_mut().for_each(|key| mem::swap(&mut key.left, &mut key.right));
        plan.inputs.reverse();
    }
}
