//! `round`, `trunc`, `floor` and `ceil`.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{
    self, Decimal128, Float32, Float64, Int64, Null, UInt8, UInt16, UInt32,
};

use sigla_kernels::numbers::division::Division;

use super::builtin::{Builtin, takes};
use super::number::{map_exact, map_floats};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::expr::Steps;
use crate::types::{self, exact};
use crate::{Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["round"], round_signature, round)
        .in_steps(|args, result| steps(Division::Rounded, args, result))
        .checked_by(check_digits)
        .fallible_if(|args| {
            let rounds_whole_digits = |digits: &Argument| digits.as_integer().is_none_or(|d| d < 0);
            !types::is_float(args[0].data_type) && args.get(1).is_some_and(rounds_whole_digits)
        })
        .about(
            "x[, digits]",
            "The nearest number with that many places. Halves go away from zero.",
        ),
    Builtin::new(&["round_even", "roundbankers"], round_signature, round_even)
        .checked_by(check_digits)
        .fallible_if(|args| !types::is_float(args[0].data_type))
        .about("x[, digits]", "The same, but halves go to the even neighbour"),
    Builtin::new(&["trunc"], truncate_signature, truncate)
        .in_steps(|args, result| steps(Division::Truncated, args, result))
        .checked_by(check_digits)
        .about("x[, digits]", "The same, but cut toward zero"),
    Builtin::new(&["floor"], whole_signature, |call| to_whole(call, f64::floor, i128::div_euclid))
        .in_steps(|args, result| steps(Division::Floor, args, result))
        .about("x", "The greatest whole number that is not above it"),
    Builtin::new(&["ceil", "ceiling"], whole_signature, |call| {
        to_whole(call, f64::ceil, |value, unit| {
            value.div_euclid(unit) + i128::from(value % unit != 0)
        })
    })
    .in_steps(|args, result| steps(Division::Ceiling, args, result))
    .about("x", "The least whole number that is not below it"),
];

fn steps(division: Division, args: &[Argument], result: &DataType) -> Option<Steps> {
    let digits = args.get(1).map_or(Some(0), Argument::as_integer)?;
    let scale = i128::from(exact::digits(args[0].data_type)?.scale);
    let dropped = (scale - digits).max(0);
    let power = |exponent: i128| 10_i128.checked_pow(exponent.try_into().ok()?);
    let zeros = dropped + i128::from(exact::scale(result)) - scale;
    Steps::of(0).divided(division, power(dropped)?)?.times(power(zeros)?)
}

/// The type of a number that is rounded to `digits` places.
fn rounded_type(data_type: &DataType, digits: i128) -> DataType {
    match *data_type {
        // With no fraction to give up, a carry needs a digit of its own.
        Decimal128(precision, 0) if (-i128::from(precision)..0).contains(&digits) => {
            Decimal128((precision + 1).min(exact::MAX_DIGITS), 0)
        }
        Decimal128(precision, scale) => Decimal128(precision, digits.clamp(0, scale.into()) as i8),
        _ => data_type.clone(),
    }
}

fn round_signature(args: &[Argument]) -> Option<Signature> {
    let number = match args.first()?.data_type {
        Null | UInt8 | UInt16 | UInt32 => Int64,
        other if types::is_number(other) => other.clone(),
        _ => return None,
    };
    let result = rounded_type(&number, args.get(1).and_then(Argument::as_integer).unwrap_or(0));
    takes(args, &[number], &[Int64], result)
}

fn truncate_signature(args: &[Argument]) -> Option<Signature> {
    let rounded = round_signature(args)?;
    match (args[0].data_type, &rounded.result) {
        (own @ Decimal128(precision, _), Decimal128(_, scale)) => {
            takes(args, std::slice::from_ref(own), &[Int64], Decimal128(*precision, *scale))
        }
        (own, _) if own.is_integer() => {
            takes(args, std::slice::from_ref(own), &[Int64], own.clone())
        }
        _ => Some(rounded),
    }
}

fn check_digits(args: &[Argument]) -> Result<()> {
    match args {
        [value, digits]
            if matches!(value.data_type, Decimal128(..)) && digits.literal.is_none() =>
        {
            let message = "rounding a DECIMAL needs a constant number of digits";
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        [_, Argument { literal: Some(digits), .. }] => digits.cast(&Int64).map(drop),
        _ => Ok(()),
    }
}

/// Rounds halves away from zero.
fn round(call: &Call) -> Result<ArrayRef> {
    to_digits(call, round_float, exact::divide_rounding)
}

fn round_even(call: &Call) -> Result<ArrayRef> {
    let float = |value: f64, digits: i64| {
        let scaled = value * 10_f64.powf(digits as f64);
        let goes_down = scaled.fract().abs() == 0.5 && scaled.trunc() % 2.0 == 0.0;
        if goes_down { truncate_float(value, digits) } else { round_float(value, digits) }
    };
    to_digits(call, float, |value, unit| {
        let rest = (value % unit).abs();
        let goes_down = rest == unit - rest && value / unit % 2 == 0;
        if goes_down { value / unit } else { exact::divide_rounding(value, unit) }
    })
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    to_digits(call, truncate_float, |value, unit| value / unit)
}

/// Ten to the size of `digits`. For the usual ones, `powf` would take most of a row's time.
fn unit_of(digits: i64) -> f64 {
    const EXACT: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    let size = digits.unsigned_abs();
    EXACT.get(size as usize).copied().unwrap_or_else(|| 10_f64.powf(size as f64))
}

fn truncate_float(value: f64, digits: i64) -> f64 {
    let unit = unit_of(digits);
    let cut =
        if digits < 0 { (value / unit).trunc() * unit } else { (value * unit).trunc() / unit };
    match cut.is_finite() {
        true => cut,
        false if digits < 0 && value.is_finite() => 0.0,
        false => value,
    }
}

fn to_digits(
    call: &Call,
    float: impl Fn(f64, i64) -> f64,
    divide: impl Fn(i128, i128) -> i128,
) -> Result<ArrayRef> {
    let (digits, data_type) = (call.args.get(1).map(Operand::integers), call.args[0].data_type());
    let digits = |row| digits.as_ref().map_or(0, |digits| digits(row));
    if types::is_float(data_type) {
        return map_floats(call, |row, value| float(value, digits(row)));
    }
    let (scale, result_scale) = (exact::scale(data_type), exact::scale(call.result));
    map_exact(call, |row, value| {
        let dropped = i64::from(scale).saturating_sub(digits(row)).max(0);
        if dropped > exact::MAX_DIGITS.into() {
            return Some(0);
        }
        let zeros = (dropped as u8 + result_scale).checked_sub(scale)?;
        let kept = divide(value, exact::power_of_ten(dropped as u8));
        kept.checked_mul(exact::power_of_ten(zeros))
    })
}

fn round_float(value: f64, digits: i64) -> f64 {
    let unit = unit_of(digits);
    let scaled = if digits < 0 { value / unit } else { value * unit };
    // Scaling may itself round up to a half, as it does for 2.675, whose double is a little less.
    let lost =
        || if digits < 0 { scaled.mul_add(-unit, value) } else { value.mul_add(unit, -scaled) };
    let nearest = scaled.round();
    let is_below_half = (nearest - scaled).abs() == 0.5 && lost() * scaled.signum() < 0.0;
    let whole = if is_below_half { scaled.trunc() } else { nearest };
    let rounded = if digits < 0 { whole * unit } else { whole / unit };
    match rounded.is_finite() {
        true => rounded,
        false if digits < 0 && value.is_finite() && unit.is_infinite() => 0.0,
        false => value,
    }
}

fn whole_signature(args: &[Argument]) -> Option<Signature> {
    let [value] = args else { return None };
    let number = match value.data_type {
        same @ (Float32 | Decimal128(..)) => same.clone(),
        other if types::is_number(other) || other.is_null() => Float64,
        _ => return None,
    };
    Some(Signature::new(vec![number.clone()], rounded_type(&number, 0)))
}

fn to_whole(
    call: &Call,
    float: fn(f64) -> f64,
    divide: fn(i128, i128) -> i128,
) -> Result<ArrayRef> {
    let data_type = call.args[0].data_type();
    if types::is_float(data_type) {
        return map_floats(call, |_, value| float(value));
    }
    let unit = exact::power_of_ten(exact::scale(data_type));
    map_exact(call, |_, value| Some(divide(value, unit)))
}
