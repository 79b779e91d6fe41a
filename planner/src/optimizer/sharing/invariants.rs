//! Makes tables of the parts of a recursion's step that give the same rows in every round, and that
//! should not run in each: aggregates, and scans of a source that can be read only once.

use super::{Query, Tables, share};
use crate::Result;
use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

impl Query {
    pub(in crate::optimizer) fn hoist_invariants(self, context: &Context) -> Result<Self> {
        self.rewrite_where(
            |node| matches!(node, LogicalPlan::Recursive { .. }),
            |plan, tables| {
                Ok(plan.transform(&mut |mut node| {
                    if let LogicalPlan::Recursive { step, .. } = &mut node {
                        **step = hoist(step.take(), tables, context);
                    }
                    node
                }))
            },
        )
    }
}

fn hoist(plan: LogicalPlan, tables: &mut Tables, context: &Context) -> LogicalPlan {
    let is_hoisted = match &plan {
        LogicalPlan::Scan(scan) => !context.catalog.can_rescan(&scan.table),
        LogicalPlan::Aggregate { .. } => plan.is_deterministic() && !plan.reads_working_table(),
        _ => false,
    };
    match is_hoisted {
        true => share(plan, "invariant", tables, context),
        false => plan.map_inputs(|input| hoist(input, tables, context)),
    }
}
