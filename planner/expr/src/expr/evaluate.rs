//! The general evaluator, on Arrow arrays.

use std::sync::Arc;

use arrow_arith::{boolean, numeric};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::{filter::filter, interleave::interleave, take::take};
use itertools::Itertools;

use super::{Arithmetic, Expr, Op, compare};
use crate::function::Operand;
use crate::types::{self, exact, format};
use crate::{ColumnId, Error, ErrorKind, Result};

impl Expr {
    /// Computes the whole expression for `rows` rows, which `columns` gives.
    ///
    /// An argument of `CASE`, `coalesce`, `AND` or `OR` that can fail sees only the rows that
    /// reach it.
    pub fn evaluate(
        &self,
        columns: &dyn Fn(ColumnId) -> Result<ArrayRef>,
        rows: usize,
    ) -> Result<Operand> {
        let args = match self.op {
            Op::Column(id) => return Ok(Operand::Array(columns(id)?)),
            Op::In => {
                return self.evaluate_in(|index| self.args[index].evaluate(columns, rows), rows);
            }
            Op::Case | Op::Coalesce | Op::And | Op::Or if self.can_fail() => {
                self.evaluate_reached(columns, rows)?
            }
            _ => self.args.iter().map(|arg| arg.evaluate(columns, rows)).try_collect()?,
        };
        self.apply(&args, rows)
    }

    /// Computes this node alone, from the values of its arguments.
    pub fn apply(&self, args: &[Operand], rows: usize) -> Result<Operand> {
        let is_volatile = matches!(&self.op, Op::Call(function) if !function.is_deterministic());
        match &self.op {
            Op::Literal(literal) => Ok(Operand::Constant(literal.to_array())),
            Op::Mapped => Ok(args[0].clone()),
            Op::In => self.evaluate_in(|index| Ok(args[index].clone()), rows),
            _ if rows == 0 => Ok(Operand::Array(new_empty_array(&self.data_type))),
            _ if !is_volatile && args.iter().all(Operand::is_constant) => {
                Ok(Operand::Constant(self.compute(args, 1)?))
            }
            _ => Ok(Operand::Array(self.compute(args, rows)?)),
        }
    }

    fn compute(&self, args: &[Operand], rows: usize) -> Result<ArrayRef> {
        Ok(match &self.op {
            Op::Compare(comparison) => {
                Arc::new(compare::compare(*comparison, &args[0], &args[1], rows)?)
            }
            Op::InSet(set) => Arc::new(set.test(args[0].values())?),
            Op::IsNull => Arc::new(boolean::is_null(args[0].values())?),
            Op::Not => Arc::new(boolean::not(args[0].values().as_boolean())?),
            Op::And | Op::Or => {
                let join =
                    if self.op == Op::And { boolean::and_kleene } else { boolean::or_kleene };
                let mut result = args[0].to_array(rows)?;
                for term in &args[1..] {
                    result =
                        Arc::new(join(result.as_boolean(), term.to_array(rows)?.as_boolean())?);
                }
                result
            }
            Op::Case => {
                let branches = args.iter().tuples();
                let branches = branches.map(|(when, then)| (rows_where(when, true, rows), then));
                choose(branches, &args[args.len() - 1], rows)?
            }
            Op::Coalesce => {
                let (leading, last) = args.split_at(args.len() - 1);
                choose(leading.iter().map(|arg| (valid_rows(arg, rows), arg)), &last[0], rows)?
            }
            Op::Arithmetic(arithmetic) => self.compute_arithmetic(*arithmetic, args, rows)?,
            Op::Cast => types::cast(args[0].values(), &self.data_type)?,
            Op::Call(function) => {
                let results = function.call(args, rows)?;
                function.check_results(&results, rows, &self.data_type)?;
                results
            }
            _ => {
                let text = self.display(&|id| format!("column {}", id.0));
                return Err(Error::new(ErrorKind::Bind, format!("{text} has no value")));
            }
        })
    }

    fn compute_arithmetic(
        &self,
        arithmetic: Arithmetic,
        args: &[Operand],
        rows: usize,
    ) -> Result<ArrayRef> {
        if types::is_float(&self.data_type) {
            let kernel = match arithmetic {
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
            let result = types::name(&self.data_type);
            Error::new(ErrorKind::Value, format!("{left} {arithmetic} {right} overflows {result}"))
        };
        let compute = |row| arithmetic.checked(left(row), right(row));
        exact::try_array(&self.data_type, rows, Operand::nulls(args, rows), compute, overflow)
    }

    /// Reads the list's literals where they are: a long list is too dear to turn into operands.
    fn evaluate_in(&self, arg: impl Fn(usize) -> Result<Operand>, rows: usize) -> Result<Operand> {
        let (mut literals, mut others) = (Vec::new(), Vec::new());
        for (index, candidate) in self.args.iter().enumerate().skip(1) {
            match candidate.as_literal() {
                Some(literal) => literals.push(literal),
                None => others.push(arg(index)?),
            }
        }
        let value = match arg(0)? {
            value if others.iter().all(Operand::is_constant) => value,
            value => Operand::Array(value.into_array(rows)?),
        };
        value.map(|value| Ok(Arc::new(compare::in_list(value, &literals, &others)?)))
    }

    /// Evaluates the arguments in order, each at least for the rows that are still undecided.
    fn evaluate_reached(
        &self,
        columns: &dyn Fn(ColumnId) -> Result<ArrayRef>,
        rows: usize,
    ) -> Result<Vec<Operand>> {
        let mut undecided = BooleanBuffer::new_set(rows);
        let mut chosen = None;
        let mut values = Vec::with_capacity(self.args.len());
        for (index, arg) in self.args.iter().enumerate() {
            let value = arg.evaluate_where(columns, chosen.as_ref().unwrap_or(&undecided))?;
            let is_condition = index % 2 == 0 && index + 1 < self.args.len();
            let decided = match self.op {
                Op::And => Some(rows_where(&value, false, rows)),
                Op::Or => Some(rows_where(&value, true, rows)),
                Op::Coalesce => Some(valid_rows(&value, rows)),
                _ => is_condition.then(|| rows_where(&value, true, rows)),
            };
            chosen = decided.as_ref().filter(|_| self.op == Op::Case).map(|hit| hit & &undecided);
            if let Some(decided) = decided {
                undecided = &undecided & &!&decided;
            }
            values.push(value);
        }
        Ok(values)
    }

    /// Evaluates for all rows, but raises no error for those that are not `wanted`.
    fn evaluate_where(
        &self,
        columns: &dyn Fn(ColumnId) -> Result<ArrayRef>,
        wanted: &BooleanBuffer,
    ) -> Result<Operand> {
        let count = wanted.count_set_bits();
        if count == wanted.len() || !self.can_fail() {
            return self.evaluate(columns, wanted.len());
        }
        let mask = BooleanArray::new(wanted.clone(), None);
        let values = match self.evaluate(&|id| Ok(filter(&columns(id)?, &mask)?), count)? {
            Operand::Array(values) => values,
            constant => return Ok(constant),
        };
        let mut positions = vec![0; wanted.len()];
        for (row, position) in wanted.set_indices().zip(0..) {
            positions[row] = position;
        }
        let positions = UInt32Array::new(positions.into(), Some(NullBuffer::new(wanted.clone())));
        Ok(Operand::Array(take(&values, &positions, None)?))
    }
}

fn valid_rows(operand: &Operand, rows: usize) -> BooleanBuffer {
    let nulls = Operand::nulls(std::slice::from_ref(operand), rows);
    nulls.map_or_else(|| BooleanBuffer::new_set(rows), NullBuffer::into_inner)
}

/// The rows in which a condition is `truth`, and so not NULL.
fn rows_where(condition: &Operand, truth: bool, rows: usize) -> BooleanBuffer {
    let (values, valid) = (condition.values().as_boolean().values(), valid_rows(condition, rows));
    match condition {
        Operand::Constant(_) if values.value(0) == truth => valid,
        Operand::Constant(_) => BooleanBuffer::new_unset(rows),
        Operand::Array(_) if truth => values & &valid,
        Operand::Array(_) => &!values & &valid,
    }
}

/// For each row, the value of the first branch that has that row, or else of `otherwise`.
fn choose<'a>(
    branches: impl Iterator<Item = (BooleanBuffer, &'a Operand)>,
    otherwise: &'a Operand,
    rows: usize,
) -> Result<ArrayRef> {
    let mut sources: Vec<&dyn Array> = vec![otherwise.values()];
    let mut picks = (0..rows).map(|row| (0, otherwise.index(row))).collect_vec();
    let mut undecided = BooleanBuffer::new_set(rows);
    for (holds, value) in branches {
        for row in (&holds & &undecided).set_indices() {
            picks[row] = (sources.len(), value.index(row));
        }
        sources.push(value.values());
        undecided = &undecided & &!&holds;
    }
    Ok(interleave(&sources, &picks)?)
}
