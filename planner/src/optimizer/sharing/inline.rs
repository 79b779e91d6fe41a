//! Puts a table's plan in the place of its readers.
//!
//! Each copy is then optimized with the query around it, and no rows are stored. With one reader
//! that is always better. With several, each copy must be sure to give the same rows.

use hashbrown::HashMap;

use super::Query;
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, LogicalPlan, Materialize, WithScan, WithTableId};
use crate::optimizer::context::{Context, Estimated};
use crate::optimizer::estimate::Estimate;
use crate::optimizer::rules;
use crate::{Result, limits, types};

/// A larger plan is copied only on request, so that a chain of tables cannot double at each link.
const MAX_COPIED_NODES: usize = 32;

/// Costs for each row, where passing through a join, an aggregate or a sort is 1.
const SCAN_COST: f64 = 1.0 / 16.0;
const EXPRESSION_COST: f64 = 0.25;
/// This also stands for the runtime filters that cannot reach into a shared table.
const STORE_COST: f64 = 2.0;

/// The plans that take the place of readers, and how many readers each has left.
type Inlined = HashMap<WithTableId, (LogicalPlan, usize)>;

impl Query {
    /// Also drops the tables that nothing reads.
    pub(in crate::optimizer) fn inline(self, context: &Context) -> Result<Self> {
        if self.tables.is_empty() {
            return Ok(self);
        }
        let (readers, mut inlined, mut tables) = (self.readers(), Inlined::new(), Vec::new());
        let mut copied = 0;
        for (table, plan) in self.tables {
            let Some(&readers) = readers.get(&table.id) else { continue };
            let plan = substitute(plan, &mut inlined, context);
            let is_inlined = match table.materialize {
                Materialize::Never => true,
                Materialize::IfNeeded if readers == 1 => true,
                hint => {
                    let simplified = rules::apply(rules::BASIC, plan.clone(), context)?;
                    let (estimate, cost) = cost(&simplified, context);
                    let is_cheaper = (readers - 1) as f64 * cost <= estimate.rows * STORE_COST;
                    let columns = (0..).zip(simplified.columns().iter().map(|c| c.id)).collect();
                    let estimated = Estimated { estimate, columns };
                    context.with_tables.borrow_mut().insert(table.id, estimated);
                    hint == Materialize::IfNeeded && is_cheaper && can_copy(&plan, context)
                }
            };
            if is_inlined {
                copied = plan.size().saturating_mul(readers - 1).saturating_add(copied);
                limits::EXPANSION.check(copied)?;
                inlined.insert(table.id, (plan, readers));
            } else {
                tables.push((table, plan));
            }
        }
        Ok(Self { tables, body: substitute(self.body, &mut inlined, context) })
    }

    /// How many readers each table has, once those that are never materialized have been copied.
    /// A reader in a recursion's step runs again and again, and so counts twice.
    fn readers(&self) -> HashMap<WithTableId, usize> {
        fn count(plan: &LogicalPlan, copies: usize, readers: &mut HashMap<WithTableId, usize>) {
            match plan {
                LogicalPlan::WithScan(scan) => {
                    let count = readers.entry(scan.table.id).or_default();
                    *count = count.saturating_add(copies);
                }
                LogicalPlan::Recursive { seed, step, .. } => {
                    count(seed, copies, readers);
                    count(step, copies.saturating_mul(2), readers);
                }
                _ => plan.inputs().for_each(|input| count(input, copies, readers)),
            }
        }
        let mut readers = HashMap::new();
        count(&self.body, 1, &mut readers);
        for (table, plan) in self.tables.iter().rev() {
            if let Some(&own) = readers.get(&table.id) {
                count(
                    plan,
                    if table.materialize == Materialize::Never { own } else { 1 },
                    &mut readers,
                );
            }
        }
        readers
    }
}

fn substitute(plan: LogicalPlan, inlined: &mut Inlined, context: &Context) -> LogicalPlan {
    plan.transform(&mut |node| {
        let LogicalPlan::WithScan(WithScan { table, columns }) = &node else { return node };
        let Some((plan, readers)) = inlined.get_mut(&table.id) else { return node };
        *readers -= 1;
        let input = match readers {
            0 => plan.take(),
            _ => plan.clone().renumbered(|| context.new_id()).0,
        };
        let sources = input.columns();
        let columns = columns.iter().map(|(own, at)| (own.clone(), Expr::column(&sources[*at])));
        LogicalPlan::Project { columns: columns.collect(), input: Box::new(input) }
    })
}

/// Whether the plan is small, and gives the same rows each time that it runs.
fn can_copy(plan: &LogicalPlan, context: &Context) -> bool {
    let mut nodes = 0;
    let cannot = plan.any(&mut |node| {
        nodes += 1;
        nodes > MAX_COPIED_NODES
            || match node {
                LogicalPlan::Scan(scan) => !context.catalog.can_rescan(&scan.table),
                LogicalPlan::Limit { .. }
                | LogicalPlan::Window { .. }
                | LogicalPlan::Recursive { .. } => true,
                LogicalPlan::Aggregate { aggregates, .. } => aggregates.iter().any(may_vary),
                _ => false,
            }
    });
    !cannot && plan.is_deterministic()
}

/// Whether the result may depend on the order of the rows, as a float sum's rounding does.
fn may_vary(aggregate: &Aggregate) -> bool {
    match aggregate.function {
        AggregateFunction::Sum | AggregateFunction::Avg => {
            types::is_float(&aggregate.column.data_type) || aggregate.phase.gives_states()
        }
        AggregateFunction::Other(_) => true,
        _ => false,
    }
}

/// What the plan gives, and the work that it does on the way.
fn cost(plan: &LogicalPlan, context: &Context) -> (Estimate, f64) {
    let (inputs, costs): (Vec<_>, Vec<_>) = plan.inputs().map(|it| cost(it, context)).unzip();
    let rows_in: f64 = inputs.iter().map(|input| input.rows).sum();
    let estimate = Estimate::of_node(plan, inputs, context);
    let computed = plan.expressions().into_iter().filter(|expr| !expr.args.is_empty()).count();
    let own = match plan {
        LogicalPlan::Scan(_) => estimate.largest_table * computed as f64 * SCAN_COST,
        LogicalPlan::Project { .. } | LogicalPlan::Filter { .. } | LogicalPlan::Union { .. } => {
            rows_in * computed as f64 * EXPRESSION_COST
        }
        LogicalPlan::Values { .. } | LogicalPlan::WithScan(_) => 0.0,
        _ => rows_in + estimate.rows,
    };
    (estimate, own + costs.iter().sum::<f64>())
}
