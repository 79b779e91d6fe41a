//! One node of an expression, computed from the values of its arguments.
//!
//! The rows are halved until each part has few enough bytes to take a short time, and the budget is
//! checked between parts. So a body whose time is in proportion to its arguments need check nothing.

use std::ops::Range;
use std::sync::Arc;

use arrow_arith::{boolean, numeric};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, new_null_array};
use itertools::Itertools;

use super::failures::Cause;
use super::{Budget, Failures, OnError, compare, conditional};
use crate::call::Call;
use crate::expr::{Arithmetic, Expr, Op};
use crate::function::{Function, Operand};
use crate::types::{self, format};
use crate::{Error, ErrorKind, Result};

/// The slowest bodies that do not check the budget themselves take tens of milliseconds for this.
/// An ordinary batch has fewer bytes, and stays whole.
const PART_BYTES: usize = 2 << 20;

pub(super) struct Node<'a> {
    pub expr: &'a Expr,
    pub on_error: OnError,
    pub budget: &'a dyn Budget,
    pub failures: &'a mut Failures,
}

impl Node<'_> {
    /// The arguments whose values a node needs, with their positions. The literals of an `IN` list
    /// are read where they are: a long list is too dear to turn into operands.
    pub fn operands(expr: &Expr) -> impl Iterator<Item = (usize, &Expr)> {
        let is_listed =
            |at: usize, arg: &Expr| expr.op == Op::In && at > 0 && arg.as_literal().is_some();
        expr.args.iter().enumerate().filter(move |(at, arg)| !is_listed(*at, arg))
    }

    /// The results for these of the evaluation's rows, which are all that `args` have.
    pub fn run(&mut self, args: &[Operand], rows: Range<usize>) -> Result<ArrayRef> {
        self.budget.check()?;
        let bytes = args.iter().map(|arg| arg.bytes(rows.len())).fold(0, usize::saturating_add);
        if bytes <= PART_BYTES || rows.len() == 1 {
            // Elements are copied, and listed on the way.
            if self.expr.data_type.is_nested() {
                self.budget.reserve(bytes.saturating_mul(2))?;
            }
            let results = match &self.expr.op {
                Op::Call(host) if !host.is_builtin() => self.ask_host(host, args, &rows)?,
                _ => Some(self.compute(args, &rows)?),
            };
            if let Some(results) = results {
                return Ok(results);
            }
        }
        let mut half = |own: Range<usize>| {
            let args = args.iter().map(|arg| arg.slice(own.clone())).collect_vec();
            self.run(&args, rows.start + own.start..rows.start + own.end)
        };
        let middle = rows.len() / 2;
        Ok(types::concat(&[half(0..middle)?, half(middle..rows.len())?])?)
    }

    /// Gives nothing if some of the rows fail, and it takes fewer to tell which.
    fn ask_host(
        &mut self,
        function: &Function,
        args: &[Operand],
        rows: &Range<usize>,
    ) -> Result<Option<ArrayRef>> {
        let cause = match function.checked_call(args, rows.len(), &self.expr.data_type) {
            // A host cannot be asked beforehand how much it will make.
            Ok(results) => {
                return self.budget.reserve(types::bytes_of(&results)).map(|()| Some(results));
            }
            Err(error) if self.on_error == OnError::Raise => return Err(error),
            Err(_) if rows.len() > 1 => return Ok(None),
            Err(error) => Cause::Host(error),
        };
        self.failures.push(vec![rows.start], cause);
        Ok(Some(new_null_array(&self.expr.data_type, 1)))
    }

    fn compute(&mut self, args: &[Operand], rows: &Range<usize>) -> Result<ArrayRef> {
        let call =
            Call::new(args, rows.len(), &self.expr.data_type).within(self.budget, self.on_error);
        let results = body(self.expr, &call)?;
        let failed = call.finish()?;
        if failed.is_empty() {
            return Ok(results);
        }
        let cause = match self.on_error {
            OnError::Collect => Cause::of(self.expr, args, &failed, self.budget)?,
            _ => Cause::Ignored,
        };
        let mut own = Failures::default();
        own.push(failed, cause);
        let results = own.hide(Operand::Array(results), rows.len())?;
        self.failures.extend(own, |row| rows.start + row);
        results.into_array(rows.len())
    }
}

fn body(expr: &Expr, call: &Call) -> Result<ArrayRef> {
    let (args, rows) = (call.args, call.rows);
    Ok(match &expr.op {
        Op::Compare(comparison) => {
            Arc::new(compare::compare(*comparison, &args[0], &args[1], call)?)
        }
        Op::In => {
            let literals = expr.args[1..].iter().filter_map(Expr::as_literal).collect_vec();
            Arc::new(compare::in_list(call, &literals)?)
        }
        Op::InSet(set) => Arc::new(set.test(args[0].values())?),
        Op::IsNull => Arc::new(boolean::is_null(args[0].values())?),
        Op::Not => Arc::new(boolean::not(args[0].values().as_boolean())?),
        Op::And | Op::Or => {
            let join = if expr.op == Op::And { boolean::and_kleene } else { boolean::or_kleene };
            let mut result = args[0].to_array(rows)?;
            for term in &args[1..] {
                result = Arc::new(join(result.as_boolean(), term.to_array(rows)?.as_boolean())?);
            }
            result
        }
        Op::Case => conditional::case(args, rows)?,
        Op::Coalesce => conditional::coalesce(args, rows)?,
        Op::Arithmetic(operator) => arithmetic(*operator, call)?,
        Op::Cast => types::cast_argument(call)?,
        Op::Call(function) => function.run(call)?,
        _ => {
            let text = expr.display(&|id| format!("column {}", id.0));
            return Err(Error::bind(format!("{text} has no value")));
        }
    })
}

fn arithmetic(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    let args = call.args;
    if types::is_float(call.result) {
        let kernel = match operator {
            Arithmetic::Add => numeric::add,
            Arithmetic::Subtract => numeric::sub,
            Arithmetic::Multiply => numeric::mul,
        };
        return Ok(kernel(&args[0], &args[1])?);
    }
    let (left, right) = (args[0].exact()?, args[1].exact()?);
    let overflow = |row| {
        let left = format::integer_like(left(row), args[0].data_type());
        let right = format::integer_like(right(row), args[1].data_type());
        let result = types::name(call.result);
        Error::new(ErrorKind::Value, format!("{left} {operator} {right} overflows {result}"))
    };
    call.exact_values_or(|row| operator.checked(left(row), right(row)), overflow)
}
