//! Aggregates: `count`, `sum`, `avg`, `min` and `max`.
//!
//! sigla computes exact sums, or their low 128 bits. A last projection makes of them what DataFusion
//! would have: an integer that has wrapped around, a truncated decimal mean, or a partial
//! aggregate's state.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::{binary, try_binary};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, DecimalType, FieldRef, Float64Type, Int64Type, UInt64Type, i256,
};
use datafusion::arrow::error::ArrowError;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use sigla::planner::builder::{AggregateCall, Relation};
use sigla::planner::expr::Expr;
use sigla::planner::function::{AggregateFunction, Function};

use super::expr::Scope;
use super::function::Closure;
use super::rows::Rows;
use crate::types::{held_as, orders_alike};

/// Holds every 64-bit integer, signed or not.
const ANY_INTEGER: DataType = DataType::Decimal128(20, 0);

/// What an aggregate takes and gives. States are DataFusion's, so either engine may run each phase.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// From rows to states.
    Partial,
    /// From states to results.
    Final,
    /// From rows to results.
    Whole,
}

pub(super) fn translate<'b>(
    node: &AggregateExec,
    phase: Phase,
    scope: Scope<'_>,
    input: Relation<'b>,
) -> Option<Rows<'b>> {
    if node.group_expr().has_grouping_set() {
        return None;
    }
    let keys = node.group_expr().expr().iter().map(|(key, name)| {
        Some((name.as_str(), scope.translate(key).filter(|key| orders_alike(&key.data_type))?))
    });
    let keys = keys.collect::<Option<Vec<_>>>()?;
    let key_count = keys.len();

    let (mut calls, mut call_counts) = (Vec::new(), Vec::new());
    let mut states = scope.columns.iter().skip(key_count).map(Expr::column);
    for (aggregate, filter) in node.aggr_expr().iter().zip(node.filter_expr()) {
        let own = if phase == Phase::Final {
            let state: Vec<_> =
                states.by_ref().take(aggregate.state_fields().ok()?.len()).collect();
            calls_on_states(aggregate, &state)?
        } else {
            let [argument] = &aggregate.expressions()[..] else { return None };
            let own = calls_for(aggregate, scope.translate(argument)?, phase)?;
            let filtered = |call: AggregateCall| match filter {
                Some(filter) => call.filter(scope.translate(filter)?).ok(),
                None => Some(call),
            };
            own.into_iter().map(filtered).collect::<Option<_>>()?
        };
        call_counts.push(own.len());
        calls.extend(own.into_iter().map(|call| (aggregate.name(), call)));
    }
    let Rows { relation, columns } = Rows::all(input.aggregate(keys, calls).ok()?);

    let mut computed = columns.iter().map(|column| (&*column.name, Expr::column(column)));
    let mut outputs: Vec<_> = computed.by_ref().take(key_count).collect();
    for (aggregate, count) in node.aggr_expr().iter().zip(call_counts) {
        let fields = match phase {
            Phase::Partial => aggregate.state_fields().ok()?,
            Phase::Final | Phase::Whole => vec![aggregate.field()],
        };
        let mut results: Vec<_> = computed.by_ref().take(count).map(|(_, result)| result).collect();
        if phase == Phase::Final && aggregate.fun().inner().is::<Count>() {
            // A sum of no counts is NULL.
            let total = results.pop()?;
            let none = (total.clone().is_null(), Expr::literal(0_i64));
            results.push(Expr::case(vec![none], Some(total)).ok()?);
        }
        outputs.extend(finish(&results, &fields)?.into_iter().map(|it| (aggregate.name(), it)));
    }
    Rows::compute(relation, outputs)
}

/// One call for each part of the state.
fn calls_on_states(
    aggregate: &AggregateFunctionExpr,
    state: &[Expr],
) -> Option<Vec<AggregateCall>> {
    let function = aggregate.fun().inner();
    let sum = |part: Expr| AggregateCall::new(AggregateFunction::Sum, part).ok();
    match state {
        _ if aggregate.is_distinct() => None,
        [count] if function.is::<Count>() => Some(vec![sum(count.clone())?]),
        [count, total] if function.is::<Avg>() => {
            let total = AggregateCall::new(sum_of(&total.data_type)?, total.clone()).ok()?;
            Some(vec![sum(count.clone().cast(&DataType::Int64).ok()?)?, total])
        }
        [value] if function.is::<Min>() || function.is::<Max>() || function.is::<Sum>() => {
            calls_for(aggregate, value.clone(), Phase::Final)
        }
        _ => None,
    }
}

/// The function that sums such floats or decimals as DataFusion does.
fn sum_of(data_type: &DataType) -> Option<AggregateFunction> {
    match data_type {
        DataType::Decimal128(..) => Some(AggregateFunction::WrappingSum),
        DataType::Float64 => Some(AggregateFunction::Sum),
        _ => None,
    }
}

/// One call, or for a mean that is finished later, a count and a sum.
fn calls_for(
    aggregate: &AggregateFunctionExpr,
    argument: Expr,
    phase: Phase,
) -> Option<Vec<AggregateCall>> {
    let (function, data_type) = (aggregate.fun().inner(), argument.data_type.clone());
    let (is_distinct, is_float) = (aggregate.is_distinct(), data_type == DataType::Float64);
    // The state of a distinct aggregate is a list of its values.
    let can_be_distinct = phase == Phase::Whole && orders_alike(&data_type);
    if (is_distinct && !can_be_distinct) || !aggregate.order_bys().is_empty() {
        return None;
    }
    let new = if is_distinct { AggregateCall::distinct } else { AggregateCall::new };
    let call = |function| new(function, argument.clone()).ok();

    Some(if function.is::<Count>() && !data_type.is_nested() {
        match argument.as_literal() {
            Some(value) if !value.is_null() && !is_distinct => vec![AggregateCall::count_rows()],
            _ => vec![call(AggregateFunction::Count)?],
        }
    } else if function.is::<Min>() && orders_alike(&data_type) {
        vec![call(AggregateFunction::Min)?]
    } else if function.is::<Max>() && orders_alike(&data_type) {
        vec![call(AggregateFunction::Max)?]
    } else if function.is::<Sum>() && data_type.is_integer() {
        vec![new(AggregateFunction::Sum, argument.cast(&ANY_INTEGER).ok()?).ok()?]
    } else if function.is::<Sum>() {
        vec![call(sum_of(&data_type)?)?]
    } else if function.is::<Avg>() && is_float && phase == Phase::Whole {
        vec![call(AggregateFunction::Avg)?]
    } else if function.is::<Avg>() {
        vec![call(AggregateFunction::Count)?, call(sum_of(&data_type)?)?]
    } else {
        return None;
    })
}

/// DataFusion's `fields`, from the results of the calls.
fn finish(results: &[Expr], fields: &[FieldRef]) -> Option<Vec<Expr>> {
    Some(match (results, fields) {
        ([result], [field]) => vec![narrow(result, field.data_type())?],
        ([count, sum], [mean]) if *mean.data_type() == DataType::Float64 => {
            vec![float_mean(count, sum)?]
        }
        ([count, sum], [mean]) => vec![decimal_mean(count, sum, mean.data_type())?],
        ([count, sum], [count_field, sum_field]) => {
            // In DataFusion's state, a group with no values has no count.
            let has_values = sum.clone().is_null().logical_not().ok()?;
            let count = count.clone().cast(count_field.data_type()).ok()?;
            let count = Expr::case(vec![(has_values, count)], None).ok()?;
            vec![count, narrow(sum, sum_field.data_type())?]
        }
        _ => return None,
    })
}

/// Gives a result DataFusion's type. That keeps the low bits of a sum, and checks nothing.
fn narrow(result: &Expr, to: &DataType) -> Option<Expr> {
    let to = held_as(to)?;
    let scale = match (&result.data_type, &to) {
        (from, to) if from == to => return Some(result.clone()),
        (DataType::Decimal128(_, scale), DataType::Decimal128(_, to)) if scale == to => *scale,
        (DataType::Decimal128(_, 0), DataType::Int64 | DataType::UInt64) => 0,
        _ => return None,
    };
    let (name, data_type) = (format!("wrap[{to}]"), to.clone());
    let body = move |arrays: &[ArrayRef], _| {
        let sums = arrays[0].as_primitive::<Decimal128Type>();
        Ok::<ArrayRef, _>(match to {
            DataType::Decimal128(precision, _) => {
                Arc::new(sums.clone().with_precision_and_scale(precision, scale)?)
            }
            DataType::Int64 => Arc::new(sums.unary::<_, Int64Type>(|sum| sum as i64)),
            _ => Arc::new(sums.unary::<_, UInt64Type>(|sum| sum as u64)),
        })
    };
    let function = Closure {
        name,
        result: data_type,
        can_fail: false,
        arithmetic: None,
        body: Box::new(body),
    };
    Expr::call(Function::new(function), vec![result.clone()]).ok()
}

/// `sum / count`. The sum of no values is NULL.
fn float_mean(count: &Expr, sum: &Expr) -> Option<Expr> {
    let body = |arrays: &[ArrayRef], _| {
        let counts = arrays[0].as_primitive::<Int64Type>();
        let sums = arrays[1].as_primitive::<Float64Type>();
        let means = binary::<_, _, _, Float64Type>(counts, sums, |count, sum| sum / count as f64)?;
        Ok(Arc::new(means) as ArrayRef)
    };
    let (name, result) = ("mean[Float64]".to_owned(), DataType::Float64);
    let function =
        Closure { name, result, can_fail: false, arithmetic: None, body: Box::new(body) };
    Expr::call(Function::new(function), vec![count.clone(), sum.clone()]).ok()
}

/// `sum / count` at the scale of `to`, cut off towards zero.
fn decimal_mean(count: &Expr, sum: &Expr, to: &DataType) -> Option<Expr> {
    let (&DataType::Decimal128(_, sum_scale), &DataType::Decimal128(precision, scale)) =
        (&sum.data_type, to)
    else {
        return None;
    };
    let factor = i256::from_i128(10_i128.checked_pow((scale - sum_scale).try_into().ok()?)?);
    let mean = move |count: i64, sum: i128| {
        (i256::from_i128(sum) * factor)
            .checked_div(count.into())
            .and_then(i256::to_i128)
            .filter(|mean| Decimal128Type::is_valid_decimal_precision(*mean, precision))
            .ok_or_else(|| ArrowError::ArithmeticOverflow("a mean overflows its type".to_owned()))
    };
    let body = move |arrays: &[ArrayRef], _| {
        let counts = arrays[0].as_primitive::<Int64Type>();
        let sums = arrays[1].as_primitive::<Decimal128Type>();
        let means = try_binary::<_, _, _, Decimal128Type>(counts, sums, mean)?;
        Ok(Arc::new(means.with_precision_and_scale(precision, scale)?) as ArrayRef)
    };
    let name = format!("mean[{to}]");
    let function = Closure {
        name,
        result: to.clone(),
        can_fail: true,
        arithmetic: None,
        body: Box::new(body),
    };
    Expr::call(Function::new(function), vec![count.clone(), sum.clone()]).ok()
}
