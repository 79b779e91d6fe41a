//! `GROUP BY`: finds the keys, and rewrites what comes after it to read them.

use std::sync::Arc;

use arrow_schema::DataType;
use sqlparser::ast::{self, GroupByExpr};

use super::block::{Block, Clause};
use super::naming;
use super::scope::is_named;
use super::syntax::{Located, refuse, without_parentheses};
use crate::builder::{AggregateCall, Relation};
use crate::expr::{Comparison, Expr, Op};
use crate::function::AggregateFunction;
use crate::{Column, Error, Result, limits};

/// Rewrites expressions over the rows into expressions over their groups.
pub(super) struct Groups {
    replacements: Vec<(Expr, Expr)>,
    /// The columns of the rows, which no longer exist.
    ungrouped: Vec<Column>,
}

impl Groups {
    pub(super) fn lift(&self, expr: &mut Expr) -> Result<()> {
        if let Some((_, replacement)) = self.replacements.iter().find(|(old, _)| old == expr) {
            *expr = replacement.clone();
            return Ok(());
        }
        if let Op::Column(id) = expr.op
            && let Some(column) = self.ungrouped.iter().find(|column| column.id == id)
        {
            let name = &column.name;
            return Err(Error::bind(format!(
                "column \"{name}\" must be in GROUP BY or inside an aggregate, such as any_value"
            )));
        }
        expr.args.iter_mut().try_for_each(|argument| self.lift(argument))
    }
}

impl<'b> Block<'_, 'b> {
    pub(super) fn group_keys(&mut self, group_by: &GroupByExpr) -> Result<()> {
        self.clause = Clause::GroupBy;
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
        refuse([(!modifiers.is_empty(), "ROLLUP, CUBE or TOTALS")])?;
        let GroupByExpr::Expressions(exprs, _) = group_by else {
            for index in 0..self.items.len() {
                let item = &self.items[index];
                let is_constant = item.expr.columns().is_empty() && item.expr.is_deterministic();
                if !item.contents.aggregate && !is_constant {
                    self.add_item_as_key(index)?;
                }
            }
            return Ok(());
        };
        for expr in exprs {
            match expr {
                ast::Expr::Tuple(parts) => {
                    parts.iter().try_for_each(|part| self.group_key(part).at(part))
                }
                _ => self.group_key(expr).at(expr),
            }?;
        }
        Ok(())
    }

    fn group_key(&mut self, expr: &ast::Expr) -> Result<()> {
        let item = match without_parentheses(expr) {
            ast::Expr::Identifier(name)
                if !self.scope.names(None).any(|own| is_named(own, name)) =>
            {
                self.alias(name)
            }
            other => self.item_at(other, "GROUP BY")?,
        };
        if let Some(index) = item {
            return self.add_item_as_key(index);
        }
        let key = self.expr(expr)?;
        self.add_key(self.name_of(expr)?, key)
    }

    fn add_item_as_key(&mut self, index: usize) -> Result<()> {
        self.admit(self.items[index].contents)?;
        self.add_key(self.items[index].name.clone(), self.binder.share(&self.items[index].expr)?)
    }

    fn add_key(&mut self, name: Arc<str>, key: Expr) -> Result<()> {
        if !self.keys.iter().any(|(_, old)| *old == key) {
            self.keys.push((name, key));
        }
        limits::COLUMNS.check(self.keys.len())
    }

    /// The name of a column that holds `expr`.
    pub(super) fn name_of(&self, expr: &ast::Expr) -> Result<Arc<str>> {
        let (table, name) = match without_parentheses(expr) {
            ast::Expr::Identifier(name) => (None, name),
            ast::Expr::CompoundIdentifier(names) if names.len() == 2 => (names.first(), &names[1]),
            other => return Ok(naming::of_expr(other).into()),
        };
        let entry = self.scope.find(table, name)?;
        Ok(entry.map_or_else(|| name.value.as_str().into(), |entry| entry.name.clone()))
    }

    /// Adds the `Aggregate` node. A correlated query is also grouped by its side of each
    /// correlation, so that one pass gives the groups of every outer row.
    pub(super) fn group(
        &mut self,
        relation: Relation<'b>,
        correlation: &[Expr],
    ) -> Result<(Relation<'b>, Groups)> {
        let is_correlated_total = self.keys.is_empty() && !correlation.is_empty();
        for condition in correlation {
            if let Some(key) = self.inner_side(condition)? {
                self.add_key("key".into(), key.clone())?;
            }
        }
        let (mut keys, mut aggregates) =
            (std::mem::take(&mut self.keys), std::mem::take(&mut self.aggregates));
        if keys.is_empty() && aggregates.is_empty() {
            // `HAVING` alone makes one group of all rows, and a node needs a column.
            let column = self.binder.plans.new_column("count_star()", DataType::Int64);
            aggregates.push((column, AggregateCall::count_rows()));
        }
        let arguments = aggregates.iter().filter_map(|(_, call)| call.argument.as_ref());
        let relation = self.attach(relation, keys.iter().map(|(_, key)| key).chain(arguments))?;
        let ungrouped = relation.columns().to_vec();
        // A key that is a column keeps that column's name, and so its id.
        for (name, key) in &mut keys {
            if let Some(column) = ungrouped.iter().find(|column| key.as_column() == Some(column.id))
            {
                *name = column.name.clone();
            }
        }
        let keys = relation.define(keys)?;

        // A literal stays one, for the functions that take only a literal.
        let computed = keys.iter().filter(|(_, key)| key.as_literal().is_none());
        let mut replacements: Vec<_> =
            computed.map(|(column, key)| (key.clone(), Expr::column(column))).collect();
        // An outer row with no group reads NULL, which is right for all aggregates but a count.
        for (column, call) in &aggregates {
            if is_correlated_total && call.function == AggregateFunction::Count {
                let count = Expr::coalesce(vec![Expr::column(column), Expr::literal(0_i64)])?;
                replacements.push((Expr::column(column), count));
            }
        }
        Ok((relation.aggregate_as(keys, aggregates)?, Groups { replacements, ungrouped }))
    }

    /// The side of a correlated equality that reads this query; none if the condition does not.
    fn inner_side<'e>(&self, condition: &'e Expr) -> Result<Option<&'e Expr>> {
        let is_outer = |expr: &Expr| expr.columns().is_subset(&self.outer_columns);
        if is_outer(condition) {
            return Ok(None);
        }
        if let Op::Compare(Comparison::Equal | Comparison::NotDistinct) = condition.op
            && let [a, b] = &condition.args[..]
        {
            let mut sides = [(a, b), (b, a)].into_iter();
            let split = sides.find(|(inner, outer)| !self.is_correlated(inner) && is_outer(outer));
            if let Some((inner, _)) = split {
                return Ok(Some(inner));
            }
        }
        Err(Error::unsupported(
            "an aggregate subquery that is correlated by anything but equalities",
        ))
    }
}
