//! What the whole of one statement shares while it is bound.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use sqlparser::ast::{Cte, Ident};

use super::block::{Contents, Item};
use super::place::{Located, Place};
use super::scope::{Scope, is_named};
use super::tokens::Tokens;
use crate::builder::{AggregateCall, PlanBuilder, Shared};
use crate::expr::Expr;
use crate::{Catalog, Column, Error, Result, Scalar, TableDefinition, limits};

pub(super) struct Binder<'b> {
    pub(super) catalog: &'b dyn Catalog,
    pub(super) plans: &'b PlanBuilder,
    /// The values of the parameters, if they are to be bound as literals.
    pub(super) values: Option<&'b [Scalar]>,
    pub(super) statement: Written<'b>,
    /// The views whose queries are being bound, the outermost first.
    pub(super) open_views: RefCell<Vec<String>>,
    depth: Cell<usize>,
    /// How many more columns and expressions may be made.
    allowance: Cell<usize>,
}

/// A statement as its author wrote it.
pub(super) struct Written<'a> {
    pub(super) text: &'a str,
    pub(super) parameters: usize,
}

/// One level of nesting, which lasts until this is dropped.
pub(super) struct Level<'a>(&'a Cell<usize>);

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl<'b> Binder<'b> {
    pub(super) fn new(
        catalog: &'b dyn Catalog,
        plans: &'b PlanBuilder,
        values: Option<&'b [Scalar]>,
        tokens: &Tokens<'b>,
    ) -> Self {
        Self {
            catalog,
            plans,
            values,
            statement: Written { text: tokens.text, parameters: tokens.parameters },
            open_views: RefCell::default(),
            depth: Cell::new(0),
            allowance: Cell::new(tokens.len() + limits::EXPANSION.get()),
        }
    }

    pub(super) fn descend(&self) -> Result<Level<'_>> {
        self.spend(1)?;
        limits::NESTING.check(self.depth.get() + 1)?;
        self.depth.set(self.depth.get() + 1);
        Ok(Level(&self.depth))
    }

    /// Accounts for this many new columns or expressions.
    pub(super) fn spend(&self, amount: usize) -> Result<()> {
        let left = self.allowance.get().checked_sub(amount);
        self.allowance.set(left.ok_or_else(|| limits::EXPANSION.exceeded())?);
        Ok(())
    }

    /// Clones an expression, and accounts for its size.
    pub(super) fn clone_counted(&self, expr: &Expr) -> Result<Expr> {
        self.spend(size(expr, 1)?)?;
        Ok(expr.clone())
    }

    /// The same for one that is written once and computed again, so must be deterministic.
    pub(super) fn clone_to_recompute(&self, expr: &Expr) -> Result<Expr> {
        let copy = self.clone_counted(expr)?;
        if copy.is_deterministic() {
            return Ok(copy);
        }
        Err(Error::unsupported(
            "reading a random value twice, as an alias, BETWEEN, nullif and CASE x do,",
        ))
    }

    /// A table that the database itself stores, for `action`, which only such a table allows.
    pub(super) fn stored_table(&self, name: &Ident, action: &str) -> Result<Arc<TableDefinition>> {
        let kind = match self.catalog.table(&name.value) {
            Some(table) if self.catalog.is_stored(&table) => return Ok(table),
            Some(_) => "a host's source",
            None if self.catalog.view(&name.value).is_some() => "a view",
            None if name.quote_style == Some('\'') => "a path",
            None => return Err(self.unknown_table(name, Enclosing::default())),
        };
        let message = format!("{action} needs a table, but \"{}\" is {kind}", name.value);
        Err(Error::bind(message)).at(name)
    }

    /// The `WITH` tables of `enclosing` are suggested too.
    pub(super) fn unknown_table(&self, name: &Ident, enclosing: Enclosing) -> Error {
        let with = enclosing.withs().flat_map(|with| with.tables);
        let with_names = with.map(|(table, _)| table.alias.name.value.clone());
        let known = with_names.chain(self.catalog.table_names());
        Error::unknown_name("table", &name.value, known).at(name.place())
    }
}

fn size(expr: &Expr, depth: usize) -> Result<usize> {
    limits::NESTING.check(depth)?;
    expr.args.iter().try_fold(1, |total, argument| Ok(total + size(argument, depth + 1)?))
}

/// What a query sees of the queries around it.
#[derive(Clone, Copy, Default)]
pub(super) struct Enclosing<'a> {
    pub(super) with: Option<With<'a>>,
    pub(super) outer: Option<&'a Outer<'a>>,
}

/// The tables of a `WITH` that are defined so far.
#[derive(Clone, Copy)]
pub(super) struct With<'a> {
    pub(super) tables: &'a [(&'a Cte, Shared)],
    pub(super) around: &'a Enclosing<'a>,
}

/// The columns of a query that has a subquery, or of the tables before an item of `FROM`.
pub(super) struct Outer<'a> {
    pub(super) scope: &'a Scope,
    pub(super) outer: Option<&'a Outer<'a>>,
    /// The select list so far, whose aliases the subquery may use.
    pub(super) items: &'a [Item],
    /// None in `FROM`.
    pub(super) handed_up: Option<&'a OuterAggregates>,
}

/// What a subquery has that counts as part of the expression around it.
#[derive(Default)]
pub(super) struct OuterAggregates {
    /// The aggregates that read only outer columns.
    pub(super) aggregates: RefCell<Vec<(Column, AggregateCall)>>,
    /// What those and the aliases contain.
    pub(super) contents: RefCell<Vec<Contents>>,
}

impl<'a> Enclosing<'a> {
    /// Binds an item of `FROM` that may read the columns of those before it.
    pub(super) fn lateral<T>(self, scope: &Scope, bind: impl FnOnce(Enclosing) -> T) -> T {
        let outer = Outer { scope, outer: self.outer, items: &[], handed_up: None };
        bind(Enclosing { outer: Some(&outer), with: self.with })
    }

    fn withs(self) -> impl Iterator<Item = With<'a>> {
        std::iter::successors(self.with, |with| with.around.with)
    }

    /// The queries around this one, the nearest first.
    pub(super) fn outers(self) -> impl Iterator<Item = &'a Outer<'a>> {
        std::iter::successors(self.outer, |outer| outer.outer)
    }

    pub(super) fn outer_scopes(self) -> impl Iterator<Item = &'a Scope> {
        self.outers().map(|outer| outer.scope)
    }

    /// The table of the nearest `WITH` that defines `name`.
    pub(super) fn find_with_table(self, name: &Ident) -> Option<&'a (&'a Cte, Shared)> {
        let mut tables = self.withs().flat_map(|with| with.tables);
        tables.find(|(table, _)| is_named(&table.alias.name.value, name))
    }
}
