//! Ties a plan that was made elsewhere to the functions of the database that will run it.

use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;

use super::{Operator, PhysicalPlan};
use crate::expr::{Expr, Op};
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, WindowFunction};
use crate::{Catalog, ColumnId, Error, Result, types};

/// [Checks](PhysicalPlan::check) a plan, and looks up each function that it has only the name of.
/// Every aggregate is looked up, since a plan never holds the body of one.
///
/// # Errors
/// If the check fails, or if the catalog lacks a function or has one that differs from the plan's.
pub fn resolve(mut plan: PhysicalPlan, catalog: &dyn Catalog) -> Result<PhysicalPlan> {
    plan.check()?;
    let mut nodes = vec![&mut plan];
    while let Some(PhysicalPlan { operator, inputs, .. }) = nodes.pop() {
        let columns = || {
            let all = inputs[0].output.iter();
            all.map(|it| (it.column.id, &it.column.data_type)).collect()
        };
        if let Operator::Aggregate(aggregation) = operator {
            let columns = columns();
            for aggregate in &mut aggregation.aggregates {
                resolve_aggregate(aggregate, &columns, catalog)?;
            }
        } else if let Operator::Window(window) = operator {
            let columns = columns();
            for own in &mut window.columns {
                if let Some(mut aggregate) = own.aggregate() {
                    resolve_aggregate(&mut aggregate, &columns, catalog)?;
                    own.function = WindowFunction::Aggregate(aggregate.function);
                }
            }
        }
        let mut exprs = operator.expressions_mut();
        while let Some(expr) = exprs.pop() {
            resolve_call(expr, catalog)?;
            exprs.extend(&mut expr.args);
        }
        nodes.extend(inputs);
    }
    Ok(plan)
}

fn resolve_call(expr: &mut Expr, catalog: &dyn Catalog) -> Result<()> {
    let Op::Call(wanted) = &expr.op else { return Ok(()) };
    if wanted.is_resolved() {
        return Ok(());
    }
    let (name, is_deterministic) = (wanted.name().to_owned(), wanted.is_deterministic());
    // A built-in function of that name is not the one that the plan was made with.
    let found = catalog.function(&name).filter(|found| !found.is_builtin());
    let found = found.ok_or_else(|| missing("function", &name))?;
    if found.is_deterministic() != is_deterministic {
        let kind = if is_deterministic { "deterministic" } else { "volatile" };
        return Err(Error::bind(format!("function \"{name}\" is not {kind}, as the plan expects")));
    }
    expr.op = Op::Call(found);
    let arguments = expr.args.iter().map(|arg| &arg.data_type);
    expr.check_node().map_err(|_| differs("function", &name, arguments, &expr.data_type))
}

fn resolve_aggregate(
    aggregate: &mut Aggregate,
    columns: &HashMap<ColumnId, &DataType>,
    catalog: &dyn Catalog,
) -> Result<()> {
    if !matches!(aggregate.function, AggregateFunction::Other(_) | AggregateFunction::Unresolved(_))
    {
        return Ok(());
    }
    let name = aggregate.function.name().to_owned();
    let found =
        catalog.aggregate(&name).filter(|found| matches!(found, AggregateFunction::Other(_)));
    aggregate.function = found.ok_or_else(|| missing("aggregate", &name))?;
    let inputs = aggregate.arguments.iter().map(|id| columns[id].clone()).collect_vec();
    match aggregate.is_well_typed(&inputs) {
        true => Ok(()),
        false => Err(differs("aggregate", &name, inputs.iter(), &aggregate.column.data_type)),
    }
}

fn missing(what: &str, name: &str) -> Error {
    Error::bind(format!("the plan needs a host's {what} \"{name}\", which this database lacks"))
}

fn differs<'a>(
    what: &str,
    name: &str,
    arguments: impl Iterator<Item = &'a DataType>,
    result: &DataType,
) -> Error {
    let (arguments, result) = (arguments.map(types::name).join(", "), types::name(result));
    Error::bind(format!(
        "{what} \"{name}\" does not make {result} of ({arguments}), as the plan expects"
    ))
}
