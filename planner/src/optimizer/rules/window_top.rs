//! Tells a window that only each partition's first rows are wanted, as in `row_number() <= 3`.
//!
//! The filter stays, so the window may drop as few of the other rows as suits it.

use crate::expr::{Comparison, Expr, Op};
use crate::logical::{LogicalPlan, Window};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::conjuncts;

pub(super) fn keep_top_rows(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |mut node| {
        if let LogicalPlan::Filter { input, predicate } = &mut node
            && let LogicalPlan::Window { window, .. } = &mut **input
            && window.columns.iter().all(|it| it.function.counts_from_start())
        {
            window.top = conjuncts(predicate).iter().filter_map(|it| top(it, window)).min();
        }
        node
    })
}

/// The greatest value of one of the window's columns that `predicate` lets through.
fn top(predicate: &Expr, window: &Window) -> Option<u64> {
    let (Op::Compare(comparison), [a, b]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    let (comparison, column, bound) = match a.as_column() {
        Some(column) => (*comparison, column, b),
        None => (comparison.mirrored(), b.as_column()?, a),
    };
    let bound = bound.literal_value()?.as_integer()?;
    let greatest = match comparison {
        Comparison::Equal | Comparison::LessOrEqual => bound,
        Comparison::Less => bound - 1,
        _ => return None,
    };
    u64::try_from(greatest).ok().filter(|_| window.columns.iter().any(|it| it.column.id == column))
}
