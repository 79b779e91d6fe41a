//! Aggregates and grouping sets.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{BoolAnd, BoolOr};
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::median::Median;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::stddev::Stddev;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_aggregate::variance::VarianceSample;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use itertools::Itertools;
use sigla::Database;
use sigla::planner::builder::{AggregateCall, Relation};
use sigla::planner::expr::{Comparison, Expr, Op};
use sigla::planner::function::AggregateFunction;

use super::expr::Scope;
use super::finish::finish;
use super::rows::Rows;
use crate::types::{orders_alike, to_scalar};

/// sigla goes halfway between two decimals in floats, which is exact up to this many digits.
const MEDIAN_DIGITS: u8 = 15;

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
    database: &Database,
) -> Option<Rows<'b>> {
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
            calls_on_states(aggregate, &state, database)?
        } else {
            let [argument] = &aggregate.expressions()[..] else { return None };
            let own = calls_for(aggregate, scope.translate(argument)?, phase, database)?;
            let filtered = |call: AggregateCall| match filter {
                Some(filter) => call.filter(scope.translate(filter)?).ok(),
                None => Some(call),
            };
            own.into_iter().map(filtered).collect::<Option<_>>()?
        };
        call_counts.push(own.len());
        calls.extend(own.into_iter().map(|call| (aggregate.name(), call)));
    }
    let has_sets = node.group_expr().has_grouping_set();
    let relation = if has_sets {
        let lists = node.group_expr().groups().iter();
        let sets = lists.map(|lacks| lacks.iter().positions(|lacks| !lacks).collect());
        input.aggregate_sets(keys, sets.collect(), calls)
    } else {
        input.aggregate(keys, calls)
    };
    let Rows { relation, columns } = Rows::all(relation.ok()?);

    let mut computed = columns.iter().map(|column| (&*column.name, Expr::column(column)));
    let mut outputs: Vec<_> = computed.by_ref().take(key_count).collect();
    if has_sets {
        let (name, set) = computed.next()?;
        outputs.push((name, grouping_id(node, &set)?));
    }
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

/// DataFusion's number for the set at this position: a bit for each key that it lacks, and above
/// those, how many equal sets come before it.
fn grouping_id(node: &AggregateExec, set: &Expr) -> Option<Expr> {
    let (sets, schema) = (node.group_expr().groups(), node.schema());
    let data_type = schema.field(node.group_expr().expr().len()).data_type();
    let branches = sets.iter().enumerate().map(|(position, lacks)| {
        let repeats = sets[..position].iter().filter(|earlier| *earlier == lacks).count() as u64;
        let id = lacks.iter().try_fold(repeats, |id, it| Some(id.checked_mul(2)? + u64::from(*it)));
        let id = to_scalar(&ScalarValue::from(id?).cast_to(data_type).ok()?)?;
        let is_it = Expr::compare(Comparison::Equal, set.clone(), Expr::literal(position as i64));
        Some((is_it.ok()?, Expr::literal(id)))
    });
    Expr::case(branches.collect::<Option<_>>()?, None).ok()
}

/// One call for each part of the state.
fn calls_on_states(
    aggregate: &AggregateFunctionExpr,
    state: &[Expr],
    database: &Database,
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
        // Any other state of one part is the result so far.
        [value] => calls_for(aggregate, value.clone(), Phase::Final, database),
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
pub(super) fn calls_for(
    aggregate: &AggregateFunctionExpr,
    argument: Expr,
    phase: Phase,
    database: &Database,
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
    } else if (function.is::<Min>() || function.is::<BoolAnd>()) && orders_alike(&data_type) {
        vec![call(AggregateFunction::Min)?]
    } else if (function.is::<Max>() || function.is::<BoolOr>()) && orders_alike(&data_type) {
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
        let (name, argument) = by_name(aggregate, &argument, phase).filter(|_| !is_distinct)?;
        vec![AggregateCall::new(database.builtin_aggregate(name)?, argument.clone()).ok()?]
    })
}

/// sigla's name for an aggregate beyond the core ones, and what to give it.
///
/// The engines differ on the variance of a population of one NaN, and on covariances of infinities.
fn by_name<'a>(
    aggregate: &'a AggregateFunctionExpr,
    argument: &'a Expr,
    phase: Phase,
) -> Option<(&'a str, &'a Expr)> {
    let (udf, function) = (aggregate.fun(), aggregate.fun().inner());
    if [bit_and_udaf(), bit_or_udaf(), bit_xor_udaf()].iter().any(|it| **it == *udf) {
        return argument.data_type.is_integer().then_some((udf.name(), argument));
    }
    // The states of the others are not DataFusion's.
    match argument.data_type {
        _ if phase != Phase::Whole => None,
        DataType::Float64 if function.is::<VarianceSample>() => Some(("var_samp", argument)),
        DataType::Float64 if function.is::<Stddev>() => Some(("stddev_samp", argument)),
        DataType::Float64 if function.is::<Median>() => Some(("median", integers_of(argument)?)),
        DataType::Decimal128(..=MEDIAN_DIGITS, _) if function.is::<Median>() => {
            Some(("median", argument))
        }
        _ => None,
    }
}

/// The integers that `value` is a cast of.
pub(super) fn integers_of(value: &Expr) -> Option<&Expr> {
    value.args.first().filter(|own| value.op == Op::Cast && own.data_type.is_integer())
}
