//! Runtime filters: what an operator learns while a query runs, and can tell the scans below it.

use std::sync::Arc;

use sigla_kernels::Isa;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;

use super::cutoff::Cutoff;
use super::member::KeySet;
use crate::Result;
use crate::exec::Layout;

/// A cutoff's mapped key is evaluated for its whole dictionary each time that the cutoff tightens.
const MAPPED_VALUES: usize = 4096;

/// A test that drops only rows which an operator above would discard anyway.
#[derive(Clone)]
pub(in crate::operators) struct RuntimeFilter {
    pub columns: Vec<FilterColumn>,
    pub condition: Condition,
}

#[derive(Clone)]
pub(in crate::operators) struct FilterColumn {
    pub id: ColumnId,
    /// The mapped expression that makes a cutoff's key of it, if any does.
    pub mapping: Option<Expr>,
}

impl From<ColumnId> for FilterColumn {
    fn from(id: ColumnId) -> Self {
        Self { id, mapping: None }
    }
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
    /// As many of a cutoff's first keys as are worth testing on these columns.
    pub(super) fn keys(&self, layout: &Layout) -> Result<Vec<Expr>> {
        let mut keys = Vec::new();
        for FilterColumn { id, mapping } in &self.columns {
            let field = layout.field(*id)?;
            match mapping.clone() {
                None => keys.push(Expr::column(&field.column)),
                Some(mut key)
                    if field.domain.as_ref().is_some_and(|it| it.size() <= MAPPED_VALUES) =>
                {
                    key.rename_columns(&|_| *id);
                    keys.push(key);
                }
                Some(_) => break,
            }
        }
        Ok(keys)
    }

    /// Whether its first column is tested as it is.
    pub fn is_of_column(&self) -> bool {
        self.columns.first().is_none_or(|it| it.mapping.is_none())
    }

    /// A condition that every row which passes now also meets, if any is known yet.
    pub fn to_expr(&self, layout: &Layout, isa: Isa) -> Result<Option<Expr>> {
        match &self.condition {
            Condition::Keys(keys) => keys
                .condition(Expr::column(&layout.field(self.columns[0].id)?.column), isa)
                .map(Some),
            Condition::Predicate(predicate) => {
                let (own, mut predicate) =
                    (Vec::from_iter(predicate.columns()), Expr::clone(predicate));
                predicate.rename_columns(&|id| {
                    own.binary_search(&id).map_or(id, |at| self.columns[at].id)
                });
                Ok(Some(predicate))
            }
            Condition::Cutoff(cutoff) => {
                let keys = self.keys(layout)?;
                let row = cutoff.row().filter(|_| !keys.is_empty());
                row.map(|row| cutoff.predicate(&row, &keys, layout)).transpose()
            }
        }
    }
}
