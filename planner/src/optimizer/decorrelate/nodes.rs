//! Decorrelates each kind of node, once its inputs are.

use itertools::Itertools;

use super::binding::{CorrelationBinding, Decorrelated, Decorrelator};
use super::joins::RightSide;
use super::{Join, scalar_aggregate};
use crate::expr::Expr;
use crate::logical::{LogicalPlan, WithScan, WithTable, passed_on};
use crate::optimizer::predicate::{conjuncts, filtered};
use crate::{Column, ColumnSet, Error, Result};

impl Decorrelator<'_, '_> {
    pub fn decorrelate(&mut self, plan: LogicalPlan) -> Result<Decorrelated> {
        if !self.is_correlated(&plan) {
            return Ok(Decorrelated::new(plan, CorrelationBinding::Conditions(Vec::new())));
        }
        match plan {
            LogicalPlan::Filter { input, predicate } => {
                let rows = self.decorrelate(*input)?;
                Ok(self.filter(rows, conjuncts(&predicate).to_vec()))
            }
            LogicalPlan::Project { input, columns } => self.project(*input, columns),
            LogicalPlan::Aggregate { .. } if scalar_aggregate::matches(&plan) => {
                self.scalar_aggregate(plan)
            }
            LogicalPlan::Aggregate { .. } => self.groups(plan),
            LogicalPlan::Join { left, right, kind, conditions } => {
                self.join(Join { left: *left, right: *right, kind, conditions })
            }
            LogicalPlan::DependentJoin { left, right, kind, conditions } => self.left_driven(
                Join { left: *left, right: *right, kind, conditions },
                RightSide::ReadsLeft,
            ),
            LogicalPlan::Union { .. } | LogicalPlan::Recursive { .. } => self.union(plan),
            LogicalPlan::Unnest { input, array, element } => {
                let rows = self.decorrelate(*input)?;
                let plan = LogicalPlan::Unnest { input: Box::new(rows.plan), array, element };
                Ok(Decorrelated { plan, ..rows })
            }
            LogicalPlan::Sort { input, keys } => {
                Ok(Decorrelated { order: keys, ..self.decorrelate(*input)? })
            }
            LogicalPlan::Limit { input, limit } => self.limit(*input, limit),
            LogicalPlan::Window { input, window } => self.window(*input, window),
            LogicalPlan::Expand { input, expand } => self.expand(*input, expand),
            LogicalPlan::Scan(_)
            | LogicalPlan::MetaScan(_)
            | LogicalPlan::Values { .. }
            | LogicalPlan::With { .. }
            | LogicalPlan::WithScan(_) => Err(Error::unsupported("an outer column in a leaf")),
        }
    }

    fn project(
        &mut self,
        input: LogicalPlan,
        mut columns: Vec<(Column, Expr)>,
    ) -> Result<Decorrelated> {
        let mut rows = self.decorrelate(input)?;
        let is_guarded = self.has_guard(&rows.binding);
        if columns.iter().any(|(_, it)| self.reads_outer(it) || (is_guarded && it.can_fail())) {
            let copies = self.join_domain(&mut rows)?;
            columns.iter_mut().for_each(|(_, expr)| self.substitute(expr, &copies));
        }
        let mut needed: ColumnSet = match &rows.binding {
            CorrelationBinding::Conditions(conditions) => {
                conditions.iter().flat_map(Expr::columns).collect()
            }
            CorrelationBinding::Domain(copies) => copies.iter().map(|copy| copy.id).collect(),
        };
        needed.extend(rows.order.iter().map(|key| key.column));
        columns.iter().for_each(|(column, _)| _ = needed.remove(&column.id));
        let passed = rows.plan.columns().into_iter().filter(|column| needed.contains(&column.id));
        columns.extend(passed.map(|column| passed_on(&column)));
        Ok(Decorrelated {
            plan: LogicalPlan::Project { input: Box::new(rows.plan), columns },
            ..rows
        })
    }

    /// Every input gets the copies as further columns. So does a recursion's working table.
    fn union(&mut self, mut plan: LogicalPlan) -> Result<Decorrelated> {
        if let LogicalPlan::Recursive { table, step, columns, .. } = &mut plan {
            **step =
                step.take().transform(&mut |node| self.bound_reader(node, table, columns.len()));
        }
        let mut plan = plan.try_map_inputs(|input| {
            let (mut columns, mut rows) = (input.columns(), self.decorrelate(input)?);
            columns.extend(self.join_domain(&mut rows)?);
            Ok(rows.plan.select(&columns))
        })?;
        let copies = self.new_copies();
        if let LogicalPlan::Union { columns, .. } | LogicalPlan::Recursive { columns, .. } =
            &mut plan
        {
            columns.extend(copies.iter().cloned());
        }
        Ok(Decorrelated::new(plan, CorrelationBinding::Domain(copies)))
    }

    /// Makes a reader of `table`, whose copies follow `width` columns, read only the left row's rows.
    fn bound_reader(&self, mut node: LogicalPlan, table: &WithTable, width: usize) -> LogicalPlan {
        let LogicalPlan::WithScan(WithScan { table: read, columns }) = &mut node else {
            return node;
        };
        if read != table {
            return node;
        }
        let (own, copies) =
            (columns.iter().map(|it| it.0.clone()).collect_vec(), self.new_copies());
        columns.extend(copies.iter().cloned().zip(width..));
        filtered(node, self.conditions(CorrelationBinding::Domain(copies))).select(&own)
    }
}
