//! Binds subqueries as joins. One that is correlated makes a dependent join, which the optimizer
//! decorrelates.

use arrow_schema::{DataType, SortOptions};
use sqlparser::ast::{self, InTarget, Query, UnaryOperator};

use super::binder::{Enclosing, Outer, OuterAggregates};
use super::block::{Block, Clause, Contents};
use super::expr::call_builtin;
use super::pending::{Pending, SubqueryJoin};
use super::place::{Located, Place};
use super::quantified::pairwise;
use super::scope::is_named;
use super::select::BoundSelect;
use super::syntax::{simple_name, without_parentheses};
use crate::builder::{AggregateCall, Relation, WindowCall};
use crate::expr::{Comparison, Expr};
use crate::logical::{JoinKind, Limit};
use crate::{Column, Error, Position, Result, Value};

/// The rows of a subquery.
pub(super) struct Rows<'b> {
    pub(super) relation: Relation<'b>,
    pub(super) place: Option<Position>,
}

impl<'b> Rows<'b> {
    pub(super) fn join(self, kind: JoinKind, conditions: Vec<Expr>) -> SubqueryJoin<'b> {
        SubqueryJoin { right: self.relation, kind, conditions, place: self.place }
    }

    pub(super) fn values(&self) -> Vec<Expr> {
        self.relation.columns().iter().map(Expr::column).collect()
    }
}

/// The query of `ARRAY(query)`.
pub(super) fn array_query(call: &ast::Function) -> Option<&Query> {
    let ast::FunctionArguments::Subquery(query) = &call.args else { return None };
    simple_name(&call.name).is_ok_and(|name| is_named("array", name)).then_some(query)
}

fn check_width(given: usize, wanted: usize, query: &Query) -> Result<()> {
    let wanted = match wanted {
        _ if given == wanted => return Ok(()),
        1 => "one column".to_owned(),
        _ => format!("{wanted} columns"),
    };
    Err(Error::bind(format!("this subquery must give {wanted}, not {given}"))).at(&*query.body)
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
        let (value, query) = match test {
            ast::Expr::Exists { subquery, negated } => {
                let kind = if *negated == inverted { JoinKind::Semi } else { JoinKind::Anti };
                return Ok(Some(self.exists_rows(subquery)?.join(kind, Vec::new())));
            }
            ast::Expr::In { expr, target: InTarget::Subquery(query), negated, global: false }
                if *negated == inverted =>
            {
                (expr, query)
            }
            ast::Expr::AnyOp { left, compare_op: ast::BinaryOperator::Eq, right, is_some: _ }
                if !inverted =>
            {
                let ast::Expr::Subquery(query) = &**right else { return Ok(None) };
                (left, query)
            }
            _ => return Ok(None),
        };
        let values = self.row(value)?;
        let values = self.all_computed_once(values)?;
        let rows = self.set_rows(query, values.len())?;
        let equal = pairwise(Comparison::Equal, values, rows.values())?;
        Ok(Some(rows.join(JoinKind::Semi, equal)))
    }

    pub(super) fn exists(&mut self, query: &Query) -> Result<Expr> {
        let rows = self.exists_rows(query)?;
        self.mark(rows, JoinKind::Exists, Vec::new())
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query) -> Result<Expr> {
        let mut select = self.subquery(query)?;
        check_width(select.items.len(), 1, query)?;
        let is_one_row = select.is_whole() && select.relation.has_one_row();
        let (relation, value) = if is_one_row && select.relation.is_correlated() {
            // The value is then computed where it stands, and so behind any guard there.
            (select.relation, select.items.remove(0).expr)
        } else {
            let relation = select.finish()?;
            let value = Expr::column(&relation.columns()[0]);
            (relation, value)
        };
        let kind = if relation.has_one_row() { JoinKind::Inner } else { JoinKind::Single };
        let rows = Rows { relation, place: query.body.place() };
        self.defer(Pending::Join(Box::new(rows.join(kind, Vec::new()))))?;
        Ok(value)
    }

    /// The query's values, in its order.
    pub(super) fn array_subquery(&mut self, query: &Query) -> Result<Expr> {
        let select = self.subquery(query)?;
        check_width(select.items.len(), 1, query)?;
        let number = WindowCall::row_number();
        let rows = select.finish()?.window([("row_number", number)])?;
        let [value, number] = [0, 1].map(|at| Expr::column(&rows.columns()[at]));
        let list =
            self.binder.catalog.aggregate("list").ok_or_else(|| Error::unsupported("list"))?;
        let list =
            AggregateCall::ordered(list, vec![value], vec![(number, SortOptions::default())])?;
        let rows =
            Rows { relation: rows.aggregate([], [("list", list)])?, place: query.body.place() };
        let list = rows.values().remove(0);
        self.defer(Pending::Join(Box::new(rows.join(JoinKind::Inner, Vec::new()))))?;
        let empty = call_builtin("array_value", Vec::new())?.cast(&list.data_type)?;
        Expr::coalesce(vec![list, empty])
    }

    fn subquery(&mut self, query: &Query) -> Result<BoundSelect<'b>> {
        if let Clause::Plain(clause) = self.clause {
            return Err(Error::unsupported(format!("a subquery in {clause}")));
        }
        let (scope, outer, handed_up) =
            (self.scope, self.enclosing.outer, OuterAggregates::default());
        let outer = Outer { scope, outer, items: &self.items, handed_up: Some(&handed_up) };
        let select =
            self.binder.bound_select(query, Enclosing { outer: Some(&outer), ..self.enclosing })?;
        handed_up
            .contents
            .into_inner()
            .into_iter()
            .try_for_each(|contents| self.check_allowed(contents))?;
        self.aggregates.extend(handed_up.aggregates.into_inner());
        Ok(select)
    }

    /// An aggregate that reads only columns of the queries around belongs to the nearest of those.
    /// If `call` is one, hands it over, and gives its result.
    pub(super) fn outer_aggregate(&self, name: &str, call: &AggregateCall) -> Result<Option<Expr>> {
        let read: Vec<_> = call.inputs().flat_map(Expr::columns).collect();
        let has = |outer: &Outer, id| {
            outer.scope.entries.iter().any(|it| !it.value.reads_only(&|own| own != id))
        };
        let outers = || self.enclosing.outers();
        let owner = outers().find(|outer| read.iter().any(|id| has(outer, *id)));
        let Some(owner) = owner.filter(|_| read.iter().all(|id| outers().any(|it| has(it, *id))))
        else {
            return Ok(None);
        };
        let in_from = || Error::bind("a subquery in FROM cannot aggregate the tables before it");
        let column = self.binder.plans.new_column(name, call.data_type.clone());
        let handed_up = owner.handed_up.ok_or_else(in_from)?;
        handed_up.contents.borrow_mut().push(Contents { aggregate: true, ..Contents::default() });
        handed_up.aggregates.borrow_mut().push((column.clone(), call.clone()));
        Ok(Some(self.binder.plans.outer(Expr::column(&column))))
    }

    fn exists_rows(&mut self, query: &Query) -> Result<Rows<'b>> {
        let mut select = self.subquery(query)?;
        if let Limit { count: Some(count), offset: None } = &select.limit.limit
            && matches!(count.literal_value(), Some(Value::Integer(1..)))
        {
            select.limit = Default::default();
        }
        let mut relation = if select.is_whole() { select.relation } else { select.finish()? };
        if !relation.is_correlated() {
            relation = relation.limit(Limit::new(Some(Expr::literal(1_i64)), None))?;
        }
        Ok(Rows { relation, place: query.body.place() })
    }

    /// The rows that `IN`, `ANY` or `ALL` compares `width` values with.
    pub(super) fn set_rows(&mut self, query: &Query, width: usize) -> Result<Rows<'b>> {
        let mut select = self.subquery(query)?;
        check_width(select.items.len(), width, query)?;
        // Repeats change no answer, and few correlations could be pulled past their removal.
        select.distinct &= !(select.is_whole() && select.relation.is_correlated());
        Ok(Rows { relation: select.finish()?, place: query.body.place() })
    }

    pub(super) fn mark(
        &mut self,
        rows: Rows<'b>,
        kind: fn(Column) -> JoinKind,
        conditions: Vec<Expr>,
    ) -> Result<Expr> {
        let mark = self.binder.plans.new_column("mark", DataType::Boolean);
        let result = Expr::column(&mark);
        self.defer(Pending::Join(Box::new(rows.join(kind(mark), conditions))))?;
        Ok(result)
    }
}
