//! Binds `SELECT ... FROM table [_META_]`.

use sqlparser::ast::{self, Select, SelectItem};

use super::arguments::Call;
use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::from::Factor;
use super::naming;
use super::place::Located;
use super::scope::Scope;
use super::select::has_group_by;
use super::syntax::{refuse, without_parentheses};
use crate::builder::Relation;
use crate::logical::Metadata;
use crate::{Column, Error, Result};

impl<'b> Binder<'b> {
    /// The meta scan that `select` asks for, if it does.
    pub(super) fn meta_scan(
        &self,
        select: &Select,
        enclosing: Enclosing,
    ) -> Result<Option<Relation<'b>>> {
        let [from] = &select.from[..] else { return Ok(None) };
        let (Factor::Metadata(name), alias) = Factor::new(&from.relation)? else { return Ok(None) };
        refuse([
            (!from.joins.is_empty(), "a join with [_META_]"),
            (select.selection.is_some(), "WHERE with [_META_]"),
            (has_group_by(select), "GROUP BY with [_META_]"),
            (!select.sort_by.is_empty(), "a sample with [_META_]"),
            (select.having.is_some(), "HAVING with [_META_]"),
            (select.qualify.is_some(), "QUALIFY with [_META_]"),
            (select.projection.is_empty(), "[_META_] with no select list"),
            (enclosing.find_with_table(name).is_some(), "[_META_] on a WITH table"),
        ])
        .at(name)?;
        let table = self.stored_table(name, "[_META_]")?;
        let rows = self.plans.scan(table.clone());
        let scope = Scope::of_table(Some(&name.value), rows.columns()).aliased(alias)?;
        let mut block = Block::new(self, enclosing, &scope, Clause::Plain("a [_META_] query"));

        let facts = select.projection.iter().map(|item| {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
                _ => return Err(not_a_fact()),
            };
            let fact = fact(&mut block, expr, rows.columns()).at(expr)?;
            fact.data_type(&table).at(expr)?;
            Ok((alias.unwrap_or_else(|| naming::of_expr(expr)), fact))
        });
        let facts = facts.collect::<Result<Vec<_>>>()?;
        self.plans.meta_scan(table, facts).map(Some)
    }
}

fn fact(block: &mut Block, expr: &ast::Expr, columns: &[Column]) -> Result<Metadata> {
    let ast::Expr::Function(function) = without_parentheses(expr) else { return Err(not_a_fact()) };
    let call = Call::new(function)?;
    let (fact, argument): (fn(usize) -> Metadata, _) = match (&*call.name, &call.arguments[..]) {
        _ if !call.is_plain() => return Err(not_a_fact()),
        ("count", []) => return Ok(Metadata::RowCount),
        ("min", [argument]) => (Metadata::Min, argument),
        ("max", [argument]) => (Metadata::Max, argument),
        ("dict_merge", [argument]) => (Metadata::Dictionary, argument),
        _ => return Err(not_a_fact()),
    };
    let id = block.expr(argument)?.as_column();
    columns.iter().position(|column| Some(column.id) == id).map(fact).ok_or_else(not_a_fact)
}

fn not_a_fact() -> Error {
    Error::unsupported(
        "under [_META_], anything but count(*), min(column), max(column) and dict_merge(column)",
    )
}
