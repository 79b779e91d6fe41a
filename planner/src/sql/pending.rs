//! The plan nodes that an expression needs below it, such as the join of a subquery.
//!
//! An expression is bound before it is known which step computes it. So its nodes wait here, and a
//! column stands in for each. A node is attached just below the first step that reads its column,
//! which puts a subquery of the select list above the grouping and one of `WHERE` below it.

use std::collections::BTreeSet;

use super::block::Block;
use super::place::{Located, Place};
use crate::builder::Relation;
use crate::expr::Expr;
use crate::logical::JoinKind;
use crate::{Column, ColumnId, Position, Result, limits};

/// A node that is yet to be added.
pub(super) enum Pending<'b> {
    Join(Box<SubqueryJoin<'b>>),
    Unnest { array: Expr, element: Column },
    Value { value: Expr, column: Column },
}

pub(super) struct SubqueryJoin<'b> {
    pub(super) right: Relation<'b>,
    pub(super) kind: JoinKind,
    pub(super) conditions: Vec<Expr>,
    pub(super) place: Option<Position>,
}

impl<'b> SubqueryJoin<'b> {
    pub(super) fn apply(self, left: Relation<'b>) -> Result<Relation<'b>> {
        let Self { right, kind, conditions, place } = self;
        left.join(right, kind, conditions).at(&place)
    }

    /// The columns that it reads of the rows that it is joined to, and some others.
    pub(super) fn reads(&self) -> BTreeSet<ColumnId> {
        let mut read = self.right.outer_columns();
        read.extend(self.conditions.iter().flat_map(Expr::columns));
        read
    }

    /// Lets `change` rewrite each expression that reads those rows.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        self.conditions.iter_mut().try_for_each(&mut *change)?;
        self.right.for_each_correlated(change)
    }

    /// Whether one of those expressions can fail.
    pub(super) fn can_fail(&self) -> bool {
        let outer = self.right.outer_columns();
        let fails = |it: &&Expr| !it.reads_only(&|id| !outer.contains(&id)) && it.can_fail();
        self.conditions.iter().any(Expr::can_fail)
            || self.right.plan().any(&mut |node| node.expressions().iter().any(fails))
    }
}

impl Place for Pending<'_> {
    fn place(&self) -> Option<Position> {
        match self {
            Self::Join(join) => join.place,
            Self::Unnest { .. } | Self::Value { .. } => None,
        }
    }
}

impl<'b> Pending<'b> {
    fn gives(&self, id: ColumnId) -> bool {
        match self {
            Self::Unnest { element: column, .. } | Self::Value { column, .. } => column.id == id,
            Self::Join(join) => match &join.kind {
                JoinKind::Exists(mark) | JoinKind::In(mark) => mark.id == id,
                _ => join.right.gives(id),
            },
        }
    }

    pub(super) fn reads(&self) -> BTreeSet<ColumnId> {
        match self {
            Self::Unnest { array: value, .. } | Self::Value { value, .. } => value.columns(),
            Self::Join(join) => join.reads(),
        }
    }

    /// Lets `change` rewrite each expression that reads the node's input.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Unnest { array: value, .. } | Self::Value { value, .. } => change(value),
            Self::Join(join) => join.rewrite(change),
        }
    }

    pub(super) fn apply(self, input: Relation<'b>) -> Result<Relation<'b>> {
        match self {
            Self::Unnest { array, element } => input.unnest_as(array, element),
            Self::Value { value, column } => input.extend(column, value),
            Self::Join(join) => join.apply(input),
        }
    }
}

impl<'b> Block<'_, 'b> {
    /// `value`, in a form that a join may test against many rows, or several joins may read. A
    /// volatile one becomes a column, so that each row draws it once.
    pub(super) fn computed_once(&mut self, value: Expr) -> Result<Expr> {
        if value.is_deterministic() {
            return Ok(value);
        }
        let column = self.binder.plans.new_column("value", value.data_type.clone());
        let result = Expr::column(&column);
        self.defer(Pending::Value { value, column }).map(|()| result)
    }

    pub(super) fn all_computed_once(&mut self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        values.into_iter().map(|value| self.computed_once(value)).collect()
    }

    pub(super) fn defer(&mut self, node: Pending<'b>) -> Result<()> {
        self.pending.push(node);
        limits::JOINED_TABLES.check(self.pending.len())
    }

    /// Whether `expr` reads a column of a node that is yet to be added.
    pub(super) fn awaits(&self, expr: &Expr) -> bool {
        let is_pending = |id| self.pending.iter().any(|node| node.gives(id));
        expr.any(&mut |part| part.as_column().is_some_and(is_pending))
    }

    /// Adds the pending nodes whose columns `exprs` read, directly or through other such nodes.
    pub(super) fn attach<'e>(
        &mut self,
        relation: Relation<'b>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Relation<'b>> {
        if self.pending.is_empty() {
            return Ok(relation);
        }
        self.attach_for(relation, exprs.into_iter().flat_map(Expr::columns).collect())
    }

    /// The same for the columns themselves.
    pub(super) fn attach_for(
        &mut self,
        relation: Relation<'b>,
        mut read: BTreeSet<ColumnId>,
    ) -> Result<Relation<'b>> {
        let mut needed = Vec::new();
        for index in (0..self.pending.len()).rev() {
            if read.iter().any(|&id| self.pending[index].gives(id)) {
                let node = self.pending.remove(index);
                read.extend(node.reads());
                needed.push(node);
            }
        }
        needed.into_iter().rev().try_fold(relation, |input, node| node.apply(input))
    }

    pub(super) fn attach_all(&mut self, relation: Relation<'b>) -> Result<Relation<'b>> {
        self.pending.drain(..).try_fold(relation, |input, node| node.apply(input))
    }
}
