//! Recognises a point query, and plans it as a `KeyProbe` with no statistics.
//!
//! Such a query only filters, projects and limits one table, and binds each column of the primary key
//! to a list of values by `=` or `IN`. Each combination of those is looked up in the key's index, and
//! the other predicates are tested on the rows that are found. The cost-based rules and the dictionary
//! rewrite are skipped, since so few rows could not repay them.

use std::{fmt, mem, slice};

use super::context::Context;
use super::estimate::limited;
use super::lower::{lower_node, trim};
use super::options::Options;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{Limit, LogicalPlan, Scan};
use crate::physical::{KeyProbe, Operator, PhysicalPlan};
use crate::types::exact_scale;
use crate::{ColumnId, Scalar};

pub(super) enum Verdict {
    Taken(PhysicalPlan),
    /// The query takes the normal path. There is a reason if it reads a primary-key table.
    Declined {
        query: LogicalPlan,
        reason: Option<Reason>,
    },
}

pub(super) enum Reason {
    Disabled,
    Shape,
    Unbound(String),
    TooManyKeys { keys: usize, limit: usize },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disabled => write!(f, "enable_short_circuit is off"),
            Self::Shape => {
                write!(f, "the query does more than filter, project and limit one table")
            }
            Self::Unbound(name) => write!(f, "key column {name} is not bound by = or IN"),
            Self::TooManyKeys { keys, limit } => {
                write!(f, "{keys} keys are more than short_circuit_max_keys ({limit})")
            }
        }
    }
}

/// Decides on a query that has had the basic rules, so that its scan holds its predicates.
pub(super) fn decide(query: LogicalPlan, context: &Context, options: &Options) -> Verdict {
    if !reads_keyed_table(&query) {
        return Verdict::Declined { query, reason: None };
    }
    match bind_key(&query, options) {
        Ok(bindings) => {
            let mut plan = lower(query, &bindings, context);
            trim(&mut plan);
            Verdict::Taken(plan)
        }
        Err(reason) => Verdict::Declined { query, reason: Some(reason) },
    }
}

fn reads_keyed_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Scan(scan) => !scan.table.primary_key.is_empty(),
        _ => plan.inputs().any(reads_keyed_table),
    }
}

/// The values that a key column may have, and the place of the scan's predicate that says so.
struct Binding {
    predicate: usize,
    values: Vec<Expr>,
}

fn bind_key(plan: &LogicalPlan, options: &Options) -> Result<Vec<Binding>, Reason> {
    match plan {
        _ if !options.enable_short_circuit => Err(Reason::Disabled),
        LogicalPlan::Filter { input, .. }
        | LogicalPlan::Project { input, .. }
        | LogicalPlan::Limit { input, .. } => bind_key(input, options),
        LogicalPlan::Scan(scan) => {
            let bindings = scan.table.primary_key.iter().map(|&position| {
                let unbound = || Reason::Unbound(scan.table.schema.field(position).name().clone());
                bind_column(scan, position).ok_or_else(unbound)
            });
            let bindings = bindings.collect::<Result<Vec<_>, _>>()?;
            let (keys, limit) = (key_count(&bindings), options.short_circuit_max_keys);
            if keys <= limit { Ok(bindings) } else { Err(Reason::TooManyKeys { keys, limit }) }
        }
        _ => Err(Reason::Shape),
    }
}

fn key_count(bindings: &[Binding]) -> usize {
    bindings.iter().fold(1, |count, binding| count.saturating_mul(binding.values.len()))
}

/// The shortest list of values that a predicate allows for the table's column at `position`.
fn bind_column(scan: &Scan, position: usize) -> Option<Binding> {
    let (column, _) = scan.columns.iter().find(|(_, at)| *at == position)?;
    let bindings = scan.predicates.iter().enumerate().filter_map(|(predicate, expr)| {
        Some(Binding { predicate, values: allowed_values(expr, column.id)? })
    });
    bindings.min_by_key(|binding| binding.values.len())
}

fn allowed_values(predicate: &Expr, column: ColumnId) -> Option<Vec<Expr>> {
    let is_key = |expr: &Expr| widened(expr).as_column() == Some(column);
    if let Some((key, literals)) = predicate.as_literal_list() {
        return is_key(key).then(|| held_by(key, literals));
    }
    let truth = |value: bool| Some(vec![Expr::literal(Scalar::from(value))]);
    let (key, values) = match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(Comparison::Equal) | Op::In, [key, values @ ..]) if is_key(key) => {
            (key, values)
        }
        (Op::Compare(Comparison::Equal), [value, key]) if is_key(key) => {
            (key, slice::from_ref(value))
        }
        (Op::Not, [key]) if is_key(key) => return truth(false),
        _ if is_key(predicate) => return truth(true),
        _ => return None,
    };
    if key.op != Op::Cast {
        return values.iter().all(Expr::is_column_free).then(|| values.to_vec());
    }
    Some(held_by(key, values.iter().map(Expr::as_literal).collect::<Option<_>>()?))
}

/// The literals that a row can have. A key is widened to meet one that its own type cannot hold.
fn held_by(key: &Expr, literals: Vec<&Scalar>) -> Vec<Expr> {
    let data_type = &widened(key).data_type;
    let held = literals.into_iter().filter_map(|literal| literal.cast_exact(data_type));
    held.map(Expr::literal).collect()
}

/// What `expr` casts to a wider exact number, or else `expr` itself.
fn widened(expr: &Expr) -> &Expr {
    let scale = |expr: &Expr| exact_scale(&expr.data_type);
    match (&expr.op, &expr.args[..]) {
        (Op::Cast, [inner])
            if scale(inner).is_some() && scale(inner) <= scale(expr) && !expr.can_fail() =>
        {
            inner
        }
        _ => expr,
    }
}

fn lower(plan: LogicalPlan, bindings: &[Binding], context: &Context) -> PhysicalPlan {
    let mut inputs = Vec::new();
    let node = plan.map_inputs(|input| {
        inputs.push(lower(input, bindings, context));
        LogicalPlan::empty(Vec::new())
    });
    let most_rows = key_count(bindings);
    let rows = inputs.first().map_or(most_rows as f64, |input| input.estimated_rows);
    match node {
        LogicalPlan::Scan(mut scan) => {
            let predicates = mem::take(&mut scan.predicates).into_iter().enumerate();
            let rest = predicates.filter(|(at, _)| bindings.iter().all(|b| b.predicate != *at));
            scan.predicates = rest.map(|(_, predicate)| predicate).collect();
            let output = scan.columns.iter().map(|(column, _)| column.clone().into()).collect();
            let keys = bindings.iter().map(|binding| binding.values.clone()).collect();
            let operator = Operator::KeyProbe(KeyProbe { scan, keys });
            PhysicalPlan { operator, inputs, output, estimated_rows: rows }
        }
        LogicalPlan::Limit { limit, .. } if !can_cut(&limit, most_rows) => inputs.remove(0),
        LogicalPlan::Limit { ref limit, .. } => {
            let rows = limited(rows, limit);
            lower_node(node, inputs, rows, context)
        }
        other => lower_node(other, inputs, rows, context),
    }
}

fn can_cut(Limit { count, offset }: &Limit, rows: usize) -> bool {
    count
        .as_ref()
        .is_some_and(|count| Limit::constant(count).is_none_or(|count| count < rows as u64))
        || offset.as_ref().is_some_and(|offset| Limit::constant(offset) != Some(0))
}
