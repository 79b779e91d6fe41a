//! Binds `LIMIT`, `OFFSET` and `FETCH`.

use arrow_schema::{DataType, SortOptions};
use sqlparser::ast::{self, Fetch, LimitClause, Offset, Query};

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::expr::call_operator;
use super::place::Located;
use super::scope::Scope;
use super::syntax::refuse;
use crate::Result;
use crate::builder::{Relation, WindowCall, limit_operand};
use crate::expr::Expr;
use crate::logical::{JoinKind, Limit, SortKey};

/// A limit whose counts may come from subqueries or from an outer query.
#[derive(Default)]
pub(super) struct Counts<'b> {
    pub(super) limit: Limit,
    /// If they do: one row, over which they can be computed.
    row: Option<Relation<'b>>,
}

impl<'b> Binder<'b> {
    pub(super) fn limit(&self, query: &Query, enclosing: Enclosing) -> Result<Counts<'b>> {
        let (count, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let scope = Scope::default();
        let mut block = Block::new(self, enclosing, &scope, Clause::Other("LIMIT or OFFSET"));
        let mut bind = |written: Option<&ast::Expr>| {
            let operand = |written| match block.expr(written)? {
                constant if constant.is_column_free() => limit_operand(constant).at(written),
                other => {
                    call_operator("row_count", vec![other.cast(&DataType::Int64).at(written)?])
                }
            };
            written.map(operand).transpose()
        };
        let mut limit = Limit { count: bind(count)?, offset: bind(offset)? };
        if let Some(Fetch { with_ties, percent, quantity }) = &query.fetch {
            refuse([
                (*with_ties, "FETCH WITH TIES"),
                (*percent, "FETCH with PERCENT"),
                (count.is_some(), "FETCH together with LIMIT"),
            ])?;
            limit.count = bind(quantity.as_ref())?.or(Some(Expr::literal(1)));
        }
        let is_computed = !limit.expressions().all(Expr::is_column_free);
        let row = is_computed.then(|| block.attach_all(self.plans.one_row())).transpose()?;
        Ok(Counts { limit, row })
    }
}

impl<'b> Counts<'b> {
    pub(super) fn is_none(&self) -> bool {
        self.limit == Limit::default()
    }

    /// Sorts `rows` and cuts them. That may leave more columns after theirs.
    pub(super) fn apply(self, rows: Relation<'b>, order: Vec<SortKey>) -> Result<Relation<'b>> {
        let Some(row) = self.row else { return rows.sort(order)?.limit(self.limit) };
        let count = self.limit.count.unwrap_or_else(|| Expr::literal(i64::MAX));
        let offset = self.limit.offset.unwrap_or_else(|| Expr::literal(0_i64));
        let counts = row.project([("count", count), ("offset", offset)])?;
        let limit = Limit::new(Some(counts.column("count")?), Some(counts.column("offset")?));

        let mut number = WindowCall::row_number();
        for SortKey { column, descending, nulls_first } in order {
            for key in rows.columns().iter().filter(|it| it.id == column) {
                number =
                    number.order_by(Expr::column(key), SortOptions { descending, nulls_first })?;
            }
        }
        let rows = rows.window([("row_number", number)])?;
        let number = rows.columns()[rows.columns().len() - 1].clone();
        let wanted = limit.into_conditions(Expr::column(&number))?;
        rows.join(counts, JoinKind::Inner, wanted)?.sort(vec![SortKey::ascending(number.id)])
    }
}
