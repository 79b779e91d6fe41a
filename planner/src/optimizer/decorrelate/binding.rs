//! Correlation bindings: how the rows of a decorrelated plan are matched with the left rows.
//!
//! A decorrelated plan gives the rows of all left rows at once, so something must say which belong to
//! which. At first that is a list of the correlated conditions that have been pulled up, which costs
//! nothing until the join at the top applies them. An aggregate, a window or a limit lets an equality
//! pass by taking its column as one more key.
//!
//! Any other condition cannot pass such a node, and an expression that reads the left row cannot be
//! computed without it. The rows are then joined with the domain, the distinct values of the outer
//! columns, and from there on are bound by their copies of those. The domain has no repeats, so the
//! subquery's work is done once for each value and not for each left row. Copies are compared with
//! `IS NOT DISTINCT FROM`, since a left row with a NULL must find its rows too.

use arrow_schema::DataType;

use super::{Join, Rewriter};
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{LogicalPlan, SortKey};
use crate::optimizer::context::Context;
use crate::optimizer::predicate::{early_copies, filtered};
use crate::optimizer::sharing::share;
use crate::{Column, ColumnId, ColumnSet, Error, Result, limits, types};

/// A plan that reads no outer column, and gives the rows of a correlated one for all left rows.
pub(super) struct Decorrelated {
    pub plan: LogicalPlan,
    pub binding: CorrelationBinding,
    /// The order that each left row's rows should have, for a limit above.
    pub order: Vec<SortKey>,
}

/// Which rows belong to a left row.
pub(super) enum CorrelationBinding {
    /// Those for which all are true, tried in this order. With none, all rows do.
    Conditions(Vec<Expr>),
    /// Those that have its values in these columns, of which there is one for each outer column.
    Domain(Vec<Column>),
}

/// What a pulled-up condition asks of the nodes that it passes.
enum Correlation {
    /// It reads only the left row.
    OuterOnly,
    /// Its argument at this position is of the rows, and must equal one of the left row.
    Equality(usize),
    /// It has to be tested on pairs of rows.
    Pairwise,
}

/// Decorrelates the right side of one dependent join.
pub(super) struct Decorrelator<'r, 'a> {
    rewriter: &'r mut Rewriter<'a>,
    pub left: LogicalPlan,
    /// Conditions that the left rows will meet. They are taken when the first domain is made.
    above: Option<&'r [Expr]>,
    /// The left side's columns that the right side reads.
    outer: Vec<Column>,
    outer_ids: ColumnSet,
}

impl Decorrelated {
    pub fn new(plan: LogicalPlan, binding: CorrelationBinding) -> Self {
        Self { plan, binding, order: Vec::new() }
    }
}

pub(super) fn not_distinct(a: &[Column], b: &[Column]) -> Vec<Expr> {
    let same = |(a, b)| {
        let sides = vec![Expr::column(a), Expr::column(b)];
        Expr::from_parts(Op::Compare(Comparison::NotDistinct), sides, DataType::Boolean)
    };
    a.iter().zip(b).map(same).collect()
}

impl<'r, 'a> Decorrelator<'r, 'a> {
    pub fn new(
        rewriter: &'r mut Rewriter<'a>,
        left: LogicalPlan,
        right: &LogicalPlan,
        above: &'r [Expr],
    ) -> Self {
        let (read, mut outer) = (right.outer_columns(), left.columns());
        outer.retain(|column| read.contains(&column.id));
        let outer_ids = outer.iter().map(|column| column.id).collect();
        Self { rewriter, left, above: Some(above), outer, outer_ids }
    }

    pub fn context(&self) -> &'a Context<'a> {
        self.rewriter.context
    }

    pub fn reads_outer(&self, expr: &Expr) -> bool {
        !expr.reads_only(&|id| !self.outer_ids.contains(&id))
    }

    pub fn is_correlated(&self, plan: &LogicalPlan) -> bool {
        plan.any(&mut |node| node.expressions().into_iter().any(|expr| self.reads_outer(expr)))
    }

    /// A new column for each outer one.
    pub fn new_copies(&self) -> Vec<Column> {
        self.outer.iter().map(|column| column.with_id(self.context().new_id())).collect()
    }

    /// Makes `expr` read these copies in the place of the outer columns.
    pub fn substitute(&self, expr: &mut Expr, copies: &[Column]) {
        let copy = |id| self.outer.iter().position(|it| it.id == id).map_or(id, |at| copies[at].id);
        expr.rename_columns(&copy);
    }

    /// The binding as conditions on a row and a left row.
    pub fn conditions(&self, binding: CorrelationBinding) -> Vec<Expr> {
        match binding {
            CorrelationBinding::Conditions(conditions) => conditions,
            CorrelationBinding::Domain(copies) => not_distinct(&self.outer, &copies),
        }
    }

    fn correlation(&self, condition: &Expr) -> Correlation {
        let is_outer = |expr: &Expr| expr.reads_only(&|id| self.outer_ids.contains(&id));
        match (&condition.op, &condition.args[..]) {
            _ if !condition.is_deterministic() => Correlation::Pairwise,
            _ if is_outer(condition) => Correlation::OuterOnly,
            (Op::Compare(Comparison::Equal | Comparison::NotDistinct), sides @ [_, _]) => (0..2)
                .find(|&own| !self.reads_outer(&sides[own]) && is_outer(&sides[1 - own]))
                .filter(|&own| self.reads_outer(&sides[1 - own]) && !sides[own].can_fail())
                .map_or(Correlation::Pairwise, Correlation::Equality),
            _ => Correlation::Pairwise,
        }
    }

    /// Whether a condition is being pulled up, which must come before anything that can fail.
    pub fn has_guard(&self, binding: &CorrelationBinding) -> bool {
        matches!(binding, CorrelationBinding::Conditions(all) if !all.is_empty())
    }

    /// Keeps the rows for which all of `conditions` are true, which are in their written order.
    pub fn filter(&self, mut rows: Decorrelated, mut conditions: Vec<Expr>) -> Decorrelated {
        let known = if let CorrelationBinding::Conditions(pulled) = &rows.binding {
            pulled.len()
        } else {
            0
        };
        let mut is_guarded = known > 0;
        match &mut rows.binding {
            CorrelationBinding::Domain(copies) => {
                conditions.iter_mut().for_each(|it| self.substitute(it, copies))
            }
            CorrelationBinding::Conditions(pulled) => {
                pulled.extend(conditions.extract_if(.., |condition| {
                    let is_correlated = self.reads_outer(condition);
                    is_guarded |= is_correlated;
                    is_correlated || (is_guarded && condition.can_fail())
                }))
            }
        }
        if let CorrelationBinding::Conditions(pulled) = &rows.binding {
            conditions
                .extend(early_copies(pulled[known..].iter().filter(|it| !self.reads_outer(it))));
        }
        Decorrelated { plan: filtered(rows.plan, conditions), ..rows }
    }

    /// The distinct values of the outer columns, and their copies in it.
    pub fn domain(&mut self) -> Result<(LogicalPlan, Vec<Column>)> {
        let context = self.context();
        if let Some(above) = self.above.take() {
            for column in &self.outer {
                types::check_comparable(&column.data_type, "this subquery's correlation with")?;
            }
            let own = self.left.column_set();
            let wanted = above.iter().filter(|it| it.reads_only(&|id| own.contains(&id)));
            self.left = filtered(self.left.take(), wanted.cloned().collect());
            // A table is computed once, so in a recursion's step the left side runs twice instead.
            if !self.left.reads_working_table() {
                self.left = share(self.left.take(), "outer", self.rewriter.tables, context);
            } else if !self.left.is_deterministic() {
                let form = "this correlated subquery on random values in a recursive query";
                return Err(Error::unsupported(form));
            }
        }
        self.rewriter.copied = self.rewriter.copied.saturating_add(self.left.size());
        limits::EXPANSION.check(self.rewriter.copied)?;
        let keys = self.outer.iter().map(|column| column.id).collect();
        let input = Box::new(self.left.clone());
        let distinct = LogicalPlan::Aggregate { input, keys, aggregates: Vec::new() };
        let (domain, _) = distinct.renumbered(|| context.new_id());
        let copies = domain.columns();
        Ok((domain, copies))
    }

    /// Binds the rows by copies of the outer columns, and gives those.
    pub fn join_domain(&mut self, rows: &mut Decorrelated) -> Result<Vec<Column>> {
        let mut conditions = match &mut rows.binding {
            CorrelationBinding::Domain(copies) => return Ok(copies.clone()),
            CorrelationBinding::Conditions(conditions) => std::mem::take(conditions),
        };
        let (domain, copies) = self.domain()?;
        conditions.iter_mut().for_each(|condition| self.substitute(condition, &copies));
        rows.plan = Join::inner(rows.plan.take(), domain, conditions);
        rows.binding = CorrelationBinding::Domain(copies.clone());
        Ok(copies)
    }

    /// Columns such that a left row's rows are all the rows with one combination of their values.
    /// The binding then reads no other column of the rows.
    pub fn partition(&mut self, rows: &mut Decorrelated) -> Result<Vec<ColumnId>> {
        let is_pairwise = |it: &Expr| matches!(self.correlation(it), Correlation::Pairwise);
        if matches!(&rows.binding, CorrelationBinding::Conditions(all) if all.iter().any(is_pairwise))
        {
            self.join_domain(rows)?;
        }
        let conditions = match &mut rows.binding {
            CorrelationBinding::Domain(copies) => {
                return Ok(copies.iter().map(|copy| copy.id).collect());
            }
            CorrelationBinding::Conditions(conditions) => conditions,
        };
        let (mut keys, mut computed) = (Vec::new(), Vec::new());
        for condition in conditions {
            let Correlation::Equality(side) = self.correlation(condition) else { continue };
            let side = &mut condition.args[side];
            if side.as_column().is_none() {
                let column = self.context().new_column("key", side.data_type.clone());
                let value = std::mem::replace(side, Expr::column(&column));
                computed.push((column, value));
            }
            keys.extend(side.as_column());
        }
        rows.plan = rows.plan.take().extend(computed);
        Ok(keys)
    }
}
