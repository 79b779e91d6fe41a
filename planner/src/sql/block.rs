//! One `SELECT` while its expressions are bound.
//!
//! An aggregate, a window function, a subquery or an `UNNEST` in an expression is set aside here, and
//! a column stands in for it. The clause that is being bound decides which of them are allowed.

use std::sync::Arc;

use sqlparser::ast::Ident;

use super::binder::{Binder, Enclosing};
use super::grouping_sets::Sets;
use super::over::Over;
use super::pending::Pending;
use super::scope::Scope;
use crate::builder::{AggregateCall, WindowCall};
use crate::expr::Expr;
use crate::{Column, Error, Position, Result};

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

/// One key of `GROUP BY`.
pub(super) struct Key {
    pub(super) name: Arc<str>,
    pub(super) expr: Expr,
    /// The item that it stands for, if its expression would not say: two `random()`s look alike.
    pub(super) item: Option<usize>,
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

    /// Fails unless the clause allows these contents, and notes that the expression has them.
    pub(super) fn check_allowed(&mut self, contents: Contents) -> Result<()> {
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
}
