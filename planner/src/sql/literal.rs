//! Literals and parameters.

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType};
use sqlparser::ast::{self, DateTimeField};

use super::block::Block;
use super::expr::call_builtin;
use super::syntax::{field_name, refuse, without_parentheses};
use super::tokens::parameter_number;
use crate::expr::Expr;
use crate::types::{DatePart, INTERVAL};
use crate::{Error, ErrorKind, Result, Scalar, Value};

pub(super) fn null() -> Expr {
    Expr::literal(Scalar::null(DataType::Null))
}

/// The text of a string literal, however it is quoted.
pub(super) fn string(value: &ast::Value) -> Option<&str> {
    match value {
        ast::Value::SingleQuotedString(text)
        | ast::Value::EscapedStringLiteral(text)
        | ast::Value::NationalStringLiteral(text)
        | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => Some(text),
        _ => None,
    }
}

/// The digits of a number literal.
pub(super) fn digits(expr: &ast::Expr) -> Option<&str> {
    match without_parentheses(expr) {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, false), ..
        }) => Some(digits),
        _ => None,
    }
}

/// The narrowest of `INTEGER`, `BIGINT` and `DECIMAL` that holds a number; else a `DOUBLE`.
pub(super) fn number(text: &str) -> Result<Scalar> {
    if let Ok(integer) = text.parse::<i64>() {
        // The sign has no say, so the least INTEGER is written as a BIGINT, as in DuckDB.
        let narrow = i32::try_from(integer).ok().filter(|&narrow| narrow != i32::MIN);
        return Ok(narrow.map_or_else(|| integer.into(), Scalar::from));
    }
    if text.contains('_') {
        return number(&text.replace('_', ""));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let precision = whole.trim_start_matches('-').len() + fraction.len();
    if let Ok(precision @ ..=DECIMAL128_MAX_PRECISION) = u8::try_from(precision)
        && let Ok(unscaled) = format!("{whole}{fraction}").parse()
    {
        let data_type = DataType::Decimal128(precision, fraction.len() as i8);
        return Scalar::new(data_type, Value::Integer(unscaled));
    }
    match text.parse::<f64>() {
        Ok(float) if float.is_finite() => Ok(float.into()),
        _ => Err(Error::new(ErrorKind::Value, format!("{text} is not a number that DOUBLE holds"))),
    }
}

impl Block<'_, '_> {
    pub(super) fn literal(&self, value: &ast::Value) -> Result<Expr> {
        Ok(match value {
            ast::Value::Number(digits, false) => Expr::literal(number(digits)?),
            ast::Value::Boolean(value) => Expr::literal(*value),
            ast::Value::Null => null(),
            ast::Value::Placeholder(spelling) => {
                let index = parameter_number(spelling)? - 1;
                match self.binder.values {
                    Some(values) => Expr::literal(values[index].clone()),
                    None => Expr::parameter(index),
                }
            }
            other => match string(other) {
                Some(text) => Expr::literal(text),
                None => return Err(Error::unsupported(format!("a literal such as {other}"))),
            },
        })
    }

    /// `INTERVAL '3 days'`, `INTERVAL 3 DAY` or `INTERVAL (n) DAY`.
    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        let has_precision = leading_precision.is_some() || fractional_seconds_precision.is_some();
        refuse([
            (last_field.is_some(), "an INTERVAL with TO"),
            (has_precision, "an INTERVAL with a precision"),
        ])?;
        let amount = self.expr(value)?;
        let Some(written) = leading_field else { return amount.cast(&INTERVAL) };
        let unit = interval_unit(written)
            .ok_or_else(|| Error::unsupported(format!("an INTERVAL in {written}")))?;
        let keeps_fraction = matches!(unit, DatePart::Second | DatePart::Millisecond);
        let unit = unit.plural();
        let Some(literal) = amount.as_literal().filter(|literal| !literal.is_null()) else {
            let amount = match keeps_fraction || amount.data_type.is_integer() {
                true => amount,
                false => call_builtin("trunc", vec![amount.cast(&DataType::Float64)?])?
                    .cast(&DataType::Int64)?,
            };
            return call_builtin(&format!("to_{unit}"), vec![amount]);
        };
        let Value::Float(amount) = *literal.cast(&DataType::Float64)?.value() else {
            return Err(Error::bind("an INTERVAL takes a number before its unit"));
        };
        let amount = if keeps_fraction { amount } else { amount.trunc() };
        Expr::literal(format!("{amount} {unit}").as_str()).cast(&INTERVAL)
    }
}

pub(super) fn interval_unit(written: &DateTimeField) -> Option<DatePart> {
    DatePart::unit_keyword(&field_name(written))
}
