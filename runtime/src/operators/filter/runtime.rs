//! Runtime filters: what an operator learns while a query runs, and can tell the scans below it.

use std::sync::Arc;

use sigla_kernels::Isa;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;

use super::cutoff::Cutoff;
use super::member::KeySet;
use crate::Result;
use crate::exec::Layout;

/// A test that drops only rows which an operator above would discard anyway.
#[derive(Clone)]
pub(in crate::operators) struct RuntimeFilter {
    pub columns: Vec<ColumnId>,
    pub condition: Condition,
}

#[derive(Clone)]
pub(in crate::operators) enum Condition {
    /// The one column's value is among a join's build keys.
    Keys(KeySet),
    /// This holds, with the columns in the place of its own, in the order of their ids. It is a join's
    /// condition, with the values of the one build row.
    Predicate(Arc<Expr>),
    /// The row may sort before a top-N's last. The columns are the first few of its keys.
    Cutoff(Arc<Cutoff>),
}

impl RuntimeFilter {
    /// A condition that every row which passes now also meets, if any is known yet.
    pub fn to_expr(&self, layout: &Layout, isa: Isa) -> Result<Option<Expr>> {
        match &self.condition {
            Condition::Keys(keys) => {
                keys.condition(Expr::column(&layout.field(self.columns[0])?.column), isa).map(Some)
            }
            Condition::Predicate(predicate) => {
                let (own, mut predicate) =
                    (Vec::from_iter(predicate.columns()), Expr::clone(predicate));
                predicate
                    .rename_columns(&|id| own.binary_search(&id).map_or(id, |at| self.columns[at]));
                Ok(Some(predicate))
            }
            Condition::Cutoff(cutoff) => {
                cutoff.row().map(|row| cutoff.predicate(&row, &self.columns, layout)).transpose()
            }
        }
    }
}
