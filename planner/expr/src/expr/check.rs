//! Whether an expression is one that the constructors could have made. Its fields are public, and
//! evaluation relies on these rules.

use arrow_schema::DataType;
use itertools::Itertools;

use super::{Arithmetic, Expr, Op};
use crate::function::Signature;
use crate::{Error, ErrorKind, Result, limits, types};

impl Expr {
    /// Checks every node of an expression in a plan, and its depth.
    pub fn check(&self) -> Result<()> {
        self.check_at(1)
    }

    fn check_at(&self, depth: usize) -> Result<()> {
        limits::NESTING.check_planned(depth)?;
        // A node's rule may rely on its arguments' types being sound.
        for arg in &self.args {
            arg.check_at(depth + 1)?;
        }
        self.check_node()
    }

    /// Checks that this node, alone, has the arguments and the type that its operation needs.
    pub fn check_node(&self) -> Result<()> {
        types::check(&self.data_type)?;
        if self.is_well_typed() {
            return Ok(());
        }
        let operation = match &self.op {
            Op::Call(function) => function.name().to_owned(),
            Op::InSet(_) => "InSet".to_owned(),
            other => format!("{other:?}"),
        };
        let arguments = self.args.iter().map(|arg| types::name(&arg.data_type)).join(", ");
        let result = types::name(&self.data_type);
        let message = format!("invalid plan: {operation} cannot make {result} of ({arguments})");
        Err(Error::new(ErrorKind::InvalidPlan, message))
    }

    fn is_well_typed(&self) -> bool {
        let given = || self.args.iter().map(|arg| &arg.data_type);
        let is_result = |arg: &Self| arg.data_type == self.data_type;
        let is_boolean = |expr: &Self| expr.data_type == DataType::Boolean;
        let decimal_scale = |expr: &Self| {
            types::exact_scale(&expr.data_type).filter(|_| !expr.data_type.is_integer())
        };
        match (&self.op, &self.args[..]) {
            (Op::Column(_), []) => true,
            (Op::Parameter(index), []) => *index < limits::PARAMETERS.get(),
            (Op::Literal(literal), []) => *literal.data_type() == self.data_type,
            (Op::Compare(_), [first, _]) | (Op::In, [first, _, ..]) => {
                is_boolean(self) && types::is_comparable(&first.data_type) && given().all_equal()
            }
            (Op::InSet(set), [value]) => {
                is_boolean(self)
                    && set.literals().iter().all(|it| *it.data_type() == value.data_type)
            }
            (Op::IsNull, [_]) => is_boolean(self),
            (Op::Not | Op::Early, [_]) | (Op::And | Op::Or, [_, ..]) => {
                is_boolean(self) && self.args.iter().all(is_boolean)
            }
            (Op::Case, [branches @ .., otherwise]) => {
                let is_branch = |pair: &[Self]| matches!(pair, [when, then] if is_boolean(when) && is_result(then));
                is_result(otherwise) && branches.chunks(2).all(is_branch)
            }
            (Op::Coalesce, [_, ..]) | (Op::Mapped | Op::Try, [_]) => {
                self.args.iter().all(is_result)
            }
            (Op::Arithmetic(arithmetic), [a, b]) if decimal_scale(self).is_some() => {
                decimal_scale(a).zip(decimal_scale(b)).is_some_and(|(a, b)| match arithmetic {
                    Arithmetic::Multiply => Some(a + b) == decimal_scale(self),
                    _ => a == b && Some(a) == decimal_scale(self),
                })
            }
            (Op::Arithmetic(_), [_, _]) => {
                types::is_number(&self.data_type) && self.args.iter().all(is_result)
            }
            (Op::Cast, [arg]) => types::can_cast(&arg.data_type, &self.data_type).is_ok(),
            // It is checked again once it has been looked up.
            (Op::Call(function), _) if !function.is_resolved() => true,
            (Op::Call(function), _) => function.signature(&self.arguments()).is_ok_and(
                |Signature { parameters, result }| {
                    given().cloned().eq(parameters.iter().map(types::normalize))
                        && types::normalize(&result) == self.data_type
                },
            ),
            _ => false,
        }
    }
}
