//! Binds what surrounds a `SELECT`: `WITH`, `UNION`, `VALUES` and `LIMIT`.

use arrow_schema::DataType;
use hashbrown::HashSet;
use sqlparser::ast::{
    self, Cte, CteAsMaterialized, Fetch, LimitClause, Offset, OrderBy, Query, SetExpr, SetOperator,
    SetQuantifier,
};

use super::binder::{Binder, Enclosing, With};
use super::block::{Block, Clause};
use super::place::Located;
use super::scope::Scope;
use super::select::Selection;
use super::syntax::refuse;
use crate::builder::{Relation, Shared, limit_operand};
use crate::expr::Expr;
use crate::logical::{Limit, Materialize};
use crate::{Error, Result, limits, types};

impl<'b> Binder<'b> {
    pub(super) fn query(&self, query: &Query, enclosing: Enclosing) -> Result<Relation<'b>> {
        self.selection(query, enclosing.uncorrelated())?.finish().at(&*query.body)
    }

    /// Binds a query up to its select list.
    pub(super) fn selection(&self, query: &Query, enclosing: Enclosing) -> Result<Selection<'b>> {
        let place = &*query.body;
        let _level = self.descend().at(place)?;
        refuse_other_clauses(query).at(place)?;
        let mut tables = Vec::new();
        for table in with_tables(query.with.as_ref())? {
            let with = Some(With { tables: &tables, around: &enclosing });
            let shared = self.with_table(table, Enclosing { with, ..enclosing })?;
            tables.push((table, shared));
        }
        let with = With { tables: &tables, around: &enclosing };
        let enclosing = Enclosing { with: Some(with), ..enclosing };

        let limit = self.limit(query, enclosing).at(place)?;
        let order_by = query.order_by.as_ref();
        let mut selection = match place {
            SetExpr::Query(inner) if order_by.is_none() && limit == Limit::default() => {
                self.selection(inner, enclosing)
            }
            body => self.body(body, order_by, enclosing).at(place),
        }?;
        if limit != Limit::default() {
            selection.limit = limit;
        }
        Ok(selection)
    }

    fn with_table(&self, table: &Cte, enclosing: Enclosing) -> Result<Shared> {
        let Cte { alias, query, from, materialized, closing_paren_token: _ } = table;
        refuse([(from.is_some(), "FROM after a WITH table")]).at(&alias.name)?;
        let relation = self.query(query, enclosing)?;
        Scope::of_result(relation.columns()).aliased(Some(alias))?;
        let materialize = match materialized {
            None => Materialize::IfNeeded,
            Some(CteAsMaterialized::Materialized) => Materialize::Always,
            Some(CteAsMaterialized::NotMaterialized) => Materialize::Never,
        };
        Ok(relation.share(&alias.name.value, materialize))
    }

    fn body(
        &self,
        body: &SetExpr,
        order_by: Option<&OrderBy>,
        enclosing: Enclosing,
    ) -> Result<Selection<'b>> {
        let relation = match body {
            SetExpr::Select(select) => {
                return self.select(select, order_by, enclosing);
            }
            SetExpr::Query(query) => self.query(query, enclosing)?,
            SetExpr::SetOperation { .. } => self.union(body, enclosing)?,
            SetExpr::Values(values) => self.values(values, enclosing)?,
            SetExpr::Table(_) => return Err(Error::unsupported("TABLE as a query")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(Error::unsupported("a write inside a query or after WITH"));
            }
        };
        self.select_all(relation, order_by, enclosing)
    }

    /// A chain of any length takes two nodes: its last `UNION` removes the duplicates of all that
    /// comes before it, and only `UNION ALL`s follow.
    fn union(&self, mut body: &SetExpr, enclosing: Enclosing) -> Result<Relation<'b>> {
        let (mut merged, mut appended) = (Vec::new(), Vec::new());
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            let keeps_duplicates = match (op, set_quantifier) {
                (SetOperator::Union, SetQuantifier::All) => true,
                (SetOperator::Union, SetQuantifier::Distinct | SetQuantifier::None) => false,
                (SetOperator::Union, _) => {
                    return Err(Error::unsupported("UNION BY NAME")).at(&**right);
                }
                (other, _) => return Err(Error::unsupported(other)).at(&**right),
            };
            let group =
                if keeps_duplicates && merged.is_empty() { &mut appended } else { &mut merged };
            group.push(&**right);
            body = left;
        }
        let bind = |body: &SetExpr| {
            self.body(body, None, enclosing.uncorrelated()).and_then(Selection::finish).at(body)
        };
        let bind_all =
            |bodies: Vec<&SetExpr>| bodies.into_iter().rev().map(bind).collect::<Result<_>>();
        let mut relation = bind(body)?;
        if !merged.is_empty() {
            relation = relation.union_all(bind_all(merged)?)?.distinct()?;
        }
        relation.union_all(bind_all(appended)?)
    }

    fn values(&self, values: &ast::Values, enclosing: Enclosing) -> Result<Relation<'b>> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let rows = self.rows(values, width, enclosing, |block, _, value| block.expr(value))?;
        let columns = (0..width).map(|index| {
            Ok((format!("col{index}"), column_type(rows.iter().map(|row| &row[index]))?))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        self.plans.values(columns, rows)
    }

    /// Binds each value of `VALUES` with `bind`, which is also given the position of its column.
    pub(super) fn rows(
        &self,
        ast::Values { explicit_row: _, value_keyword: _, rows }: &ast::Values,
        width: usize,
        enclosing: Enclosing,
        bind: impl Fn(&mut Block, usize, &ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<Vec<Expr>>> {
        let scope = Scope::default();
        let mut block = Block::new(self, enclosing, &scope, Clause::Plain("VALUES"));
        let rows = rows.iter().map(|row| {
            if row.content.len() != width {
                let message =
                    format!("this row has {} values for {width} columns", row.content.len());
                return Err(Error::bind(message)).at(&row.opening_token.0.span);
            }
            let values = row.content.iter().enumerate();
            values.map(|(index, value)| bind(&mut block, index, value).at(value)).collect()
        });
        rows.collect()
    }

    /// Binds an expression that can read no column.
    pub(super) fn constant(
        &self,
        expr: &ast::Expr,
        clause: &'static str,
        enclosing: Enclosing,
    ) -> Result<Expr> {
        Block::new(self, enclosing, &Scope::default(), Clause::Plain(clause)).expr(expr)
    }

    fn limit(&self, query: &Query, enclosing: Enclosing) -> Result<Limit> {
        let (count, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let bind = |expr: Option<&ast::Expr>| {
            expr.map(|expr| {
                limit_operand(self.constant(expr, "LIMIT or OFFSET", enclosing)?).at(expr)
            })
            .transpose()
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
        Ok(limit)
    }
}

fn refuse_other_clauses(query: &Query) -> Result<()> {
    let Query {
        // `Binder::selection` reads these.
        with: _,
        body: _,
        order_by: _,
        limit_clause: _,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse([
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, JSON or BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (!pipe_operators.is_empty(), "the pipe operator"),
    ])
}

/// The rows of a query that is `VALUES` and nothing else.
pub(super) fn bare_values(query: &Query) -> Option<&ast::Values> {
    let SetExpr::Values(values) = &*query.body else { return None };
    let is_cut = query.limit_clause.is_some() || query.fetch.is_some();
    let is_bare = query.with.is_none() && query.order_by.is_none() && !is_cut;
    (is_bare && refuse_other_clauses(query).is_ok()).then_some(values)
}

fn with_tables(with: Option<&ast::With>) -> Result<&[Cte]> {
    let Some(ast::With { with_token, recursive, cte_tables }) = with else { return Ok(&[]) };
    refuse([(*recursive, "WITH RECURSIVE")]).at(&with_token.0.span)?;
    limits::WITH_TABLES.check(cte_tables.len()).at(&with_token.0.span)?;
    let mut seen = HashSet::new();
    let mut names = cte_tables.iter().map(|table| &table.alias.name);
    match names.find(|name| !seen.insert(name.value.to_ascii_lowercase())) {
        Some(name) => Err(Error::bind(format!("WITH defines \"{}\" twice", name.value))).at(name),
        None => Ok(cte_tables),
    }
}

/// The common type of a column's values. A string literal takes the type of the others.
fn column_type<'e>(values: impl Iterator<Item = &'e Expr>) -> Result<DataType> {
    let (mut common, mut fallback) = (DataType::Null, DataType::Null);
    for value in values {
        if value.is_untyped() {
            if !fallback.is_nested() {
                fallback = value.data_type.clone();
            }
        } else {
            common = types::common_type(&common, &value.data_type)?;
        }
    }
    Ok(if common == DataType::Null { fallback } else { common })
}
