//! The general evaluator, on Arrow arrays.
//!
//! A built-in function, a cast or an arithmetic operator says which of its rows fail, and the caller
//! chooses [what becomes of those](OnError). A row of an expression fails if any node that it reaches
//! does. A host's function can only fail for all of its rows, so its rows are halved until those at
//! fault stand alone.
//!
//! Memory is asked of a [`Budget`] before it is taken, and no long loop runs without a look at it.

mod budget;
pub(crate) mod compare;
pub(crate) mod conditional;
mod failures;
mod node;

use std::sync::Arc;

use arrow_arith::boolean::or_kleene;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, new_empty_array};
use itertools::Itertools;

use self::budget::OfConstants;
pub use self::budget::{Allowance, Budget, Unlimited};
pub use self::failures::Failures;
use self::node::Node;
use crate::expr::{Expr, Op};
use crate::function::Operand;
use crate::{ColumnId, Result};

/// What becomes of a row that fails. Whatever the [`Budget`] refuses fails the whole evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The first one fails the evaluation.
    Raise,
    /// It gives NULL, and is among the [`Failures`], which can say why it failed.
    Collect,
    /// It gives NULL, and nothing is kept to say why.
    Ignore,
}

/// Gives a column's values.
pub type Columns<'a> = &'a dyn Fn(ColumnId) -> Result<ArrayRef>;

/// Evaluates [checked](Expr::check) expressions on one set of rows. A row that has failed in one of
/// them gives NULL in all later ones.
pub struct Evaluation<'a> {
    on_error: OnError,
    budget: &'a dyn Budget,
    failures: Failures,
}

impl<'a> Evaluation<'a> {
    /// An evaluation in which no row has failed yet.
    pub fn new(on_error: OnError, budget: &'a dyn Budget) -> Self {
        Self { on_error, budget, failures: Failures::default() }
    }

    /// Computes the whole expression for `rows` rows.
    ///
    /// An argument of `CASE`, `coalesce`, `AND` or `OR` that can fail sees only the rows that
    /// reach it.
    pub fn evaluate(&mut self, expr: &Expr, columns: Columns, rows: usize) -> Result<Operand> {
        let values = self.tree(expr, columns, rows)?;
        self.failures.hide(values, rows)
    }

    /// Computes the expression's top node alone, from the values of its arguments.
    pub fn apply(&mut self, expr: &Expr, args: &[Operand], rows: usize) -> Result<Operand> {
        let values = match expr.op {
            Op::In => {
                let args = Node::operands(expr).map(|(position, _)| args[position].clone());
                self.node(expr, &args.collect_vec(), rows)
            }
            _ => self.node(expr, args, rows),
        };
        self.failures.hide(values?, rows)
    }

    /// The rows that have failed.
    pub fn into_failures(self) -> Failures {
        self.failures
    }

    fn tree(&mut self, expr: &Expr, columns: Columns, rows: usize) -> Result<Operand> {
        let mut args = Vec::new();
        match expr.op {
            Op::Column(id) => return Ok(Operand::Array(columns(id)?)),
            Op::Try | Op::Early => return self.attempt(expr, columns, rows),
            Op::Case | Op::Coalesce | Op::And | Op::Or if expr.can_fail() => {
                args = self.reached_arguments(expr, columns, rows)?;
            }
            _ => {
                for (_, arg) in Node::operands(expr) {
                    args.push(self.tree(arg, columns, rows)?);
                }
            }
        }
        self.node(expr, &args, rows)
    }

    /// Computes an argument whose failures go no further.
    fn attempt(&self, expr: &Expr, columns: Columns, rows: usize) -> Result<Operand> {
        let mut own = Self::new(OnError::Ignore, self.budget);
        let values = own.evaluate(&expr.args[0], columns, rows)?;
        if expr.op == Op::Try || own.failures.is_empty() {
            return Ok(values);
        }
        let failed = BooleanArray::from(own.failures.mask(rows));
        Ok(Operand::Array(Arc::new(or_kleene(values.into_array(rows)?.as_boolean(), &failed)?)))
    }

    fn node(&mut self, expr: &Expr, args: &[Operand], rows: usize) -> Result<Operand> {
        let is_volatile = matches!(&expr.op, Op::Call(function) if !function.is_deterministic());
        let Self { on_error, budget, .. } = *self;
        Ok(match &expr.op {
            Op::Literal(literal) => {
                literal.value().as_str().map_or(Ok(()), |it| budget.reserve_fixed(it.len()))?;
                Operand::Constant(literal.to_array())
            }
            Op::Mapped | Op::Try | Op::Early => args[0].clone(),
            _ if rows == 0 => Operand::Array(new_empty_array(&expr.data_type)),
            _ if is_volatile || !args.iter().all(Operand::is_constant) => {
                let mut node = Node { expr, on_error, budget, failures: &mut self.failures };
                Operand::Array(node.run(args, 0..rows)?)
            }
            _ => {
                let (budget, mut own) = (&OfConstants(budget), Failures::default());
                let value = Node { expr, on_error, budget, failures: &mut own }.run(args, 0..1)?;
                self.failures.repeat(own, rows);
                Operand::Constant(value)
            }
        })
    }
}
