//! Binds comparisons, whose sides may be row values such as `(a, b)`.
//!
//! Rows compare field by field, as they sort: NULL equals itself and follows all values. So their
//! comparison is never NULL.

use sqlparser::ast::{self, BinaryOperator};

use super::block::Block;
use super::syntax::without_parentheses;
use crate::expr::{Comparison, Expr};
use crate::{Error, Result};

pub(super) fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn is_not_null(value: Expr) -> Result<Expr> {
    value.is_null().logical_not()
}

impl Block<'_, '_> {
    /// The fields of a row value, or else the one value.
    pub(super) fn row(&mut self, value: &ast::Expr) -> Result<Vec<Expr>> {
        match without_parentheses(value) {
            ast::Expr::Tuple(fields) if fields.len() > 1 => self.exprs(fields),
            _ => self.exprs([value]),
        }
    }

    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        left: &ast::Expr,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let (left, right) = (self.row(left)?, self.row(right)?);
        self.compare_rows(comparison, left, right)
    }

    pub(super) fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Expr> {
        let (value, low, high) = (self.row(value)?, self.row(low)?, self.row(high)?);
        Expr::and(vec![
            self.compare_rows(Comparison::GreaterOrEqual, self.again(&value)?, low)?,
            self.compare_rows(Comparison::LessOrEqual, value, high)?,
        ])
    }

    /// Whether the comparison holds for one of `list`, as it does for `IN`.
    pub(super) fn holds_in_list(
        &mut self,
        value: &ast::Expr,
        comparison: Comparison,
        list: &[ast::Expr],
    ) -> Result<Expr> {
        let mut value = self.row(value)?;
        if comparison == Comparison::Equal && value.len() == 1 {
            return Expr::in_list(value.remove(0), self.exprs(list)?);
        }
        let tests = list.iter().map(|item| {
            let item = self.row(item)?;
            self.compare_rows(comparison, self.again(&value)?, item)
        });
        Expr::or(tests.collect::<Result<_>>()?)
    }

    fn again(&self, values: &[Expr]) -> Result<Vec<Expr>> {
        values.iter().map(|value| self.binder.clone_to_recompute(value)).collect()
    }

    pub(super) fn compare_rows(
        &self,
        comparison: Comparison,
        mut left: Vec<Expr>,
        mut right: Vec<Expr>,
    ) -> Result<Expr> {
        use Comparison::*;
        match (left.len(), right.len()) {
            (1, 1) => return Expr::compare(comparison, left.remove(0), right.remove(0)),
            (a, b) if a != b => {
                return Err(Error::bind(format!("cannot compare a row of {a} values with {b}")));
            }
            _ => {}
        }
        let fields = left.into_iter().zip(right);
        match comparison {
            Equal | NotDistinct => {
                Expr::and(fields.map(|(a, b)| same(a, b)).collect::<Result<_>>()?)
            }
            NotEqual | Distinct => {
                Expr::or(fields.map(|(a, b)| Expr::compare(Distinct, a, b)).collect::<Result<_>>()?)
            }
            Less | LessOrEqual => self.precedes(fields, comparison == LessOrEqual),
            Greater | GreaterOrEqual => {
                self.precedes(fields.map(|(a, b)| (b, a)), comparison == GreaterOrEqual)
            }
        }
    }

    /// The first pair of fields that differ decides.
    fn precedes(&self, fields: impl Iterator<Item = (Expr, Expr)>, if_equal: bool) -> Result<Expr> {
        let branches = fields.map(|(a, b)| {
            let again = |value| self.binder.clone_to_recompute(value);
            let less = Expr::compare(Comparison::Less, again(&a)?, again(&b)?)?;
            let less = Expr::coalesce(vec![less, again(&b)?.is_null()])?;
            Ok((Expr::compare(Comparison::Distinct, a, b)?, less))
        });
        Expr::case(branches.collect::<Result<_>>()?, Some(Expr::literal(if_equal)))
    }
}

/// With a constant, this is written with `=`, which scans and key probes can use.
fn same(a: Expr, b: Expr) -> Result<Expr> {
    if a.as_column().is_some() && b.as_literal().is_some_and(|it| !it.is_null()) {
        return Expr::and(vec![Expr::compare(Comparison::Equal, a.clone(), b)?, is_not_null(a)?]);
    }
    Expr::compare(Comparison::NotDistinct, a, b)
}
