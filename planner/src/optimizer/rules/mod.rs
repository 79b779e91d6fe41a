//! The rewrite rules: two ordered lists of passes, each run once.
//!
//! A rule keeps the query's rows and its result's columns, and never makes an error appear.

mod aliases;
mod common_subexpressions;
mod eager_aggregation;
mod empty;
mod join_order;
mod late_projects;
mod projects;
mod prune;
mod pushdown;
mod simplify;
mod sorts;
mod unused_joins;
mod window_top;

use super::context::Context;
use crate::logical::LogicalPlan;
use crate::{Error, ErrorKind, Result};

/// A pass, after its name.
pub(super) type Rule = (&'static str, fn(LogicalPlan, &Context) -> LogicalPlan);

/// What every query gets. These ask for no statistics, and are all that a point query needs.
pub(super) const BASIC: &[Rule] = &[
    ("aliases", aliases::remove_aliases),
    ("simplify", simplify::simplify_expressions),
    ("pushdown", pushdown::push_down_predicates),
    ("empty", empty::propagate_empty_results),
    ("prune", prune::prune_columns),
    ("projects", projects::merge_projects),
];

/// What follows for a query that is not a point query.
pub(super) const COST_BASED: &[Rule] = &[
    ("sorts", sorts::drop_unseen_sorts),
    ("window_top", window_top::keep_top_rows),
    ("join_order", join_order::order_joins),
    ("eager_aggregation", eager_aggregation::aggregate_before_joins),
    ("late_projects", late_projects::project_after_limits),
    ("projects", projects::merge_projects),
    ("common_subexpressions", common_subexpressions::compute_once),
];

/// A debug build checks the plan after each rule, and names the one that spoils it.
pub(super) fn apply(rules: &[Rule], plan: LogicalPlan, context: &Context) -> Result<LogicalPlan> {
    rules.iter().try_fold(plan, |plan, (name, rule)| {
        let plan = rule(plan, context);
        if cfg!(debug_assertions)
            && let Err(error) = plan.check()
            && error.kind() == ErrorKind::InvalidPlan
        {
            return Err(Error::new(error.kind(), format!("{error}, after the rule {name}")));
        }
        Ok(plan)
    })
}
