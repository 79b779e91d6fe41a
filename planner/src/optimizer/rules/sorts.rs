//! Drops a sort whose order nothing above it can see.
//!
//! A join keeps the order of neither input: either may become its build side, and one that spills
//! gives its rows partition by partition.

use crate::logical::LogicalPlan;
use crate::optimizer::context::Context;

pub(super) fn drop_unseen_sorts(plan: LogicalPlan, _: &Context) -> LogicalPlan {
    visit(plan, true)
}

fn visit(node: LogicalPlan, order_is_seen: bool) -> LogicalPlan {
    let input_order_is_seen = match node {
        LogicalPlan::Sort { input, .. } if !order_is_seen => return visit(*input, false),
        LogicalPlan::Limit { .. } => true,
        // `OVER ()` takes the rows as they come.
        LogicalPlan::Window { ref window, .. } => window.keys().next().is_none(),
        LogicalPlan::Filter { .. } | LogicalPlan::Project { .. } | LogicalPlan::Unnest { .. } => {
            order_is_seen
        }
        _ => false,
    };
    node.map_inputs(|input| visit(input, input_order_is_seen))
}
