//! Computes once a column's arithmetic that another column of its projection repeats.
//!
//! Only whole columns are shared: they are computed for every row anyway, so no error appears.

use hashbrown::HashMap;

use crate::Column;
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

pub(super) fn share_arithmetic(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    plan.transform(&mut |mut node| {
        if let LogicalPlan::Project { input, columns } = &mut node {
            let shared = take_shared(columns);
            if !shared.is_empty() {
                let passed = input.columns().into_iter().map(|c| (c.clone(), Expr::column(&c)));
                let columns = passed.chain(shared).collect();
                **input = LogicalPlan::Project { input: Box::new(input.take()), columns };
            }
        }
        node
    })
}

/// Takes out the columns that others repeat, and makes all read them instead.
fn take_shared(columns: &mut [(Column, Expr)]) -> Vec<(Column, Expr)> {
    let candidates: HashMap<_, _> = (columns.iter())
        .filter(|(_, expr)| expr.as_arithmetic().is_some() && expr.is_deterministic())
        .map(|(column, expr)| (expr.clone(), column.clone()))
        .collect();
    let mut used = ColumnSet::new();
    columns.iter_mut().for_each(|(_, expr)| replace_parts(expr, &candidates, &mut used));
    let mut originals: HashMap<_, _> = candidates.into_iter().map(|(e, c)| (c.id, e)).collect();
    let shared = columns.iter_mut().filter(|(column, _)| used.contains(&column.id));
    let shared = shared.filter_map(|(column, expr)| {
        *expr = Expr::column(column);
        Some((column.clone(), originals.remove(&column.id)?))
    });
    shared.collect()
}

fn replace_parts(expr: &mut Expr, candidates: &HashMap<Expr, Column>, used: &mut ColumnSet) {
    for arg in &mut expr.args {
        match arg.as_arithmetic().and_then(|_| candidates.get(arg)) {
            Some(column) => {
                used.insert(column.id);
                *arg = Expr::column(column);
            }
            None => replace_parts(arg, candidates, used),
        }
    }
}
