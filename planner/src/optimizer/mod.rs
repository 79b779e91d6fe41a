//! From a logical tree to a checked physical one.
//!
//! ```text
//! decorrelation -> shared subplans -> basic rules
//!     -+- point query? -> KeyProbe plan
//!      +- cost-based rules -> lowering -> dictionary rewrite -> check
//! ```

mod context;
mod decorrelate;
mod dictionary;
mod estimate;
pub(crate) mod join_condition;
mod lower;
mod options;
mod predicate;
mod rules;
pub(crate) mod sharing;
mod short_circuit;
mod side;

use itertools::Itertools;

use self::context::{Context, Estimated};
pub use self::options::Options;
use self::sharing::{Query, demand};
use self::short_circuit::Verdict;
use crate::logical::LogicalPlan;
use crate::physical::PhysicalPlan;
use crate::{Catalog, Result};

/// Plans a query. The root's output is the result's columns, in order.
///
/// # Errors
/// If the tree reads a column that its inputs do not give, or otherwise fails the
/// [plan check](PhysicalPlan::check). A `KeyProbe` plan has no codes, and skips that check.
pub fn plan(query: LogicalPlan, catalog: &dyn Catalog, options: &Options) -> Result<PhysicalPlan> {
    plan_with_notes(query, catalog, options, &mut Vec::new())
}

/// Plans a query, and describes the plan: a line for each node, ending with its output columns.
/// `name:dict` marks a column that is encoded.
///
/// `verbose` adds row estimates, why each string column is not encoded or is decoded where it is,
/// and why a query on a primary-key table did not take the short circuit.
///
/// # Errors
/// As [`plan`].
pub fn explain(
    query: LogicalPlan,
    catalog: &dyn Catalog,
    options: &Options,
    verbose: bool,
) -> Result<String> {
    let mut notes = Vec::new();
    let plan = plan_with_notes(query, catalog, options, &mut notes)?;
    let notes = notes.into_iter().filter(|_| verbose).unique();
    Ok(plan.lines(verbose).into_iter().chain(notes).join("\n"))
}

fn plan_with_notes(
    mut query: LogicalPlan,
    catalog: &dyn Catalog,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<PhysicalPlan> {
    let context = Context::new(&mut query, catalog);
    let query = Query::new(query)?.decorrelate(&context)?.hoist_invariants(&context)?;
    let mut query = query.share_aggregates(&context).inline(&context)?;
    query.body = rules::apply(rules::BASIC, query.body, &context)?;
    if query.tables.is_empty() {
        query.body = match short_circuit::decide(query.body, &context, options) {
            Verdict::Taken(plan) => return Ok(plan),
            Verdict::Declined { query, reason } => {
                notes.extend(reason.map(|reason| format!("No short circuit: {reason}.")));
                query
            }
        };
    }
    let plan = optimize_and_lower(query, &context)?;
    let mut plan = dictionary::rewrite(plan, &context, options, notes);
    lower::trim(&mut plan);
    plan.check()?;
    Ok(plan)
}

/// Applies the cost-based rules to each tree of a query, and lowers it. The tables come first, in
/// their order, so that a reader has its table's estimate.
fn optimize_and_lower(query: Query, context: &Context) -> Result<PhysicalPlan> {
    let finish = |plan| -> Result<_> {
        Ok(lower::lower(rules::apply(rules::COST_BASED, plan, context)?, context))
    };
    let (mut tables, mut inputs) = (Vec::new(), Vec::new());
    for narrowed in demand::narrow(query.tables, &query.body, context)? {
        let (plan, estimate) = finish(narrowed.plan)?;
        let ids = plan.output.iter().map(|output| output.column.id);
        let columns = narrowed.positions.into_iter().zip(ids).collect();
        let estimated = Estimated { estimate, columns };
        context.with_tables.borrow_mut().insert(narrowed.table.id, estimated);
        tables.push(narrowed.table);
        inputs.push(plan);
    }
    let (body, estimate) = finish(query.body)?;
    if tables.is_empty() {
        return Ok(body);
    }
    inputs.push(body);
    let root = LogicalPlan::With { tables, inputs: Vec::new() };
    Ok(lower::lower_node(root, inputs, estimate.rows, context))
}
