//! Powers, logarithms, trigonometry and whole-number mathematics. On floats they follow IEEE 754, so
//! a value outside a function's domain gives NaN or an infinity, and no error.

use std::f64::consts::PI;

use arrow_array::ArrayRef;
use arrow_array::types::{Float64Type, Int8Type, Int64Type};
use arrow_schema::DataType::{Boolean, Float64, Int8, Int64};

use super::builtin::{Builtin, takes};
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;

/// A function from one `DOUBLE` to another.
macro_rules! unary {
    ($($name:literal)|+, $body:expr, $summary:literal) => {
        Builtin::new(&[$($name),+], one_double, |call| unary(call, $body)).about("x", $summary)
    };
}

pub(crate) const POWER: Builtin =
    Builtin::new(&["pow", "power"], two_doubles, |call| binary(call, f64::powf))
        .about("x, y", "`x` to the power of `y`, as is `x ^ y` or `x ** y`");

pub(super) const FUNCTIONS: &[Builtin] = &[
    POWER,
    unary!("sqrt", f64::sqrt, "The square root"),
    unary!("cbrt", f64::cbrt, "The cube root"),
    unary!("exp", f64::exp, "e to the power of `x`"),
    unary!("ln", f64::ln, "The natural logarithm"),
    unary!("log2", f64::log2, "The logarithm to base 2"),
    unary!("log10", f64::log10, "The logarithm to base 10"),
    Builtin::new(
        &["log"],
        |args| takes(args, &[Float64], &[Float64], Float64),
        |call| match call.args.len() {
            1 => unary(call, f64::log10),
            _ => binary(call, |base, x| x.log10() / base.log10()),
        },
    )
    .about("[base, ]x", "The logarithm, by default to base 10"),
    unary!("sin", f64::sin, "The sine, of radians"),
    unary!("cos", f64::cos, "The cosine"),
    unary!("tan", f64::tan, "The tangent"),
    unary!("cot", |x| x.tan().recip(), "The cotangent"),
    unary!("asin", f64::asin, "The inverse sine"),
    unary!("acos", f64::acos, "The inverse cosine"),
    unary!("atan", f64::atan, "The inverse tangent"),
    Builtin::new(&["atan2"], two_doubles, |call| binary(call, f64::atan2))
        .about("y, x", "The angle of a point"),
    unary!("sinh", f64::sinh, "The hyperbolic sine"),
    unary!("cosh", f64::cosh, "The hyperbolic cosine"),
    unary!("tanh", f64::tanh, "The hyperbolic tangent"),
    unary!("asinh", libm::asinh, "The inverse hyperbolic sine"),
    unary!(
        "acosh",
        |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        "The inverse hyperbolic cosine"
    ),
    unary!("atanh", libm::atanh, "The inverse hyperbolic tangent"),
    unary!("degrees", |x| x * (180.0 / PI), "Radians as degrees"),
    unary!("radians", |x| x * (PI / 180.0), "Degrees as radians"),
    unary!("gamma", libm::tgamma, "The gamma function"),
    unary!("lgamma", libm::lgamma, "Its logarithm"),
    unary!(
        "even",
        |x| (x.abs().ceil() / 2.0).ceil().copysign(x) * 2.0,
        "The next even number from 0"
    ),
    Builtin::new(
        &["pi"],
        |args| takes(args, &[], &[], Float64),
        |call| call.values::<Float64Type>(|_| PI),
    )
    .about("", "π"),
    Builtin::new(&["sign"], |args| takes(args, &[Float64], &[], Int8), sign)
        .about("x", "-1, 0 or 1"),
    Builtin::new(&["isnan"], double_test, |call| test(call, f64::is_nan))
        .about("x", "Whether it is NaN"),
    Builtin::new(&["isinf"], double_test, |call| test(call, f64::is_infinite))
        .about("x", "Whether it is infinite"),
    Builtin::new(&["isfinite"], double_test, |call| test(call, f64::is_finite))
        .about("x", "Whether it is neither"),
    Builtin::new(&["gcd", "greatest_common_divisor"], two_integers, |call| whole(call, gcd))
        .fallible()
        .about("a, b", "The greatest common divisor"),
    Builtin::new(&["lcm", "least_common_multiple"], two_integers, |call| {
        whole(call, |a, b| a.checked_div(gcd(a, b)?).map_or(Some(0), |part| part.checked_mul(b)))
    })
    .fallible()
    .about("a, b", "The least common multiple"),
    Builtin::new(&["factorial"], |args| takes(args, &[Int64], &[], Int64), factorial)
        .fallible()
        .about("n", "The product of 1 to `n`, a `BIGINT`"),
];

fn one_double(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Float64], &[], Float64)
}

fn two_doubles(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Float64, Float64], &[], Float64)
}

fn double_test(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Float64], &[], Boolean)
}

fn two_integers(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Int64, Int64], &[], Int64)
}

fn unary(call: &Call, compute: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let x = call.args[0].doubles();
    call.values::<Float64Type>(|row| compute(x(row)))
}

fn binary(call: &Call, compute: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (x, y) = (call.args[0].doubles(), call.args[1].doubles());
    call.values::<Float64Type>(|row| compute(x(row), y(row)))
}

fn test(call: &Call, holds: impl Fn(f64) -> bool) -> Result<ArrayRef> {
    let x = call.args[0].doubles();
    call.booleans(|row| holds(x(row)))
}

fn sign(call: &Call) -> Result<ArrayRef> {
    let x = call.args[0].doubles();
    call.values::<Int8Type>(|row| i8::from(x(row) > 0.0) - i8::from(x(row) < 0.0))
}

/// Computes on the magnitudes of two `BIGINT`s.
fn whole(call: &Call, compute: impl Fn(u64, u64) -> Option<u64>) -> Result<ArrayRef> {
    let (a, b) = (call.args[0].integers(), call.args[1].integers());
    call.exact_values(|row| compute(a(row).unsigned_abs(), b(row).unsigned_abs()).map(i128::from))
}

fn gcd(a: u64, b: u64) -> Option<u64> {
    a.checked_rem(b).map_or(Some(a), |rest| gcd(b, rest))
}

fn factorial(call: &Call) -> Result<ArrayRef> {
    let n = call.args[0].integers();
    let product = |row| (2..=n(row)).try_fold(1, i64::checked_mul).filter(|_| n(row) >= 0);
    call.values_or::<Int64Type>(product, |row| call.overflow(row))
}
