//! Division, remainder, signs and random numbers.

use std::hash::{BuildHasher, RandomState};

use arrow_arith::numeric;
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_schema::DataType::{self, Float32, Float64, Int64, Null};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::temporal;
use crate::call::Call;
use crate::call::output::is_valid;
use crate::types::{self, INTERVAL, format};
use crate::{Error, ErrorKind, Result};

/// A computed `LIMIT` or `OFFSET`, which is given back unless it is negative.
pub(super) const ROW_COUNT: Builtin = Builtin::new(
    &["row_count"],
    |args| takes(args, &[DataType::Int64], &[], DataType::Int64),
    |call| {
        let count = call.args[0].exact()?;
        let negative = |row| call.invalid(row, "LIMIT and OFFSET cannot be negative");
        call.exact_values_or(|row| Some(count(row)).filter(|count| *count >= 0), negative)
    },
)
.fallible();

pub(crate) const DIVIDE: Builtin = Builtin::new(&["divide"], float_division, |call| {
    Ok(numeric::div(&call.args[0], &call.args[1])?)
})
.or_if(|args| args.first().is_some_and(|it| *it.data_type == INTERVAL), &temporal::DIVIDE);

pub(crate) const INTEGER_DIVIDE: Builtin =
    Builtin::new(&["integer_divide"], integer_division, integer_divide)
        .fallible_if(|args| !matches!(args[1].as_integer(), Some(..-1 | 1..)));

pub(crate) const MODULO: Builtin = Builtin::new(&["mod"], both_alike, modulo)
    .fallible_if(|args| {
        !types::is_float(args[1].data_type) && args[1].as_integer().is_none_or(|value| value == 0)
    })
    .about("a, b", "`a % b`");

pub(crate) const NEGATE: Builtin = Builtin::new(
    &["negative"],
    |args| one_number(args).or_else(|| takes(args, &[INTERVAL], &[], INTERVAL)),
    negative,
)
.fallible_if(|args| args[0].data_type.is_integer() || *args[0].data_type == INTERVAL);

pub(super) const FUNCTIONS: &[Builtin] = &[
    MODULO,
    Builtin::new(&["abs"], one_number, abs)
        .fallible_if(|args| args[0].data_type.is_signed_integer())
        .about("x", "The distance from zero"),
    Builtin::new(&["random"], |args| takes(args, &[], &[], Float64), random)
        .volatile()
        .about("", "A `DOUBLE` from 0 up to 1, new for each row"),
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

pub(super) fn both_alike(args: &[Argument]) -> Option<Signature> {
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

pub(super) fn one_number(args: &[Argument]) -> Option<Signature> {
    let [value] = args else { return None };
    meeting_type(*value, *value).map(|number| Signature::new(vec![number.clone()], number))
}

fn integer_divide(call: &Call) -> Result<ArrayRef> {
    if !types::is_float(call.args[0].data_type()) {
        return exact_division(call, i128::checked_div);
    }
    let divisors = types::cast(call.args[1].values(), &Float64)?;
    let divisor = call.args[1].reader(divisors.as_primitive::<Float64Type>());
    let nulls = call.nulls();
    for row in (0..call.rows).filter(|&row| divisor(row) == 0.0 && is_valid(&nulls, row)) {
        call.fail::<()>(row, || division_by_zero(&call.args[0], row))?;
    }
    Ok(numeric::div(&call.args[0], &call.args[1])?)
}

fn modulo(call: &Call) -> Result<ArrayRef> {
    if types::is_float(call.args[0].data_type()) {
        return Ok(numeric::rem(&call.args[0], &call.args[1])?);
    }
    exact_division(call, i128::checked_rem)
}

fn exact_division(call: &Call, divide: impl Fn(i128, i128) -> Option<i128>) -> Result<ArrayRef> {
    let (dividend, divisor) = (call.args[0].exact()?, call.args[1].exact()?);
    let error = |row| match divisor(row) {
        0 => division_by_zero(&call.args[0], row),
        _ => call.overflow(row),
    };
    call.exact_values_or(|row| divide(dividend(row), divisor(row)), error)
}

fn division_by_zero(dividend: &Operand, row: usize) -> Error {
    let dividend = format::excerpt(dividend.values(), dividend.index(row));
    Error::new(ErrorKind::Value, format!("division by zero: cannot divide {dividend} by 0"))
}

fn negative(call: &Call) -> Result<ArrayRef> {
    match call.args[0].data_type() {
        DataType::Interval(_) => temporal::negate_intervals(call),
        Float32 | Float64 => map_floats(call, |_, value| -value),
        _ => map_exact(call, |_, value| value.checked_neg()),
    }
}

fn abs(call: &Call) -> Result<ArrayRef> {
    match call.args[0].data_type() {
        Float32 | Float64 => map_floats(call, |_, value| value.abs()),
        _ => map_exact(call, |_, value| value.checked_abs()),
    }
}

/// Changes each row of the first argument, a float of either width.
pub(super) fn map_floats(call: &Call, change: impl Fn(usize, f64) -> f64) -> Result<ArrayRef> {
    let wide = types::cast(call.args[0].values(), &Float64)?;
    let value = call.args[0].reader(wide.as_primitive::<Float64Type>());
    match call.result {
        Float32 => call.values::<Float32Type>(|row| change(row, value(row)) as f32),
        _ => call.values::<Float64Type>(|row| change(row, value(row))),
    }
}

/// Changes each row of the first argument, an integer or a decimal, into one of the result's type.
pub(super) fn map_exact(
    call: &Call,
    change: impl Fn(usize, i128) -> Option<i128>,
) -> Result<ArrayRef> {
    let value = call.args[0].exact()?;
    call.exact_values(|row| change(row, value(row)))
}

/// Uniform in `0.0..1.0`: the row's hash under keys that are new for each call.
fn random(call: &Call) -> Result<ArrayRef> {
    const BITS: u32 = f64::MANTISSA_DIGITS;
    let keys = RandomState::new();
    let uniform = |row| (keys.hash_one(row) >> (u64::BITS - BITS)) as f64 / (1_u64 << BITS) as f64;
    call.values::<Float64Type>(uniform)
}
