//! `CASE`, `coalesce`, `AND` and `OR`, whose later arguments are needed for only some rows.
//!
//! This is short-circuit evaluation for whole arrays. A mask holds the rows that are still undecided.
//! An argument that can fail is computed on just those, by filtering its columns and spreading its
//! results back, so that a guard protects what follows it. One that cannot fail is computed for all
//! rows, which spares those copies.

use std::mem::{replace, take};

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use arrow_select::{filter::filter, interleave::interleave};
use itertools::Itertools;

use super::{Columns, Evaluation};
use crate::expr::{Expr, Op};
use crate::function::Operand;
use crate::{Result, types};

impl Evaluation<'_> {
    /// Evaluates the arguments in order, each at least for the rows that are still undecided.
    pub(super) fn reached_arguments(
        &mut self,
        expr: &Expr,
        columns: Columns,
        rows: usize,
    ) -> Result<Vec<Operand>> {
        let mut undecided = BooleanBuffer::new_set(rows);
        let mut chosen = None;
        let mut values = Vec::with_capacity(expr.args.len());
        for (index, arg) in expr.args.iter().enumerate() {
            let value = self.tree_where(arg, columns, chosen.as_ref().unwrap_or(&undecided))?;
            let is_condition = index % 2 == 0 && index + 1 < expr.args.len();
            let decided = match expr.op {
                Op::And => Some(rows_where(&value, false, rows)),
                Op::Or => Some(rows_where(&value, true, rows)),
                Op::Coalesce => Some(valid_rows(&value, rows)),
                _ => is_condition.then(|| rows_where(&value, true, rows)),
            };
            // The NULL of a row that has failed must not take it on to later arguments.
            if !self.failures.is_empty() {
                undecided &= &!&self.failures.mask(rows);
            }
            chosen = decided.as_ref().filter(|_| expr.op == Op::Case).map(|hit| hit & &undecided);
            if let Some(decided) = decided {
                undecided = &undecided & &!&decided;
            }
            values.push(value);
        }
        Ok(values)
    }

    /// A value for every row, but only those that are `wanted` can fail.
    fn tree_where(
        &mut self,
        expr: &Expr,
        columns: Columns,
        wanted: &BooleanBuffer,
    ) -> Result<Operand> {
        let count = wanted.count_set_bits();
        if count == wanted.len() || !expr.can_fail() {
            return self.tree(expr, columns, wanted.len());
        }
        let (mask, earlier) = (BooleanArray::new(wanted.clone(), None), take(&mut self.failures));
        let values = self.tree(expr, &|id| Ok(filter(&columns(id)?, &mask)?), count);
        let own = replace(&mut self.failures, earlier);
        if !own.is_empty() {
            let places = wanted.set_indices().collect_vec();
            self.failures.extend(own, |row| places[row]);
        }
        spread(values?, wanted)
    }
}

/// Puts the values in the `wanted` rows.
fn spread(values: Operand, wanted: &BooleanBuffer) -> Result<Operand> {
    let Operand::Array(values) = values else { return Ok(values) };
    let mut positions = vec![0; wanted.len()];
    for (row, position) in wanted.set_indices().zip(0..) {
        positions[row] = position;
    }
    let positions = UInt32Array::new(positions.into(), Some(NullBuffer::new(wanted.clone())));
    Ok(Operand::Array(types::take(&values, &positions)?))
}

pub(crate) fn case(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let branches = args.iter().tuples().map(|(when, then)| (rows_where(when, true, rows), then));
    choose(branches, &args[args.len() - 1], rows)
}

pub(super) fn coalesce(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (leading, last) = args.split_at(args.len() - 1);
    choose(leading.iter().map(|arg| (valid_rows(arg, rows), arg)), &last[0], rows)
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
    if *otherwise.data_type() == DataType::Float64 {
        return Ok(choose_doubles(branches, otherwise, rows));
    }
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

/// The same with no list of picks, which would take several times as long as the choice itself.
fn choose_doubles<'a>(
    branches: impl Iterator<Item = (BooleanBuffer, &'a Operand)>,
    otherwise: &'a Operand,
    rows: usize,
) -> ArrayRef {
    let doubles = |value: &'a Operand| value.values().as_primitive::<Float64Type>().values();
    let mut values = match otherwise {
        Operand::Constant(_) => vec![doubles(otherwise)[0]; rows],
        Operand::Array(_) => doubles(otherwise).to_vec(),
    };
    let (mut undecided, mut valid) = (BooleanBuffer::new_set(rows), BooleanBuffer::new_unset(rows));
    for (holds, value) in branches {
        let (taken, own) = (&holds & &undecided, doubles(value));
        taken.set_indices().for_each(|row| values[row] = own[value.index(row)]);
        valid |= &(&taken & &valid_rows(value, rows));
        undecided &= &!&holds;
    }
    valid |= &(&undecided & &valid_rows(otherwise, rows));
    let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
    Arc::new(Float64Array::new(values.into(), nulls))
}
