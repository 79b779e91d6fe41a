//! One `SELECT` while its expressions are bound.
//!
//! An aggregate, a subquery or an `UNNEST` in an expression is set aside, and a column stands in
//! for it. The node that gives that column is added just below the first step that reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::Ident;

use super::binder::{Binder, Enclosing};
use super::place::{Located, Place};
use super::scope::{Scope, is_named};
use super::sets::Sets;
use super::window::Over;
use crate::builder::{AggregateCall, Relation, WindowCall};
use crate::expr::Expr;
use crate::logical::JoinKind;
use crate::{Column, ColumnId, Error, Position, Result, limits};

pub(super) struct Block<'a, 'b> {
    pub(super) binder: &'a Binder<'b>,
    pub(super) enclosing: Enclosing<'a>,
    pub(super) scope: &'a Scope,
    pub(super) clause: Clause,
    pub(super) items: Vec<Item>,
    pub(super) keys: Vec<Key>,
    pub(super) aggregates: Vec<(Column, AggregateCall)>,
    pub(super) sets: Sets,
    /// Each call of `grouping`, and its arguments.
    pub(super) groupings: Vec<(Column, Vec<Expr>)>,
    pub(super) named_windows: Vec<(&'a Ident, Over<'a>)>,
    pub(super) windows: Vec<(Column, WindowCall)>,
    pub(super) pending: Vec<Pending<'b>>,
    /// What the expression being bound has contained so far.
    pub(super) contents: Contents,
}

/// The place of the expression being bound, which decides what it may contain.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clause {
    /// The select list or `ORDER BY`.
    Select,
    Where,
    GroupBy,
    Having,
    Qualify,
    AggregateArgument,
    /// A window function's argument, or a key or an offset of its window.
    Window,
    On,
    Set,
    /// Another place that can have no aggregate, with its name.
    Other(&'static str),
    /// One that can have no subquery either.
    Plain(&'static str),
}

impl Clause {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Select => "the select list",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::AggregateArgument => "an aggregate's argument",
            Self::Qualify => "QUALIFY",
            Self::Window => "a window",
            Self::On => "ON",
            Self::Set => "SET",
            Self::Other(name) | Self::Plain(name) => name,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    pub(super) aggregate: bool,
    pub(super) unnest: bool,
    pub(super) window: bool,
}

/// One column of the select list.
pub(super) struct Item {
    pub(super) name: Arc<str>,
    pub(super) is_aliased: bool,
    pub(super) expr: Expr,
    pub(super) contents: Contents,
    pub(super) place: Option<Position>,
}

/// The last item with this alias.
fn alias_in(items: &[Item], name: &Ident) -> Option<usize> {
    items.iter().rposition(|item| item.is_aliased && is_named(&item.name, name))
}

/// One key of `GROUP BY`.
pub(super) struct Key {
    pub(super) name: Arc<str>,
    pub(super) expr: Expr,
    /// The item that it stands for, if its expression would not say: two `random()`s look alike.
    pub(super) item: Option<usize>,
}

/// A node that is yet to be added.
pub(super) enum Pending<'b> {
    Join(Box<SubqueryJoin<'b>>),
    Unnest { array: Expr, element: Column },
}

pub(super) struct SubqueryJoin<'b> {
    pub(super) right: Relation<'b>,
    pub(super) kind: JoinKind,
    pub(super) conditions: Vec<Expr>,
    pub(super) place: Option<Position>,
}

impl<'b> SubqueryJoin<'b> {
    pub(super) fn apply(self, left: Relation<'b>) -> Result<Relation<'b>> {
        let Self { right, kind, conditions, place } = self;
        left.join(right, kind, conditions).at(&place)
    }

    /// The columns that it reads of the rows that it is joined to, and some others.
    pub(super) fn reads(&self) -> BTreeSet<ColumnId> {
        let mut read = self.right.outer_columns();
        read.extend(self.conditions.iter().flat_map(Expr::columns));
        read
    }

    /// Lets `change` rewrite each expression that reads those rows.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        self.conditions.iter_mut().try_for_each(&mut *change)?;
        self.right.for_each_correlated(change)
    }

    /// Whether one of those expressions can fail.
    pub(super) fn can_fail(&self) -> bool {
        let outer = self.right.outer_columns();
        let fails = |it: &&Expr| !it.reads_only(&|id| !outer.contains(&id)) && it.can_fail();
        self.conditions.iter().any(Expr::can_fail)
            || self.right.plan().any(&mut |node| node.expressions().iter().any(fails))
    }
}

impl Place for Pending<'_> {
    fn place(&self) -> Option<Position> {
        match self {
            Self::Join(join) => join.place,
            Self::Unnest { .. } => None,
        }
    }
}

impl<'b> Pending<'b> {
    fn gives(&self, id: ColumnId) -> bool {
        match self {
            Self::Unnest { element, .. } => element.id == id,
            Self::Join(join) => match &join.kind {
                JoinKind::Exists(mark) | JoinKind::In(mark) => mark.id == id,
                _ => join.right.gives(id),
            },
        }
    }

    pub(super) fn reads(&self) -> BTreeSet<ColumnId> {
        match self {
            Self::Unnest { array, .. } => array.columns(),
            Self::Join(join) => join.reads(),
        }
    }

    /// Lets `change` rewrite each expression that reads the node's input.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Unnest { array, .. } => change(array),
            Self::Join(join) => join.rewrite(change),
        }
    }

    pub(super) fn apply(self, input: Relation<'b>) -> Result<Relation<'b>> {
        match self {
            Self::Unnest { array, element } => input.unnest_as(array, element),
            Self::Join(join) => join.apply(input),
        }
    }
}

impl<'a, 'b> Block<'a, 'b> {
    pub(super) fn new(
        binder: &'a Binder<'b>,
        enclosing: Enclosing<'a>,
        scope: &'a Scope,
        clause: Clause,
    ) -> Self {
        Self {
            binder,
            enclosing,
            scope,
            clause,
            items: Vec::new(),
            keys: Vec::new(),
            aggregates: Vec::new(),
            sets: Vec::new(),
            groupings: Vec::new(),
            named_windows: Vec::new(),
            windows: Vec::new(),
            pending: Vec::new(),
            contents: Contents::default(),
        }
    }

    /// Notes that the expression being bound has these contents, if its clause allows them.
    pub(super) fn admit(&mut self, contents: Contents) -> Result<()> {
        let refuse =
            |what| Err(Error::bind(format!("{} cannot contain {what}", self.clause.name())));
        let follows_windows = matches!(self.clause, Clause::Select | Clause::Qualify);
        let follows_groups =
            follows_windows || matches!(self.clause, Clause::Having | Clause::Window);
        if contents.aggregate && !follows_groups {
            return refuse("an aggregate");
        }
        if contents.window && !follows_windows {
            return refuse("a window function");
        }
        if contents.unnest && !matches!(self.clause, Clause::Select | Clause::GroupBy) {
            return refuse("UNNEST");
        }
        self.contents.aggregate |= contents.aggregate;
        self.contents.unnest |= contents.unnest;
        self.contents.window |= contents.window;
        Ok(())
    }

    /// What a name means: a column, or else an alias, or else a column of the query around.
    /// In `HAVING`, an alias comes before a column that is not a group key.
    pub(super) fn resolve(&mut self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        let alias = || self.alias(name).filter(|_| table.is_none());
        let is_key = |value: &Expr| self.keys.iter().any(|key| key.expr == *value);
        let yields_to_alias = |value| self.clause == Clause::Having && !is_key(value);
        let item = match self.scope.find(table, name) {
            Ok(Some(entry)) => match yields_to_alias(&entry.value).then(alias).flatten() {
                Some(item) => item,
                None => return Ok(entry.value.clone()),
            },
            Ok(None) => match alias() {
                Some(item) => item,
                None => return self.resolve_outer(table, name),
            },
            Err(ambiguous) => return Err(ambiguous),
        };
        self.admit(self.items[item].contents)?;
        self.binder.clone_to_recompute(&self.items[item].expr)
    }

    pub(super) fn alias(&self, name: &Ident) -> Option<usize> {
        alias_in(&self.items, name)
    }

    fn resolve_outer(&self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        for outer in self.enclosing.outers() {
            let alias = || alias_in(outer.items, name).filter(|_| table.is_none());
            let value = match outer.scope.find(table, name)? {
                Some(entry) => entry.value.clone(),
                None => {
                    let Some((item, taken)) = alias().zip(outer.taken) else { continue };
                    taken.contents.borrow_mut().push(outer.items[item].contents);
                    self.binder.clone_to_recompute(&outer.items[item].expr)?
                }
            };
            if let Clause::Plain(clause) = self.clause {
                return Err(Error::unsupported(format!("a column of an outer query in {clause}")));
            }
            return Ok(self.binder.plans.outer(value));
        }
        self.unknown(table, name)
    }

    pub(super) fn unknown<T>(&self, table: Option<&Ident>, name: &Ident) -> Result<T> {
        let scopes = || std::iter::once(self.scope).chain(self.enclosing.outer_scopes());
        let tables = || scopes().flat_map(Scope::tables);
        if let Some(table) = table.filter(|table| !tables().any(|known| is_named(known, table))) {
            return Err(Error::unknown_name("table", &table.value, tables())).at(table);
        }
        let aliases = self.items.iter().filter(|item| item.is_aliased && table.is_none());
        let names = scopes().flat_map(|scope| scope.names(table));
        let names = names.chain(aliases.map(|item| &*item.name));
        Err(Error::unknown_name("column", &name.value, names)).at(name)
    }

    pub(super) fn defer(&mut self, node: Pending<'b>) -> Result<()> {
        self.pending.push(node);
        limits::JOINED_TABLES.check(self.pending.len())
    }

    /// Whether `expr` reads a column of a node that is yet to be added.
    pub(super) fn awaits(&self, expr: &Expr) -> bool {
        let is_pending = |id| self.pending.iter().any(|node| node.gives(id));
        expr.any(&mut |part| part.as_column().is_some_and(is_pending))
    }

    /// Adds the pending nodes whose columns `exprs` read, directly or through other such nodes.
    pub(super) fn attach<'e>(
        &mut self,
        relation: Relation<'b>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Relation<'b>> {
        if self.pending.is_empty() {
            return Ok(relation);
        }
        self.attach_for(relation, exprs.into_iter().flat_map(Expr::columns).collect())
    }

    /// The same for the columns themselves.
    pub(super) fn attach_for(
        &mut self,
        relation: Relation<'b>,
        mut read: BTreeSet<ColumnId>,
    ) -> Result<Relation<'b>> {
        let mut needed = Vec::new();
        for index in (0..self.pending.len()).rev() {
            if read.iter().any(|&id| self.pending[index].gives(id)) {
                let node = self.pending.remove(index);
                read.extend(node.reads());
                needed.push(node);
            }
        }
        needed.into_iter().rev().try_fold(relation, |input, node| node.apply(input))
    }

    pub(super) fn attach_all(&mut self, relation: Relation<'b>) -> Result<Relation<'b>> {
        self.pending.drain(..).try_fold(relation, |input, node| node.apply(input))
    }
}
