//! Casts, and type coercion: the rules that bring several expressions to one type.
//!
//! The expressions are taken in turn, from columns to the literals that adapt most freely. Each either
//! takes the type that has been found so far, or widens it. So comparing a column with a literal casts
//! the literal where it can, and leaves the column as it is stored.

use arrow_schema::DataType;

use super::{Expr, Op};
use crate::function::{Function, typing};
use crate::{Error, Result, Scalar, Value, types};

/// What expressions are brought to one type for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// One of them is the result.
    Choice,
    /// They are compared by order. A literal takes any type that holds it exactly.
    Order,
    /// As for `Order`; and a string is read as the type that it is compared with.
    Equality,
}

impl Expr {
    /// `CAST(self AS to)`. A literal is converted at once if it can be, and a parameter that has
    /// no type yet takes this one.
    pub fn cast(mut self, to: &DataType) -> Result<Self> {
        let to = types::normalize(to);
        if self.data_type == to {
            return Ok(self);
        }
        types::can_cast(&self.data_type, &to)?;
        if self.data_type.is_null() && matches!(self.op, Op::Parameter(_)) {
            self.data_type = to;
            return Ok(self);
        }
        Ok(match self.as_literal().and_then(|literal| literal.cast(&to).ok()) {
            Some(literal) => Self::literal(literal),
            None => Self { op: Op::Cast, args: vec![self], data_type: to },
        })
    }

    /// `TRY_CAST(self AS to)`, which is NULL where a cast would fail.
    pub fn try_cast(self, to: &DataType) -> Result<Self> {
        let target = Self::literal(Scalar::null(to.clone()));
        types::can_cast(&self.data_type, &target.data_type)?;
        Self::call(Function::of(&typing::TRY_CAST), vec![self, target])
    }

    /// Whether it is a literal that takes the type of the values around it: a string, or an array
    /// of nothing but NULL.
    pub fn is_untyped(&self) -> bool {
        self.as_argument().is_untyped()
    }

    /// The expression as a condition.
    pub(super) fn into_condition(self) -> Result<Self> {
        if types::can_cast(&self.data_type, &DataType::Boolean).is_err() {
            let found = types::name(&self.data_type);
            let message = format!("a condition must be BOOLEAN, not {found}");
            return Err(Error::bind(message));
        }
        self.cast(&DataType::Boolean)
    }

    /// Whether this can take the type `other` and leave it as it is.
    fn adapts_to(&self, other: &DataType, purpose: Purpose) -> bool {
        let is_text = self.data_type == DataType::Utf8View;
        match self.as_literal() {
            _ if other.is_null() => false,
            Some(_) if is_text => true,
            Some(_) if self.as_argument().is_untyped() => types::element_type(other).is_some(),
            None => is_text && purpose == Purpose::Equality,
            Some(_) if purpose == Purpose::Choice => {
                self.as_argument().is_integer_literal_within(other)
            }
            Some(literal) => {
                types::common_type(&self.data_type, other).is_ok()
                    && literal.cast_exact(other).is_some()
                    && !rounds_to(other, literal)
            }
        }
    }
}

/// Whether several values of the exact type `other` may equal a float `literal`, once they are cast
/// to its type. Only one of them equals the literal cast to theirs.
fn rounds_to(other: &DataType, literal: &Scalar) -> bool {
    let Value::Float(float) = literal.value() else { return false };
    let is_single = literal.data_type() == &DataType::Float32;
    let digits = if is_single { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    !other.is_floating() && (!other.is_integer() || float.abs() >= (1_u64 << digits) as f64)
}

/// Casts all of `exprs` to one type, and gives that type.
pub(super) fn unify(exprs: Vec<Expr>, purpose: Purpose) -> Result<(Vec<Expr>, DataType)> {
    let exprs: Vec<_> = exprs.into_iter().map(Expr::fold_if_constant).collect();
    // The less an expression can adapt, the earlier it has its say.
    let rank = |expr: &&Expr| {
        (
            expr.data_type == DataType::Utf8View || expr.is_untyped(),
            expr.as_literal().is_some(),
            expr.as_argument().is_integer_literal_within(&DataType::Int64),
        )
    };
    let mut ranked: Vec<_> = exprs.iter().collect();
    ranked.sort_by_key(rank);
    let mut common = DataType::Null;
    for expr in ranked {
        if expr.data_type != common && !expr.adapts_to(&common, purpose) {
            common = types::common_type(&common, &expr.data_type)?;
        }
    }
    let exprs = exprs.into_iter().map(|expr| expr.cast(&common));
    Ok((exprs.collect::<Result<_>>()?, common))
}
