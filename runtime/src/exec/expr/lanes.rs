//! Arithmetic, comparisons and CASE on `i64` lanes, wherever bounds prove that nothing overflows.
//!
//! This is how decimals of any declared precision run at the speed of integers.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use sigla_kernels::filter::{self, Operands};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_kernels::{Isa, Mask};
use sigla_planner::expr::{Arithmetic, Comparison, Expr, Op};

use super::value::{Value, truth};
use crate::Result;
use crate::vector::{Domain, Entry, Integers, Vector, hull};

type Bounds = (i64, i64);

/// An argument as lanes.
enum Lanes {
    Column(Integers),
    Constant(i64),
}

impl Lanes {
    fn of(isa: Isa, value: &Value) -> Result<Option<Self>> {
        Ok(match value {
            Value::Vector(vector) => vector.integers(isa)?.map(Self::Column),
            Value::Constant(scalar, _) => {
                Entry::of(scalar).and_then(Entry::integer).map(Self::Constant)
            }
        })
    }

    fn bounds(&self) -> Bounds {
        match self {
            Self::Column(integers) => integers.bounds,
            Self::Constant(value) => (*value, *value),
        }
    }

    fn nulls(&self) -> Option<&NullBuffer> {
        match self {
            Self::Column(integers) => integers.nulls.as_ref(),
            Self::Constant(_) => None,
        }
    }

    fn operand(&self) -> Operand<'_, i64> {
        match self {
            Self::Column(integers) => Operand::Column(&integers.values),
            Self::Constant(value) => Operand::Constant(*value),
        }
    }
}

/// Whether the whole expression is exact arithmetic and widening casts.
pub(super) fn is_arithmetic(expr: &Expr) -> bool {
    let own = match expr.op {
        Op::Column(_) | Op::Literal(_) => true,
        Op::Arithmetic(_) => scale(&expr.data_type).is_some(),
        Op::Cast => cast_factor(expr).is_some(),
        _ => false,
    };
    own && expr.args.iter().all(is_arithmetic)
}

/// The range of this node's results, from the domains of its arguments.
pub(super) fn domain(expr: &Expr, args: &[Option<Domain>]) -> Option<Domain> {
    let of = |arg: usize| args.get(arg)?.as_ref()?.dictionary.bounds();
    let bounds = match expr.op {
        Op::Arithmetic(arithmetic) => result_bounds(expr, arithmetic, of(0)?, of(1)?)?,
        Op::Cast => cast_factor(expr)
            .and_then(|by| result_bounds(expr, Arithmetic::Multiply, of(0)?, (by, by)))?,
        _ => return None,
    };
    Domain::range(&expr.data_type, bounds, args.iter().flatten().any(|arg| arg.nullable))
}

/// This node's results, or nothing if lanes cannot compute them.
pub(super) fn apply(isa: Isa, expr: &Expr, args: &[Value], rows: usize) -> Result<Option<Vector>> {
    let pair =
        |left, right| Ok::<_, crate::Error>(Lanes::of(isa, left)?.zip(Lanes::of(isa, right)?));
    match (&expr.op, args) {
        (Op::Arithmetic(arithmetic), [left, right]) => {
            pair(left, right)?.map_or(Ok(None), |sides| combine(isa, expr, *arithmetic, sides))
        }
        (Op::Cast, [value]) => match cast_factor(expr) {
            Some(by) => Lanes::of(isa, value)?.map_or(Ok(None), |value| {
                combine(isa, expr, Arithmetic::Multiply, (value, Lanes::Constant(by)))
            }),
            None => Ok(None),
        },
        (Op::Compare(comparison), [left, right]) => {
            pair(left, right)?.map_or(Ok(None), |sides| compare(isa, *comparison, sides))
        }
        (Op::IsNull, [Value::Vector(vector)]) => {
            let is_null = vector
                .nulls(isa)?
                .map_or_else(|| BooleanBuffer::new_unset(rows), |nulls| !nulls.inner());
            Ok(Some(Vector::Plain(Arc::new(BooleanArray::new(is_null, None)))))
        }
        (Op::Case, [branches @ .., otherwise]) if scale(&expr.data_type).is_some() => {
            Ok(case(isa, &expr.data_type, (branches, otherwise), rows)?.map(Vector::Integers))
        }
        _ => Ok(None),
    }
}

/// The digits after the point of an exact number.
fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Decimal128(_, scale) => Some(*scale),
        _ => data_type.is_integer().then_some(0),
    }
}

/// What a cast multiplies by, if it is between exact numbers and drops no digit.
fn cast_factor(cast: &Expr) -> Option<i64> {
    let digits = scale(&cast.data_type)?.checked_sub(scale(&cast.args.first()?.data_type)?)?;
    10_i64.checked_pow(digits.try_into().ok()?)
}

/// Bounds on the result, if they fit both an `i64` and the result's type.
fn result_bounds(
    expr: &Expr,
    arithmetic: Arithmetic,
    left: Bounds,
    right: Bounds,
) -> Option<Bounds> {
    let operator = match arithmetic {
        Arithmetic::Add => i64::checked_add,
        Arithmetic::Subtract => i64::checked_sub,
        Arithmetic::Multiply => i64::checked_mul,
        _ => return None,
    };
    let corners = [
        operator(left.0, right.0)?,
        operator(left.0, right.1)?,
        operator(left.1, right.0)?,
        operator(left.1, right.1)?,
    ];
    let (least, greatest) = (corners.into_iter().min()?, corners.into_iter().max()?);
    let allowed = Integers::type_bounds(&expr.data_type)?;
    (allowed.0 <= least.into() && allowed.1 >= greatest.into()).then_some((least, greatest))
}

fn combine(
    isa: Isa,
    expr: &Expr,
    arithmetic: Arithmetic,
    (left, right): (Lanes, Lanes),
) -> Result<Option<Vector>> {
    let Some(bounds) = result_bounds(expr, arithmetic, left.bounds(), right.bounds()) else {
        return Ok(None);
    };
    let operator = match arithmetic {
        Arithmetic::Add => Operator::Add,
        Arithmetic::Subtract => Operator::Subtract,
        Arithmetic::Multiply => Operator::Multiply,
        _ => return Ok(None),
    };
    let mut values = Vec::new();
    let values = match (&left, &right) {
        (Lanes::Column(left), Lanes::Constant(1)) if operator == Operator::Multiply => {
            left.values.clone()
        }
        (Lanes::Column(left), _) => {
            numbers::combine(isa, operator, &left.values, right.operand(), &mut values)?;
            values.into()
        }
        (Lanes::Constant(_), Lanes::Column(right)) => {
            let mirrored =
                if operator == Operator::Subtract { Operator::SubtractFrom } else { operator };
            numbers::combine(isa, mirrored, &right.values, left.operand(), &mut values)?;
            values.into()
        }
        (Lanes::Constant(_), Lanes::Constant(_)) => return Ok(None),
    };
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    Ok(Some(Vector::Integers(Integers {
        data_type: expr.data_type.clone(),
        values,
        nulls,
        bounds,
    })))
}

fn compare(
    isa: Isa,
    comparison: Comparison,
    (left, right): (Lanes, Lanes),
) -> Result<Option<Vector>> {
    let (comparison, left, right) = match (left, right) {
        (Lanes::Column(left), right) => (comparison, left, right),
        (left, Lanes::Column(right)) => (comparison.mirrored(), right, left),
        _ => return Ok(None),
    };
    let Some(comparison) = kernel_comparison(comparison) else { return Ok(None) };
    let mut holds = Mask::all(left.values.len());
    filter::keep_compared(
        isa,
        comparison,
        Operands::I64(&left.values, right.operand()),
        &mut holds,
    )?;
    let nulls = NullBuffer::union(left.nulls.as_ref(), right.nulls());
    Ok(Some(Vector::Plain(Arc::new(BooleanArray::new(holds.into(), nulls)))))
}

/// The kernels' name for a comparison that is NULL when either side is.
pub(in crate::exec) fn kernel_comparison(comparison: Comparison) -> Option<filter::Comparison> {
    Some(match comparison {
        Comparison::Equal => filter::Comparison::Equal,
        Comparison::NotEqual => filter::Comparison::NotEqual,
        Comparison::Less => filter::Comparison::Less,
        Comparison::LessOrEqual => filter::Comparison::LessOrEqual,
        Comparison::Greater => filter::Comparison::Greater,
        Comparison::GreaterOrEqual => filter::Comparison::GreaterOrEqual,
        Comparison::Distinct | Comparison::NotDistinct => return None,
    })
}

/// Starts from the last result and overwrites it with each earlier one, so that the first true
/// condition wins.
fn case(
    isa: Isa,
    data_type: &DataType,
    (branches, otherwise): (&[Value], &Value),
    rows: usize,
) -> Result<Option<Integers>> {
    let (mut values, mut valid, mut bounds) = (vec![0; rows], Mask::none(rows), None::<Bounds>);
    let conditional =
        branches.as_chunks().0.iter().rev().map(|[condition, result]| (Some(condition), result));
    for (condition, result) in [(None, otherwise)].into_iter().chain(conditional) {
        let mut taken = condition
            .map_or_else(|| Ok(Mask::all(rows)), |condition| truth(isa, condition, rows))?;
        valid.and_not(&taken)?;
        if matches!(result, Value::Constant(scalar, _) if scalar.is_null()) {
            continue;
        }
        let Some(result) = Lanes::of(isa, result)? else { return Ok(None) };
        numbers::blend(isa, &taken, result.operand(), &mut values)?;
        if let Some(nulls) = result.nulls() {
            taken.and(&Mask::from(nulls.inner()))?;
        }
        valid.or(&taken)?;
        let own = result.bounds();
        bounds = Some(bounds.map_or(own, |others| hull(others, own)));
    }
    let nulls = Some(NullBuffer::new(valid.into())).filter(|nulls| nulls.null_count() > 0);
    Ok(Some(Integers {
        data_type: data_type.clone(),
        values: values.into(),
        nulls,
        bounds: bounds.unwrap_or_default(),
    }))
}
