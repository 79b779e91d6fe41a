//! Shared subplans: `WITH` tables, and aggregates that a query repeats.
//!
//! A shared subplan is computed once, so that all its readers see the same rows. The optimizer
//! takes a query apart into those tables and its body, and the rules then see one tree at a time:
//!
//! 1. [`invariants`] makes tables of what a recursion need not repeat, and [`aggregates`] of each
//!    aggregate that occurs twice.
//! 2. [`inline`] puts a table's plan in the place of its readers, where that is safe and cheaper.
//! 3. [`demand`] goes from the body back to the first table, and cuts each down to the rows and
//!    columns that some reader wants.

mod aggregates;
pub(super) mod demand;
mod inline;
mod invariants;

use arrow_schema::DataType;
use hashbrown::HashMap;

use super::context::Context;
use crate::logical::{LogicalPlan, WithScan, WithTable, WithTableId};
use crate::{Error, ErrorKind, Result};

/// A query without its `With` node. A table reads only those before it.
pub(crate) struct Query {
    pub tables: Tables,
    pub body: LogicalPlan,
}

pub(crate) type Tables = Vec<(WithTable, LogicalPlan)>;

/// Makes `plan` the last of `tables`, and gives a reader that has its columns.
pub(super) fn share(
    plan: LogicalPlan,
    name: &str,
    tables: &mut Tables,
    context: &Context,
) -> LogicalPlan {
    let (table, columns) = (context.new_table(name), plan.columns().into_iter().zip(0..).collect());
    tables.push((table.clone(), plan.renumbered(|| context.new_id()).0));
    LogicalPlan::WithScan(WithScan { table, columns })
}

fn types_of(plan: &LogicalPlan) -> Vec<DataType> {
    plan.columns().into_iter().map(|column| column.data_type).collect()
}

/// Whether every reader in `plan` fits one of the `defined` tables, or a recursion above it.
fn readers_fit(plan: &LogicalPlan, defined: &mut HashMap<WithTableId, Vec<DataType>>) -> bool {
    match plan {
        LogicalPlan::With { .. } => false,
        LogicalPlan::WithScan(WithScan { table, columns }) => {
            defined.get(&table.id).is_some_and(|types| {
                columns.iter().all(|(own, at)| types.get(*at) == Some(&own.data_type))
            })
        }
        LogicalPlan::Recursive { table, seed, step, .. } => {
            let fits = table.is_recursive
                && readers_fit(seed, defined)
                && defined.insert(table.id, types_of(seed)).is_none()
                && readers_fit(step, defined);
            defined.remove(&table.id);
            fits
        }
        _ => plan.inputs().all(|input| readers_fit(input, defined)),
    }
}

impl Query {
    /// Fails if a reader does not fit its table, as in a tree that was changed after it was built.
    pub fn new(plan: LogicalPlan) -> Result<Self> {
        let query = match plan {
            LogicalPlan::With { tables, mut inputs } if inputs.len() == tables.len() + 1 => {
                let body = inputs.remove(tables.len());
                Self { tables: tables.into_iter().zip(inputs).collect(), body }
            }
            body => Self { tables: Vec::new(), body },
        };
        let mut defined = HashMap::<WithTableId, Vec<_>>::new();
        let trees = query.tables.iter().map(|(table, plan)| (Some(table.id), plan));
        for (id, plan) in trees.chain([(None, &query.body)]) {
            if !readers_fit(plan, &mut defined)
                || id.is_some_and(|id| defined.insert(id, types_of(plan)).is_some())
            {
                let message = "invalid plan: a WITH table is not defined once, before its readers";
                return Err(Error::new(ErrorKind::InvalidPlan, message));
            }
        }
        Ok(query)
    }

    /// Replaces each tree that has a node for which `applies` holds. `rewrite` may add tables, which
    /// then come before that tree.
    pub(super) fn rewrite_where(
        self,
        mut applies: impl FnMut(&LogicalPlan) -> bool,
        mut rewrite: impl FnMut(LogicalPlan, &mut Tables) -> Result<LogicalPlan>,
    ) -> Result<Self> {
        let mut visit = |plan: LogicalPlan, tables: &mut Tables| match plan.any(&mut applies) {
            true => rewrite(plan, tables),
            false => Ok(plan),
        };
        let mut tables = Vec::new();
        for (table, plan) in self.tables {
            let plan = visit(plan, &mut tables)?;
            tables.push((table, plan));
        }
        let body = visit(self.body, &mut tables)?;
        Ok(Self { tables, body })
    }
}
