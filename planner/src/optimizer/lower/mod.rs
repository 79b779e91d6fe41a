//! Lowering: turns a logical tree into a physical one, in which no column is encoded yet.
//!
//! It goes from the leaves up, and estimates each node as it goes, so that a join can build the side
//! that costs less. Most nodes become one operator. A limit over a sort becomes one top-N sort, and a
//! projection that only picks columns becomes the output list of the operator below it. A last walk
//! from the root down [trims](trim) each output to the columns that are read above it.

mod join;

use hashbrown::HashMap;

use super::context::{Context, Estimated};
use super::estimate::Estimate;
use super::predicate::{in_safe_order, without_idle_copies};
use crate::Column;
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::{Limit, LogicalPlan};
use crate::physical::{
    Aggregation, Operator, Output, PhysicalPlan, Recursive, Sort, Unnest, WithScan,
};

/// Chooses an operator for each node, and a build side for each join.
pub(super) fn lower(plan: LogicalPlan, context: &Context) -> (PhysicalPlan, Estimate) {
    let (mut plan, estimate) = lower_tree(plan, context);
    trim(&mut plan);
    (plan, estimate)
}

fn lower_tree(plan: LogicalPlan, context: &Context) -> (PhysicalPlan, Estimate) {
    let (mut inputs, mut estimates) = (Vec::new(), Vec::new());
    let mut working_table = match &plan {
        LogicalPlan::Recursive { table, .. } => Some(table.id),
        _ => None,
    };
    let node = plan.map_inputs(|input| {
        let (input, estimate) = lower_tree(input, context);
        if let Some(table) = working_table.take() {
            let columns = input.output.iter().map(|it| it.column.id).enumerate().collect();
            let seed = Estimated { estimate: estimate.clone(), columns };
            context.with_tables.borrow_mut().insert(table, seed);
        }
        inputs.push(input);
        estimates.push(estimate);
        LogicalPlan::empty(Vec::new())
    });
    let build_left = matches!((&node, &estimates[..]), (LogicalPlan::Join { kind, conditions, .. }, [a, b])
        if join::builds_left(kind, conditions, a, b));
    let estimate = Estimate::of_node(&node, estimates, context);
    // Odd statistics may give NaN, which must not fail the plan check.
    let mut plan = lower_node(node, inputs, estimate.rows.max(0.0), context);
    if build_left {
        join::swap_sides(&mut plan);
    }
    (plan, estimate)
}

/// Lowers one node onto `inputs`, which stand for its own. It gives every column that it can.
pub(super) fn lower_node(
    node: LogicalPlan,
    mut inputs: Vec<PhysicalPlan>,
    estimated_rows: f64,
    context: &Context,
) -> PhysicalPlan {
    let plain = |column: &Column| Output::from(column.clone());
    let (output, operator) = match node {
        LogicalPlan::Scan(mut scan) => {
            scan.predicates = without_idle_copies(scan.predicates);
            (scan.columns.iter().map(|(column, _)| plain(column)).collect(), Operator::Scan(scan))
        }
        LogicalPlan::MetaScan(scan) => {
            let output = scan.columns.iter().map(|(column, _)| plain(column)).collect();
            (output, Operator::MetaScan(scan))
        }
        LogicalPlan::With { tables, .. } => {
            let output = inputs.last().map(|body| body.output.clone()).unwrap_or_default();
            (output, Operator::With(tables))
        }
        LogicalPlan::WithScan(scan) => {
            let sources = &context.with_tables.borrow()[&scan.table.id].columns;
            let output = scan.columns.iter().map(|(column, _)| plain(column)).collect();
            let columns =
                scan.columns.iter().map(|(column, at)| (column.id, sources[at])).collect();
            (output, Operator::WithScan(WithScan { table: scan.table, columns }))
        }
        LogicalPlan::Values { columns, rows } => {
            (columns.iter().map(plain).collect(), Operator::Values(rows))
        }
        LogicalPlan::Filter { predicate, .. } => (
            passed(&inputs).collect(),
            Operator::Filter(without_idle_copies(in_safe_order([predicate]))),
        ),
        LogicalPlan::Project { columns, .. } => {
            let absorbed = inputs.pop_if(|input| can_give(input, &columns));
            let (output, expressions) =
                columns.into_iter().map(|(column, expr)| (Output::from(column), expr)).unzip();
            if let Some(input) = absorbed {
                return PhysicalPlan { output, ..input };
            }
            (output, Operator::Project(expressions))
        }
        LogicalPlan::Aggregate { keys, aggregates, .. } => {
            let by_id: HashMap<_, _> =
                passed(&inputs).map(|output| (output.column.id, output)).collect();
            let output = keys.iter().filter_map(|key| by_id.get(key).cloned());
            let output = output.chain(aggregates.iter().map(|a| plain(&a.column))).collect();
            (output, Operator::Aggregate(Aggregation { keys, aggregates }))
        }
        LogicalPlan::Recursive { table, columns, distinct, .. } => (
            columns.iter().map(plain).collect(),
            Operator::Recursive(Recursive { table, distinct }),
        ),
        LogicalPlan::Join { kind, conditions, .. }
        | LogicalPlan::DependentJoin { kind, conditions, .. } => {
            return join::lower(kind, conditions, inputs, estimated_rows, context);
        }
        LogicalPlan::Union { columns, .. } => {
            (columns.iter().map(plain).collect(), Operator::Union)
        }
        LogicalPlan::Unnest { array, element, .. } => {
            let output = passed(&inputs).chain([plain(&element)]).collect();
            (output, Operator::Unnest(Unnest { array, element: element.id }))
        }
        LogicalPlan::Window { window, .. } => {
            let own = window.columns.iter().map(|it| plain(&it.column));
            (passed(&inputs).chain(own).collect(), Operator::Window(window))
        }
        LogicalPlan::Expand { expand, .. } => {
            (passed(&inputs).chain(expand.columns().map(plain)).collect(), Operator::Expand(expand))
        }
        LogicalPlan::Sort { keys, .. } => {
            (passed(&inputs).collect(), Operator::Sort(Sort::new(keys)))
        }
        LogicalPlan::Limit { limit, .. } => {
            if let [PhysicalPlan { operator: Operator::Sort(Sort { limit: own, .. }), .. }] =
                &mut inputs[..]
                && *own == Limit::default()
            {
                *own = limit;
                return PhysicalPlan { estimated_rows, ..inputs.remove(0) };
            }
            (passed(&inputs).collect(), Operator::Limit(limit))
        }
    };
    PhysicalPlan { operator, inputs, output, estimated_rows }
}

fn passed(inputs: &[PhysicalPlan]) -> impl Iterator<Item = Output> {
    inputs.iter().flat_map(|input| &input.output).cloned()
}

/// Whether `input` can give a projection's columns itself, so that no `Project` is needed.
fn can_give(input: &PhysicalPlan, columns: &[(Column, Expr)]) -> bool {
    let ids = columns.iter().map(|(column, _)| column.id);
    columns.iter().all(|(column, expr)| expr.as_column() == Some(column.id))
        && (!is_positional(&input.operator) || ids.eq(input.output.iter().map(|o| o.column.id)))
}

/// Whether an operator's output is tied to something else by position.
fn is_positional(operator: &Operator) -> bool {
    matches!(
        operator,
        Operator::Project(_) | Operator::Values(_) | Operator::Union | Operator::Recursive(_)
    )
}

/// Leaves each node below `plan` only the columns that are needed above it.
pub(super) fn trim(plan: &mut PhysicalPlan) {
    if plan.inputs.is_empty() {
        return;
    }
    if matches!(plan.operator, Operator::Union | Operator::With(_) | Operator::Recursive(_)) {
        return plan.inputs.iter_mut().for_each(trim);
    }
    let mut needed: ColumnSet = plan.output.iter().map(|output| output.column.id).collect();
    needed.extend(plan.operator.operands());
    for expr in plan.operator.row_expressions() {
        expr.for_each_column(&mut |id| _ = needed.insert(id));
    }
    let is_needed = |output: &Output| needed.contains(&output.column.id);
    for input in &mut plan.inputs {
        if let Operator::Project(expressions) = &mut input.operator {
            let mut output = input.output.iter();
            expressions.retain(|_| output.next().is_some_and(is_needed));
            input.output.retain(is_needed);
        } else if !is_positional(&input.operator) {
            input.output.retain(is_needed);
        }
        trim(input);
    }
}
