//! Binds one `SELECT`, with the `ORDER BY` that follows it.

use arrow_schema::SortOptions;
use sqlparser::ast::{
    Distinct, GroupByExpr, OrderBy, Select, SelectFlavor, WildcardAdditionalOptions,
};

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause, Item};
use super::desugar::Marker;
use super::limit::Counts;
use super::order::{OrderedBy, Ordering};
use super::over::Over;
use super::sample::SampleClause;
use super::scope::Scope;
use super::sides::SideItems;
use super::syntax::refuse;
use crate::builder::{AggregateCall, Relation};
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::SortKey;
use crate::{Column, Error, Result};

/// A query up to its select list.
pub(super) struct BoundSelect<'b> {
    pub(super) relation: Relation<'b>,
    pub(super) items: Vec<Item>,
    order: Vec<Ordering>,
    pub(super) distinct: bool,
    pub(super) limit: Counts<'b>,
}

impl<'b> BoundSelect<'b> {
    fn new(relation: Relation<'b>, items: Vec<Item>, order: Vec<Ordering>) -> Self {
        Self { relation, items, order, distinct: false, limit: Counts::default() }
    }

    /// Whether every row of the relation is in the result, or has an equal one there.
    pub(super) fn is_whole(&self) -> bool {
        self.limit.is_none()
    }

    /// Adds the select list, `DISTINCT`, `ORDER BY` and `LIMIT`.
    pub(super) fn finish(self) -> Result<Relation<'b>> {
        let shown = self.items.len();
        let mut columns: Vec<_> =
            self.items.into_iter().map(|item| (item.name, item.expr)).collect();
        let mut order = Vec::with_capacity(self.order.len());
        for Ordering { by, options, place: _ } in self.order {
            let index = match by {
                OrderedBy::Item(index) => index,
                OrderedBy::Expr(expr) => {
                    columns.iter().position(|(_, old)| *old == expr).unwrap_or_else(|| {
                        let input =
                            self.relation.columns().iter().find(|c| expr.as_column() == Some(c.id));
                        columns
                            .push((input.map_or_else(|| "order".into(), |c| c.name.clone()), expr));
                        columns.len() - 1
                    })
                }
            };
            order.push((index, options));
        }
        let mut relation = self.relation.project(columns)?;
        let pass_on = |column: &Column| (column.name.clone(), Expr::column(column));
        if self.distinct {
            // A sort key that is not selected takes its value from any one of the equal rows.
            let (keys, hidden) = relation.columns().split_at(shown);
            let keys: Vec<_> = keys.iter().map(pass_on).collect();
            let hidden = hidden.iter().map(pass_on).map(|(name, value)| {
                Ok((name, AggregateCall::new(AggregateFunction::AnyValue, value)?))
            });
            let hidden = hidden.collect::<Result<Vec<_>>>()?;
            relation = relation.aggregate(keys, hidden)?;
        }
        let keys = order.into_iter().map(|(index, SortOptions { descending, nulls_first })| {
            SortKey { column: relation.columns()[index].id, descending, nulls_first }
        });
        let keys = keys.collect();
        relation = self.limit.apply(relation, keys)?;
        if relation.columns().len() == shown {
            return Ok(relation);
        }
        let columns: Vec<_> = relation.columns()[..shown].iter().map(pass_on).collect();
        relation.project(columns)
    }
}

impl<'b> Binder<'b> {
    pub(super) fn select(
        &self,
        select: &Select,
        order_by: Option<&OrderBy>,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        refuse_other_clauses(select)?;
        if let Some(relation) = self.meta_scan(select, enclosing)? {
            return self.select_all(relation, order_by, enclosing);
        }
        let (mut relation, scope) = self.from(&select.from, enclosing)?;
        let marker = Marker::of_select(select);
        if marker == Some(Marker::Summarize) {
            return self.select_all(self.summarize(relation, &scope)?, order_by, enclosing);
        }
        if marker == Some(Marker::Describe) {
            let columns = self.description(select, &relation, enclosing)?;
            return self.select_all(columns, order_by, enclosing);
        }
        if let Some(sample) = SampleClause::of_select(select) {
            relation = self.sample(relation, sample)?;
        }
        let mut block = Block::new(self, enclosing, &scope, Clause::Select);
        block.named_windows = Over::named(&select.named_window)?;
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            block.wildcard(None, &WildcardAdditionalOptions::default())?;
        }
        select.projection.iter().try_for_each(|item| block.select_item(item))?;
        if block.items.is_empty() {
            return Err(Error::bind("the select list has no columns"));
        }
        let conjuncts = block.conjuncts(select.selection.as_ref(), Clause::Where)?;
        let mut relation = block.filter(relation, conjuncts)?;
        block.group_keys(&select.group_by)?;
        let mut having = block.conjuncts(select.having.as_ref(), Clause::Having)?;
        let mut qualify = block.conjuncts(select.qualify.as_ref(), Clause::Qualify)?;
        let mut order = block.order(order_by, &SideItems::default())?;
        let ordered = order.len();
        if let Some(Distinct::On(keys)) = &select.distinct {
            order.extend(block.distinct_keys(keys)?);
        }

        let has_keys = !block.keys.is_empty();
        // `GROUP BY ()` has no key, and still makes one group of all rows.
        let lists_keys =
            matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty());
        let has_aggregates = !block.aggregates.is_empty() || !block.groupings.is_empty();
        let is_grouped = has_keys || lists_keys || has_aggregates || select.having.is_some();
        if is_grouped {
            relation = block.group_all(relation, [&mut having, &mut qualify], &mut order)?;
            relation = block.filter(relation, having)?;
        }
        relation = block.attach_windows(relation, qualify)?;
        relation = block.attach_all(relation)?;
        if order.len() > ordered {
            relation = block.distinct_on(relation, &mut order.split_off(ordered), &mut order)?;
        }
        let distinct = matches!(select.distinct, Some(Distinct::Distinct));
        Ok(BoundSelect { distinct, ..BoundSelect::new(relation, block.items, order) })
    }

    /// Selects all of a finished relation, such as a union, so that it can be ordered.
    pub(super) fn select_all(
        &self,
        relation: Relation<'b>,
        order_by: Option<&OrderBy>,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        self.ordered(relation, &SideItems::default(), order_by, enclosing)
    }

    /// The same where a key may also be one of the items of `sides`.
    pub(super) fn ordered(
        &self,
        relation: Relation<'b>,
        sides: &SideItems,
        order_by: Option<&OrderBy>,
        enclosing: Enclosing,
    ) -> Result<BoundSelect<'b>> {
        let scope = Scope::of_table(None, relation.columns());
        let mut block = Block::new(self, enclosing, &scope, Clause::Select);
        block.wildcard(None, &WildcardAdditionalOptions::default())?;
        block.clause = Clause::Other("the ORDER BY of a UNION, VALUES or bracketed query");
        let order = block.order(order_by, sides)?;
        Ok(BoundSelect::new(block.attach_all(relation)?, block.items, order))
    }
}

fn refuse_other_clauses(select: &Select) -> Result<()> {
    let Select {
        // `Binder::select` reads these.
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        having: _,
        flavor: _,
        distinct: _,
        named_window: _,
        qualify: _,
        // These say only how the other clauses were written; hints are comments.
        select_token: _,
        top_before_distinct: _,
        window_before_qualify: _,
        optimizer_hints: _,
        select_modifiers,
        top,
        exclude,
        into,
        lateral_views,
        prewhere,
        connect_by,
        cluster_by,
        distribute_by,
        sort_by,
        value_table_mode,
    } = select;
    refuse([
        (select_modifiers.is_some(), "a modifier after SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty() && SampleClause::of_select(select).is_none(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS VALUE or AS STRUCT"),
    ])
}

/// Whether a `SELECT` has a `GROUP BY`.
pub(super) fn has_group_by(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, with) if keys.is_empty() && with.is_empty())
}
