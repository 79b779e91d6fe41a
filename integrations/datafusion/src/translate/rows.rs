//! A sigla relation, seen as DataFusion sees it.

use sigla::planner::builder::Relation;
use sigla::planner::expr::Expr;
use sigla::planner::logical::LogicalPlan;
use sigla::planner::{Column, Result};

/// A relation, and which of its columns stands at each of DataFusion's positions.
///
/// Choosing and moving columns so adds no node, and sigla sees a tree of joins in one piece.
pub(crate) struct Rows<'b> {
    pub(super) relation: Relation<'b>,
    pub(super) columns: Vec<Column>,
}

impl<'b> Rows<'b> {
    pub(super) fn all(relation: Relation<'b>) -> Self {
        Self { columns: relation.columns().to_vec(), relation }
    }

    /// These named expressions.
    pub(super) fn compute(relation: Relation<'b>, exprs: Vec<(&str, Expr)>) -> Option<Self> {
        let at_hand = |(_, expr): &(&str, Expr)| {
            let id = expr.as_column()?;
            relation.columns().iter().find(|column| column.id == id).cloned()
        };
        match exprs.iter().map(at_hand).collect() {
            Some(columns) => Some(Self { relation, columns }),
            None => relation.project(exprs).ok().map(Self::all),
        }
    }

    pub(super) fn pick(self, positions: &[usize]) -> Self {
        let columns = positions.iter().map(|&position| self.columns[position].clone()).collect();
        Self { columns, ..self }
    }

    pub(super) fn pick_if_any(self, positions: Option<&[usize]>) -> Self {
        match positions {
            Some(positions) => self.pick(positions),
            None => self,
        }
    }

    /// A relation with just these columns.
    pub(super) fn into_relation(self) -> Result<Relation<'b>> {
        let columns = self.columns.iter().map(|column| (&*column.name, Expr::column(column)));
        self.relation.project(columns)
    }

    pub fn into_plan(self) -> Result<LogicalPlan> {
        self.into_relation().map(Relation::build)
    }
}
