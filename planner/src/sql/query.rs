//! Binds what surrounds a `SELECT`: `WITH`, and the kinds of body that a query has.

use hashbrown::HashSet;
use sqlparser::ast::{self, Cte, CteAsMaterialized, OrderBy, Query, SetExpr};

use super::binder::{Binder, Enclosing, With};
use super::block::{Block, Clause};
use super::place::Located;
use super::scope::Scope;
use super::select::BoundSelect;
use super::sides::SideItems;
use super::syntax::refuse;
use crate::builder::{Relation, Shared};
use crate::expr::Expr;
use crate::logical::Materialize;
use crate::{Error, Result, limits};

impl<'b> Binder<'b> {
    pub(super) fn query(&self, query: &Query, enclosing: Enclosing) -> Result<Relation<'b>> {
        self.bound_select(query, enclosing)?.finish().at(&*query.body)
    }

    /// Binds a query up to its select list.
    pub(super) fn bound_select(
        &self,
        query: &Query,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        self.bound_select_of(query, None, enclosing)
    }

    /// The same for what may be the query of a table of `WITH RECURSIVE`.
    fn bound_select_of(
        &self,
        query: &Query,
        recursive: Option<&Cte>,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        let place = &*query.body;
        let _level = self.descend().at(place)?;
        refuse_other_clauses(query).at(place)?;
        let mut tables = Vec::new();
        for table in with_tables(query.with.as_ref())? {
            let with = Some(With { tables: &tables, around: &enclosing });
            let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
            let shared = self.with_table(table, is_recursive, Enclosing { with, ..enclosing })?;
            tables.push((table, shared));
        }
        let with = With { tables: &tables, around: &enclosing };
        let enclosing = Enclosing { with: Some(with), ..enclosing };

        let limit = self.limit(query, enclosing).at(place)?;
        let order_by = query.order_by.as_ref();
        let mut select = match place {
            SetExpr::Query(inner) if order_by.is_none() && limit.is_none() => {
                self.bound_select_of(inner, recursive, enclosing)
            }
            body => match recursive.map_or(Ok(None), |it| self.recursion(it, body, enclosing))? {
                Some(rows) => self.select_all(rows, order_by, enclosing),
                None => self.body(body, order_by, enclosing),
            }
            .at(place),
        }?;
        if !limit.is_none() {
            select.limit = limit;
        }
        Ok(select)
    }

    fn with_table(&self, table: &Cte, is_recursive: bool, enclosing: Enclosing) -> Result<Shared> {
        let Cte { alias, query, from, materialized, closing_paren_token: _ } = table;
        refuse([(from.is_some(), "FROM after a WITH table")]).at(&alias.name)?;
        let select = self.bound_select_of(query, is_recursive.then_some(table), enclosing)?;
        let relation = select.finish().at(&*query.body)?;
        Scope::of_result(relation.columns()).aliased(Some(alias))?;
        let materialize = match materialized {
            None => Materialize::IfNeeded,
            Some(CteAsMaterialized::Materialized) => Materialize::Always,
            Some(CteAsMaterialized::NotMaterialized) => Materialize::Never,
        };
        Ok(relation.share(&alias.name.value, materialize))
    }

    pub(super) fn body(
        &self,
        body: &SetExpr,
        order_by: Option<&OrderBy>,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        let relation = match body {
            SetExpr::Select(select) => {
                return self.select(select, order_by, enclosing);
            }
            SetExpr::Query(query) => self.query(query, enclosing)?,
            SetExpr::SetOperation { .. } => {
                let rows = self.set_operations(body, enclosing)?;
                let sides = order_by.map(|_| SideItems::new(body, rows.columns()));
                return self.ordered(rows, &sides.unwrap_or_default(), order_by, enclosing);
            }
            SetExpr::Values(values) => self.values(values, enclosing)?,
            SetExpr::Table(_) => return Err(Error::unsupported("TABLE as a query")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(Error::unsupported("a write inside a query or after WITH"));
            }
        };
        self.select_all(relation, order_by, enclosing)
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
}

fn refuse_other_clauses(query: &Query) -> Result<()> {
    let Query {
        // `Binder::bound_select` reads these.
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
    let Some(ast::With { with_token, recursive: _, cte_tables }) = with else { return Ok(&[]) };
    limits::WITH_TABLES.check(cte_tables.len()).at(&with_token.0.span)?;
    let mut seen = HashSet::new();
    let mut names = cte_tables.iter().map(|table| &table.alias.name);
    match names.find(|name| !seen.insert(name.value.to_ascii_lowercase())) {
        Some(name) => Err(Error::bind(format!("WITH defines \"{}\" twice", name.value))).at(name),
        None => Ok(cte_tables),
    }
}
