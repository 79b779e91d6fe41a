//! The rows that have failed, and what it takes to say why.
//!
//! Few errors are ever read, so none is worded when its row fails. The node's arguments in the failing
//! rows are kept. To word an error, that one node sees that one row again, and raises it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use itertools::Itertools;

use super::{Budget, Evaluation, OnError};
use crate::expr::Expr;
use crate::function::Operand;
use crate::{Error, ErrorKind, Result, types};

/// The rows of an [`Evaluation`] that have failed.
#[derive(Clone, Debug, Default)]
pub struct Failures {
    /// In the order of evaluation, so a row's first cause is the one that it would have raised.
    groups: Vec<(Vec<usize>, Cause)>,
}

/// Why some rows failed.
#[derive(Clone, Debug)]
pub(super) enum Cause {
    /// A node without the tree below it, and its arguments in just those rows.
    Node(Expr, Vec<Operand>),
    /// A host's function said so.
    Host(Error),
    Ignored,
}

impl Cause {
    /// Strings are copied, so that a few rows do not keep all others alive.
    pub fn of(expr: &Expr, args: &[Operand], rows: &[usize], budget: &dyn Budget) -> Result<Self> {
        let rows = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
        let copy = |array: &ArrayRef| {
            let taken = types::take(array, &rows)?;
            budget.reserve(types::bytes_of(&taken))?;
            Ok(taken.as_string_view_opt().map(|texts| Arc::new(texts.gc()) as _).unwrap_or(taken))
        };
        let kept = args.iter().map(|arg| match arg {
            Operand::Array(array) => copy(array).map(Operand::Array),
            constant => Ok(constant.clone()),
        });
        let node = Expr::from_parts(expr.op.clone(), Vec::new(), expr.data_type.clone());
        Ok(Self::Node(node, kept.collect::<Result<_>>()?))
    }
}

impl Failures {
    /// Whether no row has failed.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Which of the evaluation's `rows` rows have failed.
    pub fn mask(&self, rows: usize) -> BooleanBuffer {
        let mut mask = BooleanBufferBuilder::new(rows);
        mask.append_n(rows, false);
        self.groups.iter().flat_map(|(rows, _)| rows).for_each(|row| mask.set_bit(*row, true));
        mask.finish()
    }

    /// The error that this row alone would have raised, if it has failed.
    pub fn error(&self, row: usize, budget: &dyn Budget) -> Option<Error> {
        let mut groups = self.groups.iter();
        let raised = match groups
            .find_map(|(rows, it)| Some((rows.binary_search(&row).ok()?, it)))?
        {
            (position, Cause::Node(node, args)) => {
                let args = args.iter().map(|arg| arg.slice(position..position + 1)).collect_vec();
                Evaluation::new(OnError::Raise, budget).apply(node, &args, 1).err()
            }
            (_, Cause::Host(error)) => Some(error.clone()),
            (_, Cause::Ignored) => None,
        };
        Some(raised.unwrap_or_else(|| Error::new(ErrorKind::Value, "a value cannot be computed")))
    }

    /// Adds the failures of an evaluation of some of the rows. `place` says which row each of those
    /// is, and keeps their order.
    pub fn extend(&mut self, mut part: Self, place: impl Fn(usize) -> usize) {
        part.groups.iter_mut().flat_map(|(rows, _)| rows).for_each(|row| *row = place(*row));
        self.groups.append(&mut part.groups);
    }

    /// About how much memory this holds.
    pub fn bytes(&self) -> usize {
        let bytes = |group: &(Vec<usize>, Cause)| {
            let args = if let Cause::Node(_, args) = &group.1 { &args[..] } else { &[] };
            let args: usize = args.iter().map(|arg| types::bytes_of(arg.values())).sum();
            size_of_val(group) + size_of_val(&group.0[..]) + args
        };
        self.groups.iter().map(bytes).sum()
    }

    /// `rows` ascend.
    pub(super) fn push(&mut self, rows: Vec<usize>, cause: Cause) {
        self.groups.push((rows, cause));
    }

    /// Adds the failure of a constant, if it had one, to each of `rows` rows.
    pub(super) fn repeat(&mut self, constant: Self, rows: usize) {
        let groups = constant.groups.into_iter();
        self.groups.extend(groups.map(|(_, cause)| ((0..rows).collect(), cause)));
    }

    /// The values, with NULL in the rows that have failed.
    pub(super) fn hide(&self, values: Operand, rows: usize) -> Result<Operand> {
        if self.is_empty() || values.values().logical_null_count() == values.values().len() {
            return Ok(values);
        }
        let positions = (0..rows).map(|row| values.index(row) as u32).collect();
        let positions = UInt32Array::new(positions, Some(NullBuffer::new(!&self.mask(rows))));
        Ok(Operand::Array(types::take(values.values(), &positions)?))
    }
}
