//! Binds `IN`, `ANY` and `ALL` of a subquery or an array, whose results may be NULL.

use sqlparser::ast::{self, BinaryOperator, Query};

use super::block::Block;
use super::literal::null;
use super::pending::Pending;
use super::place::Place;
use super::row::comparison;
use super::subquery::Rows;
use super::syntax::without_parentheses;
use crate::builder::AggregateCall;
use crate::expr::{Comparison, Expr};
use crate::function::AggregateFunction::{Count, Max, Min};
use crate::logical::{JoinKind, Materialize};
use crate::{Error, Result};

/// The comparison of each of `left` with its counterpart.
pub(super) fn pairwise(
    comparison: Comparison,
    left: Vec<Expr>,
    right: Vec<Expr>,
) -> Result<Vec<Expr>> {
    left.into_iter().zip(right).map(|(a, b)| Expr::compare(comparison, a, b)).collect()
}

fn any_is_null(values: Vec<Expr>) -> Result<Expr> {
    Expr::or(values.into_iter().map(Expr::is_null).collect())
}

fn quantified_comparison(operator: &BinaryOperator) -> Result<Comparison> {
    comparison(operator).ok_or_else(|| Error::unsupported(format!("ANY or ALL after {operator}")))
}

impl<'b> Block<'_, 'b> {
    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &Query) -> Result<Expr> {
        let values = self.row(value)?;
        let rows = self.set_rows(query, values.len())?;
        self.equals_any(values, rows)
    }

    pub(super) fn any(
        &mut self,
        value: &ast::Expr,
        operator: &BinaryOperator,
        set: &ast::Expr,
    ) -> Result<Expr> {
        self.holds_for_any(value, quantified_comparison(operator)?, set)
    }

    pub(super) fn all(
        &mut self,
        value: &ast::Expr,
        operator: &BinaryOperator,
        set: &ast::Expr,
    ) -> Result<Expr> {
        self.holds_for_any(value, quantified_comparison(operator)?.negated(), set)?.logical_not()
    }

    fn holds_for_any(
        &mut self,
        value: &ast::Expr,
        comparison: Comparison,
        set: &ast::Expr,
    ) -> Result<Expr> {
        let query = match without_parentheses(set) {
            ast::Expr::Array(list) => return self.holds_in_list(value, comparison, &list.elem),
            ast::Expr::Subquery(query) => Some(query),
            _ => None,
        };
        let mut values = self.row(value)?;
        let rows = match query {
            Some(query) => self.set_rows(query, values.len())?,
            None if values.len() == 1 => {
                let array = self.expr(set)?;
                let array = self.binder.plans.outer(self.computed_once(array)?);
                let rows = self.binder.plans.one_row().unnest(array, "element")?;
                let element = rows.columns().last().map(|it| ("element", Expr::column(it)));
                Rows { relation: rows.project(element)?, place: set.place() }
            }
            None => {
                return Err(Error::unsupported("comparing a row value with an array's elements"));
            }
        };
        match (comparison, values.len()) {
            (Comparison::Equal, _) => self.equals_any(values, rows),
            (_, 1) => self.passes_an_extreme(values.remove(0), comparison, rows),
            _ => {
                let values = self.all_computed_once(values)?;
                let condition = self.compare_rows(comparison, values, rows.values())?;
                self.mark(rows, JoinKind::Exists, vec![condition])
            }
        }
    }

    /// `IN`. An `In` join takes one uncorrelated column. Otherwise one join finds an equal row, one
    /// a row whose NULL leaves that open, and one a row that a NULL among `values` might equal.
    /// So only the rows with a NULL are compared in pairs.
    fn equals_any(&mut self, values: Vec<Expr>, rows: Rows<'b>) -> Result<Expr> {
        let is_row = values.len() > 1;
        if !is_row && !rows.relation.is_correlated() {
            let equal = pairwise(Comparison::Equal, values, rows.values())?;
            return self.mark(rows, JoinKind::In, equal);
        }
        let values = self.all_computed_once(values)?;
        if rows.relation.is_correlated() && !rows.relation.plan().is_deterministic() {
            return self.equals_any_in_one_pass(values, rows);
        }
        let (binder, place) = (self.binder, rows.place);
        let table = rows.relation.share("subquery", Materialize::IfNeeded);
        let scan = || Ok::<_, Error>(Rows { relation: binder.plans.scan_shared(&table)?, place });
        let values = || values.iter().map(|it| binder.clone_counted(it)).collect::<Result<_>>();
        let equal = |rows: &Rows| pairwise(Comparison::Equal, values()?, rows.values());
        let may_be_equal = |rows: &Rows| -> Result<Vec<_>> {
            let not_false = |it| Expr::compare(Comparison::Distinct, it, Expr::literal(false));
            if is_row { equal(rows)?.into_iter().map(not_false).collect() } else { Ok(Vec::new()) }
        };

        let rows = scan()?;
        let conditions = equal(&rows)?;
        let found = self.mark(rows, JoinKind::Exists, conditions)?;

        let rows = scan()?;
        let conditions = [vec![any_is_null(rows.values())?], may_be_equal(&rows)?].concat();
        let has_null = self.mark(rows, JoinKind::Exists, conditions)?;

        let (mut rows, is_null) = (scan()?, any_is_null(values()?)?);
        let mut conditions = may_be_equal(&rows)?;
        if is_row {
            // As a key, this spares the values that have no NULL.
            let (relation, yes) = rows.relation.materialize("true", Expr::literal(true))?;
            conditions.push(Expr::compare(Comparison::Equal, is_null.clone(), Expr::column(&yes))?);
            rows.relation = relation;
        }
        let has_rows = self.mark(rows, JoinKind::Exists, conditions)?;

        let unknown = Expr::or(vec![has_null, Expr::and(vec![is_null, has_rows])?])?;
        Expr::case(
            vec![(found, Expr::literal(true)), (unknown, null())],
            Some(Expr::literal(false)),
        )
    }

    /// `IN` of a correlated subquery that is volatile, and so would give each join other rows. Every
    /// pair is compared, and the best outcome counts: equal (2), unknown (1) or unequal (0).
    fn equals_any_in_one_pass(&mut self, values: Vec<Expr>, rows: Rows<'b>) -> Result<Expr> {
        let values = values.into_iter().map(|it| self.binder.plans.outer(it)).collect();
        let equal = Expr::and(pairwise(Comparison::Equal, values, rows.values())?)?;
        let outcomes = vec![(equal.clone(), Expr::literal(2)), (equal.is_null(), Expr::literal(1))];
        let best = AggregateCall::new(Max, Expr::case(outcomes, Some(Expr::literal(0)))?)?;
        let rows = Rows { relation: rows.relation.aggregate([], [("best", best)])?, ..rows };
        let best = rows.values().remove(0);
        self.defer(Pending::Join(Box::new(rows.join(JoinKind::Inner, Vec::new()))))?;
        let is = |outcome| Expr::compare(Comparison::Equal, best.clone(), Expr::literal(outcome));
        Expr::case(
            vec![(is(2)?, Expr::literal(true)), (is(1)?, null())],
            Some(Expr::literal(false)),
        )
    }

    /// An inequality holds for some row if it does for the least or the greatest.
    fn passes_an_extreme(
        &mut self,
        value: Expr,
        comparison: Comparison,
        Rows { relation, place }: Rows<'b>,
    ) -> Result<Expr> {
        let mut sides =
            Expr::compare(comparison, value, Expr::column(&relation.columns()[0]))?.args;
        let (item, value) = (sides.remove(1), sides.remove(0));
        let calls = [
            ("min", AggregateCall::new(Min, item.clone())?),
            ("max", AggregateCall::new(Max, item.clone())?),
            ("values", AggregateCall::new(Count, item)?),
            ("rows", AggregateCall::count_rows()),
        ];
        let bounds = Rows { relation: relation.aggregate([], calls)?, place };
        let [least, greatest, values, rows] =
            [0, 1, 2, 3].map(|at| Expr::column(&bounds.relation.columns()[at]));
        self.defer(Pending::Join(Box::new(bounds.join(JoinKind::Inner, Vec::new()))))?;
        let found = match comparison {
            Comparison::Less | Comparison::LessOrEqual => {
                Expr::compare(comparison, value, greatest)
            }
            Comparison::Greater | Comparison::GreaterOrEqual => {
                Expr::compare(comparison, value, least)
            }
            _ => {
                let value = self.computed_once(value)?;
                let values = vec![self.binder.clone_counted(&value)?, value];
                Expr::or(pairwise(comparison, values, vec![least, greatest])?)
            }
        }?;
        let has_null = Expr::compare(Comparison::Less, values, rows.clone())?;
        let has_rows = Expr::compare(Comparison::Greater, rows, Expr::literal(0))?;
        Expr::and(vec![has_rows, Expr::or(vec![found, Expr::and(vec![has_null, null()])?])?])
    }
}
