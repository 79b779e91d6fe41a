//! Cuts a shared table down to the rows and columns that some reader wants.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use hashbrown::HashMap;

use crate::Result;
use crate::expr::{Expr, Op};
use crate::logical::{LogicalPlan, WithScan, WithTable, WithTableId, passed_on};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{conjuncts, filtered};
use crate::optimizer::rules;

/// A table that has had the basic rules.
pub(in crate::optimizer) struct Narrowed {
    pub table: WithTable,
    pub plan: LogicalPlan,
    /// The position by which readers know each of the plan's columns.
    pub positions: BTreeSet<usize>,
}

/// What one reader wants: its columns by position, and its conditions on each.
type Demand = BTreeMap<usize, Vec<Expr>>;

/// The tables that are still read, in their order.
pub(in crate::optimizer) fn narrow(
    tables: Vec<(WithTable, LogicalPlan)>,
    body: &LogicalPlan,
    context: &Context,
) -> Result<Vec<Narrowed>> {
    let (mut demands, mut narrowed) = (HashMap::new(), Vec::new());
    if !tables.is_empty() {
        collect(body, &[], &mut demands);
    }
    for (table, plan) in tables.into_iter().rev() {
        let Some(mut readers) = demands.remove(&table.id) else { continue };
        let positions: BTreeSet<_> = readers.iter().flat_map(Demand::keys).copied().collect();
        let all = plan.columns();
        // A row may go if a condition on one column rules it out for every reader.
        let wanted = |at: &usize| {
            let branches = readers.iter_mut().map(|reader| {
                let conditions = reader.get_mut(at).filter(|all| !all.is_empty())?;
                let mut branch = Expr::connect(Op::And, mem::take(conditions));
                branch.rename_columns(&|_| all[*at].id);
                Some(branch)
            });
            Some(Expr::connect(Op::Or, branches.collect::<Option<_>>()?))
        };
        let input = Box::new(filtered(plan, positions.iter().filter_map(wanted).collect()));
        let columns = positions.iter().map(|at| passed_on(&all[*at]));
        let plan = LogicalPlan::Project { input, columns: columns.collect() };
        let plan = rules::apply(rules::BASIC, plan, context)?;
        collect(&plan, &[], &mut demands);
        narrowed.push(Narrowed { table, plan, positions });
    }
    narrowed.reverse();
    Ok(narrowed)
}

/// Notes each reader in `plan`, whose rows go on to meet the conditions `above`.
fn collect(plan: &LogicalPlan, above: &[Expr], demands: &mut HashMap<WithTableId, Vec<Demand>>) {
    match plan {
        LogicalPlan::Filter { input, predicate } => collect(input, conjuncts(predicate), demands),
        LogicalPlan::WithScan(WithScan { table, columns }) => {
            let on =
                |id| above.iter().filter(move |c| c.only_column() == Some(id) && c.is_movable());
            let demand = columns.iter().map(|(column, at)| (*at, on(column.id).cloned().collect()));
            demands.entry(table.id).or_default().push(demand.collect());
        }
        _ => plan.inputs().for_each(|input| collect(input, &[], demands)),
    }
}
