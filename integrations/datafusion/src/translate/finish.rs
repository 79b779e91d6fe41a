//! From the results of sigla's aggregates to DataFusion's.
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
use sigla::planner::expr::Expr;
use sigla::planner::function::Function;

use super::function::Closure;
use crate::types::held_as;

/// DataFusion's `fields`, from the results of the calls.
pub(super) fn finish(results: &[Expr], fields: &[FieldRef]) -> Option<Vec<Expr>> {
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
