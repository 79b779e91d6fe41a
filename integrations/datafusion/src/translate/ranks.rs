//! Lets sigla see a filter on a rank, by which a window keeps only each partition's first rows.
//!
//! DataFusion's ranks are unsigned and sigla's are signed, so a cast stands between the window and
//! the filter. The signed column is kept beside the other, and a comparison reads that instead.

use std::cell::RefCell;

use datafusion::arrow::datatypes::DataType;
use sigla::planner::builder::Relation;
use sigla::planner::expr::{Expr, Op};
use sigla::planner::{Column, ColumnId};

/// Each unsigned rank of one plan, and the signed column with its values.
#[derive(Default)]
pub(super) struct Ranks(RefCell<Vec<(ColumnId, Column)>>);

impl Ranks {
    pub fn add(&self, unsigned: &Column, signed: Column) {
        self.0.borrow_mut().push((unsigned.id, signed));
    }

    /// The same condition on the rows of `input`.
    pub fn signed(&self, mut condition: Expr, input: &Relation<'_>) -> Expr {
        if condition.op == Op::And {
            condition.args = condition.args.into_iter().map(|it| self.signed(it, input)).collect();
        }
        self.comparison(&condition, input).unwrap_or(condition)
    }

    fn comparison(&self, condition: &Expr, input: &Relation<'_>) -> Option<Expr> {
        let (Op::Compare(comparison), [rank, bound]) = (&condition.op, &condition.args[..]) else {
            return None;
        };
        let ranks = self.0.borrow();
        let (_, signed) = ranks.iter().find(|(unsigned, _)| rank.as_column() == Some(*unsigned))?;
        let bound = Expr::literal(bound.as_literal()?.cast(&DataType::Int64).ok()?);
        let is_at_hand = input.columns().iter().any(|column| column.id == signed.id);
        Expr::compare(*comparison, Expr::column(signed), bound).ok().filter(|_| is_at_hand)
    }
}
