//! Merges a projection with the one below it.

use hashbrown::HashMap;

use crate::Column;
use crate::expr::Expr;
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

/// The most nodes that are put in a column's place, which keeps a chain of projections from
/// growing into one expression of any depth.
pub(super) const MAX_INLINED_SIZE: usize = 64;

pub(super) fn merge_projects(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |mut node| {
        if let LogicalPlan::Project { input, columns } = &mut node
            && let LogicalPlan::Project { input: source, columns: inner } = &mut **input
            && can_inline(inner, columns)
        {
            let inner: HashMap<_, _> = inner.drain(..).map(|(column, e)| (column.id, e)).collect();
            for (_, expr) in columns {
                expr.replace_columns(&|id, _| inner.get(&id).cloned());
            }
            **input = source.take();
        }
        node
    })
}

/// Whether merging would compute nothing twice, and move nothing that is not deterministic.
fn can_inline(inner: &[(Column, Expr)], outer: &[(Column, Expr)]) -> bool {
    let mut uses = HashMap::new();
    for (_, expr) in outer {
        expr.for_each_column(&mut |id| {
            let (count, in_expression) = uses.entry(id).or_insert((0, false));
            *count += 1;
            *in_expression |= !expr.args.is_empty();
        });
    }
    inner.iter().all(|(column, expr)| match uses.get(&column.id) {
        None | Some((1, false)) => true,
        Some((count, _)) => {
            expr.is_deterministic()
                && (expr.args.is_empty() || (*count == 1 && expr.size() <= MAX_INLINED_SIZE))
        }
    })
}
