//! Binds one `SELECT`, with the `ORDER BY` that follows it.

use sqlparser::ast::{
    self, Distinct, ExcludeSelectItem, GroupByExpr, Ident, OrderBy, OrderByExpr, OrderByKind,
    OrderByOptions, OrderBySort, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::binder::{Binder, Context};
use super::block::{Block, Clause, Conjuncts, Contents, Item};
use super::literal::digits;
use super::scope::{Scope, is_named};
use super::syntax::{Located, Place, refuse, simple_name, without_parentheses};
use crate::builder::{AggregateCall, Relation};
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::{Limit, SortKey};
use crate::{Column, Error, Position, Result, limits};

/// A query up to its select list. A correlated subquery is joined in this state.
pub(super) struct Selection<'b> {
    pub(super) relation: Relation<'b>,
    pub(super) items: Vec<Item>,
    order: Vec<Ordering>,
    pub(super) distinct: bool,
    pub(super) limit: Limit,
    /// The conjuncts of `WHERE` that read the outer query. They have not been applied.
    pub(super) correlation: Vec<Expr>,
    /// Whether this is a correlated aggregate with no `GROUP BY`, which has exactly one row for
    /// each outer row. Its items are to be computed above a left join.
    pub(super) is_correlated_total: bool,
}

struct Ordering {
    expr: Expr,
    descending: bool,
    nulls_first: bool,
    place: Option<Position>,
}

impl<'b> Selection<'b> {
    fn new(relation: Relation<'b>, items: Vec<Item>, order: Vec<Ordering>) -> Self {
        let (limit, correlation) = (Limit::default(), Vec::new());
        Self {
            relation,
            items,
            order,
            distinct: false,
            limit,
            correlation,
            is_correlated_total: false,
        }
    }

    /// Adds the select list, `DISTINCT`, `ORDER BY` and `LIMIT`.
    pub(super) fn finish(self) -> Result<Relation<'b>> {
        let shown = self.items.len();
        let mut columns: Vec<_> =
            self.items.into_iter().map(|item| (item.name, item.expr)).collect();
        let mut order = Vec::with_capacity(self.order.len());
        for Ordering { expr, descending, nulls_first, place: _ } in self.order {
            let index = columns.iter().position(|(_, old)| *old == expr).unwrap_or(columns.len());
            if index == columns.len() {
                let input = self.relation.columns().iter().find(|c| expr.as_column() == Some(c.id));
                columns.push((input.map_or_else(|| "order".into(), |c| c.name.clone()), expr));
            }
            order.push((index, descending, nulls_first));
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
        let keys = order.into_iter().map(|(index, descending, nulls_first)| SortKey {
            column: relation.columns()[index].id,
            descending,
            nulls_first,
        });
        let keys = keys.collect();
        relation = relation.sort(keys)?.limit(self.limit)?;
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
        context: Context,
        may_correlate: bool,
    ) -> Result<Selection<'b>> {
        refuse_other_clauses(select)?;
        if let Some(relation) = self.meta_scan(select, context)? {
            return self.select_all(relation, order_by, context);
        }
        let (relation, scope) = self.from(&select.from, context)?;
        let mut block = Block::new(self, context, &scope, Clause::Select);
        block.may_correlate = may_correlate;
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            block.wildcard(None, &WildcardAdditionalOptions::default())?;
        }
        select.projection.iter().try_for_each(|item| block.select_item(item))?;
        if block.items.is_empty() {
            return Err(Error::bind("the select list has no columns"));
        }
        let conjuncts = block.conjuncts(select.selection.as_ref(), Clause::Where)?;
        let (mut relation, mut correlation) = block.filter(relation, conjuncts)?;
        block.group_keys(&select.group_by)?;
        let mut having = block.conjuncts(select.having.as_ref(), Clause::Having)?;
        let mut order = block.order(order_by)?;

        let has_keys = !block.keys.is_empty();
        let is_grouped = has_keys || !block.aggregates.is_empty() || select.having.is_some();
        let is_correlated_total = is_grouped && !has_keys && !correlation.is_empty();
        if is_grouped {
            relation = block.group_all(relation, &mut correlation, &mut having, &mut order)?;
            let goes_on = select.having.is_some() || !block.pending.is_empty();
            let form = "HAVING, UNNEST or a subquery after a correlated aggregate with no GROUP BY";
            refuse([(is_correlated_total && goes_on, form)])?;
            (relation, _) = block.filter(relation, having)?;
        }
        let relation = block.attach_all(relation)?;
        let distinct = matches!(select.distinct, Some(Distinct::Distinct));
        Ok(Selection {
            distinct,
            correlation,
            is_correlated_total,
            ..Selection::new(relation, block.items, order)
        })
    }

    /// Selects all of a finished relation, such as a union, so that it can be ordered.
    pub(super) fn select_all(
        &self,
        relation: Relation<'b>,
        order_by: Option<&OrderBy>,
        context: Context,
    ) -> Result<Selection<'b>> {
        let scope = Scope::of_table(None, relation.columns());
        let mut block = Block::new(self, context, &scope, Clause::Select);
        block.wildcard(None, &WildcardAdditionalOptions::default())?;
        block.clause = Clause::Plain("the ORDER BY of a UNION, VALUES or bracketed query");
        let order = block.order(order_by)?;
        Ok(Selection::new(relation, block.items, order))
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
        distinct,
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
        named_window,
        qualify,
        value_table_mode,
    } = select;
    refuse([
        (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (select_modifiers.is_some(), "a modifier after SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (!named_window.is_empty(), "WINDOW"),
        (qualify.is_some(), "QUALIFY"),
        (value_table_mode.is_some(), "SELECT AS VALUE or AS STRUCT"),
    ])
}

/// Whether a `SELECT` has a `GROUP BY`.
pub(super) fn has_group_by(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, with) if keys.is_empty() && with.is_empty())
}

impl<'b> Block<'_, 'b> {
    fn select_item(&mut self, item: &SelectItem) -> Result<()> {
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

    fn wildcard(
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
        let has_other = opt_ilike.is_some() || opt_except.is_some() || opt_rename.is_some();
        refuse([(has_other || opt_alias.is_some(), "ILIKE, EXCEPT, RENAME or AS after *")])
            .at(&place)?;
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded = excluded.iter().map(simple_name).collect::<Result<Vec<_>>>()?;
        let replaced = opt_replace.as_ref().map_or(&[][..], |replace| &replace.items);
        let scope = self.scope;
        if scope.names(table).next().is_none() {
            return match table {
                Some(table) => {
                    Err(Error::unknown_name("table", &table.value, scope.tables())).at(table)
                }
                None => Err(Error::bind("SELECT * needs a FROM clause")).at(&place),
            };
        }
        let mut listed: Vec<&str> = Vec::new();
        for name in excluded.iter().copied().chain(replaced.iter().map(|new| &new.column_name)) {
            if !scope.names(table).any(|known| is_named(known, name)) {
                return self.unknown(table, name);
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
                let (name, expr) = (entry.name.clone(), self.binder.copy(&entry.value)?);
                let contents = Contents::default();
                self.items.push(Item { name, is_aliased: false, expr, contents, place });
            }
        }
        Ok(())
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

    fn order(&mut self, order_by: Option<&OrderBy>) -> Result<Vec<Ordering>> {
        let Some(OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse([(interpolate.is_some(), "INTERPOLATE")])?;
        if !matches!(self.clause, Clause::Plain(_)) {
            self.clause = Clause::Select;
        }
        match kind {
            OrderByKind::All(options) => self
                .items
                .iter()
                .map(|item| ordering(item.expr.clone(), options, item.place))
                .collect(),
            OrderByKind::Expressions(keys) => {
                limits::COLUMNS.check(keys.len())?;
                let keys = keys.iter().map(|OrderByExpr { expr, options, with_fill }| {
                    refuse([(with_fill.is_some(), "WITH FILL")])?;
                    ordering(self.sort_key(expr).at(expr)?, options, expr.place())
                });
                keys.collect()
            }
        }
    }

    /// A bare name in `ORDER BY` means a column of the result before one of the input.
    fn sort_key(&mut self, expr: &ast::Expr) -> Result<Expr> {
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
        match item {
            Some(index) => self.binder.share(&self.items[index].expr),
            None => self.expr(expr),
        }
    }

    /// Groups `relation`, and rewrites everything that is computed afterwards.
    fn group_all(
        &mut self,
        relation: Relation<'b>,
        correlation: &mut [Expr],
        having: &mut Conjuncts,
        order: &mut [Ordering],
    ) -> Result<Relation<'b>> {
        let (relation, groups) = self.group(relation, correlation)?;
        for Item { expr, place, .. } in &mut self.items {
            groups.lift(expr).at(place)?;
        }
        for Ordering { expr, place, .. } in order {
            groups.lift(expr).at(place)?;
        }
        let joins = having.joins.iter_mut().flat_map(|join| &mut join.conditions);
        for expr in having.predicates.iter_mut().chain(joins) {
            groups.lift(expr).at(&having.place)?;
        }
        for node in &mut self.pending {
            let place = node.place();
            node.exprs().iter_mut().try_for_each(|expr| groups.lift(expr)).at(&place)?;
        }
        correlation.iter_mut().try_for_each(|expr| groups.lift(expr))?;
        Ok(relation)
    }
}

fn ordering(expr: Expr, options: &OrderByOptions, place: Option<Position>) -> Result<Ordering> {
    let OrderByOptions { sort, nulls_first } = options;
    refuse([(matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY with USING")]).at(&place)?;
    let descending = matches!(sort, Some(OrderBySort::Desc));
    Ok(Ordering { expr, descending, nulls_first: nulls_first.unwrap_or(false), place })
}
