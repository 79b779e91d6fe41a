//! The checks of `Window` and `Expand`. Each gives the columns that the node adds.

use arrow_schema::DataType;
use itertools::Itertools;

use super::{Scope, check_aggregate, invalid, require};
use crate::expr::Expr;
use crate::logical::{Expand, Window, WindowColumn};
use crate::physical::Output;
use crate::{Result, limits};

pub(super) fn check_window(window: &Window, scope: &Scope) -> Result<Vec<Output>> {
    window.keys().try_for_each(|key| scope.key(key).map(drop))?;
    for expr in window.expressions() {
        if expr.as_column().is_none() && !expr.is_column_free() {
            return Err(invalid("a window's count or offset is neither a column nor a constant"));
        }
        scope.check(expr)?;
    }
    if window.top.is_some() && !window.columns.iter().all(|it| it.function.counts_from_start()) {
        return Err(invalid("a window keeps only its top rows, but a function needs the others"));
    }
    let order = window.order_by.iter().map(|key| Ok(Expr::column(&scope.get(key.column)?.column)));
    let order = order.collect::<Result<Vec<_>>>()?;
    window.columns.iter().map(|column| check_column(column, &order, scope)).collect()
}

fn check_column(own: &WindowColumn, order: &[Expr], scope: &Scope) -> Result<Output> {
    let WindowColumn { column, function, arguments, count, filter, distinct, frame, .. } = own;
    frame.check(order).map_err(|error| invalid(error.to_string()))?;
    let wanted = function.has_count().then_some(&DataType::Int64);
    let has_count = count.as_ref().map(|count| &count.data_type) == wanted;
    require(has_count, column, "has not the count that its function takes")?;
    if let Some(aggregate) = own.aggregate() {
        return check_aggregate(&aggregate, scope, &[]);
    }
    let types = arguments.iter().map(|id| Ok(scope.get(*id)?.column.data_type.clone()));
    let result = function.result(&types.collect::<Result<Vec<_>>>()?);
    let is_typed = result.as_ref() == Some(&column.data_type);
    require(is_typed, column, "has a type that its function does not give")?;
    require(filter.is_none() && !distinct, column, "has FILTER or DISTINCT, but no aggregate")?;
    let picked = own.picked_column().map(|id| scope.get(id)).transpose()?;
    Ok(Output { column: column.clone(), dictionary: picked.and_then(|picked| picked.dictionary) })
}

pub(super) fn check_expand(expand: &Expand, scope: &Scope) -> Result<Vec<Output>> {
    let Expand { keys, sets, set } = expand;
    limits::GROUPING_SETS.check(sets.len())?;
    if sets.is_empty() || sets.iter().flatten().any(|key| *key >= keys.len()) {
        return Err(invalid("an Expand has no sets, or one that lists a key that it lacks"));
    }
    require(set.data_type == DataType::Int64, set, "numbers grouping sets, but is not BIGINT")?;
    let keys = keys.iter().map(|(key, source)| {
        let Output { column, dictionary } = scope.get(*source)?;
        require(column.data_type == key.data_type, key, "changes its type")?;
        Ok(Output { column: key.clone(), dictionary: *dictionary })
    });
    keys.chain([Ok(set.clone().into())]).try_collect()
}
