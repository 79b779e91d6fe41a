//! The rewrite rules: two ordered lists of passes, each run once.
//!
//! A rule keeps the query's rows and its result's columns, and never makes an error appear.

mod aliases;
mod early_count;
mod empty;
mod implied;
mod join_order;
mod limits;
mod outer_joins;
mod projects;
mod prune;
mod pushdown;
mod shared;
mod simplify;
mod sorts;

use super::context::Context;
use crate::logical::LogicalPlan;

pub(super) type Rule = fn(LogicalPlan, &Context) -> LogicalPlan;

/// What every query gets. These ask for no statistics, and are all that a point query needs.
pub(super) const BASIC: &[Rule] = &[
    aliases::remove_aliases,
    simplify::simplify_expressions,
    pushdown::push_down_predicates,
    empty::propagate_empty_results,
    prune::prune_columns,
    projects::merge_projects,
];

/// What follows for a query that is not a point query.
pub(super) const ANALYTIC: &[Rule] = &[
    sorts::drop_unseen_sorts,
    join_order::order_joins,
    early_count::count_before_joins,
    limits::project_after_limits,
    projects::merge_projects,
    shared::share_arithmetic,
];

pub(super) fn apply(rules: &[Rule], plan: LogicalPlan, context: &Context) -> LogicalPlan {
    rules.iter().fold(plan, |plan, rule| rule(plan, context))
}
