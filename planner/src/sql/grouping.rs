//! `GROUP BY`: finds the keys, and rewrites what comes after it to read them.

use arrow_schema::DataType;
use sqlparser::ast::{self, GroupByExpr};

use super::block::{Block, Clause, Item, Key};
use super::filter::Conjuncts;
use super::order::{OrderedBy, Ordering};
use super::place::{Located, Place};
use super::scope::is_named;
use super::syntax::{refuse, without_parentheses};
use crate::builder::{AggregateCall, Relation};
use crate::expr::{Expr, Op};
use crate::{Column, Error, Result, limits};

/// Rewrites expressions over the rows into expressions over their groups.
struct Groups {
    replacements: Vec<(Expr, Expr)>,
    /// The columns of the rows, which no longer exist.
    ungrouped: Vec<Column>,
}

impl Groups {
    fn lift(&self, expr: &mut Expr) -> Result<()> {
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
        refuse([(!modifiers.is_empty(), "GROUPING SETS with no comma before it")])?;
        let GroupByExpr::Expressions(exprs, _) = group_by else {
            for index in 0..self.items.len() {
                let item = &self.items[index];
                let is_constant = item.expr.is_column_free() && item.expr.is_deterministic();
                if !item.contents.aggregate && !item.contents.window && !is_constant {
                    self.add_item_as_key(index)?;
                }
            }
            return Ok(());
        };
        self.sets = self.grouping_sets(exprs)?;
        Ok(())
    }

    /// Adds a key unless it is one already, and gives its position.
    pub(super) fn group_key(&mut self, expr: &ast::Expr) -> Result<usize> {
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
        self.add_key(Key { name: self.name_of(expr)?, expr: key, item: None })
    }

    fn add_item_as_key(&mut self, index: usize) -> Result<usize> {
        self.check_allowed(self.items[index].contents)?;
        let Item { name, expr, .. } = &self.items[index];
        let item = (!expr.is_deterministic()).then_some(index);
        self.add_key(Key { name: name.clone(), expr: self.binder.clone_counted(expr)?, item })
    }

    fn add_key(&mut self, key: Key) -> Result<usize> {
        let known = self.keys.iter().position(|old| old.expr == key.expr && old.item == key.item);
        let position = known.unwrap_or(self.keys.len());
        self.keys.extend(known.is_none().then_some(key));
        limits::COLUMNS.check(self.keys.len()).map(|()| position)
    }

    /// Groups `relation`, and rewrites everything that is computed afterwards.
    pub(super) fn group_all(
        &mut self,
        relation: Relation<'b>,
        conditions: [&mut Conjuncts<'b>; 2],
        order: &mut [Ordering],
    ) -> Result<Relation<'b>> {
        let (relation, groups) = self.group(relation)?;
        for Item { expr, place, .. } in &mut self.items {
            groups.lift(expr).at(place)?;
        }
        for Ordering { by, place, .. } in order {
            if let OrderedBy::Expr(expr) = by {
                groups.lift(expr).at(place)?;
            }
        }
        for Conjuncts { parts, place } in conditions {
            parts
                .iter_mut()
                .try_for_each(|it| it.rewrite(&mut |expr| groups.lift(expr)))
                .at(place)?;
        }
        for (_, call) in &mut self.windows {
            call.exprs().try_for_each(|expr| groups.lift(expr))?;
        }
        for node in &mut self.pending {
            let place = node.place();
            node.rewrite(&mut |expr| groups.lift(expr)).at(&place)?;
        }
        Ok(relation)
    }

    /// Adds the `Aggregate` node.
    fn group(&mut self, relation: Relation<'b>) -> Result<(Relation<'b>, Groups)> {
        let (mut keys, mut aggregates) =
            (std::mem::take(&mut self.keys), std::mem::take(&mut self.aggregates));
        if keys.is_empty() && aggregates.is_empty() {
            // `HAVING` or `GROUP BY ()` alone makes one group, and a node needs a column.
            let column = self.binder.plans.new_column("count_star()", DataType::Int64);
            aggregates.push((column, AggregateCall::count_rows()));
        }
        let arguments = aggregates.iter().flat_map(|(_, call)| call.inputs());
        let relation = self.attach(relation, keys.iter().map(|key| &key.expr).chain(arguments))?;
        let ungrouped = relation.columns().to_vec();
        // A key that is a column keeps that column's name, and so its id.
        for Key { name, expr, .. } in &mut keys {
            if let Some(column) =
                ungrouped.iter().find(|column| expr.as_column() == Some(column.id))
            {
                *name = column.name.clone();
            }
        }
        let items: Vec<_> = keys.iter().map(|key| key.item).collect();
        let keys = relation.define(keys.into_iter().map(|key| (key.name, key.expr)))?;
        let has_sets = self.sets.len() > 1;
        let relation = match has_sets {
            true => relation.aggregate_sets_as(keys.clone(), self.sets.clone(), aggregates),
            false => relation.aggregate_as(keys.clone(), aggregates),
        }?;
        let set = has_sets.then(|| &relation.columns()[keys.len()]);
        let mut replacements = self.grouping_values(&keys, set)?;
        for ((item, (_, key)), column) in items.into_iter().zip(keys).zip(relation.columns()) {
            if let Some(index) = item {
                self.items[index].expr = Expr::column(column);
            }
            // A literal stays one, for the functions that take only a literal.
            if key.as_literal().is_none() {
                replacements.push((key, Expr::column(column)));
            } else if has_sets {
                let same = self.items.iter_mut().filter(|item| item.expr == key);
                same.for_each(|item| item.expr = Expr::column(column));
            }
        }
        Ok((relation, Groups { replacements, ungrouped }))
    }
}
