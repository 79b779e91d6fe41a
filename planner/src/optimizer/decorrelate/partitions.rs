//! Unnests the nodes that work on many rows at once, and so must keep each left row's apart.

use arrow_schema::DataType;
use itertools::Itertools;

use super::tie::{Tie, Unnested, Unnester};
use super::{Join, totals};
use crate::expr::{Arithmetic, Comparison, Expr};
use crate::logical::{Expand, JoinKind, Limit, LogicalPlan, Window, WindowColumn, WindowFunction};
use crate::optimizer::predicate::filtered;
use crate::{Column, Result};

impl Unnester<'_, '_> {
    /// An aggregate's groups, for the left rows that have any rows.
    pub(super) fn groups(&mut self, mut plan: LogicalPlan) -> Result<Unnested> {
        let LogicalPlan::Aggregate { input, keys, .. } = &mut plan else {
            return self.unnest(plan);
        };
        let mut rows = self.unnest(input.take())?;
        *keys = keys.iter().copied().chain(self.partition(&mut rows)?).unique().collect();
        **input = rows.plan;
        Ok(Unnested::new(plan, rows.tie))
    }

    /// An aggregate with no keys, which has a row for every left row.
    pub(super) fn total(&mut self, plan: LogicalPlan) -> Result<Unnested> {
        let Unnested { plan: groups, tie, .. } = self.groups(plan)?;
        let (domain, copies, conditions) = self.domain_for(tie)?;
        let plan = totals::join(domain, groups, conditions, self.context());
        Ok(Unnested::new(plan, Tie::Domain(copies)))
    }

    /// A domain, its copies, and the conditions on which it joins with rows that have this tie.
    fn domain_for(&mut self, tie: Tie) -> Result<(LogicalPlan, Vec<Column>, Vec<Expr>)> {
        let ((domain, copies), mut conditions) = (self.domain()?, self.conditions(tie));
        conditions.iter_mut().for_each(|condition| self.substitute(condition, &copies));
        Ok((domain, copies, conditions))
    }

    pub(super) fn window(&mut self, input: LogicalPlan, mut window: Window) -> Result<Unnested> {
        let mut rows = self.unnest(input)?;
        let keys = self.partition(&mut rows)?.into_iter().chain(window.partition_by);
        window.partition_by = keys.unique().collect();
        if window.order_by.is_empty() && window.columns.iter().all(sees_input_order) {
            window.order_by = rows.order;
        }
        Ok(Unnested::new(LogicalPlan::Window { input: Box::new(rows.plan), window }, rows.tie))
    }

    /// Numbers each left row's rows, and keeps some of the numbers.
    pub(super) fn limit(&mut self, input: LogicalPlan, limit: Limit) -> Result<Unnested> {
        let mut rows = self.unnest(input)?;
        let keys = self.partition(&mut rows)?.into_iter().unique().collect();
        let column = self.context().new_column("row_number", DataType::Int64);
        let number = Expr::column(&column);
        let column = WindowColumn::new(column, WindowFunction::RowNumber, Vec::new());
        let window = Window::new(keys, rows.order.clone(), vec![column]);

        let or = |value, absent: i64| {
            Expr::coalesce([value, Some(Expr::literal(absent))].into_iter().flatten().collect())
        };
        let (count, offset) = (or(limit.count, i64::MAX)?.fold(), or(limit.offset, 0)?.fold());
        let bounds = match Limit::constant(&count).zip(Limit::constant(&offset)) {
            Some((count, offset)) => {
                [number.clone(), Expr::literal(i64::try_from(count + offset).unwrap_or(i64::MAX))]
            }
            None => {
                [Expr::arithmetic(Arithmetic::Subtract, number.clone(), offset.clone())?, count]
            }
        };
        let [place, last] = bounds;
        let mut wanted = vec![Expr::compare(Comparison::LessOrEqual, place, last)?];
        if Limit::constant(&offset) != Some(0) {
            wanted.push(Expr::compare(Comparison::Greater, number, offset)?);
        }
        let plan = filtered(LogicalPlan::Window { input: Box::new(rows.plan), window }, wanted);
        Ok(Unnested { plan, ..rows })
    }

    /// A grouping set with no keys needs a row of NULLs for each left row that has no rows.
    pub(super) fn expand(&mut self, input: LogicalPlan, expand: Expand) -> Result<Unnested> {
        let rows = self.unnest(input)?;
        let totals = expand.sets.iter().positions(Vec::is_empty).map(|at| Expr::literal(at as i64));
        let is_total = Expr::in_list(Expr::column(&expand.set), totals.collect())?;
        let is_row = self.context().new_column("is_row", DataType::Boolean);
        let is_wanted = Expr::or(vec![Expr::column(&is_row), is_total])?;

        let (left, copies, conditions) = self.domain_for(rows.tie)?;
        let right = rows.plan.extend(vec![(is_row, Expr::literal(true))]);
        let input = Box::new(Join { left, right, kind: JoinKind::Left, conditions }.plain());
        let plan = filtered(LogicalPlan::Expand { input, expand }, vec![is_wanted]);
        Ok(Unnested::new(plan, Tie::Domain(copies)))
    }
}

/// Whether it counts rows and not peers, so that the input's order can be made the window's.
fn sees_input_order(column: &WindowColumn) -> bool {
    matches!(
        column.function,
        WindowFunction::RowNumber | WindowFunction::Lag | WindowFunction::Lead
    )
}
