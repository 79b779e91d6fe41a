//! A node's columns, inputs and expressions, and the walks over the tree.

use std::{mem, slice};

use hashbrown::HashMap;

use super::{JoinKind, LogicalPlan, MetaScan, Scan, WithScan, WithTable, passed_on};
use crate::ColumnSet;
use crate::expr::Expr;
use crate::{Column, ColumnId, Result};

impl LogicalPlan {
    /// The columns that this node gives, in order.
    pub fn columns(&self) -> Vec<Column> {
        match self {
            Self::Scan(Scan { columns, .. }) | Self::WithScan(WithScan { columns, .. }) => {
                columns.iter().map(|(column, _)| column.clone()).collect()
            }
            Self::With { inputs, .. } => inputs.last().map(Self::columns).unwrap_or_default(),
            Self::MetaScan(scan) => scan.columns.iter().map(|(column, _)| column.clone()).collect(),
            Self::Values { columns, .. }
            | Self::Union { columns, .. }
            | Self::Recursive { columns, .. } => columns.clone(),
            Self::Filter { input, .. } | Self::Sort { input, .. } | Self::Limit { input, .. } => {
                input.columns()
            }
            Self::Project { columns, .. } => {
                columns.iter().map(|(column, _)| column.clone()).collect()
            }
            Self::Aggregate { input, keys, aggregates } => {
                let inputs = input.columns();
                let by_id: HashMap<_, _> =
                    inputs.iter().map(|column| (column.id, column)).collect();
                let keys = keys.iter().filter_map(|key| by_id.get(key).copied());
                keys.chain(aggregates.iter().map(|aggregate| &aggregate.column)).cloned().collect()
            }
            Self::Join { left, right, kind, .. }
            | Self::DependentJoin { left, right, kind, .. } => {
                kind.columns(left.columns(), right.columns())
            }
            Self::Unnest { input, element, .. } => {
                [input.columns(), vec![element.clone()]].concat()
            }
            Self::Window { input, window } => {
                let own = window.columns.iter().map(|it| it.column.clone());
                input.columns().into_iter().chain(own).collect()
            }
            Self::Expand { input, expand } => {
                input.columns().into_iter().chain(expand.columns().cloned()).collect()
            }
        }
    }

    /// The ids of those columns.
    pub(crate) fn column_set(&self) -> ColumnSet {
        self.columns().iter().map(|column| column.id).collect()
    }

    /// The nodes that this one reads, in order.
    pub fn inputs(&self) -> impl Iterator<Item = &Self> {
        let (first, rest): (Option<&Self>, &[Self]) = match self {
            Self::Scan(_) | Self::MetaScan(_) | Self::WithScan(_) | Self::Values { .. } => {
                (None, &[])
            }
            Self::Filter { input, .. }
            | Self::Project { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Unnest { input, .. }
            | Self::Window { input, .. }
            | Self::Expand { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => (Some(input), &[]),
            Self::Join { left, right, .. }
            | Self::DependentJoin { left, right, .. }
            | Self::Recursive { seed: left, step: right, .. } => {
                (Some(left), slice::from_ref(right))
            }
            Self::Union { inputs, .. } | Self::With { inputs, .. } => (None, inputs),
        };
        first.into_iter().chain(rest)
    }

    /// Replaces each input with what `f` makes of it.
    pub(crate) fn map_inputs(mut self, mut f: impl FnMut(Self) -> Self) -> Self {
        let mut replace = |input: &mut Self| *input = f(input.take());
        match &mut self {
            Self::Scan(_) | Self::MetaScan(_) | Self::WithScan(_) | Self::Values { .. } => {}
            Self::Filter { input, .. }
            | Self::Project { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Unnest { input, .. }
            | Self::Window { input, .. }
            | Self::Expand { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => replace(input),
            Self::Join { left, right, .. }
            | Self::DependentJoin { left, right, .. }
            | Self::Recursive { seed: left, step: right, .. } => {
                replace(left);
                replace(right);
            }
            Self::Union { inputs, .. } | Self::With { inputs, .. } => {
                inputs.iter_mut().for_each(replace)
            }
        }
        self
    }

    /// The same, up to the first error.
    pub(crate) fn try_map_inputs(self, mut f: impl FnMut(Self) -> Result<Self>) -> Result<Self> {
        let mut outcome = Ok(());
        let node = self.map_inputs(|mut input| {
            if outcome.is_ok() {
                outcome = f(input.take()).map(|new| input = new);
            }
            input
        });
        outcome.map(|()| node)
    }

    /// Replaces every node with what `f` makes of it, inputs first.
    pub(crate) fn transform(self, f: &mut impl FnMut(Self) -> Self) -> Self {
        let node = self.map_inputs(|input| input.transform(f));
        f(node)
    }

    /// The expressions of this node, and none of its inputs'.
    pub(crate) fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Scan(Scan { predicates: all, .. })
            | Self::Join { conditions: all, .. }
            | Self::DependentJoin { conditions: all, .. } => all.iter().collect(),
            Self::Recursive { .. } => Vec::new(),
            Self::Values { rows, .. } => rows.iter().flatten().collect(),
            Self::Filter { predicate, .. } => vec![predicate],
            Self::Project { columns, .. } => columns.iter().map(|(_, expr)| expr).collect(),
            Self::Limit { limit, .. } => limit.expressions().collect(),
            Self::Window { window, .. } => window.expressions().collect(),
            Self::MetaScan(_)
            | Self::With { .. }
            | Self::WithScan(_)
            | Self::Aggregate { .. }
            | Self::Union { .. }
            | Self::Unnest { .. }
            | Self::Expand { .. }
            | Self::Sort { .. } => Vec::new(),
        }
    }

    /// Lets `f` change each of those.
    pub(crate) fn for_each_expression(&mut self, mut f: impl FnMut(&mut Expr)) {
        match self {
            Self::Scan(Scan { predicates: all, .. })
            | Self::Join { conditions: all, .. }
            | Self::DependentJoin { conditions: all, .. } => all.iter_mut().for_each(f),
            Self::Recursive { .. } => {}
            Self::Values { rows, .. } => rows.iter_mut().flatten().for_each(f),
            Self::Filter { predicate, .. } => f(predicate),
            Self::Window { window, .. } => window.expressions_mut().for_each(f),
            Self::Project { columns, .. } => columns.iter_mut().for_each(|(_, expr)| f(expr)),
            Self::Limit { limit, .. } => {
                limit.count.iter_mut().chain(&mut limit.offset).for_each(f)
            }
            Self::MetaScan(_)
            | Self::With { .. }
            | Self::WithScan(_)
            | Self::Aggregate { .. }
            | Self::Union { .. }
            | Self::Unnest { .. }
            | Self::Expand { .. }
            | Self::Sort { .. } => {}
        }
    }

    /// Whether `test` holds for this node or any below it. Parents are tested first.
    pub(crate) fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.inputs().any(|input| input.any(test))
    }

    /// Shows `f` every node, parents first.
    pub(crate) fn for_each<'a>(&'a self, f: &mut impl FnMut(&'a Self)) {
        f(self);
        self.inputs().for_each(|input| input.for_each(f));
    }

    /// Whether it is sure to give exactly one row. `plan_of` may know a shared table's plan.
    pub(crate) fn has_one_row<'a>(
        &self,
        plan_of: &impl Fn(&WithTable) -> Option<&'a Self>,
    ) -> bool {
        let mut plan = self;
        loop {
            plan = match plan {
                Self::Project { input, .. } => input,
                Self::WithScan(scan) => match plan_of(&scan.table) {
                    Some(plan) => plan,
                    None => return false,
                },
                Self::Aggregate { keys, .. } => return keys.is_empty(),
                Self::Values { rows, .. } => return rows.len() == 1,
                _ => return false,
            };
        }
    }

    /// How many nodes, columns and expressions the tree has.
    pub(crate) fn size(&self) -> usize {
        let mut size = 0;
        self.for_each(&mut |node| {
            let columns = if node.inputs().next().is_none() { node.columns().len() } else { 0 };
            size += 1 + columns + node.expressions().into_iter().map(Expr::size).sum::<usize>();
        });
        size
    }

    /// Whether no expression in the tree is volatile.
    pub(crate) fn is_deterministic(&self) -> bool {
        !self.any(&mut |node| !node.expressions().into_iter().all(Expr::is_deterministic))
    }

    /// Lets `f` change each column that this node, and none of its inputs, lists.
    pub(crate) fn for_each_own_column(&mut self, mut f: impl FnMut(&mut Column)) {
        match self {
            Self::Scan(Scan { columns, .. }) | Self::WithScan(WithScan { columns, .. }) => {
                columns.iter_mut().for_each(|(column, _)| f(column));
            }
            Self::MetaScan(MetaScan { columns, .. }) => {
                columns.iter_mut().for_each(|c| f(&mut c.0))
            }
            Self::Project { columns, .. } => columns.iter_mut().for_each(|(column, _)| f(column)),
            Self::Values { columns, .. }
            | Self::Union { columns, .. }
            | Self::Recursive { columns, .. } => columns.iter_mut().for_each(f),
            Self::Aggregate { aggregates, .. } => {
                aggregates.iter_mut().for_each(|aggregate| f(&mut aggregate.column));
            }
            Self::Join {
                kind:
                    JoinKind::Exists(column) | JoinKind::RightExists(column) | JoinKind::In(column),
                ..
            }
            | Self::DependentJoin {
                kind: JoinKind::Exists(column) | JoinKind::In(column), ..
            }
            | Self::Unnest { element: column, .. } => f(column),
            Self::Window { window, .. } => {
                window.columns.iter_mut().for_each(|it| f(&mut it.column));
            }
            Self::Expand { expand, .. } => {
                expand.keys.iter_mut().map(|(key, _)| key).chain([&mut expand.set]).for_each(f);
            }
            Self::Filter { .. }
            | Self::DependentJoin { .. }
            | Self::Join { .. }
            | Self::Sort { .. }
            | Self::Limit { .. }
            | Self::With { .. } => {}
        }
    }

    /// Changes every column id that this node lists or reads.
    pub(crate) fn rename_columns(&mut self, new_id: &impl Fn(ColumnId) -> ColumnId) {
        let replace = |id: &mut ColumnId| *id = new_id(*id);
        self.for_each_own_column(|column| replace(&mut column.id));
        self.for_each_expression(|expr| expr.rename_columns(new_id));
        match self {
            Self::Aggregate { keys, aggregates, .. } => {
                let arguments = aggregates.iter_mut().flat_map(super::Aggregate::inputs_mut);
                keys.iter_mut().chain(arguments).for_each(replace);
            }
            Self::Unnest { array, .. } => replace(array),
            Self::Window { window, .. } => window.inputs_mut().for_each(replace),
            Self::Expand { expand, .. } => expand.keys.iter_mut().for_each(|it| replace(&mut it.1)),
            Self::Sort { keys, .. } => keys.iter_mut().for_each(|key| replace(&mut key.column)),
            _ => {}
        }
    }

    /// The tree with other column ids, which `next_id` gives in the order of their definitions, and
    /// the new id for each old one.
    pub(crate) fn renumbered(
        self,
        mut next_id: impl FnMut() -> ColumnId,
    ) -> (Self, HashMap<ColumnId, ColumnId>) {
        let mut new_ids = HashMap::new();
        let plan = self.transform(&mut |mut node| {
            node.for_each_own_column(|column| {
                _ = new_ids.entry(column.id).or_insert_with(&mut next_id)
            });
            node.rename_columns(&|id| new_ids.get(&id).copied().unwrap_or(id));
            node
        });
        (plan, new_ids)
    }

    /// Just these of its columns, in this order.
    pub(crate) fn select(self, columns: &[Column]) -> Self {
        let columns = columns.iter().map(passed_on).collect();
        Self::Project { input: Box::new(self), columns }
    }

    /// Its columns, and then these.
    pub(crate) fn extend(self, added: Vec<(Column, Expr)>) -> Self {
        if added.is_empty() {
            return self;
        }
        let passed = self.columns().into_iter().map(|it| passed_on(&it));
        Self::Project { columns: passed.chain(added).collect(), input: Box::new(self) }
    }

    /// The result with these columns and no rows.
    pub(crate) fn empty(columns: Vec<Column>) -> Self {
        Self::Values { columns, rows: Vec::new() }
    }

    /// Moves the tree out, and leaves an empty result in its place.
    pub(crate) fn take(&mut self) -> Self {
        mem::replace(self, Self::empty(Vec::new()))
    }
}
