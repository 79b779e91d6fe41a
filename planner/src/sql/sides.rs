//! What the sides of a `UNION`, `INTERSECT` or `EXCEPT` select, as keys of its `ORDER BY`.
//!
//! Their tables are out of scope there. But as in DuckDB, a key that is written as an item of any
//! side's select list, or as its alias, stands for that column of the result.

use hashbrown::HashMap;
use sqlparser::ast::{Expr, Ident, Select, SelectItem, SetExpr};

use super::from::Factor;
use super::naming;
use super::set_operations::is_by_name;
use super::syntax::without_parentheses;
use crate::Column;

/// For each spelling, the position of the column, or nothing if it could mean several.
#[derive(Default)]
pub(super) struct SideItems(HashMap<String, Option<usize>>);

/// What a side's columns have in common with those of the result.
#[derive(Clone, Copy)]
struct Kept {
    positions: bool,
    names: bool,
}

/// A text, without the letter case and the quotes of its names.
fn spelling(text: &str) -> String {
    let parts = text.split_inclusive('\'').zip([false, true].into_iter().cycle());
    let plain = |part: &str| part.replace('"', "").to_ascii_lowercase();
    parts.map(|(part, is_string)| if is_string { part.to_owned() } else { plain(part) }).collect()
}

/// The name of the only table that `select` reads.
fn only_table(select: &Select) -> Option<&Ident> {
    let [table] = &select.from[..] else { return None };
    match Factor::new(&table.relation).ok().filter(|_| table.joins.is_empty())? {
        (_, Some(alias)) => Some(&alias.name),
        (Factor::Table(name), None) => Some(name),
        _ => None,
    }
}

impl SideItems {
    /// `columns` are the result of `body`.
    pub(super) fn new(body: &SetExpr, columns: &[Column]) -> Self {
        let mut items = Self::default();
        let mut sides = vec![(body, Kept { positions: true, names: true })];
        while let Some((side, kept)) = sides.pop() {
            match side {
                SetExpr::SetOperation { left, set_quantifier, right, .. } => {
                    let of_right = match is_by_name(set_quantifier) {
                        true => Kept { positions: false, ..kept },
                        false => Kept { names: false, ..kept },
                    };
                    sides.extend([(&**left, kept), (&**right, of_right)]);
                }
                SetExpr::Query(query) => sides.push((&query.body, kept)),
                SetExpr::Select(select) => items.add_side(select, kept, columns),
                _ => {}
            }
        }
        items
    }

    fn add_side(&mut self, select: &Select, kept: Kept, columns: &[Column]) {
        let table = only_table(select);
        if let (Some(table), [SelectItem::Wildcard(_)]) = (table, &select.projection[..])
            && kept.names
        {
            for (position, column) in columns.iter().enumerate() {
                self.add(&format!("{table}.{}", column.name), position);
            }
        }
        for (own, item) in select.projection.iter().enumerate() {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (without_parentheses(expr), None),
                SelectItem::ExprWithAlias { expr, alias } => {
                    (without_parentheses(expr), Some(alias))
                }
                // The positions after a `*` are not known here.
                _ => return,
            };
            let column = match expr {
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(names) if names.len() == 2 => names.last(),
                _ => None,
            };
            let named = || {
                let name =
                    alias.or(column).map_or_else(|| naming::of_expr(expr), |it| it.value.clone());
                columns.iter().position(|column| column.name.eq_ignore_ascii_case(&name))
            };
            let position =
                if kept.positions { Some(own) } else { kept.names.then(named).flatten() };
            let Some(position) = position else { continue };
            let qualified = table.zip(column).map(|(table, name)| format!("{table}.{name}"));
            let names = alias.into_iter().chain(column).map(Ident::to_string);
            for text in names.chain(qualified).chain([expr.to_string()]) {
                self.add(&text, position);
            }
        }
    }

    fn add(&mut self, text: &str, position: usize) {
        let known = self.0.entry(spelling(text)).or_insert(Some(position));
        *known = known.filter(|known| *known == position);
    }

    /// The column that `key` stands for.
    pub(super) fn position(&self, key: &Expr) -> Option<usize> {
        if self.0.is_empty() {
            return None;
        }
        *self.0.get(&spelling(&without_parentheses(key).to_string()))?
    }
}
