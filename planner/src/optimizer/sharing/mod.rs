//! Shared subplans: `WITH` tables, and aggregates that a query repeats.
//!
//! A shared subplan is computed once, so that all its readers see the same rows. The optimizer
//! takes a query apart into those tables and its body, and the rules then see one tree at a time:
//!
//! 1. [`aggregates`] makes a table of each aggregate that occurs twice.
//! 2. [`inline`] puts a table's plan in the place of its readers, where that is safe and cheaper.
//! 3. [`demand`] goes from the body back to the first table, and cuts each down to the rows and
//!    columns that some reader wants.
//! 4. Each tree is ordered and lowered, from the first table on, so that a reader has its estimate.

mod aggregates;
mod demand;
mod inline;

use hashbrown::HashMap;

use super::context::{Context, Estimated};
use super::{lower, rules};
use crate::logical::{LogicalPlan, WithScan, WithTable};
use crate::physical::PhysicalPlan;
use crate::{Error, ErrorKind, Result};

/// A query without its `With` node. A table reads only those before it.
pub(crate) struct Query {
    pub tables: Vec<(WithTable, LogicalPlan)>,
    pub body: LogicalPlan,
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
        let mut defined = HashMap::<u32, Vec<_>>::new();
        let trees = query.tables.iter().map(|(table, plan)| (Some(table.id), plan));
        for (id, plan) in trees.chain([(None, &query.body)]) {
            let is_stray = plan.any(&mut |node| match node {
                LogicalPlan::With { .. } => true,
                LogicalPlan::WithScan(WithScan { table, columns }) => {
                    defined.get(&table.id).is_none_or(|types| {
                        columns.iter().any(|(own, at)| types.get(*at) != Some(&own.data_type))
                    })
                }
                _ => false,
            });
            let types = || plan.columns().into_iter().map(|column| column.data_type).collect();
            if is_stray || id.is_some_and(|id| defined.insert(id, types()).is_some()) {
                let message = "invalid plan: a WITH table is not defined once, before its readers";
                return Err(Error::new(ErrorKind::InvalidPlan, message));
            }
        }
        Ok(query)
    }

    /// Plans the tables and the body, which has had the basic rules.
    pub(super) fn lower(self, context: &Context) -> Result<PhysicalPlan> {
        let finish = |plan| -> Result<_> {
            Ok(lower::lower(rules::apply(rules::ANALYTIC, plan, context)?, context))
        };
        let (mut tables, mut inputs) = (Vec::new(), Vec::new());
        for narrowed in demand::narrow(self.tables, &self.body, context)? {
            let (plan, estimate) = finish(narrowed.plan)?;
            let ids = plan.output.iter().map(|output| output.column.id);
            let columns = narrowed.positions.into_iter().zip(ids).collect();
            let estimated = Estimated { estimate, columns };
            context.with_tables.borrow_mut().insert(narrowed.table.id, estimated);
            tables.push(narrowed.table);
            inputs.push(plan);
        }
        let (body, estimate) = finish(self.body)?;
        if tables.is_empty() {
            return Ok(body);
        }
        inputs.push(body);
        let root = LogicalPlan::With { tables, inputs: Vec::new() };
        Ok(lower::lower_node(root, inputs, estimate.rows, context))
    }
}
