//! Binds `ORDER BY`, and `DISTINCT ON`, which keeps the first rows in that order.

use arrow_schema::SortOptions;
use sqlparser::ast::{self, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, OrderBySort};

use super::block::{Block, Clause, Item};
use super::place::{Located, Place};
use super::scope::is_named;
use super::sides::SideItems;
use super::syntax::{refuse, without_parentheses};
use crate::builder::{Relation, WindowCall};
use crate::expr::Expr;
use crate::{Error, Position, Result, limits};

/// One key of `ORDER BY`.
pub(super) struct Ordering {
    pub(super) by: OrderedBy,
    pub(super) options: SortOptions,
    pub(super) place: Option<Position>,
}

pub(super) enum OrderedBy {
    /// An item of the select list. Its expression would not tell two `random()`s apart.
    Item(usize),
    Expr(Expr),
}

/// The direction of a key, in any `ORDER BY`. NULL comes last unless it says otherwise.
pub(super) fn key_options(key: &OrderByExpr) -> Result<SortOptions> {
    refuse([(key.with_fill.is_some(), "WITH FILL")]).and(sort_options(&key.options)).at(&key.expr)
}

fn sort_options(OrderByOptions { sort, nulls_first }: &OrderByOptions) -> Result<SortOptions> {
    refuse([(matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY with USING")])?;
    let descending = matches!(sort, Some(OrderBySort::Desc));
    Ok(SortOptions { descending, nulls_first: nulls_first.unwrap_or(false) })
}

impl<'b> Block<'_, 'b> {
    pub(super) fn order(
        &mut self,
        order_by: Option<&OrderBy>,
        sides: &SideItems,
    ) -> Result<Vec<Ordering>> {
        let Some(OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse([(interpolate.is_some(), "INTERPOLATE")])?;
        if !matches!(self.clause, Clause::Other(_)) {
            self.clause = Clause::Select;
        }
        match kind {
            OrderByKind::All(options) => {
                let options = sort_options(options)?;
                let key = |(index, item): (_, &Item)| Ordering {
                    by: OrderedBy::Item(index),
                    options,
                    place: item.place,
                };
                Ok(self.items.iter().enumerate().map(key).collect())
            }
            OrderByKind::Expressions(keys) => {
                limits::COLUMNS.check(keys.len())?;
                let keys = keys.iter().map(|key| {
                    let by = self.sort_key(&key.expr, sides).at(&key.expr)?;
                    Ok(Ordering { by, options: key_options(key)?, place: key.expr.place() })
                });
                keys.collect()
            }
        }
    }

    /// The keys of `DISTINCT ON`, which mean what they would in `ORDER BY`.
    pub(super) fn distinct_keys(&mut self, keys: &[ast::Expr]) -> Result<Vec<Ordering>> {
        limits::COLUMNS.check(keys.len())?;
        self.clause = Clause::Select;
        let keys = keys.iter().map(|key| {
            let by = self.sort_key(key, &SideItems::default()).at(key)?;
            Ok(Ordering { by, options: SortOptions::default(), place: key.place() })
        });
        keys.collect()
    }

    /// Keeps the first row, by `order`, of those that are equal in `keys`.
    pub(super) fn distinct_on(
        &mut self,
        mut relation: Relation<'b>,
        keys: &mut [Ordering],
        order: &mut [Ordering],
    ) -> Result<Relation<'b>> {
        let (mut call, partitions) = (WindowCall::row_number(), keys.len());
        for (position, key) in keys.iter_mut().chain(order).enumerate() {
            let expr = match &mut key.by {
                OrderedBy::Item(index) => &mut self.items[*index].expr,
                OrderedBy::Expr(expr) => expr,
            };
            if !expr.is_deterministic() {
                let column;
                (relation, column) = relation.materialize("key", expr.clone())?;
                *expr = Expr::column(&column);
            }
            call = match position < partitions {
                true => call.partition_by(expr.clone()),
                false => call.order_by(expr.clone(), key.options),
            }
            .at(&key.place)?;
        }
        relation.first_rows(call)
    }

    /// A bare name in `ORDER BY` means a column of the result before one of the input.
    fn sort_key(&mut self, expr: &ast::Expr, sides: &SideItems) -> Result<OrderedBy> {
        let item = match without_parentheses(expr) {
            ast::Expr::Identifier(name) => self.alias(name).or_else(|| {
                let mut named =
                    self.items.iter().enumerate().filter(|(_, item)| is_named(&item.name, name));
                let (index, first) = named.next()?;
                named.all(|(_, other)| other.expr == first.expr).then_some(index)
            }),
            ast::Expr::Value(value) if value.value.clone().into_string().is_some() => {
                return Err(Error::bind(
                    "ORDER BY a string has no effect; a name takes double quotes",
                ));
            }
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(_), .. }) => {
                return Err(Error::unsupported("a parameter as a key of ORDER BY"));
            }
            other => self.item_at(other, "ORDER BY")?,
        };
        match item.or_else(|| sides.position(expr)) {
            Some(index) => Ok(OrderedBy::Item(index)),
            None => self.expr(expr).map(OrderedBy::Expr),
        }
    }
}
