//! Division, remainder, signs and random numbers.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType::{self, Float32, Float64, Int64, Null};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::output::{exact_values, is_valid, overflow};
use super::scalar::{Argument, Signature};
use super::temporal;
use crate::types::{self, INTERVAL, exact, format};
use crate::{Error, ErrorKind, Result};

pub(crate) const DIVIDE: Builtin =
    Builtin::new(&["divide"], float_division, |args, _| Ok(numeric::div(&args[0], &args[1])?));

pub(crate) const INTEGER_DIVIDE: Builtin =
    Builtin::new(&["integer_divide"], integer_division, integer_divide)
        .fallible_if(|args| !matches!(args[1].as_integer(), Some(..-1 | 1..)));

pub(crate) const MODULO: Builtin = Builtin::new(&["mod"], both_alike, modulo).fallible_if(|args| {
    !types::is_float(args[1].data_type) && args[1].as_integer().is_none_or(|value| value == 0)
});

pub(crate) const NEGATE: Builtin = Builtin::new(
    &["negative"],
    |args| one_number(args).or_else(|| takes(args, &[INTERVAL], &[], INTERVAL)),
    negative,
)
.fallible_if(|args| args[0].data_type.is_integer() || *args[0].data_type == INTERVAL);

pub(super) const FUNCTIONS: &[Builtin] = &[
    MODULO,
    Builtin::new(&["abs"], one_number, abs)
        .fallible_if(|args| args[0].data_type.is_signed_integer()),
    Builtin::new(&["random"], |args| takes(args, &[], &[], Float64), random).volatile(),
];

/// The type in which two numbers meet in arithmetic; none if either is not a number.
pub(crate) fn meeting_type(left: Argument, right: Argument) -> Option<DataType> {
    let (a, b) = (left.data_type, right.data_type);
    if ![a, b].iter().all(|side| side.is_null() || types::is_number(side)) {
        return None;
    }
    Some(match types::common_type(a, b).ok()? {
        Null => Int64,
        _ if right.is_integer_literal_within(a) => a.clone(),
        _ if left.is_integer_literal_within(b) => b.clone(),
        // A signed type that is no wider than the unsigned one meets it in BIGINT.
        wider if wider.is_integer() && wider != *a && wider != *b => Int64,
        common => common,
    })
}

fn both_alike(args: &[Argument]) -> Option<Signature> {
    let [left, right] = args else { return None };
    meeting_type(*left, *right).map(|common| Signature::new(vec![common.clone(); 2], common))
}

fn float_division(args: &[Argument]) -> Option<Signature> {
    let float = if both_alike(args)?.result == Float32 { Float32 } else { Float64 };
    Some(Signature::new(vec![float.clone(); 2], float))
}

/// Only integers have a whole quotient.
fn integer_division(args: &[Argument]) -> Option<Signature> {
    let are_integers = args.iter().all(|arg| arg.data_type.is_integer() || arg.data_type.is_null());
    match both_alike(args)? {
        _ if !are_integers => float_division(args),
        // UBIGINT and a signed type meet in a decimal. Cast to it, they would divide as floats.
        Signature { result: wide @ DataType::Decimal128(..), .. } => {
            Some(Signature::new(args.iter().map(|arg| arg.data_type.clone()).collect(), wide))
        }
        signature => Some(signature),
    }
}

fn one_number(args: &[Argument]) -> Option<Signature> {
    let [value] = args else { return None };
    meeting_type(*value, *value).map(|number| Signature::new(vec![number.clone()], number))
}

fn integer_divide(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    if !types::is_float(args[0].data_type()) {
        return exact_division(args, rows, i128::checked_div);
    }
    let divisors = types::cast(args[1].values(), &Float64)?;
    let divisor = args[1].reader(divisors.as_primitive::<Float64Type>());
    let nulls = Operand::nulls(args, rows);
    match (0..rows).find(|&row| divisor(row) == 0.0 && is_valid(&nulls, row)) {
        Some(row) => Err(division_by_zero(&args[0], row)),
        None => Ok(numeric::div(&args[0], &args[1])?),
    }
}

fn modulo(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    if types::is_float(args[0].data_type()) {
        return Ok(numeric::rem(&args[0], &args[1])?);
    }
    exact_division(args, rows, i128::checked_rem)
}

fn exact_division(
    args: &[Operand],
    rows: usize,
    divide: impl Fn(i128, i128) -> Option<i128>,
) -> Result<ArrayRef> {
    let (dividend, divisor) = (args[0].exact()?, args[1].exact()?);
    let data_type = &types::common_type(args[0].data_type(), args[1].data_type())?;
    let error = |row| match divisor(row) {
        0 => division_by_zero(&args[0], row),
        _ => overflow(args, row, data_type),
    };
    let compute = |row| divide(dividend(row), divisor(row));
    exact::try_array(data_type, rows, Operand::nulls(args, rows), compute, error)
}

fn division_by_zero(dividend: &Operand, row: usize) -> Error {
    let dividend = format::row(dividend.values(), dividend.index(row)).unwrap_or_default();
    Error::new(ErrorKind::Value, format!("division by zero: cannot divide {dividend} by 0"))
}

fn negative(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    match args[0].data_type() {
        DataType::Interval(_) => temporal::negate_intervals(args, rows),
        Float32 | Float64 => map_floats(args, rows, |_, value| -value),
        same => map_exact(args, rows, same, |_, value| value.checked_neg()),
    }
}

fn abs(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    match args[0].data_type() {
        Float32 | Float64 => map_floats(args, rows, |_, value| value.abs()),
        same => map_exact(args, rows, same, |_, value| value.checked_abs()),
    }
}

/// Changes each row of the first argument, a float of either width.
pub(super) fn map_floats(
    args: &[Operand],
    rows: usize,
    change: impl Fn(usize, f64) -> f64,
) -> Result<ArrayRef> {
    let wide = types::cast(args[0].values(), &Float64)?;
    let value = args[0].reader(wide.as_primitive::<Float64Type>());
    let values = (0..rows).map(|row| change(row, value(row))).collect();
    let changed = Float64Array::new(values, Operand::nulls(args, rows));
    Ok(match args[0].data_type() {
        Float32 => Arc::new(changed.unary::<_, Float32Type>(|value| value as f32)),
        _ => Arc::new(changed),
    })
}

/// Changes each row of the first argument, an integer or a decimal, into a value of `result`.
pub(super) fn map_exact(
    args: &[Operand],
    rows: usize,
    result: &DataType,
    change: impl Fn(usize, i128) -> Option<i128>,
) -> Result<ArrayRef> {
    let value = args[0].exact()?;
    exact_values(args, rows, result, |row| change(row, value(row)))
}

/// Uniform in `0.0..1.0`: the row's hash under keys that are new for each call.
fn random(_: &[Operand], rows: usize) -> Result<ArrayRef> {
    const BITS: u32 = f64::MANTISSA_DIGITS;
    let keys = RandomState::new();
    let uniform = |row| (keys.hash_one(row) >> (u64::BITS - BITS)) as f64 / (1_u64 << BITS) as f64;
    Ok(Arc::new(Float64Array::from_iter_values((0..rows).map(uniform))))
}
