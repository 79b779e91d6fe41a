//! Turns subqueries into joins.
//!
//! A correlated subquery gives up the conjuncts of its `WHERE` that read the outer query, and
//! they become the conditions of its join.

use arrow_schema::DataType;
use sqlparser::ast::{self, InTarget, Query, UnaryOperator};

use super::binder::{Enclosing, Outer};
use super::block::{Block, Clause, Pending, SubqueryJoin};
use super::literal::null;
use super::place::{Located, Place};
use super::select::Selection;
use super::syntax::{refuse, without_parentheses};
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::{JoinKind, Limit};
use crate::{Column, Error, Position, Result, Value};

/// The rows of a subquery that belong to an outer row are those for which `conditions` hold.
struct Rows<'b> {
    relation: Relation<'b>,
    values: Vec<Expr>,
    conditions: Vec<Expr>,
    place: Option<Position>,
}

impl<'b> Rows<'b> {
    fn of(selection: Selection<'b>, place: Option<Position>) -> Result<Self> {
        if selection.correlation.is_empty() {
            let relation = selection.finish()?;
            let values = relation.columns().iter().map(Expr::column).collect();
            return Ok(Self { relation, values, conditions: Vec::new(), place });
        }
        refuse([(
            selection.limit != Limit::default(),
            "LIMIT or OFFSET in a correlated subquery",
        )])?;
        let values = selection.items.into_iter().map(|item| item.expr).collect();
        Ok(Self { relation: selection.relation, values, conditions: selection.correlation, place })
    }

    /// For `EXISTS` and `IN`, to which a missing group is no row, and not a row of empty totals.
    fn of_set(selection: Selection<'b>, place: Option<Position>) -> Result<Self> {
        let form = "EXISTS or IN with a correlated aggregate that has no GROUP BY";
        refuse([(selection.is_correlated_total, form)])?;
        Self::of(selection, place)
    }

    fn only_value(&mut self) -> Result<Expr> {
        match <[Expr; 1]>::try_from(std::mem::take(&mut self.values)) {
            Ok([value]) => Ok(value),
            Err(values) => {
                let message = format!("this subquery must give one column, not {}", values.len());
                Err(Error::bind(message)).at(&self.place)
            }
        }
    }

    fn join(self, kind: JoinKind, condition: Option<Expr>) -> SubqueryJoin<'b> {
        let conditions = condition.into_iter().chain(self.conditions).collect();
        SubqueryJoin { right: self.relation, kind, conditions, place: self.place }
    }
}

impl<'b> Block<'_, 'b> {
    /// The semi or anti join of a conjunct that is just `[NOT] EXISTS` or `IN`.
    pub(super) fn filtering_join(
        &mut self,
        conjunct: &ast::Expr,
    ) -> Result<Option<SubqueryJoin<'b>>> {
        let (mut test, mut inverted) = (conjunct, false);
        while let ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } = test {
            (test, inverted) = (without_parentheses(expr), !inverted);
        }
        Ok(match test {
            ast::Expr::Exists { subquery, negated } => {
                let kind = if *negated == inverted { JoinKind::Semi } else { JoinKind::Anti };
                Some(self.exists_rows(subquery)?.join(kind, None))
            }
            ast::Expr::In { expr, target: InTarget::Subquery(query), negated, global: false }
                if *negated == inverted =>
            {
                let (rows, equal) = self.in_rows(expr, query)?;
                Some(rows.join(JoinKind::Semi, Some(equal)))
            }
            _ => None,
        })
    }

    pub(super) fn exists(&mut self, query: &Query) -> Result<Expr> {
        let rows = self.exists_rows(query)?;
        self.mark(rows, JoinKind::Exists, None)
    }

    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &Query) -> Result<Expr> {
        let (rows, equal) = self.in_rows(value, query)?;
        if rows.conditions.is_empty() {
            return self.mark(rows, JoinKind::In, Some(equal));
        }
        // An `In` join has no room for the correlation. So one join finds an equal row, one a NULL,
        // and one any row at all, which makes a NULL value unknown. None has to compare every pair.
        let found = self.mark(rows, JoinKind::Exists, Some(equal))?;
        let (rows, mut equal) = self.in_rows(value, query)?;
        let has_null = self.mark(rows, JoinKind::Exists, equal.args.pop().map(Expr::is_null))?;
        let (rows, mut equal) = self.in_rows(value, query)?;
        let has_rows = self.mark(rows, JoinKind::Exists, None)?;
        let is_null = equal.args.swap_remove(0).is_null();
        let unknown = Expr::or(vec![has_null, Expr::and(vec![is_null, has_rows])?])?;
        Expr::case(
            vec![(found, Expr::literal(true)), (unknown, null())],
            Some(Expr::literal(false)),
        )
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query) -> Result<Expr> {
        let selection = self.subquery(query)?;
        let is_total = selection.is_correlated_total;
        let may_repeat = !selection.correlation.is_empty() && !is_total;
        refuse([(may_repeat && selection.distinct, "DISTINCT in a correlated scalar subquery")])?;
        let mut rows = Rows::of(selection, query.body.place())?;
        let mut value = rows.only_value()?;
        let kind = if is_total {
            JoinKind::Left
        } else if rows.conditions.is_empty() && rows.relation.has_one_row() {
            JoinKind::Inner
        } else {
            // Computed below the join, the value is NULL for an outer row that has no match.
            let (relation, column) = rows.relation.materialize("subquery", value)?;
            (rows.relation, value) = (relation, Expr::column(&column));
            JoinKind::Single
        };
        self.defer(Pending::Join(Box::new(rows.join(kind, None))))?;
        Ok(value)
    }

    fn subquery(&self, query: &Query) -> Result<Selection<'b>> {
        if let Clause::Plain(clause) = self.clause {
            return Err(Error::unsupported(format!("a subquery in {clause}")));
        }
        let outer = Outer { scope: self.scope, outer: self.enclosing.outer };
        self.binder.selection(
            query,
            Enclosing { outer: Some(&outer), may_correlate: true, ..self.enclosing },
        )
    }

    fn exists_rows(&self, query: &Query) -> Result<Rows<'b>> {
        let mut selection = self.subquery(query)?;
        if let Limit { count: Some(count), offset: None } = &selection.limit
            && matches!(count.literal_value(), Some(Value::Integer(1..)))
        {
            selection.limit = Limit::default();
        }
        let mut rows = Rows::of_set(selection, query.body.place())?;
        if rows.conditions.is_empty() {
            let first = Limit { count: Some(Expr::literal(1_i64)), offset: None };
            rows.relation = rows.relation.limit(first)?;
        }
        Ok(rows)
    }

    /// The rows of `value IN (query)`, and the equality of `value` and the query's column.
    fn in_rows(&mut self, value: &ast::Expr, query: &Query) -> Result<(Rows<'b>, Expr)> {
        let value = self.expr(value)?;
        let mut rows = Rows::of_set(self.subquery(query)?, query.body.place())?;
        let equal = Expr::compare(Comparison::Equal, value, rows.only_value()?)?;
        Ok((rows, equal))
    }

    fn mark(
        &mut self,
        rows: Rows<'b>,
        kind: fn(Column) -> JoinKind,
        condition: Option<Expr>,
    ) -> Result<Expr> {
        let mark = self.binder.plans.new_column("mark", DataType::Boolean);
        let result = Expr::column(&mark);
        self.defer(Pending::Join(Box::new(rows.join(kind(mark), condition))))?;
        Ok(result)
    }
}
