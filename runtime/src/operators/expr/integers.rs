//! Arithmetic, comparisons, logic and CASE on `i64`s and masks, wherever bounds prove that nothing overflows.
//!
//! This is how decimals of any declared precision run at the speed of integers.

use arrow_array::BooleanArray;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use sigla_kernels::filter::{self, Operands};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_kernels::{Mask, Scratch};
use sigla_planner::expr::{Arithmetic, Comparison, Expr, Op, Step};
use sigla_planner::types;

use super::evaluated::Evaluated;
use crate::Result;
use crate::vector::{Domain, Entry, Integers, Vector, hull};

pub(super) type Bounds = (i64, i64);

/// An argument as `i64`s.
pub(super) enum Side {
    Column(Integers),
    Constant(i64),
}

impl Side {
    pub fn of(scratch: Scratch<'_>, value: &Evaluated) -> Result<Option<Self>> {
        Ok(match value {
            Evaluated::Vector(vector) => vector.integers(scratch)?.map(Self::Column),
            Evaluated::Constant(scalar, _) => {
                Entry::of(scalar).and_then(Entry::integer).map(Self::Constant)
            }
        })
    }

    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Column(integers) => integers.bounds,
            Self::Constant(value) => (*value, *value),
        }
    }

    pub fn nulls(&self) -> Option<&NullBuffer> {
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
        Op::Cast => {
            let divides = |step: &Step| matches!(step, Step::Divide(..));
            expr.as_steps().is_some_and(|it| !it.steps.iter().any(divides))
        }
        _ => expr.as_arithmetic().is_some() && scale(&expr.data_type).is_some(),
    };
    own && expr.args.iter().all(is_arithmetic)
}

/// The range of this node's results, from the domains of its arguments.
pub(super) fn domain(expr: &Expr, args: &[Option<Domain>]) -> Option<Domain> {
    if matches!(expr.op, Op::Case | Op::Coalesce) && types::is_integer_like(&expr.data_type) {
        let branches = args.iter().zip(&expr.args).collect::<Vec<_>>();
        let results = branches.chunks(if expr.op == Op::Case { 2 } else { 1 });
        let results = results.filter_map(<[_]>::last).filter(|(_, it)| !is_null(it));
        let bounds = results.map(|(domain, _)| domain.as_ref()?.dictionary.bounds());
        return Domain::range(&expr.data_type, bounds.reduce(|a, b| Some(hull(a?, b?)))??, true);
    }
    let of = |arg: usize| args.get(arg)?.as_ref()?.dictionary.bounds();
    let bounds = match expr.as_arithmetic() {
        Some(arithmetic) => result_bounds(expr, arithmetic, of(0)?, of(1)?)?,
        None => super::division::bounds(expr, of(0)?, of(1)?)?,
    };
    Domain::range(&expr.data_type, bounds, args.iter().flatten().any(|arg| arg.nullable))
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(sigla_planner::Scalar::is_null)
}

/// This node's results, or nothing if these kernels cannot compute them.
pub(super) fn apply(
    scratch: Scratch<'_>,
    expr: &Expr,
    args: &[Evaluated],
    rows: usize,
) -> Result<Option<Vector>> {
    let pair = |left, right| {
        Ok::<_, crate::Error>(Side::of(scratch, left)?.zip(Side::of(scratch, right)?))
    };
    if let (Some(arithmetic), [left, right]) = (expr.as_arithmetic(), args) {
        let combined = |sides| combine(scratch, expr, arithmetic, sides);
        return pair(left, right)?.map_or(Ok(None), combined);
    }
    match (&expr.op, args) {
        (Op::Call(_), [_, _]) => super::division::apply(scratch, expr, args),
        (Op::Compare(comparison), [left, right]) => {
            pair(left, right)?.map_or(Ok(None), |sides| compare(scratch, *comparison, sides))
        }
        (Op::IsNull, [Evaluated::Vector(vector)]) => {
            let mut is_null = scratch.mask(rows);
            vector.keep_valid(scratch, &mut is_null)?;
            is_null.negate();
            Ok(Some(booleans(scratch, &is_null, None)))
        }
        (Op::And | Op::Or | Op::Not, _) => logic(scratch, &expr.op, args, rows).map(Some),
        (Op::Case | Op::Coalesce, _) if types::is_integer_like(&expr.data_type) => {
            Ok(choose(scratch, expr, args, rows)?.map(Vector::Integers))
        }
        _ => Ok(None),
    }
}

fn booleans(scratch: Scratch<'_>, are_true: &Mask, nulls: Option<NullBuffer>) -> Vector {
    Vector::Plain(scratch.array(BooleanArray::new(scratch.bits(are_true), nulls)))
}

fn nulls_of(scratch: Scratch<'_>, valid: &Mask) -> Option<NullBuffer> {
    (valid.count(scratch.isa) < valid.len()).then(|| NullBuffer::new(scratch.bits(valid)))
}

pub(super) fn union(
    scratch: Scratch<'_>,
    a: Option<&NullBuffer>,
    b: Option<&NullBuffer>,
) -> Option<NullBuffer> {
    let Some((a, b)) = a.zip(b) else { return a.or(b).cloned() };
    let mut valid = scratch.mask_of(a.inner());
    valid.and_bits(b.inner());
    nulls_of(scratch, &valid)
}

/// `AND` is true where all its arguments are, and false where any is. `OR` is the other way round,
/// and `NOT` is an `OR` of one argument with its answers swapped.
fn logic(scratch: Scratch<'_>, op: &Op, args: &[Evaluated], rows: usize) -> Result<Vector> {
    let (neutral, mut all, mut any) = (*op == Op::And, scratch.mask(rows), scratch.mask(rows));
    any.keep_none();
    for arg in args {
        let mut own = scratch.mask(rows);
        arg.keep_where(scratch, neutral, &mut all)?;
        arg.keep_where(scratch, !neutral, &mut own)?;
        any.or(&own)?;
    }
    let (are_true, mut valid) = if *op == Op::Or { (any, all) } else { (all, any) };
    valid.or(&are_true)?;
    Ok(booleans(scratch, &are_true, nulls_of(scratch, &valid)))
}

/// The digits after the point of an exact number.
fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Decimal128(_, scale) => Some(*scale),
        _ => data_type.is_integer().then_some(0),
    }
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
    fitting((corners.into_iter().min()?, corners.into_iter().max()?), &expr.data_type)
}

/// The bounds, if the type holds them.
pub(super) fn fitting((least, greatest): Bounds, data_type: &DataType) -> Option<Bounds> {
    let allowed = Integers::type_bounds(data_type)?;
    (allowed.0 <= least.into() && allowed.1 >= greatest.into()).then_some((least, greatest))
}

fn combine(
    scratch: Scratch<'_>,
    expr: &Expr,
    arithmetic: Arithmetic,
    (left, right): (Side, Side),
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
    let values = match (&left, &right) {
        (Side::Column(left), Side::Constant(1)) if operator == Operator::Multiply => {
            left.values.clone()
        }
        (Side::Column(left), _) => {
            numbers::combined(scratch, operator, &left.values, right.operand())?
        }
        (Side::Constant(_), Side::Column(right)) => {
            let mirrored =
                if operator == Operator::Subtract { Operator::SubtractFrom } else { operator };
            numbers::combined(scratch, mirrored, &right.values, left.operand())?
        }
        (Side::Constant(_), Side::Constant(_)) => return Ok(None),
    };
    let nulls = union(scratch, left.nulls(), right.nulls());
    Ok(Some(Vector::Integers(Integers {
        data_type: expr.data_type.clone(),
        values,
        nulls,
        bounds,
    })))
}

fn compare(
    scratch: Scratch<'_>,
    comparison: Comparison,
    (left, right): (Side, Side),
) -> Result<Option<Vector>> {
    let (comparison, left, right) = match (left, right) {
        (Side::Column(left), right) => (comparison, left, right),
        (left, Side::Column(right)) => (comparison.mirrored(), right, left),
        _ => return Ok(None),
    };
    let Some(comparison) = comparison.kernel() else { return Ok(None) };
    let mut holds = scratch.mask(left.values.len());
    filter::keep_compared(
        scratch.isa,
        comparison,
        Operands::I64(&left.values, right.operand()),
        &mut holds,
    )?;
    Ok(Some(booleans(scratch, &holds, union(scratch, left.nulls.as_ref(), right.nulls()))))
}

/// `CASE` and `coalesce`. Starts from the last result and overwrites it with each earlier one, so that
/// the first that applies wins.
fn choose(
    scratch: Scratch<'_>,
    expr: &Expr,
    args: &[Evaluated],
    rows: usize,
) -> Result<Option<Integers>> {
    let mut values = scratch.temporary(std::iter::repeat_n(0, rows));
    let (mut valid, mut bounds) = (scratch.mask(rows), None::<Bounds>);
    for branch in args.chunks(if expr.op == Op::Case { 2 } else { 1 }).rev() {
        let (mut taken, result) = (scratch.mask(rows), &branch[branch.len() - 1]);
        match branch {
            [condition, _] => condition.keep_where(scratch, true, &mut taken)?,
            _ if bounds.is_some() => result.keep_valid(scratch, &mut taken)?,
            _ => {}
        }
        valid.and_not(&taken)?;
        if matches!(result, Evaluated::Constant(scalar, _) if scalar.is_null()) {
            continue;
        }
        let Some(result) = Side::of(scratch, result)? else { return Ok(None) };
        numbers::blend(scratch.isa, &taken, result.operand(), &mut values)?;
        if let Some(nulls) = result.nulls() {
            taken.and_bits(nulls.inner());
        }
        valid.or(&taken)?;
        let own = result.bounds();
        bounds = Some(bounds.map_or(own, |others| hull(others, own)));
    }
    let nulls = nulls_of(scratch, &valid);
    Ok(Some(Integers {
        data_type: expr.data_type.clone(),
        values: scratch.buffer(values.iter().copied()),
        nulls,
        bounds: bounds.unwrap_or_default(),
    }))
}
