//! Questions about an expression, and the walks over its tree.

use std::collections::BTreeSet;

use arrow_schema::DataType;
use itertools::Itertools;

use super::{Arithmetic, Expr, Op};
use crate::function::Argument;
use crate::types::{self, exact};
use crate::{ColumnId, Scalar, Value};

impl Expr {
    /// The columns that the expression reads.
    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let mut columns = BTreeSet::new();
        self.for_each_column(&mut |id| _ = columns.insert(id));
        columns
    }

    /// Whether `test` holds for every column that the expression reads.
    pub fn reads_only(&self, test: &impl Fn(ColumnId) -> bool) -> bool {
        match self.op {
            Op::Column(id) => test(id),
            _ => self.args.iter().all(|arg| arg.reads_only(test)),
        }
    }

    /// Whether the expression reads no column.
    pub fn is_column_free(&self) -> bool {
        self.reads_only(&|_| false)
    }

    /// The column that the expression reads, if it reads exactly one.
    pub fn only_column(&self) -> Option<ColumnId> {
        let mut last = None;
        self.for_each_column(&mut |id| last = Some(id));
        last.filter(|last| self.reads_only(&|id| id == *last))
    }

    /// The column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    /// The constant, if the expression is nothing more.
    pub fn as_literal(&self) -> Option<&Scalar> {
        if let Op::Literal(literal) = &self.op { Some(literal) } else { None }
    }

    /// That constant without its type.
    pub fn literal_value(&self) -> Option<&Value> {
        self.as_literal().map(Scalar::value)
    }

    /// The parts of `value IN (literals)`, however long the list is. A literal may be NULL.
    pub fn as_literal_list(&self) -> Option<(&Self, Vec<&Scalar>)> {
        let (value, list) = self.args.split_first()?;
        let literals = match &self.op {
            Op::In => list.iter().map(Self::as_literal).collect::<Option<_>>()?,
            Op::InSet(set) => set.literals().iter().collect(),
            _ => return None,
        };
        Some((value, literals))
    }

    pub(super) fn as_argument(&self) -> Argument<'_> {
        Argument { data_type: &self.data_type, literal: self.as_literal() }
    }

    pub(super) fn arguments(&self) -> Vec<Argument<'_>> {
        self.args.iter().map(Self::as_argument).collect()
    }

    /// The operator at the root, or the one that [a call](crate::function::ScalarFunction::as_arithmetic)
    /// there is unless it overflows.
    pub fn as_arithmetic(&self) -> Option<Arithmetic> {
        match &self.op {
            Op::Arithmetic(arithmetic) => Some(*arithmetic),
            Op::Call(function) if self.args.len() == 2 => function.as_arithmetic(),
            _ => None,
        }
    }

    /// Whether some row could make any part of the expression fail.
    pub fn can_fail(&self) -> bool {
        let own = match &self.op {
            Op::Try | Op::Early => return false,
            Op::Cast => types::cast_can_fail(&self.args[0].data_type, &self.data_type),
            Op::Arithmetic(arithmetic) => self.can_overflow(*arithmetic),
            Op::Call(function) => function.can_fail(&self.arguments()),
            _ => false,
        };
        own || self.args.iter().any(Self::can_fail)
    }

    fn can_overflow(&self, arithmetic: Arithmetic) -> bool {
        let Some(range) = exact::range(&self.data_type) else { return false };
        let corners = self.args[0].bounds().into_iter().cartesian_product(self.args[1].bounds());
        corners
            .map(|(a, b)| arithmetic.checked(a, b))
            .any(|end| end.is_none_or(|end| !range.contains(&end)))
    }

    /// The least and the greatest value of an exact number, from its type or its literal.
    fn bounds(&self) -> [i128; 2] {
        match &self.op {
            Op::Literal(literal) => [literal.value().as_integer().unwrap_or(0); 2],
            Op::Cast if self.data_type.is_integer() && self.args[0].data_type.is_integer() => {
                self.args[0].bounds()
            }
            _ => exact::range(&self.data_type).map_or([0; 2], |all| [*all.start(), *all.end()]),
        }
    }

    /// Whether equal rows always give equal results.
    pub fn is_deterministic(&self) -> bool {
        !self
            .any(&mut |expr| matches!(&expr.op, Op::Call(function) if !function.is_deterministic()))
    }

    /// Whether the expression may be evaluated on any rows, any number of times.
    pub fn is_movable(&self) -> bool {
        !self.can_fail() && self.is_deterministic()
    }

    /// How many nodes the tree has.
    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    /// How many levels the tree has.
    pub fn depth(&self) -> usize {
        1 + self.args.iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Whether `test` holds for this node or any below it. Parents are tested first.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// Shows `f` every use of a column.
    pub fn for_each_column(&self, f: &mut impl FnMut(ColumnId)) {
        match self.op {
            Op::Column(id) => f(id),
            _ => self.args.iter().for_each(|arg| arg.for_each_column(f)),
        }
    }

    /// Puts an expression in the place of each column for which `replacement` has one. It is also
    /// given the column's type.
    pub fn replace_columns(&mut self, replacement: &impl Fn(ColumnId, &DataType) -> Option<Self>) {
        if let Op::Column(id) = self.op {
            if let Some(replacement) = replacement(id, &self.data_type) {
                *self = replacement;
            }
        } else {
            self.args.iter_mut().for_each(|arg| arg.replace_columns(replacement));
        }
    }

    /// Changes the id of each column that the expression reads.
    pub fn rename_columns(&mut self, new_id: &impl Fn(ColumnId) -> ColumnId) {
        match &mut self.op {
            Op::Column(id) => *id = new_id(*id),
            _ => self.args.iter_mut().for_each(|arg| arg.rename_columns(new_id)),
        }
    }
}
