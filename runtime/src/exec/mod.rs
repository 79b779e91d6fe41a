//! Runs a physical plan: pipelines of a source, operators and a sink, on one thread or many.
//!
//! The modules form layers, each using only those before it: `context`, `layout`, `pipeline`,
//! `expr`, `filter`, `keys`, then the operators, and last `compile`, which walks the plan.

mod aggregate;
mod collect;
mod compile;
mod context;
mod expr;
mod filter;
mod join;
mod keys;
mod layout;
mod output;
mod pipeline;
mod project;
mod scan;
mod sort;
mod unnest;

pub(crate) use context::{Context, Tables, Threads};
pub(crate) use output::to_record_batches;
use sigla_planner::physical::PhysicalPlan;

use crate::Result;
use crate::vector::Batch;

/// The plan's rows, with the columns of its root's output.
pub(crate) fn execute(plan: &PhysicalPlan, context: Context<'_>) -> Result<Vec<Batch>> {
    collect::all(compile::stream(plan, Vec::new(), context)?, context)
}
