//! Binds `ORDER BY`.

use sqlparser::ast::{self, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, OrderBySort};

use super::block::{Block, Clause};
use super::place::{Located, Place};
use super::scope::is_named;
use super::sides::SideItems;
use super::syntax::{refuse, without_parentheses};
use crate::expr::Expr;
use crate::{Error, Position, Result, limits};

/// One key of `ORDER BY`.
pub(super) struct Ordering {
    pub(super) by: OrderedBy,
    pub(super) descending: bool,
    pub(super) nulls_first: bool,
    pub(super) place: Option<Position>,
}

pub(super) enum OrderedBy {
    /// An item of the select list. Its expression would not tell two `random()`s apart.
    Item(usize),
    Expr(Expr),
}

impl Ordering {
    fn new(by: OrderedBy, options: &OrderByOptions, place: Option<Position>) -> Result<Self> {
        let OrderByOptions { sort, nulls_first } = options;
        refuse([(matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY with USING")])
            .at(&place)?;
        let descending = matches!(sort, Some(OrderBySort::Desc));
        Ok(Self { by, descending, nulls_first: nulls_first.unwrap_or(false), place })
    }
}

impl Block<'_, '_> {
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
            OrderByKind::All(options) => (self.items.iter().enumerate())
                .map(|(index, item)| Ordering::new(OrderedBy::Item(index), options, item.place))
                .collect(),
            OrderByKind::Expressions(keys) => {
                limits::COLUMNS.check(keys.len())?;
                let keys = keys.iter().map(|OrderByExpr { expr, options, with_fill }| {
                    refuse([(with_fill.is_some(), "WITH FILL")])?;
                    Ordering::new(self.sort_key(expr, sides).at(expr)?, options, expr.place())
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
            Ordering::new(by, &OrderByOptions::default(), key.place())
        });
        keys.collect()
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
