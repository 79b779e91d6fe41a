//! Finds the joins that cannot change a result: those that give each row of one side exactly once, and
//! whose other columns nothing reads.

use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::join_condition::Sides;
use crate::optimizer::predicate::conjuncts;

/// The side that can stand for `node`, if that is such a join. `needed` has the columns that are read.
pub(super) fn only_used_side<'a>(
    node: &'a mut LogicalPlan,
    needed: &ColumnSet,
) -> Option<&'a mut LogicalPlan> {
    let LogicalPlan::Join { left, right, kind, conditions } = node else { return None };
    let (kept, other) = match kind {
        JoinKind::Exists(mark) | JoinKind::In(mark) => {
            return (!needed.contains(&mark.id)).then_some(left);
        }
        JoinKind::Left | JoinKind::Single => (left, right),
        JoinKind::Right => (right, left),
        _ => return None,
    };
    let is_unused = other.column_set().is_disjoint(needed);
    (is_unused && matches_once(other, conditions)).then_some(kept)
}

/// Whether no row of the other side meets these conditions with two rows of `plan`.
fn matches_once(plan: &LogicalPlan, conditions: &[Expr]) -> bool {
    let own = plan.column_set();
    let keys = conditions.iter().flat_map(conjuncts);
    let keys =
        keys.filter_map(|it| Sides::of_equality(it, &|id| own.contains(&id))?.left.as_column());
    is_unique(plan, &keys.collect())
}

/// Whether no two rows are equal in all of `columns`.
fn is_unique(plan: &LogicalPlan, columns: &ColumnSet) -> bool {
    match plan {
        LogicalPlan::Scan(scan) => {
            let is_given = |at: &usize| {
                scan.columns.iter().any(|it| it.1 == *at && columns.contains(&it.0.id))
            };
            !scan.table.primary_key.is_empty() && scan.table.primary_key.iter().all(is_given)
        }
        LogicalPlan::Aggregate { keys, .. } => keys.iter().all(|key| columns.contains(key)),
        LogicalPlan::Project { input, columns: own } => {
            let passed = own.iter().filter(|(column, _)| columns.contains(&column.id));
            is_unique(input, &passed.filter_map(|(_, expr)| expr.as_column()).collect())
        }
        LogicalPlan::Filter { input, .. }
        | LogicalPlan::Sort { input, .. }
        | LogicalPlan::Limit { input, .. }
        | LogicalPlan::Window { input, .. } => is_unique(input, columns),
        LogicalPlan::Join { left, right, kind, conditions } if kind.is_driven_by_left() => {
            let can_repeat = matches!(kind, JoinKind::Inner | JoinKind::Left);
            is_unique(left, columns) && (!can_repeat || matches_once(right, conditions))
        }
        _ => false,
    }
}
