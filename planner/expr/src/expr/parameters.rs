//! Puts values in the place of parameters.

use itertools::Itertools;

use super::{Expr, Op};
use crate::{Error, Result, Scalar, types};

impl Expr {
    /// Replaces each parameter by its value, and then folds.
    ///
    /// A value is cast to its parameter's type. But a number that is compared is never rounded:
    /// `n < $1` with an integer `n` and the value 1.5 means `n < 1.5`.
    pub fn with_parameters(&self, parameters: &[Scalar]) -> Result<Self> {
        Ok(self.substitute(parameters)?.fold())
    }

    fn substitute(&self, parameters: &[Scalar]) -> Result<Self> {
        if let Op::Parameter(index) = self.op {
            let missing = || Error::bind(format!("parameter ${} has no value", index + 1));
            let value = parameters.get(index).ok_or_else(missing)?;
            return Ok(Self::literal(value.cast(&self.data_type)?));
        }
        let is_comparison = matches!(self.op, Op::Compare(_) | Op::In);
        let args = self.args.iter().map(|arg| match arg.inexact_value(parameters) {
            Some(value) if is_comparison => Ok(Self::literal(value.clone())),
            _ => arg.substitute(parameters),
        });
        let mut args: Vec<_> = args.try_collect()?;
        let is_mixed = is_comparison && !args.iter().map(|arg| &arg.data_type).all_equal();
        match self.op {
            Op::Compare(comparison) if is_mixed => {
                Self::compare(comparison, args.remove(0), args.remove(0))
            }
            Op::In if is_mixed => Self::in_list(args.remove(0), args),
            _ => Ok(Self { op: self.op.clone(), args, data_type: self.data_type.clone() }),
        }
    }

    /// This parameter's value, if its type would round it or cannot hold it, and a wider one can.
    fn inexact_value<'a>(&self, parameters: &'a [Scalar]) -> Option<&'a Scalar> {
        let Op::Parameter(index) = self.op else { return None };
        parameters.get(index).filter(|value| {
            value.cast_exact(&self.data_type).is_none()
                && types::common_type(value.data_type(), &self.data_type).is_ok()
        })
    }
}
