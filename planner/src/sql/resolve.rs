//! Name resolution: finds the column, the alias or the outer column that a name stands for.

use sqlparser::ast::Ident;

use super::block::{Block, Clause, Item};
use super::place::Located;
use super::scope::{Scope, is_named};
use crate::expr::Expr;
use crate::{Error, Result};

/// The last item with this alias.
fn alias_in(items: &[Item], name: &Ident) -> Option<usize> {
    items.iter().rposition(|item| item.is_aliased && is_named(&item.name, name))
}

impl Block<'_, '_> {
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
        self.check_allowed(self.items[item].contents)?;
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
                    let Some((item, handed_up)) = alias().zip(outer.handed_up) else { continue };
                    handed_up.contents.borrow_mut().push(outer.items[item].contents);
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

    fn unknown<T>(&self, table: Option<&Ident>, name: &Ident) -> Result<T> {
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
}
