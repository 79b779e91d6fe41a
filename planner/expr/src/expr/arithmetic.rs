//! The types of `+`, `-` and `*`.

use arrow_schema::DataType;

use super::{Arithmetic, Expr, Op};
use crate::function::{Function, number, temporal};
use crate::types::exact::{self, Digits, MAX_DIGITS};
use crate::{Error, Result, types};

/// The digits of a decimal that always fit 64 bits. A product of two such stays one.
const NARROW_DIGITS: u8 = 18;

impl Expr {
    /// `left + right`, `left - right` or `left * right`. On dates, timestamps and intervals, this
    /// is a call.
    pub fn arithmetic(arithmetic: Arithmetic, left: Self, right: Self) -> Result<Self> {
        let (a, b) = (&left.data_type, &right.data_type);
        let Some(common) = number::meeting_type(left.as_argument(), right.as_argument()) else {
            let (a, b) = (types::name(a), types::name(b));
            let mismatch = Error::bind(format!("cannot compute {a} {arithmetic} {b}"));
            return temporal_call(arithmetic, left, right).map_err(|_| mismatch);
        };
        let (a, b, data_type) = match exact::digits(&common) {
            Some(both) if !common.is_integer() => {
                let digits = |side| exact::digits(side).unwrap_or(both);
                decimal_types(arithmetic, digits(a), digits(b))?
            }
            _ => (common.clone(), common.clone(), common),
        };
        let args = vec![left.cast(&a)?, right.cast(&b)?];
        Ok(Self { op: Op::Arithmetic(arithmetic), args, data_type })
    }
}

/// The types of the two operands and of the result.
fn decimal_types(
    arithmetic: Arithmetic,
    a: Digits,
    b: Digits,
) -> Result<(DataType, DataType, DataType)> {
    if arithmetic != Arithmetic::Multiply {
        let Digits { whole, scale } = a.union(b);
        let scaled = |whole| Digits { whole, scale }.decimal();
        return Ok((scaled(a.whole), scaled(b.whole), scaled(whole + 1)));
    }
    let scale = a.scale + b.scale;
    if scale > MAX_DIGITS {
        let message = format!(
            "the product needs {scale} decimal places, and a DECIMAL has at most {MAX_DIGITS}"
        );
        return Err(Error::bind(message));
    }
    let mut whole = a.whole + b.whole;
    if a.precision().max(b.precision()) <= NARROW_DIGITS && scale < NARROW_DIGITS {
        whole = whole.min(NARROW_DIGITS - scale);
    }
    Ok((a.decimal(), b.decimal(), Digits { whole, scale }.decimal()))
}

fn temporal_call(arithmetic: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
    let (function, is_swapped) = match arithmetic {
        Arithmetic::Add => {
            let moves_a_time = left.data_type == types::INTERVAL && right.data_type == types::TIME;
            (&temporal::ADD, moves_a_time || types::is_date_or_timestamp(&right.data_type))
        }
        Arithmetic::Subtract => (&temporal::SUBTRACT, false),
        Arithmetic::Multiply => (&temporal::MULTIPLY, right.data_type == types::INTERVAL),
    };
    let args = if is_swapped { vec![right, left] } else { vec![left, right] };
    Expr::call(Function::of(function), args)
}
