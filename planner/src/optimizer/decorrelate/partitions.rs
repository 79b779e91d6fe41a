//! Decorrelates the nodes that work on many rows at once, and so must keep each left row's apart.
//!
//! The columns that bind the rows become further keys of an aggregate, and further partition keys of a
//! window. A limit becomes a filter on `row_number` within those partitions. A sort is not kept as a
//! node, since it would order all left rows' rows together: its keys travel up instead, and become the
//! order of the limit or the window that would have seen it.

use arrow_schema::DataType;
use itertools::Itertools;

use super::binding::{CorrelationBinding, Decorrelated, Decorrelator};
use super::{Join, scalar_aggregate};
use crate::expr::Expr;
use crate::logical::{
    Expand, FrameBound, FrameExclusion, FrameUnits, JoinKind, Limit, LogicalPlan, Window,
    WindowColumn, WindowFunction,
};
use crate::optimizer::predicate::filtered;
use crate::{Column, Result};

impl Decorrelator<'_, '_> {
    /// An aggregate's groups, for the left rows that have any rows.
    pub(super) fn groups(&mut self, mut plan: LogicalPlan) -> Result<Decorrelated> {
        let LogicalPlan::Aggregate { input, keys, .. } = &mut plan else {
            return self.decorrelate(plan);
        };
        let mut rows = self.decorrelate(input.take())?;
        *keys = keys.iter().copied().chain(self.partition(&mut rows)?).unique().collect();
        **input = rows.plan;
        Ok(Decorrelated::new(plan, rows.binding))
    }

    /// An aggregate with no keys, which has a row for every left row.
    pub(super) fn scalar_aggregate(&mut self, plan: LogicalPlan) -> Result<Decorrelated> {
        let Decorrelated { plan: groups, binding, .. } = self.groups(plan)?;
        let (domain, copies, conditions) = self.domain_for(binding)?;
        let plan = scalar_aggregate::join(domain, groups, conditions, self.context());
        Ok(Decorrelated::new(plan, CorrelationBinding::Domain(copies)))
    }

    /// A domain, its copies, and the conditions on which it joins with rows that have this binding.
    fn domain_for(
        &mut self,
        binding: CorrelationBinding,
    ) -> Result<(LogicalPlan, Vec<Column>, Vec<Expr>)> {
        let ((domain, copies), mut conditions) = (self.domain()?, self.conditions(binding));
        conditions.iter_mut().for_each(|condition| self.substitute(condition, &copies));
        Ok((domain, copies, conditions))
    }

    /// A window with no order takes the rows as they come. The sort that decided that is gone, so
    /// its keys become the order of each function that could tell.
    pub(super) fn window(&mut self, input: LogicalPlan, window: Window) -> Result<Decorrelated> {
        let mut rows = self.decorrelate(input)?;
        let keeps_order = window.keys().next().is_none();
        let Window { partition_by, order_by, mut columns, .. } = window;
        let keys =
            self.partition(&mut rows)?.into_iter().chain(partition_by).unique().collect_vec();
        let inherits = order_by.is_empty() && !rows.order.is_empty();
        let ordered = columns.extract_if(.., |it| inherits && adapt_to_order(it)).collect_vec();
        for (order, columns) in [(rows.order.clone(), ordered), (order_by, columns)] {
            if !columns.is_empty() {
                let window = Window::new(keys.clone(), order, columns);
                rows.plan = LogicalPlan::Window { input: Box::new(rows.plan), window };
            }
        }
        Ok(if keeps_order { rows } else { Decorrelated::new(rows.plan, rows.binding) })
    }

    /// Numbers each left row's rows, and keeps some of the numbers.
    pub(super) fn limit(&mut self, input: LogicalPlan, limit: Limit) -> Result<Decorrelated> {
        let mut rows = self.decorrelate(input)?;
        let keys = self.partition(&mut rows)?.into_iter().unique().collect();
        let column = self.context().new_column("row_number", DataType::Int64);
        let number = Expr::column(&column);
        let column = WindowColumn::new(column, WindowFunction::RowNumber, Vec::new());
        let window = Window::new(keys, rows.order.clone(), vec![column]);
        let wanted = limit.into_conditions(number)?;
        let plan = filtered(LogicalPlan::Window { input: Box::new(rows.plan), window }, wanted);
        Ok(Decorrelated { plan, ..rows })
    }

    /// A grouping set with no keys needs a row of NULLs for each left row that has no rows.
    pub(super) fn expand(&mut self, input: LogicalPlan, expand: Expand) -> Result<Decorrelated> {
        let rows = self.decorrelate(input)?;
        let keyless =
            expand.sets.iter().positions(Vec::is_empty).map(|at| Expr::literal(at as i64));
        let is_keyless = Expr::in_list(Expr::column(&expand.set), keyless.collect())?;
        let is_row = self.context().new_column("is_row", DataType::Boolean);
        let is_wanted = Expr::or(vec![Expr::column(&is_row), is_keyless])?;

        let (left, copies, conditions) = self.domain_for(rows.binding)?;
        let right = rows.plan.extend(vec![(is_row, Expr::literal(true))]);
        let input = Box::new(Join { left, right, kind: JoinKind::Left, conditions }.plain());
        let plan = filtered(LogicalPlan::Expand { input, expand }, vec![is_wanted]);
        Ok(Decorrelated::new(plan, CorrelationBinding::Domain(copies)))
    }
}

/// Whether a function of a window with no order can see the order of its input. If so, it is put in
/// a form that means the same once the window has that order, and not all rows are peers.
fn adapt_to_order(column: &mut WindowColumn) -> bool {
    use WindowFunction::{Lag, Lead, Ntile, RowNumber};
    let frame = &mut column.frame;
    if !column.function.has_frame() {
        return matches!(column.function, RowNumber | Ntile | Lag | Lead);
    }
    // Without the row's peers, at most the row itself is left.
    if matches!(frame.exclude, Some(FrameExclusion::Group | FrameExclusion::Ties)) {
        return false;
    }
    // The row's peers are the whole partition.
    if frame.units != FrameUnits::Rows && frame.offsets().next().is_none() {
        (frame.start, frame.end) = (FrameBound::Unbounded, FrameBound::Unbounded);
        frame.units = FrameUnits::Rows;
    }
    frame.units == FrameUnits::Rows
}
