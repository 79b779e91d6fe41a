//! Correlation: relations that read the columns of another, to which they are then joined.

use std::collections::BTreeSet;

use super::PlanBuilder;
use super::relation::{Inputs, Relation};
use crate::expr::Expr;
use crate::{Column, ColumnId, Result};

impl PlanBuilder {
    /// Lets any relation read the columns of `value`, as a correlated subquery does. That relation
    /// must end up in the right side of a [join](Relation::join) whose left side has them.
    pub fn outer(&self, value: Expr) -> Expr {
        let mut outer = self.outer.borrow_mut();
        value.any(&mut |part| {
            outer.extend(part.as_column().map(|id| (id, part.data_type.clone())));
            false
        });
        value
    }

    /// What a step over these columns may read.
    pub(super) fn inputs<'a>(&'a self, own: impl IntoIterator<Item = &'a Column>) -> Inputs<'a> {
        Inputs { outer: Some(&self.outer), ..Inputs::of(own) }
    }
}

impl Relation<'_> {
    /// The columns that it reads of relations that it has not been joined to yet.
    pub(crate) fn outer_columns(&self) -> BTreeSet<ColumnId> {
        match self.builder.outer.borrow().is_empty() {
            true => BTreeSet::new(),
            false => self.plan.outer_columns(),
        }
    }

    pub(crate) fn is_correlated(&self) -> bool {
        !self.outer_columns().is_empty()
    }

    /// Lets `change` rewrite each expression that reads one of those columns, keeping its type.
    pub(crate) fn for_each_correlated(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        let (outer, mut outcome) = (self.outer_columns(), Ok(()));
        if !outer.is_empty() {
            self.plan = self.plan.take().transform(&mut |mut node| {
                node.for_each_expression(|expr| {
                    if outcome.is_ok() && !expr.reads_only(&|id| !outer.contains(&id)) {
                        outcome = change(expr);
                    }
                });
                node
            });
        }
        outcome
    }
}
