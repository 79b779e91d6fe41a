//! Binds the select list.

use std::sync::Arc;

use arrow_schema::DataType;
use sqlparser::ast::{
    self, ExcludeSelectItem, Ident, RenameSelectItem, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::access::field;
use super::block::{Block, Contents, Item};
use super::literal::digits;
use super::naming;
use super::over::Over;
use super::place::{Located, Place};
use super::scope::{Entry, Scope, is_named};
use super::syntax::{refuse, simple_name, without_parentheses};
use crate::{Error, Result, limits};

impl Block<'_, '_> {
    pub(super) fn select_item(&mut self, item: &SelectItem) -> Result<()> {
        match item {
            SelectItem::UnnamedExpr(expr) => self.add_item(expr, None),
            SelectItem::ExprWithAlias { expr, alias } => self.add_item(expr, Some(alias)),
            SelectItem::Wildcard(options) => self.wildcard(None, options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => self.wildcard(Some(simple_name(table)?), options),
            SelectItem::QualifiedWildcard(..) => Err(Error::unsupported(".* after an expression")),
            SelectItem::ExprWithAliases { .. } => Err(Error::unsupported("a list of aliases")),
        }?;
        limits::COLUMNS.check(self.items.len())
    }

    fn add_item(&mut self, written: &ast::Expr, alias: Option<&Ident>) -> Result<()> {
        self.contents = Contents::default();
        let expr = self.expr(written)?;
        let name = match alias {
            Some(alias) => alias.value.as_str().into(),
            None => self.name_of(written)?,
        };
        let (is_aliased, contents, place) = (alias.is_some(), self.contents, written.place());
        self.items.push(Item { name, is_aliased, expr, contents, place });
        Ok(())
    }

    pub(super) fn wildcard(
        &mut self,
        table: Option<&Ident>,
        options: &WildcardAdditionalOptions,
    ) -> Result<()> {
        let WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        let place = wildcard_token.0.span.place();
        let has_other = opt_ilike.is_some() || opt_except.is_some();
        refuse([(has_other || opt_alias.is_some(), "ILIKE, EXCEPT or AS after *")]).at(&place)?;
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded = excluded.iter().map(simple_name).collect::<Result<Vec<_>>>()?;
        let replaced = opt_replace.as_ref().map_or(&[][..], |replace| &replace.items);
        let renamed = match opt_rename {
            Some(RenameSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(RenameSelectItem::Multiple(names)) => names,
            None => &[][..],
        };
        let fields = table.map(|name| self.struct_fields(name)).transpose()?.flatten();
        let scope = fields.as_ref().unwrap_or(self.scope);
        if scope.names(table).next().is_none() {
            return match table {
                Some(table) => {
                    Err(Error::unknown_name("table", &table.value, scope.tables())).at(table)
                }
                None => Err(Error::bind("SELECT * needs a FROM clause")).at(&place),
            };
        }
        let mut listed: Vec<&str> = Vec::new();
        let changed = replaced.iter().map(|new| &new.column_name);
        let changed = changed.chain(renamed.iter().map(|new| &new.ident));
        for name in excluded.iter().copied().chain(changed) {
            if !scope.names(table).any(|known| is_named(known, name)) {
                return Err(Error::unknown_name("column", &name.value, scope.names(table)))
                    .at(name);
            }
            if listed.iter().any(|old| is_named(old, name)) {
                return Err(Error::bind(format!("\"{}\" is listed twice after *", name.value)))
                    .at(name);
            }
            listed.push(&name.value);
        }
        for entry in scope.entries.iter().filter(|entry| entry.belongs_to(table)) {
            if let Some(new) = replaced.iter().find(|new| is_named(&entry.name, &new.column_name)) {
                self.add_item(&new.expr, Some(&new.column_name))?;
            } else if !excluded.iter().any(|name| is_named(&entry.name, name)) {
                let new = renamed.iter().find(|new| is_named(&entry.name, &new.ident));
                let name = new.map_or_else(|| entry.name.clone(), |new| (*new.alias.value).into());
                let expr = self.binder.clone_to_recompute(&entry.value)?;
                let contents = Contents::default();
                self.items.push(Item { name, is_aliased: new.is_some(), expr, contents, place });
            }
        }
        Ok(())
    }

    /// The fields of the struct column with this name, as a table. A real table's name comes first.
    fn struct_fields(&self, name: &Ident) -> Result<Option<Scope>> {
        if self.scope.names(Some(name)).next().is_some() {
            return Ok(None);
        }
        let Some(column) = self.scope.find(None, name)? else { return Ok(None) };
        let DataType::Struct(fields) = &column.value.data_type else { return Ok(None) };
        let entries = fields.iter().map(|own| {
            let value = field(column.value.clone(), &Ident::new(own.name()))?;
            let (table, name) = (Some(column.name.clone()), own.name().as_str().into());
            Ok(Entry { table, name, value, merged: false })
        });
        Ok(Some(Scope { entries: entries.collect::<Result<_>>()? }))
    }

    /// The item that a number in `GROUP BY` or `ORDER BY` stands for.
    pub(super) fn item_at(&self, expr: &ast::Expr, clause: &str) -> Result<Option<usize>> {
        let (sign, digits) = match expr {
            ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => ("-", digits(expr)),
            _ => ("", digits(expr)),
        };
        let Some(digits) = digits else { return Ok(None) };
        match digits.parse::<usize>() {
            Ok(number @ 1..) if sign.is_empty() && number <= self.items.len() => {
                Ok(Some(number - 1))
            }
            _ => Err(Error::bind(format!(
                "{clause} {sign}{digits} is not a position in the select list, which has 1 to {}",
                self.items.len()
            ))),
        }
    }

    /// The name of a column that holds `expr`.
    pub(super) fn name_of(&self, expr: &ast::Expr) -> Result<Arc<str>> {
        let (table, name) = match without_parentheses(expr) {
            ast::Expr::Identifier(name) => (None, name),
            ast::Expr::CompoundIdentifier(names) if names.len() == 2 => (names.first(), &names[1]),
            ast::Expr::Function(function @ ast::Function { over: Some(over), .. }) => {
                let over = Over::new(over, &self.named_windows)?;
                return Ok(naming::of_window(function, over).into());
            }
            other => return Ok(naming::of_expr(other).into()),
        };
        let entry = self.scope.find(table, name)?;
        Ok(entry.map_or_else(|| name.value.as_str().into(), |entry| entry.name.clone()))
    }
}
